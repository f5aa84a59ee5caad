package proxy

import (
	"bufio"
	"context"
	"errors"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/agentrun/agentrun/internal/proc"
)

const (
	// insidePort is the proxy's port in a network of the session's own. The kernel gives out none so high.
	insidePort = 61128
	// syncEvery is how often the servers on the two loopbacks are compared.
	syncEvery = 200 * time.Millisecond
	// maxPublished bounds the session's servers that the host can reach.
	maxPublished = 128
)

// Inside is the session's own network, which has nothing but a loopback.
type Inside struct {
	*proc.Network
	// Socket returns a new socket there.
	Socket func(family, kind, protocol int) (int, error)
}

// bridge joins the session's network to the host's. Each way across is a listener on one side,
// whose connections it relays to the other. A connection that stays inside never meets it.
type bridge struct {
	proxy  *Proxy
	inside Inside
	// resets sees the connections that are refused; it may be nil.
	resets *os.File
	done   chan struct{}

	mu sync.Mutex
	// fixed lead to the proxy, and forwarded to the host's local services.
	fixed, forwarded map[netip.AddrPort]*net.TCPListener
	// published are on the host's loopback, and lead to the session's servers.
	published map[netip.AddrPort]*net.TCPListener
	// hosts has the allowed hosts that have an address inside.
	hosts map[netip.Addr]string
	// handshakes is nil until one has.
	handshakes *handshakes
	resolver   net.PacketConn
	isClosed   bool
}

func loopback4() netip.Addr { return netip.AddrFrom4([4]byte{127, 0, 0, 1}) }

// Serve starts a proxy for a network of the session's own.
func (p *Proxy) Serve(inside Inside) error {
	b := &bridge{
		proxy: p, inside: inside, done: make(chan struct{}), hosts: map[netip.Addr]string{},
		fixed: map[netip.AddrPort]*net.TCPListener{}, forwarded: map[netip.AddrPort]*net.TCPListener{}, published: map[netip.AddrPort]*net.TCPListener{},
	}
	listener, err := b.listen(p.Address)
	if err != nil {
		return err
	}
	b.fixed[p.Address] = listener
	p.bridge = b
	p.serveOn(listener)
	if err := b.startResolver(); err != nil {
		return err
	}
	b.watchResets()
	// glibc may look up no name where the only address is 127.0.0.1.
	_ = b.addAlias(netip.MustParseAddr(Resolver), "dns")
	b.addAddresses()
	b.sync()
	go b.follow()
	return nil
}

// Sync brings the bridge up to date at once, and reports the connections that were refused so far.
func (p *Proxy) Sync() {
	if p.bridge != nil {
		p.bridge.sync()
	}
}

func (b *bridge) follow() {
	tick := time.NewTicker(syncEvery)
	defer tick.Stop()
	for {
		select {
		case <-b.done:
			return
		case <-tick.C:
			b.sync()
		}
	}
}

func (b *bridge) close() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.isClosed {
		return
	}
	b.isClosed = true
	close(b.done)
	for _, listeners := range []map[netip.AddrPort]*net.TCPListener{b.fixed, b.forwarded, b.published} {
		closeAllBut(listeners, nil)
	}
	if b.resolver != nil {
		_ = b.resolver.Close()
	}
	if b.handshakes != nil {
		_ = b.handshakes.raw.Close()
	}
	b.stopWatchingResets()
}

func closeAllBut(listeners map[netip.AddrPort]*net.TCPListener, kept []netip.AddrPort) {
	for at, listener := range listeners {
		if !slices.Contains(kept, at) {
			stopListening(listener)
			delete(listeners, at)
		}
	}
}

// stopListening closes a listener, and frees its address at once. Close alone does not while another process has
// a copy of the socket, as the one that made it has for a moment, and any child that is being started.
func stopListening(listener *net.TCPListener) {
	if raw, err := listener.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { _ = syscall.Shutdown(int(fd), syscall.SHUT_RD) })
	}
	_ = listener.Close()
}

// sync has a listener stand for a server only while that listens. So a connection to one that
// is down is refused, as it would be outside, and its port is free.
func (b *bridge) sync() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.isClosed {
		return
	}
	outside, _ := proc.TCPListeners()
	services := loopbackServices(outside, b.published)
	b.forward(services)
	own, _ := b.inside.TCPListeners()
	b.publish(loopbackServices(own, b.fixed, b.forwarded))
	b.reportResets(services)
}

// loopbackServices returns the addresses on loopback at which the listeners, less ours, take connections.
func loopbackServices(listeners []proc.TCPSocket, ours ...map[netip.AddrPort]*net.TCPListener) (services []netip.AddrPort) {
	for _, l := range listeners {
		if slices.ContainsFunc(ours, func(m map[netip.AddrPort]*net.TCPListener) bool { return m[l.Local] != nil }) {
			continue
		}
		if addr := specified(l.Local.Addr()); addr.IsLoopback() {
			services = append(services, netip.AddrPortFrom(addr, l.Local.Port()))
		}
		if l.Local.Addr() == netip.IPv6Unspecified() {
			services = append(services, netip.AddrPortFrom(loopback4(), l.Local.Port()))
		}
	}
	return services
}

// forward lets the session reach those of the host's local services that are allowed.
func (b *bridge) forward(services []netip.AddrPort) {
	allowed := slices.DeleteFunc(slices.Clone(services), func(to netip.AddrPort) bool {
		_, refusal := b.proxy.Network().Judge(to.Addr().String(), to.Port())
		return refusal != nil
	})
	closeAllBut(b.forwarded, allowed)
	for _, to := range allowed {
		if b.forwarded[to] != nil {
			continue
		}
		if listener, err := b.listen(to); err == nil { // or else the session has the port
			b.forwarded[to] = listener
			go b.proxy.accept(listener, func(conn net.Conn) { b.proxy.carryLocal(conn, to) })
		}
	}
}

