package proc

import "net/netip"

// Sockets returns none: another process's descriptors cannot be read here without cgo.
func Sockets(int) []uint64 { return nil }

// Clients returns none, for the same reason.
func Clients() map[uint64]uint64 { return nil }

// HeldSockets returns none, for the same reason.
func HeldSockets(int) []uint64 { return nil }

// ListenerFor finds none.
func ListenerFor(netip.AddrPort) (listener TCPSocket, ok bool) { return listener, false }

// ConnectedSocket finds none.
func ConnectedSocket(_, _ netip.AddrPort) (socket TCPSocket, ok bool) { return socket, false }

// TCPListeners fails, since there is no table to read.
func TCPListeners() ([]TCPSocket, error) { return readTCP(true) }

// ProcessOf returns its argument: threads have no ids of that kind here.
func ProcessOf(thread int) int { return thread }
