package sandbox

import (
	"bufio"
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
	"syscall"
	"time"
)

const (
	maxHeader = 64 << 10
	dialWait  = 30 * time.Second
	// nextAddrWait is how long one address may be silent before the next is tried as well.
	nextAddrWait = 300 * time.Millisecond
)

type lookupFunc func(ctx context.Context, network, host string) ([]netip.Addr, error)

// refused is the error of a request that the allowlist forbids.
type refused Refusal

func (r refused) Error() string {
	return "the sandbox refused " + r.Target + ": " + r.Reason + "; the user can " + r.Fix
}

func (b *Box) startProxy() error {
	listener, err := net.ListenTCP("tcp4", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		return err
	}
	b.proxy = listener.Addr().(*net.TCPAddr).AddrPort()
	quiet := log.New(io.Discard, "", 0)
	forward := func(transport *http.Transport) http.Handler {
		transport.DisableCompression, transport.IdleConnTimeout = true, time.Minute
		return &httputil.ReverseProxy{
			Rewrite:   func(r *httputil.ProxyRequest) { r.Out.URL.RawQuery = r.In.URL.RawQuery },
			Transport: transport, FlushInterval: -1, ErrorLog: quiet,
			ErrorHandler: func(w http.ResponseWriter, _ *http.Request, err error) { b.fail(w, err) },
		}
	}
	direct := forward(&http.Transport{DialContext: func(ctx context.Context, _, target string) (net.Conn, error) {
		host, port, err := hostPort(&url.URL{Host: target})
		if err != nil {
			return nil, err
		}
		return b.dial(ctx, host, port)
	}})
	chained := forward(&http.Transport{Proxy: func(r *http.Request) (*url.URL, error) { return parseUpstream(b.upstream(r)) }})

	b.server = &http.Server{MaxHeaderBytes: maxHeader, ReadHeaderTimeout: dialWait, ErrorLog: quiet}
	b.server.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		host, port, err := hostPort(r.URL)
		if err != nil || (r.Method != http.MethodConnect && r.URL.Scheme != "http" && r.URL.Scheme != "https") {
			http.Error(w, "agentrun: this is a proxy: send CONNECT host:port, or an absolute http URL", http.StatusBadRequest)
			return
		}
		chain, err := b.admit(r, host, port)
		switch {
		case err != nil:
			b.fail(w, err)
		case r.Method == http.MethodConnect:
			b.tunnel(w, r, host, port, chain)
		case chain:
			chained.ServeHTTP(w, r)
		default:
			direct.ServeHTTP(w, r)
		}
	})
	go func() { _ = b.server.Serve(listener) }()
	return nil
}

func (b *Box) upstream(r *http.Request) string {
	if r.URL.Scheme == "http" {
		return b.policy.Network.HTTPProxy
	}
	return b.policy.Network.HTTPSProxy
}

// admit checks a request's host, and says whether it goes on to the user's own
// proxy. No name is looked up before it has matched: a query carries data out.
func (b *Box) admit(r *http.Request, host string, port uint16) (chain bool, err error) {
	if len(localAddrs(host)) > 0 {
		return false, nil // dial judges it
	}
	if !slices.ContainsFunc(b.hosts, func(p pattern) bool { return p.matches(host, port) }) {
		return false, refused{Target: joinHostPort(host, port), Reason: "the host is not on the allowlist", Fix: "allow it with --allow-host " + host}
	}
	if b.upstream(r) == "" || bypasses(b.policy.Network.NoProxy, host, port) {
		return false, nil
	}
	// The user's proxy may run on this machine, and must not be our way to its
	// services. Behind a proxy many names do not resolve here at all.
	ctx, cancel := context.WithTimeout(r.Context(), 2*time.Second)
	defer cancel()
	addrs, _ := b.addresses(ctx, host)
	return !slices.ContainsFunc(addrs, isThisMachine), nil
}

func (b *Box) addresses(ctx context.Context, host string) ([]netip.Addr, error) {
	if local := localAddrs(host); len(local) > 0 {
		return local, nil
	}
	if addr, err := netip.ParseAddr(host); err == nil {
		return []netip.Addr{addr}, nil
	}
	found, err := b.lookup(ctx, "ip", host)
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
func (b *Box) vet(host string, to netip.AddrPort) error {
	// Whoever names an address, or a host with its port, has chosen that very service.
	named := slices.ContainsFunc(b.hosts, func(p pattern) bool {
		return p.name == host && (p.port == to.Port() || (p.port == 0 && isAddr(host)))
	})
	if named || !isThisMachine(to.Addr()) {
		return nil
	}
	if to.Addr().IsLoopback() {
		if errno := b.reachLocal(to); errno == 0 {
			return nil
		} else if errno != syscall.EACCES {
			return errno
		}
	}
	return refused(localRefusal(host, to))
}

// dial connects to the very addresses that it has vetted, so a name cannot change in between.
func (b *Box) dial(ctx context.Context, host string, port uint16) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, dialWait)
	defer cancel()
	addrs, failure := b.addresses(ctx, host)
	type attempt struct {
		conn net.Conn
		err  error
	}
	results, returned := make(chan attempt), make(chan struct{})
	defer close(returned)
	try := func(to netip.AddrPort) {
		a := attempt{err: b.vet(host, to)}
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
			if pending--; a.err == nil {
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

func (b *Box) fail(w http.ResponseWriter, err error) {
	if r, ok := errors.AsType[refused](err); ok {
		b.refuse(Refusal(r))
		http.Error(w, "agentrun: "+r.Error(), http.StatusForbidden)
		return
	}
	http.Error(w, "agentrun: "+err.Error(), http.StatusBadGateway)
}

func (b *Box) tunnel(w http.ResponseWriter, r *http.Request, host string, port uint16, chain bool) {
	// The server takes a client's half-close for its leaving, but in a tunnel it is data.
	ctx := context.WithoutCancel(r.Context())
	var far net.Conn
	var fromFar io.Reader
	var err error
	if chain {
		far, fromFar, err = dialThrough(b.upstream(r), joinHostPort(host, port))
	} else {
		far, err = b.dial(ctx, host, port)
		fromFar = far
	}
	if err != nil {
		b.fail(w, err)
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
func dialThrough(upstream, target string) (net.Conn, io.Reader, error) {
	u, err := parseUpstream(upstream)
	if err != nil {
		return nil, nil, err
	}
	host, port, _ := hostPort(u)
	conn, err := net.DialTimeout("tcp", joinHostPort(host, port), dialWait)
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
