package landlock

import (
	"slices"

	"golang.org/x/sys/unix"

	"github.com/agentrun/agentrun/internal/seccomp/bpf"
)

// socketCalls are one architecture's numbers.
type socketCalls struct{ socket, pair, sendto, sendmsg, sendmmsg uint32 }

const (
	// socketcall passes its arguments in memory, where a filter cannot read them.
	socketcall   = 102
	x32Bit       = 0x40000000
	sockTypeMask = 0xf
)

func (f Filter) code() bpf.Code {
	switch f {
	case PlainTCP, MutedUDP:
		return socketFilter(f == MutedUDP)
	case NoUnixDatagrams:
		// A 32-bit program's connect is not judged, so it gets no socket at all.
		kind := slices.Concat(bpf.LoadArg(1), bpf.Mask(sockTypeMask), bpf.If(unix.SOCK_STREAM, bpf.Allow()), bpf.If(unix.SOCK_SEQPACKET, bpf.Allow()), bpf.Fail(unix.EACCES))
		ifUnix := slices.Concat(bpf.LoadArg(0), bpf.If(unix.AF_UNIX, kind), bpf.Allow())
		// One of a pair can send to others too.
		own := slices.Concat(bpf.If(unix.SYS_SOCKET, ifUnix), bpf.If(unix.SYS_SOCKETPAIR, ifUnix))
		return byArch(own, fail(unix.EACCES, oldCalls().socket, oldCalls().pair))
	case StaysReadable:
		closes := bpf.If(unix.PR_SET_DUMPABLE, bpf.LoadArg(1), bpf.If(0, bpf.Fail(0)))
		return byArch(bpf.If(unix.SYS_PRCTL, bpf.LoadArg(0), closes, bpf.Allow()), nil)
	case NoNeighbours:
		onlyOwn := func(arg uint32) bpf.Code {
			return slices.Concat(bpf.LoadArg(arg), bpf.If(0, bpf.Allow()), bpf.Fail(unix.EPERM))
		}
		return byArch(slices.Concat(
			fail(unix.ENOSYS, unix.SYS_SHMGET, unix.SYS_SHMAT, unix.SYS_SHMCTL, unix.SYS_MSGGET, unix.SYS_MSGSND, unix.SYS_MSGRCV, unix.SYS_MSGCTL),
			bpf.If(unix.SYS_SETPRIORITY, onlyOwn(1)), bpf.If(unix.SYS_PRLIMIT64, onlyOwn(0))), nil)
	}
	const oldIoctl = 54
	typing := slices.Concat(bpf.LoadArg(1), fail(unix.EPERM, unix.TIOCSTI, unix.TIOCLINUX), bpf.Allow())
	return byArch(slices.Concat(
		fail(unix.ENOSYS, unix.SYS_KEYCTL, unix.SYS_ADD_KEY, unix.SYS_REQUEST_KEY, unix.SYS_IO_URING_SETUP),
		bpf.If(unix.SYS_SOCKET, bpf.LoadArg(0), fail(unix.EAFNOSUPPORT, unix.AF_VSOCK), bpf.Allow()),
		bpf.If(unix.SYS_IOCTL, typing)), bpf.If(oldIoctl, typing))
}

// byArch joins the rules for this machine's own programs with those for its 32-bit ones. What they pass over is allowed.
func byArch(own, old bpf.Code) bpf.Code {
	native, compat := bpf.Arch()
	return slices.Concat(bpf.LoadArch(),
		bpf.If(native, bpf.LoadCall(), bpf.IfAny(x32Bit, bpf.Fail(unix.ENOSYS)), own, bpf.Allow()),
		bpf.If(compat, bpf.LoadCall(), old, bpf.Allow()),
		bpf.Fail(unix.ENOSYS))
}

// fail answers with errno when the loaded value is one of values.
func fail(errno unix.Errno, values ...uint32) (code bpf.Code) {
	for _, value := range values {
		code = append(code, bpf.If(value, bpf.Fail(errno))...)
	}
	return code
}

// oldCalls returns the numbers for 32-bit programs.
func oldCalls() socketCalls {
	if _, compat := bpf.Arch(); compat == unix.AUDIT_ARCH_ARM {
		return socketCalls{socket: 281, pair: 288, sendto: 290, sendmsg: 296, sendmmsg: 374}
	}
	return socketCalls{socket: 359, pair: 360, sendto: 369, sendmsg: 370, sendmmsg: 345}
}

// socketFilter closes the ways round Landlock's rule, which governs only the
// connect of plain TCP. With muteUDP, the shield answers a request for a UDP socket.
func socketFilter(muteUDP bool) bpf.Code {
	own := socketCalls{unix.SYS_SOCKET, unix.SYS_SOCKETPAIR, unix.SYS_SENDTO, unix.SYS_SENDMSG, unix.SYS_SENDMMSG}
	return byArch(own.rules(muteUDP), slices.Concat(fail(unix.EACCES, socketcall), oldCalls().rules(false)))
}

func (c socketCalls) rules(muteUDP bool) bpf.Code {
	deny := bpf.Fail(unix.EACCES)
	// Go and others fall back from MPTCP to TCP on this answer.
	noProtocol := bpf.Fail(unix.EPROTONOSUPPORT)
	udp := deny
	if muteUDP {
		udp = bpf.Allow()
	}
	plainTCP := slices.Concat(bpf.LoadArg(1), bpf.Mask(sockTypeMask), bpf.If(unix.SOCK_DGRAM, udp),
		bpf.If(unix.SOCK_STREAM, bpf.LoadArg(2), bpf.If(0, bpf.Allow()), bpf.If(unix.IPPROTO_TCP, bpf.Allow()), noProtocol),
		deny)
	noFastOpen := slices.Concat(bpf.IfAny(unix.MSG_FASTOPEN, bpf.Fail(unix.EOPNOTSUPP)), bpf.Allow())
	return slices.Concat(
		bpf.If(c.socket, bpf.LoadArg(0),
			bpf.If(unix.AF_UNIX, bpf.Allow()), bpf.If(unix.AF_NETLINK, bpf.Allow()),
			bpf.If(unix.AF_INET, plainTCP), bpf.If(unix.AF_INET6, plainTCP), deny),
		bpf.If(c.sendto, bpf.LoadArg(3), noFastOpen),
		bpf.If(c.sendmsg, bpf.LoadArg(2), noFastOpen),
		bpf.If(c.sendmmsg, bpf.LoadArg(3), noFastOpen),
		bpf.Allow())
}