func (p *Proxy) carryLocal(conn net.Conn, to netip.AddrPort) {
	if p.carry(to.Addr().String(), to.Port(), func() (net.Conn, error) { return conn, nil }) {
		return
	}
	if tcp, ok := conn.(interface{ SetLinger(int) error }); ok {
		_ = tcp.SetLinger(0) // a reset, and no orderly end that could pass for an empty answer
	}
	_ = conn.Close()
}

// publish lets the host's loopback reach the session's servers.
func (b *bridge) publish(servers []netip.AddrPort) {
	// The session must not take the place of its model, or of a secret's host, while that is down.
	servers = slices.DeleteFunc(servers, func(at netip.AddrPort) bool { return slices.Contains(b.proxy.Network().Local, at) })
	closeAllBut(b.published, servers)
	for _, at := range servers {
		if b.published[at] != nil || len(b.published) == maxPublished {
			continue
		}
		listener, err := net.ListenTCP("tcp", net.TCPAddrFromAddrPort(at))
		if err != nil {
			continue // the host has the port
		}
		b.published[at] = listener
		go b.proxy.accept(listener, func(conn net.Conn) {
			defer conn.Close()
			if far, err := b.dial(at); err == nil {
				splice(conn, conn, far, far)
			}
		})
	}
}

// isSessions reports whether the server at an address on the host's loopback is the session's own.
func (b *bridge) isSessions(at netip.AddrPort) bool {
	b.sync()
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.published[at] != nil
}

// accept serves each connection of a listener, within the proxy's limit on clients.
func (p *Proxy) accept(listener *net.TCPListener, serve func(net.Conn)) {
	for {
		conn, err := limitedListener{listener, p.clients}.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil {
			time.Sleep(roomWait) // out of descriptors
			continue
		}
		go serve(conn)
	}
}

// carry relays a connection that is made to a host's address, and not through the proxy. It calls accept
// once it has reached the host, and reports whether it got as far as relaying.
func (p *Proxy) carry(host string, port uint16, accept func() (net.Conn, error)) bool {
	to := route{host: host, port: port}
	request := &http.Request{URL: &url.URL{Host: JoinHostPort(host, port)}}
	chain, err := p.admit(request, host, port)
	if err != nil {
		p.refuseIfRefusal(err)
		return false
	}
	to.chain = chain && (port == httpsPort || port == httpPort) // outside, other protocols would not use a proxy
	if len(p.secrets.secretsFor(host, port)) > 0 && p.secrets.isWebPort(to) {
		conn, err := accept()
		if err == nil {
			p.secrets.serveConnection(&peekedConn{Conn: conn, reader: bufio.NewReader(conn)}, to, namesOf(host))
		}
		return err == nil
	}
	far, fromFar, err := p.dialTunnel(request.WithContext(context.Background()), to)
	if err != nil {
		p.refuseIfRefusal(err)
		return false
	}
	conn, err := accept()
	if err != nil {
		_ = far.Close()
		return false
	}
	defer conn.Close()
	splice(conn, conn, far, fromFar)
	return true
}

func (p *Proxy) refuseIfRefusal(err error) {
	if r, ok := errors.AsType[Refusal](err); ok {
		p.refuse(r)
	}
}

// namesOf returns the names that stand for a host.
func namesOf(host string) []string {
	if addr, err := netip.ParseAddr(host); err == nil && IsLocalhost(addr) {
		return []string{host, "localhost"}
	}
	return []string{host}
}

// socket returns a socket inside, and an address in the form that it takes.
func (b *bridge) socket(at netip.AddrPort, kind int) (*os.File, syscall.Sockaddr, error) {
	family := syscall.AF_INET6
	var address syscall.Sockaddr = &syscall.SockaddrInet6{Addr: at.Addr().As16(), Port: int(at.Port())}
	if at.Addr().Is4() {
		family = syscall.AF_INET
		address = &syscall.SockaddrInet4{Addr: at.Addr().As4(), Port: int(at.Port())}
	}
	fd, err := b.inside.Socket(family, kind, 0)
	if err != nil {
		return nil, nil, err
	}
	return os.NewFile(uintptr(fd), "socket"), address, nil
}

// socketOption is set on a socket before that is bound.
type socketOption func(fd int) error

func (b *bridge) listen(at netip.AddrPort, options ...socketOption) (*net.TCPListener, error) {
	file, address, err := b.socket(at, syscall.SOCK_STREAM)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	fd := int(file.Fd())
	_ = syscall.SetsockoptInt(fd, syscall.SOL_SOCKET, syscall.SO_REUSEADDR, 1)
	for _, set := range options {
		if err := set(fd); err != nil {
			return nil, err
		}
	}
	if err := syscall.Bind(fd, address); err != nil {
		return nil, err
	}
	const backlog = 4096
	if err := syscall.Listen(fd, backlog); err != nil {
		return nil, err
	}
	listener, err := net.FileListener(file)
	if err != nil {
		return nil, err
	}
	return listener.(*net.TCPListener), nil
}

func (b *bridge) dial(to netip.AddrPort) (net.Conn, error) {
	file, address, err := b.socket(to, syscall.SOCK_STREAM)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	// The first read or write tells how it went.
	_ = syscall.SetNonblock(int(file.Fd()), true)
	_ = syscall.Connect(int(file.Fd()), address)
	return net.FileConn(file)
}
