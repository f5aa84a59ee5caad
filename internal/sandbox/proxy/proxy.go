// Package proxy enforces a network allowlist: an HTTP proxy for the allowed hosts, and for
// direct connections a bridge to the session's own network or, without one, a broker that judges each. The proxy also puts secrets into requests.
package proxy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"net/netip"
	"net/url"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/agentrun/agentrun/internal/diag"
)

const (
	maxHeader = 64 << 10
	dialWait  = 30 * time.Second
	// nextAddrWait is how long one address may be silent before the next is tried as well.
	nextAddrWait = 300 * time.Millisecond
)

// Lookup resolves a name, as net.Resolver.LookupNetIP does.
type Lookup func(ctx context.Context, network, host string) ([]netip.Addr, error)

// Proxy is an allowlist at work.
type Proxy struct {
	// Address is where it listens, on loopback.
	Address netip.AddrPort

	// network is replaced as a whole when a host is added.
	network   atomic.Pointer[Network]
	listeners ownListeners
	upstream  func(*url.URL) (*url.URL, error)
	server    *http.Server
	lookup    Lookup
	onRefuse  func(Refusal)
	// clients has a place for each connection that may be open.
	clients chan struct{}
	// secrets is nil if there are none. fronts are by the service that each stands before.
	secrets *substituter
	fronts  map[netip.AddrPort]*net.TCPListener
	// bridge is nil unless the session has a network of its own.
	bridge *bridge

	mu       sync.Mutex
	reported map[string]bool
}

// route is where a request leads.
type route struct {
	scheme string
	host   string
	port   uint16
	// chain says that it goes through the user's own proxy.
	chain bool
	// isTrusted says that it may get its host's secrets.
	isTrusted bool
}

// maxReported bounds the targets whose refusal one session reports.
const maxReported = 4096

// Open starts the proxy or, for a network of the session's own, leaves that to [Proxy.Serve]. onRefuse hears of each refused target once, however often
// a client retries, from any goroutine; it may be nil. So may secrets.
func Open(network *Network, secrets *Secrets, onRefuse func(Refusal), lookup Lookup) (*Proxy, error) {
	p := &Proxy{upstream: network.upstreams(), lookup: lookup, onRefuse: onRefuse, clients: placesForClients(), reported: map[string]bool{}}
	p.network.Store(network)
	if secrets != nil {
		p.secrets = newSubstituter(p, *secrets)
	}
	if network.IsOwn {
		p.Address = netip.AddrPortFrom(loopback4(), insidePort)
		return p, nil
	}
	listener, err := net.ListenTCP("tcp4", net.TCPAddrFromAddrPort(netip.AddrPortFrom(loopback4(), 0)))
	if err == nil && secrets != nil {
		err = p.openFronts()
	}
	if err != nil {
		return nil, fmt.Errorf("starting the sandbox's proxy on loopback: %w", err)
	}
	p.Address = listener.Addr().(*net.TCPAddr).AddrPort()
	p.serveOn(listener)
	return p, nil
}

// Network returns the allowlist as it now stands. The caller must not change it.
func (p *Proxy) Network() *Network { return p.network.Load() }

// AllowHost adds a host, as a user writes it, to the allowlist.
func (p *Proxy) AllowHost(text string) *diag.Problem {
	p.mu.Lock()
	wider := *p.network.Load()
	wider.Hosts = slices.Clone(wider.Hosts)
	wider.Local = slices.Clone(wider.Local)
	problem := wider.AllowHost(text)
	p.network.Store(&wider)
	p.mu.Unlock()
	if p.bridge != nil {
		p.bridge.addAddresses()
		p.bridge.sync()
	}
	return problem
}

// Close stops the proxy from taking requests.
func (p *Proxy) Close() {
	if p.server != nil {
		_ = p.server.Close()
	}
	if p.bridge != nil {
		p.bridge.close()
	}
	for _, front := range p.fronts {
		_ = front.Close()
	}
}

func newServer(handler http.HandlerFunc) *http.Server {
	return &http.Server{Handler: handler, MaxHeaderBytes: maxHeader, ReadHeaderTimeout: dialWait, ErrorLog: log.New(io.Discard, "", 0)}
}

