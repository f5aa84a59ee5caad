package proxy

import (
	"encoding/binary"
	"net/netip"

	"golang.org/x/sys/unix"
)

// watchResets opens the raw sockets. The kernel answers a connection that nobody takes with a
// reset whose sequence number is 0, and a filter lets only those through. Without them, refusals go unreported.
func (b *bridge) watchResets() {
	for family, start := range map[int]uint32{unix.AF_INET: ipv4Header, unix.AF_INET6: 0} {
		fd, err := b.inside.Socket(family, unix.SOCK_RAW|unix.SOCK_NONBLOCK, unix.IPPROTO_TCP)
		if err != nil {
			continue
		}
		const keptBytes = 64
		filter := []unix.SockFilter{
			{Code: unix.BPF_LD | unix.BPF_B | unix.BPF_ABS, K: start + flagsAt},
			{Code: unix.BPF_JMP | unix.BPF_JSET | unix.BPF_K, K: flagReset, Jf: 3},
			{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, K: start + sequenceAt},
			{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: 0, Jf: 1},
			{Code: unix.BPF_RET | unix.BPF_K, K: keptBytes},
			{Code: unix.BPF_RET | unix.BPF_K, K: 0},
		}
		if attachFilter(fd, filter...) != nil {
			_ = unix.Close(fd)
			continue
		}
		b.resets = append(b.resets, fd)
	}
}

// reportResets reads the refusals that have come. services are the host's local ones.
func (b *bridge) reportResets(services []netip.AddrPort) {
	const mostAtOnce = 1024
	var packet [64]byte
	for _, fd := range b.resets {
		for range mostAtOnce {
			_, from, err := unix.Recvfrom(fd, packet[:], 0)
			if err != nil {
				break
			}
			switch from := from.(type) {
			case *unix.SockaddrInet4:
				b.noteRefused(netip.AddrPortFrom(netip.AddrFrom4(from.Addr), binary.BigEndian.Uint16(packet[ipv4Header:])), services)
			case *unix.SockaddrInet6:
				b.noteRefused(netip.AddrPortFrom(netip.AddrFrom16(from.Addr), binary.BigEndian.Uint16(packet[:])), services)
			}
		}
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
