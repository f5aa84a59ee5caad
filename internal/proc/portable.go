package proc

import (
	"encoding/binary"
	"strings"
)

// This file holds what only macOS needs, where a test can reach it on any system.

// parseProcArgs splits macOS's kern.procargs2: argc, the program's path, padding,
// the arguments and the environment.
func parseProcArgs(raw []byte) (argv, env []string) {
	if len(raw) < 4 {
		return nil, nil
	}
	_, rest, _ := strings.Cut(string(raw[4:]), "\x00")
	words := strings.Split(strings.Trim(rest, "\x00"), "\x00")
	argc := min(int(binary.NativeEndian.Uint32(raw)), len(words))
	return words[:argc], words[argc:]
}

// waitStatus is the part of syscall.WaitStatus that means the same on every system.
type waitStatus interface {
	Exited() bool
	Signaled() bool
}

// IsStop reports whether a child has only stopped. On macOS, the status's own
// Stopped method is false after SIGSTOP.
func IsStop(status waitStatus) bool { return !status.Exited() && !status.Signaled() }
