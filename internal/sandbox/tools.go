package sandbox

import (
	"bytes"
	"cmp"
	"encoding/gob"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"

	"github.com/agentrun/agentrun/internal/agent"
	"github.com/agentrun/agentrun/internal/diag"
	"github.com/agentrun/agentrun/internal/environ"
	"github.com/agentrun/agentrun/internal/redact"
	"github.com/agentrun/agentrun/internal/sandbox/landlock"
	"github.com/agentrun/agentrun/internal/sandbox/mounts"
	"github.com/agentrun/agentrun/internal/sandbox/namespaces"
)

// toolsFolder, in a session's runtime folder, has a link to agentrun under the name of each
// shell. An agent starts its commands through those, and they enter the tools' view.
const (
	toolsFolder = "tools.d"
	toolsFile   = "view"
	// markFile is covered in the view that mounts make. A sandbox of the agent's own runs the link once more in there, where it cannot mount.
	markFile = "agents-view"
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
	// Askable names the shells that the model can choose for a command, by any path. Of those, only the programs in Led may run one.
	Askable, Led []string
	// ByMounts has a further user namespace do it, where Landlock cannot. Exposed is what neither can close.
	ByMounts bool
	Exposed  []string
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
	if !p.replacePlainShell() {
		const message = "the agent's commands can read its login or key, since they run in %s, which agentrun cannot lead into the tools' part of the sandbox"
		hasKey := slices.ContainsFunc(tools.Keys, func(name string) bool { return environ.Get(p.req.Env, name) != "" })
		if hasKey || p.hasLogin() {
			p.lacksUnless("make bash or zsh your account's shell; to `podman run`, add --passwd=false; or ", fmt.Sprintf(message, p.req.Agent.Shells[0]))
		}
		p.plan.Open = append(p.plan.Open, "the agent's folder and process cannot be closed to its commands, which run in "+p.req.Agent.Shells[0])
		return
	}
	tools.Askable = p.req.Agent.AskableShells
	tools.Led = slices.Collect(maps.Values(policy.ToolShells()))
	for name, shell := range tools.Shells {
		tools.Led = append(tools.Led, shell, "/bin/"+name, "/usr/bin/"+name, "/usr/local/bin/"+name)
	}
	// Landlock cannot leave a part out of a writable folder, and it keeps a sandbox of the agent's own from starting.
	var exposed []string
	for _, closed := range tools.Closed {
		holdsIt := func(r landlock.Rule) bool { return r.Access.Writes() && r.Path != closed && holds(r.Path, closed) }
		if slices.ContainsFunc(policy.landlockRules(), holdsIt) || policy.Landlock < landlock.ABIRefer {
			exposed = append(exposed, closed)
		}
	}
	needsMounts := exposed != nil || (policy.Nests && p.req.Agent.Chosen.StartsInShell)
	tools.ByMounts = needsMounts && policy.Namespace == mounts.User && k.HasUnshare
	if tools.ByMounts || exposed == nil {
		p.enforced("tools get less than the agent: not its login or key, nor other projects' transcripts and memory")
		return
	}
	tools.Exposed = exposed
	const message = "the agent's commands can read its login, since %s lies in a writable folder, or Landlock is too old"
	if p.hasLogin() {
		p.lacks(fmt.Sprintf(message, exposed[0]))
	}
	p.plan.Open = append(p.plan.Open, strings.Join(exposed, " and ")+" cannot be closed to the agent's commands")
}

// hasLogin reports whether the agent's folder holds a login.
func (p *planner) hasLogin() bool {
	folder := p.plan.Policy.Agents[0]
	return slices.ContainsFunc(folder.Logins, func(name string) bool { return p.hasAny(folder.Dir, name) })
}

// replacePlainShell sees to it that no command runs in sh, and reports whether it could. codex takes its shell
// from the account, to which useradd and podman give sh. That reads no start-up file, so nothing leads it to a link.
func (p *planner) replacePlainShell() bool {
	shells := p.req.Agent.Shells
	if len(shells) == 0 || filepath.Base(shells[0]) != "sh" {
		return true
	}
	const path = "/etc/passwd"
	bash := p.plan.Policy.Tools.Shells["bash"]
	accounts := p.Head(path, maxConfig)
	if !p.plan.Policy.HasMounts() || bash == "" || len(accounts) == maxConfig {
		return false
	}
	p.why = "the system"
	p.replace(p.resolve(path), strings.ReplaceAll(accounts, ":"+shells[0]+"\n", ":"+bash+"\n"))
	return true
}

func isToolShell(name string) bool { return name == "bash" || name == "zsh" }

