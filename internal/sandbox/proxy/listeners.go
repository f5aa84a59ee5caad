package proxy

import (
	"net/netip"
	"slices"

	"github.com/agentrun/agentrun/internal/proc"
)

// listeningOn returns the inodes of the sockets that could take a connection to an address.
func listeningOn(to netip.AddrPort) ([]uint64, error) {
	listeners, err := proc.TCPListeners()
	var inodes []uint64
	for _, socket := range listeners {
		addr := socket.Local.Addr()
		takesAny := addr == netip.IPv6Unspecified() || addr.IsUnspecified() && to.Addr().Is4()
		if socket.Local.Port() == to.Port() && (addr == to.Addr() || takesAny) {
			inodes = append(inodes, socket.Inode)
		}
	}
	return inodes, err
}

// heldBelow reports whether descendants of root hold every one of the sockets.
func heldBelow(root int, inodes []uint64) bool {
	// A server is more likely among the deepest.
	for _, st := range slices.Backward(proc.Descendants(root, nil)) {
		held := proc.Sockets(st.PID)
		inodes = slices.DeleteFunc(inodes, func(inode uint64) bool { return slices.Contains(held, inode) })
		if len(inodes) == 0 {
			return true
		}
	}
	return false
}
