package proxy

import (
	"net/netip"
	"os"
	"slices"
	"sync"
	"syscall"

	"github.com/agentrun/agentrun/internal/proc"
)

// listeningOn returns the inodes of the sockets that could take a connection to an address.
func listeningOn(to netip.AddrPort) ([]uint64, error) {
	listeners, err := proc.TCPListeners()
	var inodes []uint64
	for _, socket := range listeners {
		addr := socket.Local.Addr()
		takesAny := addr == netip.IPv6Unspecified() || (addr.IsUnspecified() && to.Addr().Is4())
		if socket.Local.Port() == to.Port() && (addr == to.Addr() || takesAny) {
			inodes = append(inodes, socket.Inode)
		}
	}
	return inodes, err
}

// maxOwnListeners bounds the listeners that are remembered as the session's.
const maxOwnListeners = 4096

// ownListeners tells the servers that the session has started from all others.
type ownListeners struct {
	mu sync.Mutex
	// cookies are those of the sockets that have been found to be the session's.
	cookies map[uint64]bool
}

// reach decides a connection to an address on loopback. sender, the thread that connects, may be 0.
func (o *ownListeners) reach(to netip.AddrPort, sender int) syscall.Errno {
	listener, found := proc.ListenerFor(to)
	o.mu.Lock()
	known := found && o.cookies[listener.Cookie]
	o.mu.Unlock()
	if known {
		return 0
	}
	// Several sockets can share a port, and each of them must be the session's.
	sockets, err := listeningOn(to)
	if err == nil && len(sockets) == 0 {
		return syscall.ECONNREFUSED // what a tool that waits for its server to come up expects to hear
	}
	isAmongThem := found && slices.Contains(sockets, listener.Inode)
	if err != nil || !heldBelow(os.Getpid(), sender, sockets) {
		return syscall.EACCES
	}
	if isAmongThem {
		o.remember(listener.Cookie)
	}
	return 0
}

func (o *ownListeners) remember(cookie uint64) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.cookies == nil || len(o.cookies) == maxOwnListeners {
		o.cookies = map[uint64]bool{}
	}
	o.cookies[cookie] = true
}

// heldBelow reports whether descendants of root hold every one of the sockets. likeliest is
// one of them, to be asked first, or 0.
func heldBelow(root, likeliest int, inodes []uint64) bool {
	holdsRest := func(pid int) bool {
		held := proc.HeldSockets(pid)
		inodes = slices.DeleteFunc(inodes, func(inode uint64) bool { return slices.Contains(held, inode) })
		return len(inodes) == 0
	}
	if likeliest != 0 && holdsRest(likeliest) {
		return true
	}
	// A server is more likely among the deepest.
	for _, st := range slices.Backward(proc.Descendants(root, nil)) {
		if holdsRest(st.PID) {
			return true
		}
	}
	return false
}
