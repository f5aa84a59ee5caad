package procwatch

import (
	"github.com/shirou/gopsutil/v3/process"

	"github.com/agentrun/agentrun/internal/proctree"
)

// Descriptors and sockets of other processes cannot be read here without cgo.

func stdinOf(int) string { return "" }

func ttyName(int) string { return "" }

func readSockets() map[uint64]socket { return nil }

// commandLine does not use gopsutil, which here runs ps and splits arguments at spaces.
func commandLine(pid int) []string { return proctree.Argv(pid) }

func ownerOf(pid int) (int, bool) {
	uids, err := (&process.Process{Pid: int32(pid)}).Uids()
	if err != nil || len(uids) == 0 {
		return 0, false
	}
	return int(uids[0]), true
}