// isUnledShell reports whether the agent would take a program for a shell, although no start-up file leads that into the tools' view.
func (p Policy) isUnledShell(path string) bool {
	name, _, _ := strings.Cut(filepath.Base(path), ".")
	return slices.Contains(p.Tools.Askable, strings.ToLower(name)) && !slices.Contains(p.Tools.Led, path)
}

// isOnItsWayToTools reports whether an environment is that of a command which has yet to enter the tools' view.
func (p Policy) isOnItsWayToTools(env []string) bool {
	startUp := filepath.Join(p.Runtime, agent.StartUpFolder)
	return holds(startUp, environ.Get(env, "BASH_ENV")) || holds(startUp, environ.Get(env, "ZDOTDIR"))
}

// ToolShells returns the program that an agent must run in the place of each shell, by the shell's name.
func (p Policy) ToolShells() map[string]string {
	links := map[string]string{}
	for name := range p.Tools.Shells {
		links[name] = filepath.Join(p.Runtime, toolsFolder, name)
	}
	return links
}

// toolEntry is what a link in the toolsFolder does.
type toolEntry struct {
	landlock.Confinement
	Shells map[string]string
	// Binary is agentrun's.
	Binary string
	Keys   []string
	// Env has the session's values of the variables by which an agent is led to the links.
	Env []string
}

// makeToolsFolder writes the links and their entry. rules are those of the whole sandbox.
func (p Policy) makeToolsFolder(rules []landlock.Rule, env []string) error {
	tools := p.Tools
	if len(tools.Shells) == 0 {
		return nil
	}
	e := toolEntry{Shells: tools.Shells, Binary: p.Binary(), Keys: tools.Keys}
	e.ByMounts = tools.ByMounts
	e.Rules = tools.Within
	e.Closed = slices.DeleteFunc(slices.Clone(tools.Closed), func(path string) bool { return slices.Contains(tools.Exposed, path) })
	if !tools.ByMounts {
		open := slices.DeleteFunc(slices.Clone(rules), func(r landlock.Rule) bool { return heldBy(e.Closed, r.Path) != "" })
		e.Rules = append(open, tools.Within...)
		// Each command has a domain of its own, and must reach the servers of earlier ones. The sandbox's domain closes all others.
		for _, r := range e.Rules {
			if r.Access.Writes() {
				e.Rules = append(e.Rules, landlock.Rule{Access: landlock.Socket, Path: r.Path})
			}
		}
		e.ABI = p.fileABI()
	}
	if !tools.ByMounts && !p.HasMounts() && p.Sealed != "" {
		e.Closed = append(e.Closed, p.Sealed)
	}
	e.Env = slices.DeleteFunc(slices.Clone(env), func(pair string) bool { return !agent.InList("SHELL BASH_ENV ZDOTDIR", environ.Name(pair)) })
	dir := filepath.Join(p.Runtime, toolsFolder)
	if tools.ByMounts {
		e.Closed = append(e.Closed, filepath.Join(dir, markFile))
	}
	var encoded bytes.Buffer
	err := cmp.Or(gob.NewEncoder(&encoded).Encode(e), os.MkdirAll(dir, 0o700), os.WriteFile(filepath.Join(dir, toolsFile), encoded.Bytes(), 0o600))
	err = cmp.Or(err, os.WriteFile(filepath.Join(dir, markFile), nil, 0o600))
	for _, link := range p.ToolShells() {
		err = cmp.Or(err, os.Symlink(e.Binary, link))
	}
	return err
}

// Pdeathsig belongs to the main thread and is lost by an exec from any other.
func init() {
	if isToolLink(os.Args[0]) {
		runtime.LockOSThread()
	}
}

func isToolLink(path string) bool { return filepath.Base(filepath.Dir(path)) == toolsFolder }

// Enter runs the step into a sandbox that argv asks for, if it asks for one, and returns its exit code.
func Enter(argv []string) (isStep bool, code int) {
	var failure *diag.Problem
	switch {
	case isToolLink(argv[0]):
		failure = enterToolView(argv)
	case len(argv) < 2 || argv[1] != landlock.Command || filepath.Base(argv[0]) != "agentrun":
		return false, 0
	default:
		if isHelper, code := namespaces.Main(argv[2:]); isHelper {
			return true, code
		}
		failure = landlock.Enter(argv[2:])
	}
	fmt.Fprintln(os.Stderr, "agentrun: error:", redact.Printable(failure.Message))
	return true, failure.Code
}

