package preflight

import (
	"cmp"
	"os"
	"slices"
	"strings"
	"sync"

	"github.com/agentrun/agentrun/envwhitelist/startup"
	"github.com/agentrun/agentrun/internal/agent"
	"github.com/agentrun/agentrun/internal/agent/registry"
	"github.com/agentrun/agentrun/internal/disk"
	"github.com/agentrun/agentrun/internal/environ"
	"github.com/agentrun/agentrun/internal/sandbox"
	"github.com/agentrun/agentrun/internal/sandbox/exposure"
	"github.com/agentrun/agentrun/internal/session/terminal"
	"github.com/agentrun/agentrun/launcher/mode"
	"github.com/agentrun/agentrun/launcher/spec"
)

// agentReading is an agent's configuration, less what a sandboxed agent could have planted in it
// to have a variable passed or a host allowed. Package sandbox does the same for paths.
type agentReading struct {
	agent agent.Agent
	site  agent.Site
	setup agent.Setup
	facts agent.Facts
	// modelURL takes the place of the agent's endpoints; "" for none.
	modelURL string
	// origins is nil outside a sandbox, where all is taken as it is.
	origins *sandbox.Origins
	// unconfigured is what the environment alone makes of the agent.
	unconfigured func() agent.Setup

	doubtedVariables, doubtedProxies []string
}

func originsFor(request *spec.Spec, place Place) *sandbox.Origins {
	if request.Sandbox == mode.SandboxOff {
		return nil
	}
	return sandbox.NewOrigins(exposure.Read(place.State), sandbox.Disk())
}

// withoutDoubts returns the reading less its doubtful variables and proxies.
func (v agentReading) withoutDoubts(origins *sandbox.Origins) agentReading {
	if origins == nil || v.setup == nil {
		return v
	}
	v.origins = origins
	v.unconfigured = sync.OnceValue(func() agent.Setup {
		const nowhere = "/nonexistent"
		return v.agent.Read(agent.Site{Dir: nowhere, MCP: mode.MCPNone, Getenv: func(name string) string {
			if name == "HOME" || name == v.agent.Variables(nil, nil).ConfigDir {
				return nowhere
			}
			return v.site.Getenv(name)
		}})
	})
	v.facts.Needs, v.doubtedVariables = v.splitByOrigin("variable", v.facts.Needs, func() []string { return v.unconfigured().Facts().Needs })
	var doubted []string
	v.facts.Proxy, doubted = v.splitByOrigin("proxy", v.facts.Proxy, func() (exported []string) {
		for _, name := range environ.Names(v.facts.Proxy) {
			exported = append(exported, name+"="+v.site.Getenv(name))
		}
		return exported
	})
	v.doubtedProxies = environ.Names(doubted)
	return v
}

// splitByOrigin tells the user's own values from the doubtful. given returns those that need no file to say so.
func (v agentReading) splitByOrigin(kind string, values []string, given func() []string) (own, doubted []string) {
	for _, value := range values {
		inArgs := slices.ContainsFunc(v.site.Args, func(arg string) bool { return isSetting(arg) && strings.Contains(arg, value) })
		inOwnFile := v.origins == nil || v.origins.AdmitSetting(kind+" "+value, v.facts.Settings...)
		if inOwnFile || inArgs || slices.Contains(given(), value) {
			own = append(own, value)
		} else {
			doubted = append(doubted, value)
		}
	}
	return own, doubted
}

// endpoints returns the URLs that the agent must reach, in env.
func (v agentReading) endpoints(env []string) (own, doubted []string) {
	if v.modelURL != "" {
		return []string{v.modelURL}, nil
	}
	return v.splitByOrigin("endpoint", v.setup.Endpoints(env), func() []string { return v.unconfigured().Endpoints(env) })
}

// uses returns the paths that the agent and its MCP servers need, in env.
func (v agentReading) uses(env []string) []agent.Use {
	uses := v.setup.Uses()
	for _, server := range v.facts.Servers {
		uses = append(uses, v.site.ServerUses(server, env)...)
	}
	return uses
}

// noteUsualNeeds notes what a plain launch would need, when this one starts no servers. Once
// this session has been able to write the agent's folder, that could no longer be told.
func (v agentReading) noteUsualNeeds(env []string) {
	hasToolsButNoServers := !v.facts.NoTools && v.site.MCP != mode.MCPInherit
	if v.origins == nil || !hasToolsButNoServers || v.origins.WasWritable(disk.Physical(v.facts.StateDirs[0])) {
		return
	}
	v.site.Args = nil
	v.site.MCP = mode.MCPInherit
	v.setup = v.agent.Read(v.site)
	v.facts = v.setup.Facts()
	for _, u := range v.withoutDoubts(v.origins).uses(env) {
		v.origins.AdmitUse(u)
	}
}

// otherAgents reads the other agents whose folders the user lets the session write, so that it can hand work to them.
func otherAgents(request *spec.Spec, host agentReading, env []string) (found []agentReading) {
	if host.origins == nil || len(request.AllowWrite) == 0 || host.facts.NoTools {
		return nil
	}
	for _, a := range registry.All() {
		if a == host.agent {
			continue
		}
		site := agent.Site{Dir: host.site.Dir, Getenv: environ.Getter(env), MCP: mode.MCPInherit}
		setup := a.Read(site)
		dir := disk.Physical(setup.Facts().StateDirs[0])
		if slices.ContainsFunc(request.AllowWrite, func(path string) bool { return disk.Physical(site.Path(site.Dir, path)) == dir }) {
			found = append(found, agentReading{agent: a, site: site, setup: setup, facts: setup.Facts()}.withoutDoubts(host.origins))
		}
	}
	return found
}

// isSetting tells an argument that holds settings, as JSON or as KEY=VALUE, from a prompt.
func isSetting(arg string) bool {
	key, _, assigns := strings.Cut(arg, "=")
	return strings.HasPrefix(arg, "{") || (assigns && !strings.Contains(key, " "))
}

// read reads the agent's arguments and configuration. There are none for another program.
func read(request *spec.Spec, place Place, program Program, getenv func(string) string) agentReading {
	if program.Known == nil {
		return agentReading{}
	}
	projectsMCP := request.Project.MCP
	site := agent.Site{
		Args: request.Args, Dir: cmp.Or(place.Dir, "/"), Getenv: getenv,
		MCP: cmp.Or(projectsMCP, request.MCP), ProjectsMCP: projectsMCP != "" && request.MCP == mode.MCPInherit,
		Terminal: request.Foreground && terminal.IsTerminal(os.Stdout),
	}
	setup := program.Known.Read(site)
	facts := setup.Facts()
	facts.NoTools = facts.NoTools || request.NoTools
	if program.Hosting { // such a command is no session, and starts no servers
		facts.Problems = nil
		facts.Servers = nil
		facts.Headless = false
	}
	v := agentReading{agent: program.Known, site: site, setup: setup, facts: facts}
	if request.Rehearsal != nil {
		v.modelURL = request.Rehearsal.ModelURL
	}
	return v
}

// startUpFiles returns those that the shell of a tool call reads.
func startUpFiles(facts agent.Facts, env []string) []string {
	if facts.NoTools {
		return nil
	}
	var files []string
	for _, shell := range facts.Shells {
		files = append(files, startup.Files(shell, facts.ShellUse, env)...)
	}
	return files
}
