package proc

import (
	"bytes"
	"net"
	"os"
	"strconv"
	"strings"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// awaitExit blocks until id ends or limit passes. It returns false at once
// where the kernel has no pidfd.
func awaitExit(id ID, limit time.Duration) bool {
	fd, err := unix.PidfdOpen(id.PID, 0)
	if err != nil {
		return err == unix.ESRCH
	}
	defer func() { _ = unix.Close(fd) }()
	if id.Alive() {
		_, _ = unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, int(min(limit, time.Hour).Milliseconds())+1)
	}
	return true
}

func becomeSubreaper() error { return unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) }

// childInfo is the start of siginfo_t as waitid fills it in. The pid opens a
// union that is aligned like a pointer.
type childInfo struct {
	_   [3]int32
	_   [0]uintptr
	pid int32
}

// nextZombie returns a child that has ended, without reaping it; 0 if none has.
func nextZombie() int {
	var info unix.Siginfo
	if unix.Waitid(unix.P_ALL, 0, &info, unix.WEXITED|unix.WNOHANG|unix.WNOWAIT, nil) != nil {
		return 0
	}
	return int((*childInfo)(unsafe.Pointer(&info)).pid)
}

// HasChildren reports whether the calling process has any child, live or dead.
func HasChildren() bool {
	var info unix.Siginfo
	return unix.Waitid(unix.P_ALL, 0, &info, unix.WEXITED|unix.WNOHANG|unix.WNOWAIT|unix.WALL, nil) != unix.ECHILD
}

// Observe returns a function that blocks until id, which need not be a child,
// has ended. That gives its wait status, and whether the kernel would tell.
func Observe(id ID) func() (syscall.WaitStatus, bool) {
	fd, err := unix.PidfdOpen(id.PID, unix.PIDFD_NONBLOCK)
	if err != nil {
		return func() (syscall.WaitStatus, bool) { return pollExit(id) }
	}
	file := os.NewFile(uintptr(fd), "pidfd")
	return func() (syscall.WaitStatus, bool) {
		defer file.Close()
		raw, err := file.SyscallConn()
		if err != nil || raw.Read(func(uintptr) bool { return !id.Alive() }) != nil {
			return pollExit(id)
		}
		// A zombie shows its status in /proc. Once it is reaped the pidfd has
		// it, from Linux 6.15 on.
		line := readProc(id.PID, "stat", nil)
		if st, ok := parseStat(id.PID, line); ok && st.ID == id {
			if f := bytes.Fields(line[bytes.LastIndexByte(line, ')')+1:]); len(f) > fieldExitCode {
				status, err := strconv.Atoi(string(f[fieldExitCode]))
				return syscall.WaitStatus(status), err == nil
			}
		}
		info := unix.PidfdInfo{Mask: unix.PIDFD_INFO_EXIT}
		err = unix.IoctlPidfdInfo(fd, &info)
		return syscall.WaitStatus(info.Exit_code), err == nil && info.Mask&unix.PIDFD_INFO_EXIT != 0
	}
}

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
