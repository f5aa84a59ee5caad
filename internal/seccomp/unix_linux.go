package seccomp

import (
	"os"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// connectAny answers a connect where Landlock cannot judge unix sockets. It leaves none to the
// kernel, since the sender could meanwhile change the call into one to such a socket.
func (s *Shield) connectAny(n *notice) answer {
	from := task{thread: int(n.thread)}
	if protocol, _ := from.protocol(n.arg(0)); strings.HasPrefix(protocol, "UNIX") {
		return result(s.connectUnix(n, from))
	}
	if a := s.connect(n); a != proceed() {
		return a
	}
	return result(unix.EACCES)
}

func (s *Shield) connectUnix(n *notice, from task) syscall.Errno {
	path := n.socketPath()
	if path == "" { // an abstract socket could be anyone's
		return unix.EACCES
	}
	if rest, isOwn := strings.CutPrefix(path, "/proc/self/"); isOwn {
		path = procPath(from.thread, rest)
	} else if path[0] != '/' {
		path = procPath(from.thread, "cwd/"+path)
	}
	// What is judged and what is connected to are one file, whatever becomes of the path.
	target, err := unix.Open(path, unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return errnoOf(err)
	}
	defer func() { _ = unix.Close(target) }()
	handle := ownDescriptor(target)
	physical, _ := os.Readlink(handle)
	if !s.waiting(n) || !s.policy.Unix(physical) {
		return unix.EACCES
	}
	to := &unix.SockaddrUnix{Name: handle}
	sock, err := unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return errnoOf(err)
	}
	defer func() { _ = unix.Close(sock) }()
	_ = unix.SetsockoptTimeval(sock, unix.SOL_SOCKET, unix.SO_SNDTIMEO, &unix.Timeval{Sec: int64(connectWait.Seconds())})
	if err := unix.Connect(sock, to); err != nil {
		return errnoOf(err)
	}
	_ = unix.SetsockoptTimeval(sock, unix.SOL_SOCKET, unix.SO_SNDTIMEO, &unix.Timeval{})
	return s.swapIn(n, from, n.arg(0), sock)
}
