package preflight

import (
	"cmp"
	"os"

	"github.com/agentrun/agentrun/envwhitelist/startup"
	"github.com/agentrun/agentrun/internal/agent"
	"github.com/agentrun/agentrun/internal/session/terminal"
	"github.com/agentrun/agentrun/launcher/mode"
	"github.com/agentrun/agentrun/launcher/spec"
)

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
