package monitor

import (
	"encoding/json"
	"slices"
	"time"

	"github.com/agentrun/agentrun/internal/agent"
	"github.com/agentrun/agentrun/internal/proctree"
	"github.com/agentrun/agentrun/internal/state"
	"github.com/agentrun/agentrun/procwatch"
)

// lentSessions returns the kernel sessions of the detached daemons among members
// that another session uses: one of its processes is connected to the daemon, or
// the daemon listens for one of its HTTP servers. monitor leads the members' session.
func lentSessions(members []proctree.Stat, monitor int, dir state.Dir) map[int]bool {
	holders, ours := map[uint64]proctree.Stat{}, map[int]bool{monitor: true}
	for _, st := range members {
		ours[st.PID] = true
		if st.SID == monitor {
			continue
		}
		for _, inode := range proctree.Sockets(st.PID) {
			holders[inode] = st
		}
	}
	lent := map[int]bool{}
	if len(holders) == 0 {
		return lent
	}
	servers := map[uint64]proctree.Stat{} // by the socket of a client
	for accepted, client := range proctree.Clients() {
		if holder, held := holders[accepted]; held {
			servers[client] = holder
		}
	}
	if len(servers) > 0 {
		for _, inode := range othersSockets(ours) {
			if server, uses := servers[inode]; uses {
				lent[server.SID] = true
			}
		}
	}
	for _, p := range othersServers(dir, monitor) {
		if ours[p.PID] && p.SID != monitor {
			lent[p.SID] = true
		}
	}
	return lent
}

// othersSockets returns the sockets of the other sessions, with or without
// agentrun. ours holds the pids that are in none of those.
func othersSockets(ours map[int]bool) (inodes []uint64) {
	var roots []proctree.ID
	for _, st := range proctree.All() {
		if argv := proctree.Argv(st.PID); isMonitor(st, argv) || agent.Running(st.Name, argv) != nil {
			roots = append(roots, st.ID)
		}
	}
	for _, st := range proctree.Families(roots, func(st proctree.Stat) bool { return ours[st.PID] }) {
		inodes = append(inodes, proctree.Sockets(st.PID)...)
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
		var rows []procwatch.Process
		reply, _ := Client(SocketIn(r.Folder)).call(verbSession, nil, 2*time.Second)
		_ = json.Unmarshal(reply, &rows)
		servers = append(servers, slices.DeleteFunc(rows, func(p procwatch.Process) bool { return !slices.Contains(r.HTTPServers, p.Server) })...)
	}
	return servers
}
