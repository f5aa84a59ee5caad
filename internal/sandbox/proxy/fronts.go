package proxy

import (
	"bufio"
	"net"
	"net/netip"
)

// openFronts opens a port of the proxy's own for each service on loopback that has a secret. Programs
// use no proxy for loopback, so the shield turns their connections to these ports instead.
func (p *Proxy) openFronts() error {
	p.fronts = map[netip.AddrPort]*net.TCPListener{}
	for _, b := range p.secrets.bound {
		for _, pattern := range b.hosts {
			for i, addr := range LocalAddrs(pattern.Name) {
				// The second address of localhost is in IPv6, which a machine may lack.
				if err := p.openFront(netip.AddrPortFrom(addr, pattern.Port)); err != nil && i == 0 {
					return err
				}
			}
		}
	}
	return nil
}

func (p *Proxy) openFront(service netip.AddrPort) error {
	if p.fronts[service] != nil {
		return nil
	}
	listener, err := net.ListenTCP("tcp", net.TCPAddrFromAddrPort(netip.AddrPortFrom(service.Addr(), 0)))
	if err != nil {
		return err
	}
	p.fronts[service] = listener
	to := route{host: service.Addr().String(), port: service.Port()}
	go p.accept(listener, func(conn net.Conn) {
		p.secrets.serveConnection(&peekedConn{Conn: conn, reader: bufio.NewReader(conn)}, to, namesOf(to.host))
	})
	return nil
}

// Divert returns the function for [shield.Policy] that leads to the fronts; nil if there is none.
func (p *Proxy) Divert() func(to netip.AddrPort) (port uint16) {
	if len(p.fronts) == 0 {
		return nil
	}
	return func(to netip.AddrPort) uint16 {
		front := p.fronts[netip.AddrPortFrom(specified(to.Addr()), to.Port())]
		if front == nil {
			return 0
		}
		return front.Addr().(*net.TCPAddr).AddrPort().Port()
	}
}
