package procwatch

import "github.com/shirou/gopsutil/v3/process"

// Descriptors and sockets of other processes cannot be read here without cgo.

func stdinOf(int) string { return "" }

func ttyName(int) string { return "" }

func readSockets() map[uint64]socket { return nil }

func socketsOf(int) []uint64 { return nil }

func ownerOf(pid int) (int, bool) {
	uids, err := (&process.Process{Pid: int32(pid)}).Uids()
	if err != nil || len(uids) == 0 {
		return 0, false
	}
	return int(uids[0]), true
}
