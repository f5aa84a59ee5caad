package landlock

import (
	"slices"

	"golang.org/x/sys/unix"

	"github.com/agentrun/agentrun/internal/seccomp/bpf"
)

// socketCalls are one architecture's numbers.
type socketCalls struct{ socket, sendto, sendmsg, sendmmsg uint32 }

const (
	// socketcall passes its arguments in memory, where a filter cannot read them.
	socketcall   = 102
	x32Bit       = 0x40000000
	sockTypeMask = 0xf
)

// socketFilter closes the ways round Landlock's rule, which governs only the
// connect of plain TCP. With muteUDP, the shield answers a request for a UDP socket.
func socketFilter(muteUDP bool) bpf.Code {
	native, compat := bpf.Arch()
	old := socketCalls{socket: 359, sendto: 369, sendmsg: 370, sendmmsg: 345}
	if compat == unix.AUDIT_ARCH_ARM {
		old = socketCalls{socket: 281, sendto: 290, sendmsg: 296, sendmmsg: 374}
	}
	own := socketCalls{unix.SYS_SOCKET, unix.SYS_SENDTO, unix.SYS_SENDMSG, unix.SYS_SENDMMSG}
	return slices.Concat(bpf.LoadArch(),
		bpf.If(native, bpf.LoadCall(), bpf.IfAny(x32Bit, bpf.Fail(unix.ENOSYS)), own.rules(muteUDP)),
		bpf.If(compat, bpf.LoadCall(), bpf.If(socketcall, bpf.Fail(unix.EACCES)), old.rules(false)),
		bpf.Fail(unix.ENOSYS))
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
		// A ring makes sockets without a system call. Its number is the same everywhere.
		bpf.If(unix.SYS_IO_URING_SETUP, bpf.Fail(unix.ENOSYS)),
		bpf.Allow())
}
