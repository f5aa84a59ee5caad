package session

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/agentrun/agentrun/internal/guard/contamination"
	"github.com/agentrun/agentrun/internal/proc"
	"github.com/agentrun/agentrun/internal/session/hookclient"
	"github.com/agentrun/agentrun/internal/state"
	"github.com/agentrun/agentrun/internal/state/journal"
	"github.com/agentrun/agentrun/procwatch"
)

// View is one live session, as `agentrun ps` shows it.
type View struct {
	Record
	// Rows are its hosts, its processes, and the daemons elsewhere that it protects.
	Rows []procwatch.Process
}

// reachable returns the live sessions. Where the records cannot be had, that is
// the caller's own.
func reachable(dir state.Dir) []Record {
	records := Live(dir)
	if outer, inside := Enclosing(); inside && len(records) == 0 {
		folder := filepath.Dir(string(outer.Client))
		records = []Record{{Session: sessionIn(folder), Folder: folder}}
	}
	return records
}

// Overview asks every live session for its processes. A session that does not
// answer is in the error, unless it has ended meanwhile or lies outside the
// caller's sandbox.
func Overview(dir state.Dir) ([]View, error) {
	var views []View
	var failures []error
	for _, r := range reachable(dir) {
		rows, err := ask[[]procwatch.Process](r.Client(), VerbSession, "", RequestWait)
		if err == nil {
			views = append(views, View{Record: r, Rows: rows})
		} else if !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, fs.ErrPermission) && r.Monitor.Alive() {
			failures = append(failures, fmt.Errorf("session %s: %w", r.Session, err))
		}
	}
	return views, errors.Join(failures...)
}

// LiveTable returns the process table as the caller's session sees it. Outside
// any there are no jobs, and the live sessions say which daemons are theirs.
func LiveTable(dir state.Dir, protect []string) func(ports bool) []procwatch.Process {
	return func(ports bool) []procwatch.Process {
		if outer, inside := Enclosing(); inside {
			if table, err := outer.Client.Table(); err == nil {
				return table
			}
		}
		table := procwatch.NewWatcher(procwatch.Session{Protect: CompilePatterns(protect)}).Table(ports)
		views, _ := Overview(dir)
		for _, v := range views {
			for _, known := range v.Rows {
				at := slices.IndexFunc(table, func(p procwatch.Process) bool { return p.PID == known.PID && p.Start == known.Start })
				if at >= 0 && (known.Role == procwatch.MCP || known.Role == procwatch.Agent) {
					table[at].Role = known.Role
					table[at].Server = known.Server
				}
			}
		}
		return table
	}
}

// StopJob ends a job and its children: from inside a session, one of that
// session's; from outside, one of any session's.
func StopJob(dir state.Dir, pid int) (string, error) {
	if outer, inside := Enclosing(); inside {
		return outer.Client.Stop(pid)
	}
	records := Live(dir)
	for _, st := range proc.Ancestors(pid) {
		if at := slices.IndexFunc(records, func(r Record) bool { return r.Monitor == st.ID }); at >= 0 {
			return records[at].Client().Stop(pid)
		}
	}
	return "", Refusal(fmt.Sprintf("pid %d is not a job of any live session", pid))
}

// Standing is a workspace's contamination, as it bears on the caller.
type Standing struct {
	Markers []contamination.Marker
	// Exempt says that the caller is in a reconciler's session.
	Exempt bool
}

// StandingOf returns the standing of a workspace. Inside a session the monitor
// says, since the caller's own variables may point at another state folder. If it
// cannot be asked, the answer is an error and never "clean".
func StandingOf(workspace string) (Standing, error) {
	outer, inside := Enclosing()
	var unreached error
	if inside {
		standing, err := ask[Standing](outer.Client, VerbStanding, workspace, RequestWait)
		if err == nil {
			return standing, nil
		}
		unreached = err
	}
	dir, err := state.Locate(os.Getenv)
	if err != nil {
		return Standing{}, cmp.Or(unreached, err)
	}
	standing := Standing{Markers: contamination.Open(dir, workspace).Live()}
	socket := os.Getenv(hookclient.SocketVariable)
	switch {
	case len(standing.Markers) > 0:
	case errors.Is(unreached, syscall.EPERM) && isStateOf(dir, string(outer.Client)):
		// The agent's own sandbox forbids the asking, but this is the folder that the monitor writes.
	case inside:
		return standing, fmt.Errorf("cannot tell whether the workspace is contaminated: %w", unreached)
	case socket != "" && !isStateOf(dir, socket):
		return standing, fmt.Errorf("cannot tell whether the workspace is contaminated: cannot reach the session's monitor, and %s is not its state folder; "+
			"if that session has ended, unset %s", dir, hookclient.SocketVariable)
	}
	return standing, nil
}

// isStateOf reports whether dir is the state folder of the session with this socket.
func isStateOf(dir state.Dir, socket string) bool {
	return journal.Exists(dir, sessionIn(filepath.Dir(socket)))
}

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
