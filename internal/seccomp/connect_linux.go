package seccomp

import (
	"encoding/binary"
	"errors"
	"net/netip"
	"strconv"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/agentrun/agentrun/internal/proc"
)

// connectWait bounds a connection that we make in a socket of our own.
const connectWait = 30 * time.Second

// connect answers one connect call. The sender can rewrite its address after we
// have read it, so an allowed connection is made here, from our copy. What is
// left to the kernel meets Landlock, whatever the address has become.
func (s *Shield) connect(n *notice) answer {
	var raw [unix.SizeofSockaddrInet6]byte
	size := min(n.arg(2), len(raw))
	if size < unix.SizeofSockaddrInet4 {
		return proceed()
	}
	local := unix.Iovec{Base: &raw[0]}
	local.SetLen(size)
	got, err := unix.ProcessVMReadv(int(n.thread), []unix.Iovec{local}, []unix.RemoteIovec{{Base: uintptr(n.args[1]), Len: size}}, 0)
	if err == unix.EPERM {
		return s.unreadable(n)
	}
	to, ok := parseSockaddr(raw[:max(got, 0)])
	if !ok {
		return proceed()
	}
	asked := netip.AddrPortFrom(to.Addr().Unmap(), to.Port())
	judge := func() syscall.Errno { return s.policy.Connect(int(n.thread), asked) }
	if port := s.diversion(asked); port != 0 {
		to = netip.AddrPortFrom(to.Addr(), port)
		judge = func() syscall.Errno { return 0 }
	} else if s.policy.Connect == nil {
		return proceed()
	}
	fd := n.arg(0)
	// The sender's own socket keeps its options, its bound address and its place in an epoll set.
	own, err := proc.BorrowDescriptor(int(n.thread), fd)
	if err != nil {
		return s.connectInItsPlace(n, to, judge)
	}
	defer func() { _ = unix.Close(own) }()
	if !isTCPFor(own, to) || !s.waiting(n) {
		return proceed()
	}
	if errno := judge(); errno != 0 {
		return result(errno)
	}
	return result(errnoOf(unix.Connect(own, sockaddr(to))))
}

func (s *Shield) diversion(to netip.AddrPort) (port uint16) {
	if s.policy.Divert == nil {
		return 0
	}
	return s.policy.Divert(to)
}

// connectInItsPlace is connect where the sender's socket cannot be borrowed, as under Docker's seccomp profile.
func (s *Shield) connectInItsPlace(n *notice, to netip.AddrPort, judge func() syscall.Errno) answer {
	from := task{thread: int(n.thread)}
	fd := n.arg(0)
	protocol, err := from.protocol(fd)
	if err == unix.EACCES {
		return s.unreadable(n)
	}
	fitsAddress := (protocol == "TCPv6") == to.Addr().Is6()
	isTCP := protocol == "TCP" || protocol == "TCPv6"
	if !isTCP || !fitsAddress || !s.waiting(n) {
		return proceed()
	}
	if errno := judge(); errno != 0 {
		return result(errno)
	}
	return result(s.replace(n, from, fd, to))
}

func (s *Shield) unreadable(n *notice) answer {
	if s.policy.Unreadable != nil && s.waiting(n) {
		s.policy.Unreadable(int(n.thread))
	}
	return proceed()
}

// muteSocket answers a request for a UDP socket with one that is shut for sending, which
// cannot be undone. Programs need one to list the network's interfaces.
func (s *Shield) muteSocket(n *notice) answer {
	family := n.arg(0)
	kind := n.arg(1)
	protocol := n.arg(2)
	if protocol != 0 && protocol != unix.IPPROTO_UDP {
		return result(unix.EACCES)
	}
	sock, err := unix.Socket(family, kind|unix.SOCK_CLOEXEC, protocol)
	if err != nil {
		return result(errnoOf(err))
	}
	defer func() { _ = unix.Close(sock) }()
	// The kernel shuts a socket with no peer too, although it says ENOTCONN.
	if err := unix.Shutdown(sock, unix.SHUT_WR); err != nil && err != unix.ENOTCONN {
		return result(unix.EACCES)
	}
	return s.handOver(n, sock, kind&unix.SOCK_CLOEXEC)
}

