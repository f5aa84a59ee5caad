package procwatch

import (
	"slices"

	"github.com/agentrun/agentrun/internal/proc"
)

// adoptContainers makes the container of a daemon that is `podman run` a part of that daemon.
//
// podman has no service. It detaches a conmon, which is the container's parent and looks like
// a job that was left behind. What ties the two is the socket by which podman passes on its input.
func (w *Watcher) adoptContainers(byPID map[int]*member) {
	if !slices.ContainsFunc(w.members, func(m *member) bool { return m.role == MCP && m.Name == "podman" }) {
		return
	}
	for _, m := range w.members {
		if m.role != Job {
			continue
		}
		var daemon *member
		if parent := byPID[m.PPID]; parent != nil && parent.contained {
			daemon = parent
		} else if m.Name == proc.ContainerParent && slices.Contains(m.argv, "-i") {
			daemon = w.daemonConnectedTo(m)
		}
		if daemon != nil {
			m.role = MCP
			m.top = daemon.top
			m.contained = true
		}
	}
}

// daemonConnectedTo returns a daemon's process that is a client of server; nil if there is none.
func (w *Watcher) daemonConnectedTo(server *member) *member {
	clientOf := proc.Clients()
	var clients []uint64
	for _, accepted := range proc.Sockets(server.PID) {
		if client, connected := clientOf[accepted]; connected {
			clients = append(clients, client)
		}
	}
	isClient := func(socket uint64) bool { return slices.Contains(clients, socket) }
	for _, m := range w.members {
		if m.role == MCP && slices.ContainsFunc(proc.Sockets(m.PID), isClient) {
			return m
		}
	}
	return nil
}
