package proxy

import (
	"context"
	"errors"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/net/dns/dnsmessage"
)

// A program that ignores the proxy looks a host up, and connects to its address. So inside, each
// allowed name has an address on loopback, where the bridge listens on that host's ports.

const (
	// Resolver is the address of the name server inside.
	Resolver = "127.77.0.0"
	// maxNames bounds the hosts that get an address.
	maxNames = 512
	httpPort = 80
)

// usualPorts are those that a program which ignores the proxy reaches on a host that is allowed with
// no port: ssh, the web, git, and the common databases. No socket can listen on every port. Another
// one is opened when a connection to it has been refused, in time for the next try.
func usualPorts() []uint16 {
	return []uint16{22, httpPort, httpsPort, 9418, 1433, 3306, 5432, 6379, 27017}
}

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
	ports := p.Network().portsOf(host)
	if len(ports) == 0 {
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
	b.lead(addr, host, ports...)
	return addr, true
}

// addAddresses gives the network inside the allowed IPv4 addresses, which nobody looks up.
func (b *bridge) addAddresses() {
	b.mu.Lock()
	defer b.mu.Unlock()
	n := b.proxy.Network()
	for _, text := range n.Hosts {
		pattern, _ := ParsePattern(text)
		addr, _ := netip.ParseAddr(pattern.Name)
		if !addr.Is4() || specified(addr).IsLoopback() {
			continue
		}
		if b.hosts[addr] != "" || b.addAlias(addr, strconv.Itoa(len(b.hosts))) == nil {
			b.lead(addr, pattern.Name, n.portsOf(pattern.Name)...)
		}
	}
}

// lead has the ports of an address inside lead to a host.
func (b *bridge) lead(addr netip.Addr, host string, ports ...uint16) {
	b.hosts[addr] = host
	for _, port := range ports {
		at := netip.AddrPortFrom(addr, port)
		if b.isClosed || b.fixed[at] != nil {
			continue
		}
		if listener, err := b.listen(at); err == nil { // or else the session has the port on every address
			b.fixed[at] = listener
			go b.proxy.accept(listener, func(conn net.Conn) { b.proxy.carry(conn, host, port) })
		}
	}
}

// noteRefused is told of a connection inside that found no listener. services are the host's local ones.
func (b *bridge) noteRefused(to netip.AddrPort, services []netip.AddrPort) {
	host := b.hosts[to.Addr()]
	for _, service := range services {
		if service == to {
			host = to.Addr().String()
		}
	}
	if host == "" {
		return // it would have been refused outside too
	}
	if _, refusal := b.proxy.Network().Judge(host, to.Port()); refusal != nil {
		b.proxy.refuse(*refusal)
	} else if b.hosts[to.Addr()] != "" && len(b.fixed) < maxNames*len(usualPorts()) {
		b.lead(to.Addr(), host, to.Port())
	}
}