func newTransport() *http.Transport {
	const idlePerHost = 32
	return &http.Transport{DisableCompression: true, IdleConnTimeout: time.Minute, TLSHandshakeTimeout: dialWait, MaxIdleConnsPerHost: idlePerHost}
}

func newForwarder(transport http.RoundTripper, fail func(http.ResponseWriter, *http.Request, error)) *httputil.ReverseProxy {
	return &httputil.ReverseProxy{Rewrite: keepAsSent, Transport: transport, FlushInterval: -1, ErrorLog: log.New(io.Discard, "", 0), ErrorHandler: fail}
}

// keepAsSent puts back what a reverse proxy takes out of a request.
func keepAsSent(r *httputil.ProxyRequest) {
	r.Out.URL.RawQuery = r.In.URL.RawQuery
	for _, name := range []string{"Forwarded", "X-Forwarded-For", "X-Forwarded-Host", "X-Forwarded-Proto"} {
		if values, has := r.In.Header[name]; has {
			r.Out.Header[name] = values
		}
	}
}

// connectionKey finds, in a request's context, the function that says whether its client is the session's.
type connectionKey struct{}

func (p *Proxy) serveOn(listener *net.TCPListener) {
	directly := newTransport()
	throughUsers := newTransport()
	directly.DialContext = p.dialTarget
	throughUsers.Proxy = func(r *http.Request) (*url.URL, error) { return p.upstreamFor(r), nil }
	fail := func(w http.ResponseWriter, _ *http.Request, err error) { p.fail(w, err) }
	direct := newForwarder(directly, fail)
	chained := newForwarder(throughUsers, fail)

	p.server = newServer(func(w http.ResponseWriter, r *http.Request) {
		host, port, err := HostPort(r.URL)
		isForProxy := r.Method == http.MethodConnect || r.URL.Scheme == "http" || r.URL.Scheme == "https"
		if err != nil || !isForProxy {
			http.Error(w, "agentrun: this is a proxy: send CONNECT host:port, or an absolute http URL", http.StatusBadRequest)
			return
		}
		to := route{scheme: r.URL.Scheme, host: host, port: port}
		to.chain, err = p.admit(r, host, port)
		hasSecret := len(p.secrets.secretsFor(host, port)) > 0
		switch {
		case err != nil:
			p.fail(w, err)
		case hasSecret && r.Method == http.MethodConnect:
			p.secrets.intercept(w, r, to)
		case hasSecret:
			p.secrets.serve(w, r, to, r.Context().Value(connectionKey{}).(func() bool))
		case r.Method == http.MethodConnect:
			p.tunnel(w, r, to)
		case to.chain:
			chained.ServeHTTP(w, r)
		default:
			direct.ServeHTTP(w, r)
		}
	})
	p.server.ConnContext = func(ctx context.Context, conn net.Conn) context.Context {
		return context.WithValue(ctx, connectionKey{}, sync.OnceValue(func() bool { return p.comesFromSession(conn) }))
	}
	go func() { _ = p.server.Serve(limitedListener{listener, p.clients}) }()
}

// upstreamFor returns the user's own proxy for a request; nil if it has none.
func (p *Proxy) upstreamFor(r *http.Request) *url.URL {
	host, port, _ := HostPort(r.URL)
	// A CONNECT has no scheme, and is nearly always for TLS.
	target := url.URL{Scheme: cmp.Or(r.URL.Scheme, "https"), Host: JoinHostPort(host, port)}
	upstream, _ := p.upstream(&target)
	return upstream
}

