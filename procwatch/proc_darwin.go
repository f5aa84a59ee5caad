package procwatch

// Descriptors and sockets of other processes cannot be read here without cgo.

func stdinOf(int) string { return "" }

func workingDirectory(int) string { return "." }

func ttyName(int) string { return "" }

func ownerOf(pid int) (int, bool) {
	uids, err := handle(pid).UidsWithContext(ownSystem()) // here it gives the effective one alone
	if err != nil || len(uids) == 0 {
		return 0, false
	}
	return int(uids[0]), true
}
