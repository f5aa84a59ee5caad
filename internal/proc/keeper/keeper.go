// Package keeper gives the running binary a path that outlasts an upgrade.
//
// A file that has been replaced or deleted can still be run as /proc/PID/fd/N, whatever its
// file system and without a copy. But the kernel lets only those follow such a path who may
// inspect the process, and the monitor is closed to the agent and lies outside its sandbox.
// So a process of its own, the keeper, holds the file open beside the agent. It knows no
// secret, and does nothing but wait.
//
// This package does not import os, so that package early can run a keeper before the
// rest of the program has been initialised.
package keeper

import (
	"strconv"
	"syscall"
)

const (
	name    = "agentrun"
	command = "keep"
	// binaryDescriptor is the keeper's descriptor of the binary.
	binaryDescriptor = 3
)

// Start starts a keeper. It writes the keeper's pid to the socket, as a line, and the
// keeper runs until the socket's other end is closed. With asSibling, the keeper is a
// child of the caller's parent.
func Start(socket int, asSibling bool) error {
	const self = "/proc/self/exe"
	binary, err := syscall.Open(self, syscall.O_RDONLY|syscall.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer func() { _ = syscall.Close(binary) }()
	attr := &syscall.ProcAttr{
		Dir: "/", Env: []string{"GOMAXPROCS=1"},
		Files: []uintptr{uintptr(socket), uintptr(socket), uintptr(socket), uintptr(binary)},
		Sys:   processAttributes(asSibling),
	}
	pid, err := syscall.ForkExec(self, []string{name, command}, attr) //nolint:forbidigo // nobody waits for it, so it is the reaper's
	if err != nil {
		return err
	}
	_, err = syscall.Write(socket, []byte(strconv.Itoa(pid)+"\n"))
	return err
}

// Wanted reports whether a command line is a keeper's.
func Wanted(argv []string) bool { return len(argv) == 2 && argv[0] == name && argv[1] == command }

// Run is all that a keeper does: it takes the name of agentrun's processes, and waits for the end of its input.
func Run() {
	if comm, err := syscall.Open("/proc/self/comm", syscall.O_WRONLY, 0); err == nil {
		_, _ = syscall.Write(comm, []byte(name))
		_ = syscall.Close(comm)
	}
	var input [64]byte
	for {
		if n, err := syscall.Read(syscall.Stdin, input[:]); n <= 0 && err != syscall.EINTR {
			return
		}
	}
}

// Path returns the path of the binary that the keeper with this pid holds.
func Path(pid int) string {
	return "/proc/" + strconv.Itoa(pid) + "/fd/" + strconv.Itoa(binaryDescriptor)
}
