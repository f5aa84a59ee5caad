package proxy

import (
	"cmp"
	"encoding/binary"
	"net/netip"
	"os"

	"golang.org/x/sys/unix"

	"github.com/agentrun/agentrun/internal/proc"
)

// Where an IPv6 packet has its parts, and where an IPv4 packet names its protocol.
const (
	ipv6Header     = 40
	ipv6ProtocolAt = 6
	ipv6SourceAt   = 8
	ipv4ProtocolAt = 9
	// ipv6Bit is set in the first byte of an IPv6 packet, and not in that of an IPv4 packet.
	ipv6Bit = 0x20
	// keptOfReset is enough for the source's port.
	keptOfReset = 64
)

// watchResets opens the socket that sees refused connections. The kernel answers one with a reset whose sequence number
// is 0, and a filter lets only those through. Without it, refusals go unreported.
// It is a packet socket, since a raw one would get a copy of every packet before its filter ran.
func (b *bridge) watchResets() {
	fd, err := b.inside.Socket(unix.AF_PACKET, unix.SOCK_DGRAM, 0)
	if err != nil {
		return
	}
	const loopbackDevice = 1
	everyProtocol := binary.NativeEndian.Uint16(binary.BigEndian.AppendUint16(nil, unix.ETH_P_ALL))
	err = cmp.Or(
		attachFilter(fd,
			unix.SockFilter{Code: unix.BPF_LD | unix.BPF_B | unix.BPF_ABS},
			unix.SockFilter{Code: unix.BPF_JMP | unix.BPF_JSET | unix.BPF_K, K: ipv6Bit, Jt: 3},
			unix.SockFilter{Code: unix.BPF_LDX | unix.BPF_IMM, K: ipv4Header},
			unix.SockFilter{Code: unix.BPF_LD | unix.BPF_B | unix.BPF_ABS, K: ipv4ProtocolAt},
			unix.SockFilter{Code: unix.BPF_JMP | unix.BPF_JA, K: 2},
			unix.SockFilter{Code: unix.BPF_LDX | unix.BPF_IMM, K: ipv6Header},
			unix.SockFilter{Code: unix.BPF_LD | unix.BPF_B | unix.BPF_ABS, K: ipv6ProtocolAt},
			unix.SockFilter{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: unix.IPPROTO_TCP, Jf: 5},
			unix.SockFilter{Code: unix.BPF_LD | unix.BPF_B | unix.BPF_IND, K: flagsAt},
			unix.SockFilter{Code: unix.BPF_JMP | unix.BPF_JSET | unix.BPF_K, K: flagReset, Jf: 3},
			unix.SockFilter{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_IND, K: sequenceAt},
			unix.SockFilter{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: 0, Jf: 1},
			unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K, K: keptOfReset},
			unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K}),
		unix.SetsockoptInt(fd, unix.SOL_PACKET, unix.PACKET_IGNORE_OUTGOING, 1),
		unix.Bind(fd, &unix.SockaddrLinklayer{Protocol: everyProtocol, Ifindex: loopbackDevice}),
	)
	if err != nil {
		_ = unix.Close(fd)
		return
	}
	b.resets = os.NewFile(uintptr(fd), "resets")
}

// reportResets reads the refusals that have come. services are the host's local ones.
func (b *bridge) reportResets(services []netip.AddrPort) {
	const mostAtOnce = 1024
	var packet [keptOfReset]byte
	for i := 0; b.resets != nil && i < mostAtOnce; i++ {
		if _, _, err := unix.Recvfrom(int(b.resets.Fd()), packet[:], unix.MSG_DONTWAIT); err != nil {
			return
		}
		from := netip.AddrPortFrom(netip.AddrFrom4([4]byte(packet[sourceAt:])), binary.BigEndian.Uint16(packet[ipv4Header:]))
		if packet[0]&ipv6Bit != 0 {
			from = netip.AddrPortFrom(netip.AddrFrom16([16]byte(packet[ipv6SourceAt:])), binary.BigEndian.Uint16(packet[ipv6Header:]))
		}
		b.noteRefused(from, services)
	}
}

func (b *bridge) stopWatchingResets() {
	if b.resets != nil {
		proc.CloseWatcher(b.resets)
	}
}

// addAlias gives the loopback inside one more address. label tells it from the others.
func (b *bridge) addAlias(addr netip.Addr, label string) error {
	fd, err := b.inside.Socket(unix.AF_INET, unix.SOCK_DGRAM, 0)
	if err != nil {
		return err
	}
	defer func() { _ = unix.Close(fd) }()
	alias, _ := unix.NewIfreq("lo:" + label)
	_ = alias.SetInet4Addr(addr.AsSlice())
	if err := unix.IoctlIfreq(fd, unix.SIOCSIFADDR, alias); err != nil {
		return err
	}
	_ = alias.SetInet4Addr([]byte{255, 255, 255, 255})
	return unix.IoctlIfreq(fd, unix.SIOCSIFNETMASK, alias)
}
