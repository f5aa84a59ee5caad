package terminal

import (
	"os"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	getTermios = unix.TCGETS
	setTermios = unix.TCSETS
)

// withDefaultAction lets sig act on this process until the returned function is
// called. os/signal cannot: Go keeps its handler for a signal once notified.
func withDefaultAction(sig syscall.Signal) (restore func()) {
	var none, old [4]uint64 // struct sigaction; all zeros is SIG_DFL
	const setSize = 8
	_, _, errno := unix.RawSyscall6(unix.SYS_RT_SIGACTION, uintptr(sig), uintptr(unsafe.Pointer(&none)), uintptr(unsafe.Pointer(&old)), setSize, 0, 0)
	return func() {
		if errno == 0 {
			_, _, _ = unix.RawSyscall6(unix.SYS_RT_SIGACTION, uintptr(sig), uintptr(unsafe.Pointer(&old)), 0, setSize, 0, 0)
		}
	}
}

// beingRead reports whether some process is blocked reading the pty. Such a
// reader holds the line discipline's lock, so a non-blocking read of no bytes
// fails where it would otherwise return 0.
func beingRead(slave *os.File) bool {
	fd, err := unix.Open(slave.Name(), unix.O_RDONLY|unix.O_NONBLOCK|unix.O_NOCTTY|unix.O_CLOEXEC, 0)
	if err != nil {
		return false
	}
	defer func() { _ = unix.Close(fd) }()
	_, err = unix.Read(fd, nil)
	return err == unix.EAGAIN
}

// setTermiosAndFlush also drops the input that waits.
const setTermiosAndFlush = unix.TCSETSF
