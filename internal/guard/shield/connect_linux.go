package shield

import (
	"encoding/binary"
	"errors"
	"net/netip"
	"strconv"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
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
	if err != nil {
		return proceed()
	}
	to, ok := parseSockaddr(raw[:got])
	if !ok {
		return proceed()
	}
	from, ok := readTask(int(n.thread))
	fd := n.arg(0)
	if !ok || !from.isTCP(fd, to.Addr().Is6()) || !s.waiting(n) {
		return proceed()
	}
	if errno := s.policy.Connect(from.pid(), netip.AddrPortFrom(to.Addr().Unmap(), to.Port())); errno != 0 {
		return result(errno)
	}
	// The sender's own socket keeps its options, its bound address and its place in an epoll set.
	if own, err := borrow(from.pid(), fd); err == nil {
		defer func() { _ = unix.Close(own) }()
		if !s.waiting(n) {
			return proceed()
		}
		return result(errnoOf(unix.Connect(own, sockaddr(to))))
	}
	return result(s.replace(n, from, fd, to))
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

func (t task) isTCP(fd int, v6 bool) bool {
	want := "TCP"
	if v6 {
		want = "TCPv6"
	}
	var name [32]byte
	_, err := unix.Getxattr(procPath(t.thread, "fd/"+strconv.Itoa(fd)), "system.sockprotoname", name[:])
	return err == nil && unix.ByteSliceToString(name[:]) == want
}

// borrow copies another process's descriptor. Docker's seccomp profile forbids it.
func borrow(pid, fd int) (int, error) {
	handle, err := unix.PidfdOpen(pid, 0)
	if err != nil {
		return -1, err
	}
	defer func() { _ = unix.Close(handle) }()
	return unix.PidfdGetfd(handle, fd, 0)
}

// addFD is struct seccomp_notif_addfd.
type addFD struct {
	id                            uint64
	flags, from, number, newFlags uint32
}

// replace connects a new socket and puts it in the place of the sender's.
func (s *Shield) replace(n *notice, from task, fd int, to netip.AddrPort) syscall.Errno {
	flags := field(from.fdinfo(fd), "flags", 8)
	if len(flags) != 1 {
		return unix.EBADF
	}
	family := unix.AF_INET
	if to.Addr().Is6() {
		family = unix.AF_INET6
	}
	sock, err := unix.Socket(family, unix.SOCK_STREAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return errnoOf(err)
	}
	defer func() { _ = unix.Close(sock) }()
	// The sender's options are lost. This is the one that clients commonly set first.
	_ = unix.SetsockoptInt(sock, unix.IPPROTO_TCP, unix.TCP_NODELAY, 1)
	if err := connectFully(sock, to); err != nil {
		return errnoOf(err)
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
