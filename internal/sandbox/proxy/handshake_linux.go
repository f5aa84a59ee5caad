package proxy

import (
	"cmp"
	"encoding/binary"
	"errors"
	"net/netip"
	"os"
	"slices"

	"golang.org/x/sys/unix"
)

const keepWhole = 1 << 16

func attachFilter(fd int, filter ...unix.SockFilter) error {
	return unix.SetsockoptSockFprog(fd, unix.SOL_SOCKET, unix.SO_ATTACH_FILTER, &unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]})
}

// openHandshakes returns the raw socket of [handshakes], once the network inside is ready for them.
func (b *bridge) openHandshakes() (*os.File, error) {
	fd, err := b.inside.Socket(unix.AF_INET, unix.SOCK_RAW|unix.SOCK_NONBLOCK, unix.IPPROTO_TCP)
	if err != nil {
		return nil, err
	}
	from := netip.MustParseAddr(callers)
	const roomForBursts = 4 << 20
	_ = unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_RCVBUF, roomForBursts) // a SYN that is lost is repeated
	err = cmp.Or(
		attachFilter(fd,
			unix.SockFilter{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, K: sourceAt},
			unix.SockFilter{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: binary.BigEndian.Uint32(from.AsSlice()), Jf: 5},
			unix.SockFilter{Code: unix.BPF_LD | unix.BPF_B | unix.BPF_ABS, K: ipv4Header + flagsAt},
			unix.SockFilter{Code: unix.BPF_JMP | unix.BPF_JSET | unix.BPF_K, K: flagSync, Jf: 3},
			unix.SockFilter{Code: unix.BPF_LD | unix.BPF_B | unix.BPF_ABS, K: ttlAt},
			unix.SockFilter{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: resentTTL, Jt: 1},
			unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K, K: keepWhole},
			unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K}),
		unix.SetsockoptInt(fd, unix.IPPROTO_IP, unix.IP_HDRINCL, 1),
		unix.BindToDevice(fd, "lo"),
		b.addAlias(from, "callers"),
		b.routeFromCallers(netip.MustParsePrefix(namedHosts)),
	)
	if err != nil {
		return nil, errors.Join(err, unix.Close(fd))
	}
	return os.NewFile(uintptr(fd), "handshakes"), nil
}

// onlyForCaller has a listener see only the packets from one port, and answer them with no route.
func onlyForCaller(port uint16) socketOption {
	return func(fd int) error {
		return cmp.Or(unix.BindToDevice(fd, "lo"), attachFilter(fd,
			unix.SockFilter{Code: unix.BPF_LD | unix.BPF_H | unix.BPF_ABS},
			unix.SockFilter{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: uint32(port), Jf: 1},
			unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K, K: ^uint32(0)},
			unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K}))
	}
}

// routeFromCallers makes addresses local, and has connections to them come from [callers].
func (b *bridge) routeFromCallers(to netip.Prefix) error {
	fd, err := b.inside.Socket(unix.AF_NETLINK, unix.SOCK_RAW, unix.NETLINK_ROUTE)
	if err != nil {
		return err
	}
	defer func() { _ = unix.Close(fd) }()
	from := netip.MustParseAddr(callers)
	back := netip.PrefixFrom(from, from.BitLen())
	const loopbackDevice = 1
	device := attribute(unix.RTA_OIF, binary.NativeEndian.AppendUint32(nil, loopbackDevice))
	// The kernel takes a source only while there is a route to it.
	return cmp.Or(
		setRoute(fd, unix.RTN_LOCAL, back, device),
		setRoute(fd, unix.RTN_LOCAL, to, device, attribute(unix.RTA_PREFSRC, from.AsSlice())),
		setRoute(fd, unix.RTN_UNREACHABLE, back),
	)
}

// attribute is one of a netlink message's. Its value has four bytes.
func attribute(kind uint16, value []byte) []byte {
	header, _ := binary.Append(nil, binary.NativeEndian, unix.RtAttr{Len: uint16(unix.SizeofRtAttr + len(value)), Type: kind})
	return append(header, value...)
}

// setRoute adds or replaces a route in the table of local addresses.
func setRoute(netlink int, kind uint8, to netip.Prefix, attributes ...[]byte) error {
	route := unix.RtMsg{Family: unix.AF_INET, Dst_len: uint8(to.Bits()), Table: unix.RT_TABLE_LOCAL, Protocol: unix.RTPROT_STATIC, Type: kind}
	if kind == unix.RTN_LOCAL {
		route.Scope = unix.RT_SCOPE_HOST
	}
	body, _ := binary.Append(nil, binary.NativeEndian, route)
	body = slices.Concat(body, attribute(unix.RTA_DST, to.Addr().AsSlice()), slices.Concat(attributes...))
	header, _ := binary.Append(nil, binary.NativeEndian, unix.NlMsghdr{
		Len: uint32(unix.SizeofNlMsghdr + len(body)), Type: unix.RTM_NEWROUTE,
		Flags: unix.NLM_F_REQUEST | unix.NLM_F_ACK | unix.NLM_F_CREATE | unix.NLM_F_REPLACE,
	})
	if _, err := unix.Write(netlink, append(header, body...)); err != nil {
		return err
	}
	var answer [256]byte
	if _, err := unix.Read(netlink, answer[:]); err != nil {
		return err
	}
	if code := int32(binary.NativeEndian.Uint32(answer[unix.SizeofNlMsghdr:])); code != 0 {
		return os.NewSyscallError("setting a route", unix.Errno(-code))
	}
	return nil
}
