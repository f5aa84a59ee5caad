package preflight

import (
	"cmp"
	"os"
	"slices"

	"github.com/agentrun/agentrun/internal/agent"
	"github.com/agentrun/agentrun/internal/agent/registry"
	"github.com/agentrun/agentrun/internal/disk"
	"github.com/agentrun/agentrun/internal/environ"
	"github.com/agentrun/agentrun/internal/session/terminal"
	"github.com/agentrun/agentrun/launcher/mode"
	"github.com/agentrun/agentrun/launcher/spec"
)

// agentReading is an agent's configuration.
type agentReading struct {
	agent agent.Agent
	site  agent.Site
	setup agent.Setup
	facts agent.Facts
	// modelURL takes the place of the agent's endpoints; "" for none.
	modelURL string
}

// endpoints returns the URLs that the agent must reach, in env.
func (v agentReading) endpoints(env []string) []string {
	if v.modelURL != "" {
		return []string{v.modelURL}
	}
	return v.setup.Endpoints(env)
}

// uses returns the paths that the agent and its MCP servers need, in env.
func (v agentReading) uses(env []string) []agent.Use {
	uses := v.setup.Uses()
	for _, server := range v.facts.Servers {
		uses = append(uses, v.site.ServerUses(server, env)...)
	}
	return uses
}

// otherAgents reads the other agents whose folders the user lets the session write, so that it can hand work to them.
func otherAgents(request *spec.Spec, host agentReading, env []string) (found []agentReading) {
	if request.Sandbox == mode.SandboxOff || len(request.AllowWrite) == 0 || host.facts.NoTools {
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
			found = append(found, agentReading{agent: a, site: site, setup: setup, facts: setup.Facts()})
		}
	}
	return found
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
