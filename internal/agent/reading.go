package agent

import (
	"fmt"

	"github.com/agentrun/agentrun/internal/diag"
	"github.com/agentrun/agentrun/launcher/mode"
)

// Reading collects what is found while an agent's configuration is read. Each agent's
// Setup embeds one.
type Reading struct {
	Site  Site
	Found Facts
}

// Facts implements a part of [Setup].
func (r *Reading) Facts() Facts { return r.Found }

// Report adds problems for preflight to show.
func (r *Reading) Report(problems ...diag.Problem) {
	r.Found.Problems = append(r.Found.Problems, problems...)
}

// SettleMCP settles the mode of MCP. dependent is a file with a hook of the user's that
// runs only if servers start, or "". An untrusted project cannot switch that hook off.
func (r *Reading) SettleMCP(dependent string) {
	switch {
	case dependent == "" || r.Site.MCP == mode.MCPInherit:
	case r.Site.ProjectsMCP:
		r.Report(diag.Problem{
			Check: diag.CheckConfig, Level: diag.Warning, Fix: "read the project's .agentrun.toml, and then run `agentrun trust`",
			Message: "this project is not trusted, so its key mcp was ignored: it would switch off your hook in " + dependent,
		})
		r.Site.MCP = mode.MCPInherit
	default:
		r.Report(diag.Problem{Check: diag.CheckConfig, Level: diag.Note, Path: dependent, Message: "a hook in this file does not run under --mcp=" + string(r.Site.MCP)})
	}
	r.Found.MCP = r.Site.MCP
}

// Load adds a server that will start. Sources come in order of precedence, so
// the first of a name wins.
func (r *Reading) Load(s Server) {
	for _, winner := range r.Found.Servers {
		if winner.Name == s.Name {
			r.Report(s.Problem(diag.Warning, fmt.Sprintf("name clash: the MCP server %q is also in %s, which wins", s.Name, winner.Source), "rename or remove one of the two"))
			return
		}
	}
	r.Found.Servers = append(r.Found.Servers, s)
	if s.Trusted {
		r.Found.Needs = append(r.Found.Needs, s.Refs...)
	}
}
