package preflight

import "fmt"

// checkSupervision names whatever will run outside the session, or without the filter.
func checkSupervision(r *run) []Finding {
	if r.Management {
		return []Finding{{Level: Note, Message: "this is a management command: it, and any daemon or session that it starts, runs outside " +
			"agentrun's supervision, with the whole environment unfiltered and with none of agentrun's options"}}
	}
	var findings []Finding
	for _, s := range r.Detail.Facts.Servers {
		where := "in a container"
		if s.URL != "" {
			where = "as a service of its own"
		} else if !s.InContainer() {
			continue
		}
		message := fmt.Sprintf("the MCP server %q runs %s, outside agentrun's supervision", s.Name, where)
		findings = append(findings, Finding{Level: Note, Path: s.Source, Line: s.Line, Message: message})
	}
	return findings
}
