package session

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/agentrun/agentrun/procwatch"
)

// pileUp is how many copies of one server are worth a warning.
const pileUp = 4

// ServerTotal sums up the running copies of one MCP server.
type ServerTotal struct {
	Name   string
	Copies int
	// RSS is that of all the copies, with their wrappers and children.
	RSS uint64
}

// TotalServers returns a total for each named server among a session's processes, the largest first.
func TotalServers(rows []procwatch.Process) (totals []ServerTotal) {
	serverOf := make(map[int]string, len(rows))
	for _, p := range rows {
		serverOf[p.PID] = p.Server
	}
	for _, p := range rows {
		if p.Server == "" {
			continue
		}
		at := slices.IndexFunc(totals, func(t ServerTotal) bool { return t.Name == p.Server })
		if at < 0 {
			at = len(totals)
			totals = append(totals, ServerTotal{Name: p.Server})
		}
		totals[at].RSS += p.RSS
		// What a copy has detached, such as a browser, is in a kernel session of its own, and no further copy.
		detached := totals[at].Copies > 0 && !slices.ContainsFunc(rows, func(parent procwatch.Process) bool {
			return parent.PID == p.PPID && parent.Role == procwatch.Agent
		})
		if serverOf[p.PPID] != p.Server && !detached {
			totals[at].Copies++
		}
	}
	slices.SortStableFunc(totals, func(a, b ServerTotal) int { return cmp.Compare(b.RSS, a.RSS) })
	return totals
}

// PileUp returns the warning about the servers that run many times over; "" if none does.
func PileUp(totals []ServerTotal) string {
	piled := slices.DeleteFunc(slices.Clone(totals), func(t ServerTotal) bool { return t.Copies < pileUp })
	if len(piled) == 0 {
		return ""
	}
	warning := fmt.Sprintf("%d copies of the MCP server %q piled up, with %d MB", piled[0].Copies, piled[0].Name, (piled[0].RSS+5e5)/1e6)
	if len(piled) > 1 {
		warning += fmt.Sprintf(", and so did copies of %d more", len(piled)-1)
	}
	return warning + "; an agent may start each server anew for each thread, so close the threads that are done, or reach the server by a URL"
}
