package preflight

import (
	"fmt"

	"github.com/agentrun/agentrun/internal/diag"
	"github.com/agentrun/agentrun/launcher/mode"
)

// checkMCPPolicy enforces --mcp=forbid.
func checkMCPPolicy(r *run) []diag.Problem {
	if r.planned.Facts.MCP != mode.MCPForbid {
		return nil
	}
	var problems []diag.Problem
	for _, s := range r.planned.Facts.Declared {
		problems = append(problems, diag.Problem{
			Level: diag.Error, Path: s.Source, Line: s.Line,
			Message: fmt.Sprintf("the MCP server %q is declared, and --mcp=forbid allows none", s.Name),
			Fix:     "remove it, or only keep servers from starting: " + r.retry("--mcp=none"),
		})
	}
	return problems
}
