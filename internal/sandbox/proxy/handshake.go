package proxy

import (
	"encoding/binary"
	"errors"
	"net"
	"net/netip"
	"os"
	"slices"
	"sync"
	"syscall"
	"time"
)

// A program that ignores the proxy connects to a host's address inside, on any port. Its connect must end
// as it would outside, so the bridge answers its first packet, the SYN, only when it has tried the real host.
//
// The kernel would refuse the connection at once, since nothing listens. But every such connection comes
// from [callers], an address to which there is no route back, so that refusal is never sent. A socket that is
// bound to the loopback device needs no route. The bridge sees the SYN on a raw socket. If the host takes
// the connection, it listens for that one caller and sends the SYN again. Otherwise it sends the refusal.

const (
	callers = "127.76.0.1"
	// resentTTL marks the packets that the bridge sends, so that it does not take them for new ones.
	resentTTL = 1
	// acceptWait is how long a caller has to finish its handshake. One that has given up never does.
	acceptWait = time.Second
	// rememberFor is longer than any answer takes.
	rememberFor = 2 * dialWait
)

// Where a packet has its parts. The IPv4 header has no options, and the places in the TCP header count from its end.
const (
	ipv4Header = 20
	ttlAt      = 8
	sourceAt   = 12
	targetAt   = 16

	tcpHeader  = 20
	sequenceAt = 4
	ackAt      = 8
	lengthAt   = 12
	flagsAt    = 13
	checksumAt = 16

	flagSync  = 0x02
	flagReset = 0x04
	flagAck   = 0x10
)

// packet is a TCP segment with its IPv4 header.
type packet []byte

// flow names a connection.
type flow struct{ from, to netip.AddrPort }

func (p packet) flow() flow {
	end := func(addrAt, portAt int) netip.AddrPort {
		return netip.AddrPortFrom(netip.AddrFrom4([4]byte(p[addrAt:])), binary.BigEndian.Uint16(p[ipv4Header+portAt:]))
	}
	return flow{from: end(sourceAt, 0), to: end(targetAt, 2)}
}

func (p packet) sequence() uint32 { return binary.BigEndian.Uint32(p[ipv4Header+sequenceAt:]) }

// refusal returns the answer to a SYN that nobody takes.
func (p packet) refusal() packet {
	f := p.flow()
	answer := make(packet, ipv4Header+tcpHeader)
	copy(answer, p[:sourceAt])
	copy(answer[sourceAt:], f.to.Addr().AsSlice())
	copy(answer[targetAt:], f.from.Addr().AsSlice())
	tcp := answer[ipv4Header:]
	binary.BigEndian.PutUint16(tcp, f.to.Port())
	binary.BigEndian.PutUint16(tcp[2:], f.from.Port())
	binary.BigEndian.PutUint32(tcp[ackAt:], p.sequence()+1)
	tcp[lengthAt] = tcpHeader / 4 << 4
	tcp[flagsAt] = flagReset | flagAck
	return answer
}

// finish readies a packet for sending. The kernel completes the IPv4 header.
func (p packet) finish() {
	p[ttlAt] = resentTTL
	tcp := p[ipv4Header:]
	binary.BigEndian.PutUint16(tcp[checksumAt:], 0)
	sum := syscall.IPPROTO_TCP + len(tcp)
	for i, part := range p[sourceAt:] {
		if i%2 == 0 {
			sum += int(part) << 8
		} else {
			sum += int(part)
		}
	}
	for sum > 0xffff {
		sum = sum&0xffff + sum>>16
	}
	binary.BigEndian.PutUint16(tcp[checksumAt:], ^uint16(sum))
}

// handshakes answers the connections to the hosts' addresses.
type handshakes struct {
	bridge *bridge
	// raw gets each SYN from the callers, and sends packets.
	raw *os.File
	// seen has the attempts of the last [rememberFor]. A caller repeats its SYN until it has an answer.
	seen sync.Map
	// listening is held while there is a listener, since one address takes only one.
	listening sync.Mutex
}

func (h *handshakes) serve() {
	buffer := make([]byte, 1<<16)
	for {
		n, err := h.raw.Read(buffer)
		if errors.Is(err, os.ErrClosed) {
			return
		}
		if n < ipv4Header+tcpHeader {
			continue
		}
		syn := packet(slices.Clone(buffer[:n]))
		if h.isRepeated(syn) {
			continue
		}
		if leave, hasRoom := takePlace(h.bridge.proxy.clients); hasRoom {
			go h.answer(syn, leave)
		} else {
			h.send(syn.refusal())
		}
	}
}

func (h *handshakes) isRepeated(syn packet) bool {
	attempt := struct {
		flow
		sequence uint32
	}{syn.flow(), syn.sequence()}
	_, wasSeen := h.seen.LoadOrStore(attempt, true)
	if !wasSeen {
		time.AfterFunc(rememberFor, func() { h.seen.Delete(attempt) })
	}
	return wasSeen
}

// answer gives the connection its place among the proxy's clients, or else leaves that.
func (h *handshakes) answer(syn packet, leave func()) {
	to := syn.flow().to
	host := h.bridge.hostAt(to.Addr())
	accept := func() (net.Conn, error) {
		conn, err := h.accept(syn)
		return client{conn, leave}, err
	}
	if host == "" || !h.bridge.proxy.carry(host, to.Port(), accept) {
		leave()
		h.send(syn.refusal())
	}
}

// accept completes a handshake. It fails if a server of the session's has the port on every address.
func (h *handshakes) accept(syn packet) (*net.TCPConn, error) {
	f := syn.flow()
	h.listening.Lock()
	defer h.listening.Unlock()
	listener, err := h.bridge.listen(f.to, onlyForCaller(f.from.Port()))
	if err != nil {
		return nil, err
	}
	defer stopListening(listener)
	h.send(syn)
	_ = listener.SetDeadline(time.Now().Add(acceptWait))
	return listener.AcceptTCP()
}

func (h *handshakes) send(p packet) {
	p.finish()
	to := &syscall.SockaddrInet4{Addr: p.flow().to.Addr().As4()}
	if raw, err := h.raw.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { _ = syscall.Sendto(int(fd), p, 0, to) }) // the loopback loses none
	}
}
