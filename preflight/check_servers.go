package preflight

import (
	"fmt"
	"slices"
	"strings"

	"github.com/agentrun/agentrun/internal/agent"
	"github.com/agentrun/agentrun/internal/diag"
	"github.com/agentrun/agentrun/internal/environ"
	"github.com/agentrun/agentrun/launcher/mode"
)

// checkServers looks at those of the servers that will start which the current check
// speaks for. The agents let a server fail without a word.
func checkServers(r *run) (problems []diag.Problem) {
	for _, s := range r.Facts.Servers {
		if s.Check == r.current {
			problems = append(problems, r.serverVariables(s)...)
			problems = append(problems, r.serverCommand(s)...)
		}
	}
	return problems
}

func serverWarning(s agent.Server, problem, fix string) diag.Problem {
	return diag.Problem{Level: diag.Warning, Path: s.Source, Line: s.Line, Message: fmt.Sprintf("the MCP server %q %s", s.Name, problem), Fix: fix}
}

func (r *run) serverVariables(s agent.Server) []diag.Problem {
	var problems []diag.Problem
	for _, name := range s.Refs {
		_, set := environ.Lookup(r.Env, name)
		switch withheld := slices.Contains(r.Dropped, name); {
		case set:
		case withheld && !s.Trusted:
			problems = append(problems, serverWarning(s, "refers to ${"+name+"}, which is withheld because you have not approved this project's server",
				"approve the server in "+r.Agent+" and start again, or pass the variable: "+r.retry("--env-allow "+name)))
		case withheld:
			problems = append(problems, serverWarning(s, "refers to ${"+name+"}, which is withheld", "pass it: "+r.retry("--env-allow "+name)))
		case slices.Contains(s.Required, name):
			problems = append(problems, serverWarning(s, "refers to ${"+name+"}, which is not set", "set "+name+" before you start"))
		}
	}
	return problems
}

func (r *run) serverCommand(s agent.Server) []diag.Problem {
	// The agent itself may set a variable that is still unexpanded here.
	if s.Command == "" || strings.Contains(s.Expanded(r.Env).Command, "${") || s.Program(r.Dir, r.Env) != "" {
		return nil
	}
	if program, _, spaced := strings.Cut(s.Command, " "); spaced {
		return []diag.Problem{serverWarning(s, fmt.Sprintf("will not start: its command, which begins with %q, is not one program", program), `put the arguments in "args"`)}
	}
	return []diag.Problem{serverWarning(s, fmt.Sprintf("will not start: its command %q was not found", s.Command), "install it, or give its full path")}
}

// checkMCPPolicy enforces --mcp=forbid.
func checkMCPPolicy(r *run) []diag.Problem {
	if r.Facts.MCP != mode.MCPForbid {
		return nil
	}
	var problems []diag.Problem
	for _, s := range r.Facts.Declared {
		problems = append(problems, diag.Problem{
			Level: diag.Error, Path: s.Source, Line: s.Line,
			Message: fmt.Sprintf("the MCP server %q is declared, and --mcp=forbid allows none", s.Name),
			Fix:     "remove it, or only keep servers from starting: " + r.retry("--mcp=none"),
		})
	}
	return problems
}
