package sandbox

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agentrun/agentrun/internal/agent"
	"github.com/agentrun/agentrun/internal/environ"
	"github.com/agentrun/agentrun/internal/sandbox/landlock"
	"github.com/agentrun/agentrun/internal/sandbox/mounts"
)

// ToolView is how much less an agent's tools get than the agent.
type ToolView struct {
	// Closed is out of their reach, but for the rules Within it.
	Closed []string
	Within []landlock.Rule
	// Keys name the variables that they do not get.
	Keys []string
	// Shells has the real shell behind each link, by its name.
	Shells map[string]string
	// Agent is the name of the agent. All that its process starts is a tool, but for its OwnScripts, which are texts for a shell.
	Agent      string
	OwnScripts []string
	// Servers are the MCP servers whose own settings name some of the Keys.
	Servers []KeyedServer
	// StartsSandbox says that the agent's own sandbox starts in the shell of a command.
	StartsSandbox bool
	// ByMounts has a further user namespace do it, where Landlock cannot. Exposed is what neither can close.
	ByMounts bool
	Exposed  []string
}

// KeyedServer is an MCP server that is meant to get keys.
type KeyedServer struct{ Argv, Keys []string }

func (v ToolView) isOn() bool { return len(v.Closed) > 0 }

func (v ToolView) reallyClosed() []string {
	return slices.DeleteFunc(slices.Clone(v.Closed), func(path string) bool { return slices.Contains(v.Exposed, path) })
}

// planAgentFolder opens the folder of an agent. With mounts, what the session gets there is a private one.
func (p *planner) planAgentFolder(f agent.Folder, isGuest bool) {
	policy := &p.plan.Policy
	const fix = "give the agent a directory of its own" + moveApart
	p.grantNamed(landlock.Create, whyAgent, f.Dir, fix)
	f.Dir = p.resolve(f.Dir).path
	if isGuest && !policy.HasMounts() {
		return // the user has opened it to the tools, as it is
	}
	policy.Agents = append(policy.Agents, f)
	var closed []string
	for _, name := range slices.Concat(f.Logins, f.Shared) {
		// With mounts, the private folder shows what a link leads to in its place.
		at := p.resolve(filepath.Join(f.Dir, name))
		if !policy.HasMounts() && !holds(f.Dir, at.path) && p.offer(landlock.Write, filepath.Join(f.Dir, name)) {
			closed = append(closed, at.path)
		}
	}
	p.why = "the agent's login"
	if isGuest {
		p.offer(landlock.Read, f.Profiles) // a tool must not send a profile's token elsewhere by changing its settings
		return
	}
	if p.offer(landlock.Write, f.Profiles) {
		closed = append(closed, p.resolve(f.Profiles).path)
	}
	tools := &policy.Tools
	tools.Closed = append(closed, f.Dir)
	for _, name := range slices.Concat(f.Settings, f.Fetched, f.ToolsRead) {
		tools.Within = append(tools.Within, p.rulesFor(landlock.Read, f.Dir, name)...)
	}
	for _, name := range f.ToolsWrite {
		tools.Within = append(tools.Within, p.rulesFor(landlock.Write, f.Dir, name)...)
	}
}

// rulesFor returns a rule for a name in a folder, or for each that now matches a glob.
func (p *planner) rulesFor(access landlock.Access, dir, glob string) (rules []landlock.Rule) {
	path := filepath.Join(dir, glob)
	if !strings.Contains(glob, "*") {
		return []landlock.Rule{{Access: access, Path: path, Why: whyAgent}}
	}
	entries, _ := p.ReadDir(filepath.Dir(path))
	for _, entry := range entries {
		if matches, _ := filepath.Match(filepath.Base(glob), entry.Name()); matches {
			rules = append(rules, landlock.Rule{Access: access, Path: filepath.Join(filepath.Dir(path), entry.Name()), Why: whyAgent})
		}
	}
	return rules
}

