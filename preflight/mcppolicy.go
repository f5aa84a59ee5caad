package preflight

import "fmt"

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
			Fix:     "remove it, or use --mcp=none, which only keeps servers from starting",
		})
	}
	return findings
}
