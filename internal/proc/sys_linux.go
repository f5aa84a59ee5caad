package proc

import (
	"net"
	"os"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// OnMainThread reports whether the caller runs on its process's first thread.
func OnMainThread() bool { return unix.Gettid() == os.Getpid() }

// OnParentDeath has the kernel send sig to a child when the thread that forked it ends.
func OnParentDeath(attr *syscall.SysProcAttr, sig syscall.Signal) { attr.Pdeathsig = sig }

// PIDSpace names the boot and the pid namespace, within which a pid and a start
// time identify a process. Containers may share one state folder.
func PIDSpace() string {
	boot, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	namespace, _ := os.Readlink("/proc/self/ns/pid")
	return strings.TrimSpace(string(boot)) + " " + namespace
}

// ShortPath returns a path to the same socket that fits a socket address.
func ShortPath(folder *os.File, name string) string {
	return "/proc/self/fd/" + strconv.Itoa(int(folder.Fd())) + "/" + name
}

// PeerPID returns the pid, in our own namespace, at the other end of a socket; 0 if it has none here.
func PeerPID(conn *net.UnixConn) (pid int) {
	if raw, err := conn.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) {
			if peer, err := unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED); err == nil {
				pid = int(peer.Pid)
			}
		})
	}
	return pid
}
