package procwatch

import (
	"slices"

	"github.com/agentrun/agentrun/internal/proc"
)

// socket is a TCP socket: the port it listens on, or the one it is connected to.
type socket struct {
	port    int
	listens bool
}

// readSockets returns the TCP sockets of this network namespace and of the session's, by inode.
func (w *Watcher) readSockets() map[uint64]socket {
	sockets := map[uint64]socket{}
	all := proc.TCPSockets()
	if w.session.Network != nil {
		all = append(all, w.session.Network.TCPSockets()...)
	}
	for _, s := range all {
		address := s.Remote
		if s.Listens {
			address = s.Local
		}
		if address.Port() != 0 {
			sockets[s.Inode] = socket{port: int(address.Port()), listens: s.Listens}
		}
	}
	return sockets
}

func portsOf(pid int, sockets map[uint64]socket) (listens, connects []int) {
	for _, inode := range proc.Sockets(pid) {
		switch s, ok := sockets[inode]; {
		case ok && s.listens && !slices.Contains(listens, s.port):
			listens = append(listens, s.port)
		case ok && !s.listens && !slices.Contains(connects, s.port):
			connects = append(connects, s.port)
		}
	}
	return listens, connects
}

// httpListeners returns the processes that listen for a configured server, with
// its name. Finding a socket's owner takes a look into every process, so the
// answer is kept for as long as the socket and the owner last.
func (w *Watcher) httpListeners() map[proc.ID]string {
	names := map[int]string{}
	for _, s := range w.session.Servers {
		if port := proc.LocalPort(s.URL); port != 0 {
			names[port] = s.Name
		}
	}
	if len(names) == 0 {
		return nil
	}
	sockets := w.readSockets()
	owners := map[uint64]proc.ID{}
	search := false
	for inode, s := range sockets {
		if s.listens && names[s.port] != "" {
			owner, known := w.listeners[inode]
			owners[inode] = owner
			ownerEnded := owner.PID != 0 && !owner.Alive()
			search = search || !known || ownerEnded
		}
	}
	if search {
		// Of the processes that share a socket, the oldest is the server.
		for _, st := range proc.All() {
			for _, inode := range proc.Sockets(st.PID) {
				if owner, wanted := owners[inode]; wanted && (!owner.Alive() || st.Start < owner.Start) {
					owners[inode] = st.ID
				}
			}
		}
	}
	w.listeners = owners
	found := map[proc.ID]string{}
	for inode, owner := range owners {
		found[owner] = names[sockets[inode].port]
	}
	return found
}
