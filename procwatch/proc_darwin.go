package procwatch

// Descriptors and sockets of other processes cannot be read here without cgo.

func stdinOf(int) string { return "" }

func workingDirectory(int) string { return "." }

func ttyName(int) string { return "" }

func ownerOf(pid int) (int, bool) { return effectiveUID(ownSystem(), handle(pid)) }
