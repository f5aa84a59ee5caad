package proxy

import (
	"context"
	"errors"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/net/dns/dnsmessage"
)

// A program that ignores the proxy looks a host up, and connects to its address. So inside, each
// allowed name has an address on loopback, whose connections the bridge carries to that host.

const (
	// Resolver is the address of the name server inside.
	Resolver = "127.77.0.0"
	// namedHosts has the addresses of the allowed names.
	namedHosts = Resolver + "/16"
	// maxNames bounds the hosts that get an address.
	maxNames = 4096
	httpPort = 80
)

func (b *bridge) startResolver() error {
	const dnsPort = 53
	file, address, err := b.socket(netip.AddrPortFrom(netip.MustParseAddr(Resolver), dnsPort), syscall.SOCK_DGRAM)
	if err != nil {
		return err
	}
	defer file.Close()
	if err := syscall.Bind(int(file.Fd()), address); err != nil {
		return err
	}
	b.resolver, err = net.FilePacketConn(file)
	if err != nil {
		return err
	}
	const atOnce = 4 // a look-up outside may be slow
	for range atOnce {
		go b.answerQueries()
	}
	return nil
}

func (b *bridge) answerQueries() {
	packet := make([]byte, 1500)
	for {
		n, from, err := b.resolver.ReadFrom(packet)
		if errors.Is(err, net.ErrClosed) {
			return
		}
		var query dnsmessage.Message
		if query.Unpack(packet[:n]) != nil || len(query.Questions) != 1 || query.Response {
			continue
		}
		if answer, err := b.answer(query).Pack(); err == nil {
			_, _ = b.resolver.WriteTo(answer, from)
		}
	}
}

func (b *bridge) answer(query dnsmessage.Message) *dnsmessage.Message {
	q := query.Questions[0]
	answer := &dnsmessage.Message{
		Header:    dnsmessage.Header{ID: query.ID, Response: true, RecursionDesired: query.RecursionDesired, RecursionAvailable: true},
		Questions: query.Questions,
	}
	if q.Type != dnsmessage.TypeA {
		return answer // it has no such record
	}
	addr, found := b.resolve(canonical(q.Name.String()))
	if !found {
		answer.RCode = dnsmessage.RCodeNameError
		return answer
	}
	answer.Answers = []dnsmessage.Resource{{Header: dnsmessage.ResourceHeader{Name: q.Name, Class: q.Class}, Body: &dnsmessage.AResource{A: addr.As4()}}}
	return answer
}

// resolve returns a name's address inside. No name is looked up outside before it has matched: a query carries data out.
func (b *bridge) resolve(host string) (addr netip.Addr, found bool) {
	p := b.proxy
	if strings.HasSuffix("."+host, ".localhost") {
		return loopback4(), true
	}
	if host == "" || isAddr(host) {
		return addr, false
	}
	if !p.Network().allowsSomePort(host) {
		_, refusal := p.Network().Judge(host, 0)
		refusal.Target = host
		p.refuse(*refusal)
		return addr, false
	}
	if p.upstreamFor(&http.Request{URL: &url.URL{Scheme: "https", Host: host}}) == nil {
		ctx, cancel := context.WithTimeout(context.Background(), dialWait)
		defer cancel()
		if addrs, _ := p.addresses(ctx, host); len(addrs) == 0 {
			return addr, false
		}
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	addr = netip.MustParseAddr(Resolver).Next()
	for b.hosts[addr] != "" && b.hosts[addr] != host {
		addr = addr.Next()
	}
	if b.hosts[addr] == "" && len(b.hosts) >= maxNames {
		return addr, false
	}
	return addr, b.lead(addr, host)
}

// addAddresses gives the network inside the allowed IPv4 addresses, which nobody looks up.
func (b *bridge) addAddresses() {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, text := range b.proxy.Network().Hosts {
		pattern, _ := ParsePattern(text)
		addr, _ := netip.ParseAddr(pattern.Name)
		if !addr.Is4() || specified(addr).IsLoopback() || b.hosts[addr] != "" {
			continue
		}
		if b.lead(addr, pattern.Name) {
			_ = b.routeFromCallers(netip.PrefixFrom(addr, addr.BitLen())) // or else only the proxy leads there
		}
	}
}

// lead has an address inside lead to a host, and reports whether it does.
func (b *bridge) lead(addr netip.Addr, host string) bool {
	if b.isClosed {
		return false
	}
	if b.handshakes == nil {
		raw, err := b.openHandshakes()
		if err != nil {
			b.proxy.refuse(newRefusal(host, "a program that ignores the proxy cannot reach it here: "+err.Error(), "open the network with --net=open"))
			return false
		}
		b.handshakes = &handshakes{bridge: b, raw: raw}
		go b.handshakes.serve()
	}
	b.hosts[addr] = host
	return true
}

func (b *bridge) hostAt(addr netip.Addr) string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.hosts[addr]
}

// noteRefused is told of a connection inside that found no listener. services are the host's local ones.
func (b *bridge) noteRefused(to netip.AddrPort, services []netip.AddrPort) {
	if !slices.Contains(services, to) {
		return // it would have been refused outside too
	}
	if _, refusal := b.proxy.Network().Judge(to.Addr().String(), to.Port()); refusal != nil {
		b.proxy.refuse(*refusal)
	}
}
