package proc

// Sockets returns none: another process's descriptors cannot be read here without cgo.
func Sockets(int) []uint64 { return nil }

// Clients returns none, for the same reason.
func Clients() map[uint64]uint64 { return nil }