// admit checks a request's host, and says whether it goes on to the user's own
// proxy. No name is looked up before it has matched: a query carries data out.
func (p *Proxy) admit(r *http.Request, host string, port uint16) (chain bool, err error) {
	if len(LocalAddrs(host)) > 0 {
		return false, nil // dial judges it
	}
	if p.network.Load().IsOpen {
		return p.upstreamFor(r) != nil, nil
	}
	if _, refusal := p.network.Load().Judge(host, port); refusal != nil {
		return false, *refusal
	}
	if p.upstreamFor(r) == nil {
		return false, nil
	}
	// The user's proxy may run on this machine, and must not be our way to its
	// services. Behind a proxy many names do not resolve here at all.
	ctx, cancel := context.WithTimeout(r.Context(), 2*time.Second)
	defer cancel()
	addrs, _ := p.addresses(ctx, host)
	return !slices.ContainsFunc(addrs, isThisMachine), nil
}

func (p *Proxy) addresses(ctx context.Context, host string) ([]netip.Addr, error) {
	if local := LocalAddrs(host); len(local) > 0 {
		return local, nil
	}
	if addr, err := netip.ParseAddr(host); err == nil {
		return []netip.Addr{addr}, nil
	}
	found, err := p.lookup(ctx, "ip", host)
	var addrs []netip.Addr
	for _, addr := range found {
		addrs = append(addrs, specified(addr.Unmap()))
	}
	return addrs, err
}

// isThisMachine includes link-local addresses, where clouds serve a machine's credentials.
func isThisMachine(addr netip.Addr) bool {
	if addr.IsLoopback() || addr.IsLinkLocalUnicast() {
		return true
	}
	own, _ := net.InterfaceAddrs()
	return slices.ContainsFunc(own, func(a net.Addr) bool {
		n, ok := a.(*net.IPNet)
		return ok && n.IP.Equal(addr.AsSlice())
	})
}

// vet decides one address of an admitted host.
func (p *Proxy) vet(host string, to netip.AddrPort) error {
	// Whoever names an address, or a host with its port, has chosen that very service.
	named := p.network.Load().match(func(allowed Pattern) bool { return allowed.names(host, to.Port()) }) != ""
	if named || p.network.Load().IsOpen || !isThisMachine(to.Addr()) {
		return nil
	}
	if to.Addr().IsLoopback() {
		if errno := p.reachLocal(to, 0); errno == 0 {
			return nil
		} else if errno != syscall.EACCES {
			return errno
		}
	}
	return LocalRefusal(host, to)
}

// dialTarget is dial for an http.Transport.
func (p *Proxy) dialTarget(ctx context.Context, _, target string) (net.Conn, error) {
	host, port, err := HostPort(&url.URL{Host: target})
	if err != nil {
		return nil, err
	}
	return p.dial(ctx, host, port)
}

// dial connects to the very addresses that it has vetted, so a name cannot change in between.
func (p *Proxy) dial(ctx context.Context, host string, port uint16) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, dialWait)
	defer cancel()
	addrs, failure := p.addresses(ctx, host)
	type attempt struct {
		conn net.Conn
		err  error
	}
	results := make(chan attempt)
	returned := make(chan struct{})
	defer close(returned)
	try := func(to netip.AddrPort) {
		a := attempt{err: p.vet(host, to)}
		if a.err == nil {
			a.conn, a.err = new(net.Dialer).DialContext(ctx, "tcp", to.String())
		}
		select {
		case results <- a:
		case <-returned:
			if a.err == nil {
				_ = a.conn.Close()
			}
		}
	}
	for pending := 0; pending > 0 || len(addrs) > 0; {
		var next <-chan time.Time
		if len(addrs) > 0 {
			go try(netip.AddrPortFrom(addrs[0], port))
			addrs = addrs[1:]
			pending = pending + 1
			next = time.After(nextAddrWait)
		}
		select {
		case <-next:
		case a := <-results:
			pending--
			if a.err == nil {
				return a.conn, nil
			}
			failure = errors.Join(failure, a.err)
		}
	}
	if failure == nil {
		failure = errors.New(host + " has no address")
	}
	return nil, failure
}

func (p *Proxy) fail(w http.ResponseWriter, err error) {
	if r, ok := errors.AsType[Refusal](err); ok {
		p.refuse(r)
		http.Error(w, "agentrun: "+r.Error(), http.StatusForbidden)
		return
	}
	http.Error(w, "agentrun: "+err.Error(), http.StatusBadGateway)
}