func parseSockaddr(raw []byte) (netip.AddrPort, bool) {
	if len(raw) < unix.SizeofSockaddrInet4 {
		return netip.AddrPort{}, false
	}
	port := binary.BigEndian.Uint16(raw[2:])
	switch family := binary.NativeEndian.Uint16(raw); {
	case family == unix.AF_INET:
		return netip.AddrPortFrom(netip.AddrFrom4([4]byte(raw[4:])), port), true
	case family == unix.AF_INET6 && len(raw) >= 24:
		return netip.AddrPortFrom(netip.AddrFrom16([16]byte(raw[8:])), port), true
	}
	return netip.AddrPort{}, false
}

func sockaddr(to netip.AddrPort) unix.Sockaddr {
	if to.Addr().Is4() {
		return &unix.SockaddrInet4{Port: int(to.Port()), Addr: to.Addr().As4()}
	}
	return &unix.SockaddrInet6{Port: int(to.Port()), Addr: to.Addr().As16()}
}

func familyOf(to netip.AddrPort) int {
	if to.Addr().Is6() {
		return unix.AF_INET6
	}
	return unix.AF_INET
}

func isTCPFor(sock int, to netip.AddrPort) bool {
	protocol, _ := unix.GetsockoptInt(sock, unix.SOL_SOCKET, unix.SO_PROTOCOL)
	family, _ := unix.GetsockoptInt(sock, unix.SOL_SOCKET, unix.SO_DOMAIN)
	return protocol == unix.IPPROTO_TCP && family == familyOf(to)
}

// protocol returns the kernel's name for the protocol of one of the task's sockets.
func (t task) protocol(fd int) (string, error) {
	var name [32]byte
	_, err := unix.Getxattr(procPath(t.thread, "fd/"+strconv.Itoa(fd)), "system.sockprotoname", name[:])
	return unix.ByteSliceToString(name[:]), err
}

// replace connects a new socket and puts it in the place of the sender's.
func (s *Shield) replace(n *notice, from task, fd int, to netip.AddrPort) syscall.Errno {
	sock, err := unix.Socket(familyOf(to), unix.SOCK_STREAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return errnoOf(err)
	}
	defer func() { _ = unix.Close(sock) }()
	// The sender's options are lost. This is the one that clients commonly set first.
	_ = unix.SetsockoptInt(sock, unix.IPPROTO_TCP, unix.TCP_NODELAY, 1)
	if err := connectFully(sock, to); err != nil {
		return errnoOf(err)
	}
	return s.swapIn(n, from, fd, sock)
}

// swapIn puts a socket of ours in the place of the sender's, with the flags that it had.
func (s *Shield) swapIn(n *notice, from task, fd, sock int) syscall.Errno {
	flags := field(from.fdinfo(fd), "flags", 8)
	if len(flags) != 1 {
		return unix.EBADF
	}
	if err := unix.SetNonblock(sock, flags[0]&unix.O_NONBLOCK != 0); err != nil {
		return errnoOf(err)
	}
	add := addFD{id: n.id, flags: unix.SECCOMP_ADDFD_FLAG_SETFD, from: uint32(sock), number: uint32(fd), newFlags: uint32(flags[0] & unix.O_CLOEXEC)}
	return s.ioctl(unix.SECCOMP_IOCTL_NOTIF_ADDFD, unsafe.Pointer(&add))
}

func connectFully(sock int, to netip.AddrPort) error {
	for deadline := time.Now().Add(connectWait); time.Now().Before(deadline); {
		// Asked again, connect reports how the first attempt has ended.
		if err := unix.Connect(sock, sockaddr(to)); err != unix.EINPROGRESS && err != unix.EALREADY {
			return err
		}
		_, _ = unix.Poll([]unix.PollFd{{Fd: int32(sock), Events: unix.POLLOUT}}, 1000)
	}
	return unix.ETIMEDOUT
}

func errnoOf(err error) syscall.Errno {
	if err == nil {
		return 0
	}
	errno := unix.EIO
	errors.As(err, &errno)
	return errno
}