// enterToolView replaces the caller with the shell that its link stands for. It returns only on failure.
func enterToolView(argv []string) *diag.Problem {
	dir, name := filepath.Split(argv[0])
	var e toolEntry
	encoded, err := os.ReadFile(dir + toolsFile)
	if err == nil {
		err = gob.NewDecoder(bytes.NewReader(encoded)).Decode(&e)
	}
	if err == nil {
		e.Path = e.Shells[name]
		e.Argv = append([]string{e.Path}, argv[1:]...)
		e.resetVariables(filepath.Dir(filepath.Clean(dir)) + "/")
		if mark, err := os.Lstat(dir + markFile); err == nil && !mark.Mode().IsRegular() {
			e.Confinement = landlock.Confinement{Path: e.Path, Argv: e.Argv}
		}
		if !e.ByMounts {
			return landlock.Enter(e.Args())
		}
		err = syscall.Exec(landlock.Unshare, slices.Concat([]string{"unshare", "--map-current-user", "--mount", "--keep-caps", e.Binary, landlock.Command}, e.Args()), os.Environ())
	}
	return &diag.Problem{Message: "cannot enter the tools' part of the sandbox: " + err.Error(), Code: diag.ExitRefused}
}

// resetVariables takes away the keys, and the variables that have led here.
func (e toolEntry) resetVariables(runtimeFolder string) {
	for _, pair := range os.Environ() {
		name, value, _ := strings.Cut(pair, "=")
		leadsHere := strings.HasPrefix(value, runtimeFolder+toolsFolder) || strings.HasPrefix(value, runtimeFolder+agent.StartUpFolder)
		if original, wasSet := environ.Lookup(e.Env, name); leadsHere && wasSet {
			_ = os.Setenv(name, original)
		} else if leadsHere || slices.Contains(e.Keys, name) {
			_ = os.Unsetenv(name)
		}
	}
}

// ForbidsTool says why the agent may not call one of its own tools at all; "" if it may.
func (b *Box) ForbidsTool(tool string) string {
	invokes := slices.ContainsFunc(b.policy.Agents, func(f agent.Folder) bool { return slices.Contains(f.Invokers, tool) })
	if path := b.guard.RiskyDefinition(); invokes && path != "" {
		return "this session has changed " + path + " so that it may start hooks or servers, which would get the agent's login. " +
			"No skill or subagent starts until the next session; the user can take the change with `agentrun allow --path`"
	}
	return ""
}

// Forbids says why one of the agent's own file tools, which run in its process, may not use a path; "" if it may.
func (b *Box) Forbids(path, dir string, writes bool) string {
	p := b.policy
	if rest, inHome := strings.CutPrefix(path, "~/"); inHome {
		path = below(p.Home, rest)
	}
	at := resolver{realFiles{root: b.Root()}, map[string]place{}}.resolve(filepath.Clean(against(dir, path)))
	asTheKernelSees := resolver{realFiles{root: b.Root()}, map[string]place{}}.resolve(against(dir, path))
	for _, path := range slices.Concat([]string{at.path, asTheKernelSees.path}, at.links, asTheKernelSees.links) {
		process, _, _ := strings.Cut(strings.TrimPrefix(path, "/proc/"), "/")
		if strings.HasPrefix(path, "/proc/") && (strings.HasSuffix(process, "self") || strings.Trim(process, "0123456789") == "") {
			return "a process's files in /proc are closed to the agent's own tools; read them with a command"
		}
	}
	for _, path := range []string{at.path, asTheKernelSees.path} {
		// With mounts, a change to the instructions goes to the private folder, and is held back. A hook's script, or a
		// plugin, would run there with the agent's login.
		isInstruction := filepath.Ext(path) == ".md" && !p.isFetched(path)
		mayChange := func(r landlock.Rule) bool { return r.Access.Writes() || (p.HasMounts() && isInstruction) }
		isOpen := slices.ContainsFunc(p.Tools.Within, func(r landlock.Rule) bool { return holds(r.Path, path) && (!writes || mayChange(r)) })
		// A search of a folder reaches all below it.
		reachesClosed := slices.ContainsFunc(p.Tools.Closed, func(closed string) bool { return holds(closed, path) || holds(path, closed) })
		if reachesClosed && !isOpen {
			return path + " holds the agent's login, its settings or other projects' work, which are closed to its tools"
		}
	}
	return ""
}

func (p Policy) isFetched(path string) bool {
	return slices.ContainsFunc(p.Agents, func(f agent.Folder) bool {
		inner, isInside := strings.CutPrefix(path, f.Dir+"/")
		return isInside && matchesAny(f.Fetched, inner)
	})
}
