// Package proxy enforces a network allowlist: an HTTP proxy for the allowed hosts, and
// a broker that judges each direct connection.
package proxy

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/base64"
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

	mu       sync.Mutex
	reported map[string]bool
}

// maxReported bounds the targets whose refusal one session reports.
const maxReported = 4096

// Open starts the proxy. onRefuse hears of each refused target once, however often
// a client retries, from any goroutine; it may be nil.
func Open(network *Network, onRefuse func(Refusal), lookup Lookup) (*Proxy, error) {
	p := &Proxy{upstream: network.upstreams(), lookup: lookup, onRefuse: onRefuse, reported: map[string]bool{}}
	p.network.Store(network)
	if err := p.startProxy(); err != nil {
		return nil, fmt.Errorf("starting the allowlist's proxy on loopback: %w", err)
	}
	return p, nil
}

// Network returns the allowlist as it now stands. The caller must not change it.
func (p *Proxy) Network() *Network { return p.network.Load() }

// AllowHost adds a host, as a user writes it, to the allowlist.
func (p *Proxy) AllowHost(text string) *diag.Problem {
	p.mu.Lock()
	defer p.mu.Unlock()
	wider := *p.network.Load()
	wider.Hosts, wider.Local = slices.Clone(wider.Hosts), slices.Clone(wider.Local)
	problem := wider.AllowHost(text)
	p.network.Store(&wider)
	return problem
}

// Close stops the proxy from taking requests.
func (p *Proxy) Close() { _ = p.server.Close() }

func (p *Proxy) startProxy() error {
	listener, err := net.ListenTCP("tcp4", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		return err
	}
	p.Address = listener.Addr().(*net.TCPAddr).AddrPort()
	quiet := log.New(io.Discard, "", 0)
	forward := func(transport *http.Transport) http.Handler {
		transport.DisableCompression, transport.IdleConnTimeout = true, time.Minute
		return &httputil.ReverseProxy{
			Rewrite:   func(r *httputil.ProxyRequest) { r.Out.URL.RawQuery = r.In.URL.RawQuery },
			Transport: transport, FlushInterval: -1, ErrorLog: quiet,
			ErrorHandler: func(w http.ResponseWriter, _ *http.Request, err error) { p.fail(w, err) },
		}
	}
	direct := forward(&http.Transport{DialContext: func(ctx context.Context, _, target string) (net.Conn, error) {
		host, port, err := HostPort(&url.URL{Host: target})
		if err != nil {
			return nil, err
		}
		return p.dial(ctx, host, port)
	}})
	chained := forward(&http.Transport{Proxy: func(r *http.Request) (*url.URL, error) { return p.upstreamFor(r), nil }})

	p.server = &http.Server{MaxHeaderBytes: maxHeader, ReadHeaderTimeout: dialWait, ErrorLog: quiet}
	p.server.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		host, port, err := HostPort(r.URL)
		if err != nil || (r.Method != http.MethodConnect && r.URL.Scheme != "http" && r.URL.Scheme != "https") {
			http.Error(w, "agentrun: this is a proxy: send CONNECT host:port, or an absolute http URL", http.StatusBadRequest)
			return
		}
		chain, err := p.admit(r, host, port)
		switch {
		case err != nil:
			p.fail(w, err)
		case r.Method == http.MethodConnect:
			p.tunnel(w, r, host, port, chain)
		case chain:
			chained.ServeHTTP(w, r)
		default:
			direct.ServeHTTP(w, r)
		}
	})
	go func() { _ = p.server.Serve(limitClients(listener)) }()
	return nil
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
	if named || !isThisMachine(to.Addr()) {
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

// dial connects to the very addresses that it has vetted, so a name cannot change in between.
func (p *Proxy) dial(ctx context.Context, host string, port uint16) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, dialWait)
	defer cancel()
	addrs, failure := p.addresses(ctx, host)
	type attempt struct {
		conn net.Conn
		err  error
	}
	results, returned := make(chan attempt), make(chan struct{})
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
			addrs, pending, next = addrs[1:], pending+1, time.After(nextAddrWait)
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

func (p *Proxy) tunnel(w http.ResponseWriter, r *http.Request, host string, port uint16, chain bool) {
	// The server takes a client's half-close for its leaving, but in a tunnel it is data.
	ctx := context.WithoutCancel(r.Context())
	var far net.Conn
	var fromFar io.Reader
	var err error
	if chain {
		far, fromFar, err = dialThrough(p.upstreamFor(r), JoinHostPort(host, port))
	} else {
		far, err = p.dial(ctx, host, port)
		fromFar = far
	}
	if err != nil {
		p.fail(w, err)
		return
	}
	defer far.Close()
	near, buffered, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return
	}
	defer near.Close()
	_, _ = io.WriteString(near, "HTTP/1.1 200 Connection established\r\n\r\n")
	sent := make(chan struct{})
	go func() {
		defer close(sent)
		relay(far, io.MultiReader(io.LimitReader(buffered, int64(buffered.Reader.Buffered())), near))
	}()
	relay(near, fromFar)
	<-sent
}

// relay copies one direction and passes its end on, leaving the other open.
func relay(to net.Conn, from io.Reader) {
	_, err := io.Copy(to, from)
	if half, ok := to.(interface{ CloseWrite() error }); !ok || err != nil || half.CloseWrite() != nil {
		_ = to.Close()
	}
}

// dialThrough opens a tunnel through the user's own proxy. The reader holds
// what the target has already sent.
func dialThrough(u *url.URL, target string) (net.Conn, io.Reader, error) {
	host, port, _ := HostPort(u)
	conn, err := net.DialTimeout("tcp", JoinHostPort(host, port), dialWait)
	if err != nil {
		return nil, nil, fmt.Errorf("your proxy: %w", err)
	}
	if u.Scheme == "https" {
		conn = tls.Client(conn, &tls.Config{ServerName: host})
	}
	req := &http.Request{Method: http.MethodConnect, URL: &url.URL{Opaque: target}, Host: target, Header: http.Header{}}
	if u.User != nil {
		password, _ := u.User.Password()
		req.Header.Set("Proxy-Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte(u.User.Username()+":"+password)))
	}
	_ = conn.SetDeadline(time.Now().Add(dialWait))
	head := bufio.NewReader(io.LimitReader(conn, maxHeader))
	if err = req.Write(conn); err == nil {
		var reply *http.Response
		//nolint:bodyclose // the body is the tunnel
		if reply, err = http.ReadResponse(head, req); err == nil && reply.StatusCode/100 != 2 {
			err = errors.New("it answered " + reply.Status)
		}
	}
	if err != nil {
		_ = conn.Close()
		return nil, nil, fmt.Errorf("your proxy: %w", err)
	}
	_ = conn.SetDeadline(time.Time{})
	return conn, io.MultiReader(io.LimitReader(head, int64(head.Buffered())), conn), nil
}
