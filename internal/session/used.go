package session

import (
	"slices"

	"github.com/agentrun/agentrun/internal/agent/registry"
	"github.com/agentrun/agentrun/internal/proc"
	"github.com/agentrun/agentrun/internal/state"
	"github.com/agentrun/agentrun/procwatch"
)

// UsedElsewhere is the daemons of one session that another session uses.
type UsedElsewhere struct {
	// A daemon that has a kernel session of its own is spared with all that is in it.
	sessions  map[int]bool
	processes map[proc.ID]bool
}

// Any reports whether there is such a daemon.
func (u UsedElsewhere) Any() bool { return len(u.sessions)+len(u.processes) > 0 }

func (u UsedElsewhere) has(st proc.Stat) bool { return u.sessions[st.SID] || u.processes[st.ID] }

// FindUsedElsewhere looks among the members of the session that monitor leads. Another
// session uses a daemon if one of its processes is connected to it, or if the daemon
// listens for one of its HTTP servers.
func FindUsedElsewhere(members []proc.Stat, monitor int, dir state.Dir) UsedElsewhere {
	used := UsedElsewhere{sessions: map[int]bool{}, processes: map[proc.ID]bool{}}
	add := func(id proc.ID, kernelSession int) {
		if kernelSession == monitor {
			used.processes[id] = true
		} else {
			used.sessions[kernelSession] = true
		}
	}
	holders := map[uint64]proc.Stat{} // by socket
	ours := map[int]bool{monitor: true}
	for _, st := range members {
		ours[st.PID] = true
		if registry.Running(st.Name, proc.Argv(st.PID)) != nil {
			continue // an agent is never spared, and its sockets are many
		}
		for _, inode := range proc.Sockets(st.PID) {
			holders[inode] = st
		}
	}
	if len(holders) == 0 {
		return used
	}
	servers := map[uint64]proc.Stat{} // by the socket of a client
	for accepted, client := range proc.Clients() {
		if holder, held := holders[accepted]; held {
			servers[client] = holder
		}
	}
	if len(servers) > 0 {
		for _, inode := range othersSockets(ours) {
			if server, connected := servers[inode]; connected {
				add(server.ID, server.SID)
			}
		}
	}
	for _, p := range othersServers(dir, monitor) {
		if ours[p.PID] && p.PID != monitor {
			add(proc.ID{PID: p.PID, Start: p.Start}, p.SID)
		}
	}
	return used
}

// othersSockets returns the sockets of the other sessions, with or without
// agentrun. ours holds the pids that are in none of those.
func othersSockets(ours map[int]bool) (inodes []uint64) {
	var roots []proc.ID
	for _, st := range proc.All() {
		if argv := proc.Argv(st.PID); isMonitor(st, argv) || registry.Running(st.Name, argv) != nil {
			roots = append(roots, st.ID)
		}
	}
	for _, st := range proc.Families(roots, func(st proc.Stat) bool { return ours[st.PID] }) {
		inodes = append(inodes, proc.Sockets(st.PID)...)
	}
	return inodes
}

// othersServers returns what the other live sessions take for their configured MCP servers.
func othersServers(dir state.Dir, monitor int) (servers []procwatch.Process) {
	if dir == "" {
		return nil
	}
	for _, r := range Live(dir) {
		if r.Monitor.PID == monitor || len(r.HTTPServers) == 0 {
			continue
		}
		rows, _ := ask[[]procwatch.Process](r.Client(), VerbSession, "", shortWait)
		servers = append(servers, slices.DeleteFunc(rows, func(p procwatch.Process) bool { return !slices.Contains(r.HTTPServers, p.Server) })...)
	}
	return servers
}