// grantInAgentsFolder opens a path there that the configuration names, if the folder's own lists do not.
func (p *planner) grantInAgentsFolder(u agent.Use, at place) {
	policy := &p.plan.Policy
	for _, f := range policy.Agents {
		inner, isInside := strings.CutPrefix(at.path, f.Dir+"/")
		if !isInside || matchesAny(slices.Concat(f.Settings, f.Saved, f.Fetched, f.Logins, f.Shared, f.Kept), inner) {
			continue
		}
		rule := landlock.Rule{Access: landlock.Read, Path: at.path, Why: u.What}
		if u.How == agent.Writes {
			rule.Access = landlock.Write
		} else if u.How == agent.Logs && isLog(at) {
			rule.Access = landlock.CreateFile
		}
		policy.InAgents = append(policy.InAgents, rule)
		if !u.IsLogin {
			policy.Tools.Within = append(policy.Tools.Within, rule)
		}
	}
}

// matchesAny reports whether a path, or a folder above it, matches one of the globs.
func matchesAny(globs []string, path string) bool {
	for ; path != "."; path = filepath.Dir(path) {
		for _, glob := range globs {
			if matches, _ := filepath.Match(strings.TrimSuffix(glob, "/"), path); matches {
				return true
			}
		}
	}
	return false
}

// planTools settles how the tools' view is enforced.
func (p *planner) planTools(k landlock.Kernel) {
	policy := &p.plan.Policy
	tools := &policy.Tools
	if len(tools.Closed) == 0 || p.req.NoTools || !policy.ConfinesFiles() {
		*tools = ToolView{}
		return
	}
	tools.Keys = p.req.Agent.Keys
	tools.Shells = map[string]string{}
	for _, shell := range slices.Concat(p.req.Agent.Shells, []string{"bash", "zsh"}) {
		name := filepath.Base(shell)
		if !filepath.IsAbs(shell) {
			shell = p.lookPath(shell)
		}
		if isToolShell(name) && shell != "" && tools.Shells[name] == "" {
			tools.Shells[name] = shell
		}
	}
	tools.Agent = p.req.Agent.Name
	tools.Servers = p.keyedServers()
	tools.StartsSandbox = policy.Nests && shellSandboxOf(tools.Agent) != nil
	hasKey := slices.ContainsFunc(tools.Keys, func(name string) bool { return environ.Get(p.req.Env, name) != "" })
	if !policy.SeesCalls && (hasKey || p.hasLogin()) {
		p.lacks("the agent's hooks and MCP servers would get its login or key, since agentrun cannot see what it starts: " + k.WhyNoBroker)
	}
	// Landlock cannot leave a part out of a writable folder, and it keeps a sandbox of the agent's own from starting.
	var exposed []string
	for _, closed := range tools.Closed {
		holdsIt := func(r landlock.Rule) bool { return r.Access.Writes() && r.Path != closed && holds(r.Path, closed) }
		if slices.ContainsFunc(policy.landlockRules(), holdsIt) || policy.fileABI() == 0 {
			exposed = append(exposed, closed)
		}
	}
	needsMounts := exposed != nil || tools.StartsSandbox
	tools.ByMounts = needsMounts && policy.Namespace == mounts.User && k.HasUnshare
	if tools.ByMounts || exposed == nil {
		p.enforced("tools get less than the agent, as do its hooks and servers: not its login or key, nor other projects' transcripts and memory")
		return
	}
	tools.Exposed = exposed
	const message = "the agent's commands can read its login, since %s lies in a writable folder, or Landlock cannot be used"
	if p.hasLogin() {
		p.lacks(fmt.Sprintf(message, exposed[0]))
	}
	p.plan.Open = append(p.plan.Open, strings.Join(exposed, " and ")+" cannot be closed to the agent's commands")
}

func (p *planner) keyedServers() (servers []KeyedServer) {
	for _, server := range p.req.Agent.Servers {
		isUnnamed := func(key string) bool {
			_, isSet := server.Env[key]
			return !isSet && !slices.Contains(server.Refs, key)
		}
		if keys := slices.DeleteFunc(slices.Clone(p.req.Agent.Keys), isUnnamed); server.Trusted && len(keys) > 0 {
			expanded := server.Expanded(p.req.Env)
			servers = append(servers, KeyedServer{Argv: append([]string{expanded.Command}, expanded.Args...), Keys: keys})
		}
	}
	return servers
}

// hasLogin reports whether the agent's folder holds a login.
func (p *planner) hasLogin() bool {
	folder := p.plan.Policy.Agents[0]
	return slices.ContainsFunc(folder.Logins, func(name string) bool { return p.hasAny(folder.Dir, name) })
}

func isToolShell(name string) bool { return name == "bash" || name == "zsh" }
