// Package keeper gives the running binary a path that outlasts an upgrade.
//
// A file that has been replaced or deleted can still be run as /proc/PID/fd/N, whatever its
// file system and without a copy. But the kernel lets only those follow such a path who may
// inspect the process, and the monitor is closed to the agent and lies outside its sandbox.
// So a process of its own, the keeper, holds the file open beside the agent. It knows no
// secret, and does nothing but wait.
package keeper

import (
	"fmt"
	"io"
	"os"
	"syscall"
)

const (
	// Command is the subcommand that calls Wait.
	Command = "keep"
	// binaryDescriptor is the keeper's descriptor of the binary.
	binaryDescriptor = 3
)

// Start starts a keeper. It writes the keeper's pid to the socket, as a line, and the
// keeper runs until the socket's other end is closed. With asSibling, the keeper is a
// child of the caller's parent.
func Start(socket int, asSibling bool) error {
	const self = "/proc/self/exe"
	binary, err := os.Open(self)
	if err != nil {
		return err
	}
	defer binary.Close()
	attr := &syscall.ProcAttr{
		Dir: "/", Env: []string{"GOMAXPROCS=1"},
		Files: []uintptr{uintptr(socket), uintptr(socket), uintptr(socket), binary.Fd()},
		Sys:   processAttributes(asSibling),
	}
	pid, err := syscall.ForkExec(self, []string{"agentrun", Command}, attr) //nolint:forbidigo // nobody waits for it, so it is the reaper's
	if err != nil {
		return err
	}
	_, err = syscall.Write(socket, fmt.Appendln(nil, pid))
	return err
}

// Wait is all that a keeper does.
func Wait() { _, _ = io.Copy(io.Discard, os.Stdin) }

// Path returns the path of the binary that the keeper with this pid holds.
func Path(pid int) string { return fmt.Sprintf("/proc/%d/fd/%d", pid, binaryDescriptor) }
