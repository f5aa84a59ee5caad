package preflight

import (
	"fmt"
	"slices"
	"strings"

	"github.com/agentrun/agentrun/internal/agent"
	"github.com/agentrun/agentrun/internal/environ"
)

// checkServers is the part of mcp-config and of mcp-walkup that looks at the
// servers which will start. Both agents let these fail without a word.
func checkServers(name string) func(*run) []Finding {
	return func(r *run) []Finding {
		var findings []Finding
		for _, s := range r.Detail.Facts.Servers {
			if s.Check == name {
				findings = append(findings, r.serverVariables(s)...)
				findings = append(findings, r.serverCommand(s)...)
			}
		}
		return findings
	}
}

func serverWarning(s agent.Server, problem, fix string) Finding {
	return Finding{Level: Warning, Path: s.Source, Line: s.Line, Message: fmt.Sprintf("the MCP server %q %s", s.Name, problem), Fix: fix}
}

func (r *run) serverVariables(s agent.Server) []Finding {
	var findings []Finding
	for _, name := range s.Refs {
		_, set := environ.Lookup(r.Env, name)
		switch withheld := slices.Contains(r.Dropped, name); {
		case set:
		case withheld && !s.Trusted:
			findings = append(findings, serverWarning(s, "refers to ${"+name+"}, which is withheld because you have not approved this project's server",
				"approve the server in "+r.Agent+" and start again, or pass the variable: "+agent.Retry(r.Agent, "--env-allow "+name)))
		case withheld:
			findings = append(findings, serverWarning(s, "refers to ${"+name+"}, which is withheld", "pass it: "+agent.Retry(r.Agent, "--env-allow "+name)))
		case slices.Contains(s.Required, name):
			findings = append(findings, serverWarning(s, "refers to ${"+name+"}, which is not set", "set "+name+" before you start"))
		}
	}
	return findings
}

func (r *run) serverCommand(s agent.Server) []Finding {
	// The agent itself may set a variable that is still unexpanded here.
	if s.Command == "" || strings.Contains(s.Expanded(r.Env).Command, "${") || s.Program(r.Dir, r.Env) != "" {
		return nil
	}
	if program, _, spaced := strings.Cut(s.Command, " "); spaced {
		return []Finding{serverWarning(s, fmt.Sprintf("will not start: its command, which begins with %q, is not one program", program), `put the arguments in "args"`)}
	}
	return []Finding{serverWarning(s, fmt.Sprintf("will not start: its command %q was not found", s.Command), "install it, or give its full path")}
}
