package preflight

import (
	"fmt"

	"github.com/agentrun/agentrun/internal/agent"
)

// checkMCPPolicy enforces --mcp=forbid.
func checkMCPPolicy(r *run) []Finding {
	if r.Detail.MCP != "forbid" {
		return nil
	}
	var findings []Finding
	for _, s := range r.Detail.Facts.Declared {
		findings = append(findings, Finding{
			Level: Error, Path: s.Source, Line: s.Line,
			Message: fmt.Sprintf("the MCP server %q is declared, and --mcp=forbid allows none", s.Name),
			Fix:     "remove it, or only keep servers from starting: " + agent.Retry(r.Agent, "--mcp=none"),
		})
	}
	return findings
}
