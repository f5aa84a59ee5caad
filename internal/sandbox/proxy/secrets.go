package proxy

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/http/httputil"
	"net/netip"
	"net/url"
	"os"
	"slices"
	"strings"
	"sync"

	"github.com/agentrun/agentrun/internal/proc"
	"github.com/agentrun/agentrun/internal/sandbox/secret"
)

// maxReplayed is the largest body that is kept, to be sent again with a renewed value.
const maxReplayed = 1 << 20

// Secrets is what a proxy needs to put real values in the place of stand-ins.
type Secrets struct {
	List      []secret.Secret
	Authority *secret.Authority
	// Roots holds, in PEM, the authorities by which the hosts are verified.
	Roots []byte
	// Used hears of each request that got a secret, and Failed of what the user should know. Any goroutine may call them.
	Used   func(name, host, method string)
	Failed func(message string)
}

// boundSecret is a secret with the hosts that may have it.
type boundSecret struct {
	*secret.Held
	hosts []Pattern
}

// substituter forwards the requests to the hosts that have a secret.
type substituter struct {
	Secrets
	proxy *Proxy
	bound []boundSecret
	// transports are made at the first request, since reading the roots takes a while.
	transports func() transports
	forward    *httputil.ReverseProxy
}

// transports has one for each way to a host.
type transports struct {
	direct, chained *http.Transport
	// plain reaches only loopback, and no server of the session's own.
	plain *http.Transport
}

type routeKey struct{}

func newSubstituter(p *Proxy, secrets Secrets) *substituter {
	s := &substituter{Secrets: secrets, proxy: p}
	for _, one := range secrets.List {
		bound := boundSecret{Held: secret.Hold(one)}
		for _, text := range one.Hosts {
			if pattern, err := ParsePattern(text); err == nil {
				bound.hosts = append(bound.hosts, pattern)
			}
		}
		s.bound = append(s.bound, bound)
	}
	s.transports = sync.OnceValue(s.newTransports)
	s.forward = newForwarder(s, s.fail)
	s.forward.Rewrite = func(r *httputil.ProxyRequest) {
		keepAsSent(r)
		to := r.In.Context().Value(routeKey{}).(route)
		r.Out.URL.Scheme = to.scheme
		r.Out.URL.Host = JoinHostPort(to.host, to.port)
	}
	return s
}

func (s *substituter) newTransports() transports {
	roots := x509.NewCertPool()
	if system, err := x509.SystemCertPool(); err == nil {
		roots = system
	}
	roots.AppendCertsFromPEM(s.Roots)
	t := transports{direct: newTransport(), chained: newTransport(), plain: newTransport()}
	t.direct.DialContext = s.proxy.dialTarget
	t.plain.DialContext = s.dialOutsideServer
	t.chained.Proxy = func(r *http.Request) (*url.URL, error) { return s.proxy.upstreamFor(r), nil }
	for _, transport := range []*http.Transport{t.direct, t.chained} {
		transport.TLSClientConfig = &tls.Config{RootCAs: roots}
		transport.ForceAttemptHTTP2 = true
	}
	return t
}

// secretsFor returns those that a host may have. s may be nil.
func (s *substituter) secretsFor(host string, port uint16) (found []boundSecret) {
	if s == nil {
		return nil
	}
	for _, b := range s.bound {
		if slices.ContainsFunc(b.hosts, func(p Pattern) bool { return p.Matches(host, port) }) {
			found = append(found, b)
		}
	}
	return found
}

// serve forwards a request. to has the host that the client has connected to, and isSessions tells who the client is.
func (s *substituter) serve(w http.ResponseWriter, r *http.Request, to route, isSessions func() bool) {
	if !isSessions() {
		http.Error(w, "agentrun: only the session's own processes can use its secrets", http.StatusForbidden)
		return
	}
	if r.ProtoMajor > 1 { // one connection has many streams, and each may take a connection to the host
		leave, ok := takePlace(s.proxy.clients)
		if !ok {
			http.Error(w, tooManyClients, http.StatusServiceUnavailable)
			return
		}
		defer leave()
	}
	host, port, err := HostPort(&url.URL{Scheme: to.scheme, Host: r.Host})
	namesItsHost := err == nil && host == to.host && port == to.port
	// The answer to a TRACE is the request itself.
	mayCarrySecret := namesItsHost && !strings.EqualFold(r.Method, http.MethodTrace)
	to.isTrusted = mayCarrySecret && (to.scheme == "https" || s.isLoopback(r.Context(), to))
	_ = http.NewResponseController(w).EnableFullDuplex() // HTTP/2 has it anyway
	s.forward.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), routeKey{}, to)))
}

func (s *substituter) isLoopback(ctx context.Context, to route) bool {
	if to.chain {
		return false
	}
	addrs, _ := s.proxy.addresses(ctx, to.host)
	return len(addrs) > 0 && !slices.ContainsFunc(addrs, func(addr netip.Addr) bool { return !addr.IsLoopback() })
}

// RoundTrip sends a request with the real values. If the host refuses one that can be renewed, it tries once more.
func (s *substituter) RoundTrip(r *http.Request) (*http.Response, error) {
	to := r.Context().Value(routeKey{}).(route)
	carried := s.carriedBy(r, to)
	if len(carried) == 0 {
		response, _, err := s.send(r, to, nil)
		return response, err
	}
	canRenew := slices.ContainsFunc(carried, func(b boundSecret) bool { return b.Source != nil })
	if canRenew {
		if err := keepSmallBody(r); err != nil {
			return nil, err
		}
	}
	response, sent, err := s.send(r, to, carried)
	if err != nil || response.StatusCode != http.StatusUnauthorized || !canRenew {
		return response, err
	}
	canRepeat := r.Body == nil || r.GetBody != nil
	if !s.renew(carried, sent) || !canRepeat {
		return response, nil
	}
	_ = response.Body.Close()
	response, _, err = s.send(r, to, carried)
	return response, err
}

// carriedBy returns the secrets whose stand-ins a request has in its headers, if it may get them.
func (s *substituter) carriedBy(r *http.Request, to route) []boundSecret {
	if !to.isTrusted {
		return nil
	}
	trial := r.Header.Clone()
	return slices.DeleteFunc(s.secretsFor(to.host, to.port), func(b boundSecret) bool { return !secret.Substitute(trial, b.StandIn, "") })
}

func keepSmallBody(r *http.Request) error {
	if r.Body == nil || r.ContentLength < 0 || r.ContentLength > maxReplayed {
		return nil
	}
	body, err := io.ReadAll(r.Body)
	r.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(body)), nil }
	return err
}

// send returns, with the response, the value that it sent for each of the secrets.
func (s *substituter) send(r *http.Request, to route, secrets []boundSecret) (_ *http.Response, sent []string, _ error) {
	out := r.Clone(r.Context())
	if r.GetBody != nil {
		out.Body, _ = r.GetBody()
	}
	for _, b := range secrets {
		value := b.Current()
		secret.Substitute(out.Header, b.StandIn, value)
		sent = append(sent, value)
	}
	count := sync.OnceFunc(func() {
		for _, b := range secrets {
			s.Used(b.Name, JoinHostPort(to.host, to.port), r.Method)
		}
	})
	out = out.WithContext(httptrace.WithClientTrace(out.Context(), &httptrace.ClientTrace{WroteHeaders: count}))
	askForPlainReply(out.Header)
	response, err := s.transportFor(to, len(secrets) > 0).RoundTrip(out)
	if err != nil {
		return nil, sent, err
	}
	var hidden echoes
	hidden.addLogins(out.Header, r.Header)
	for i, b := range secrets {
		hidden.add(sent[i], b.StandIn)
	}
	// A host may also give back what an earlier request has sent.
	for _, b := range s.secretsFor(to.host, to.port) {
		hidden.add(b.Current(), b.StandIn)
	}
	if err := hidden.disguise(response); err != nil {
		_ = response.Body.Close()
		return nil, sent, err
	}
	return response, sent, nil
}

func (s *substituter) transportFor(to route, hasSecret bool) *http.Transport {
	switch {
	case to.scheme == "http" && hasSecret:
		return s.transports().plain
	case to.chain:
		return s.transports().chained
	}
	return s.transports().direct
}

// renew reports whether any of the secrets has another value than the one that was sent.
func (s *substituter) renew(secrets []boundSecret, sent []string) (renewed bool) {
	for i, b := range secrets {
		isNew, err := b.Renew(sent[i])
		if err != nil {
			s.Failed("the secret " + b.Name + " was refused, and could not be renewed: " + err.Error())
		}
		renewed = renewed || isNew
	}
	return renewed
}

// dialOutsideServer connects to a server on loopback. No certificate tells who that is, so it
// must not be one of the session's, which could have taken the port while the real one was down.
func (s *substituter) dialOutsideServer(ctx context.Context, network, target string) (net.Conn, error) {
	earlier, _ := proc.TCPListeners()
	conn, err := s.proxy.dialTarget(ctx, network, target)
	if err != nil {
		return nil, err
	}
	to := conn.RemoteAddr().(*net.TCPAddr).AddrPort()
	to = netip.AddrPortFrom(to.Addr().Unmap(), to.Port())
	sockets, err := listeningOn(to)
	// The bridge's listeners, which this process holds, lead to the session's servers.
	bridged := proc.HeldSockets(os.Getpid())
	isDoubtful := func(inode uint64) bool {
		if s.proxy.bridge != nil && slices.Contains(bridged, inode) {
			return true
		}
		isNew := !slices.ContainsFunc(earlier, func(socket proc.TCPSocket) bool { return socket.Inode == inode })
		return isNew || heldBelow(os.Getpid(), 0, []uint64{inode})
	}
	hasLocalListener := err == nil && to.Addr().IsLoopback() && len(sockets) > 0
	isOutside := hasLocalListener && !slices.ContainsFunc(sockets, isDoubtful)
	// A listener that was closed during the search would have been found with nobody.
	if later, _ := listeningOn(to); !isOutside || !slices.Equal(later, sockets) {
		_ = conn.Close()
		return nil, errors.New("a secret goes over plain HTTP only to a server on loopback that the session has not started")
	}
	return conn, nil
}

func (s *substituter) fail(w http.ResponseWriter, r *http.Request, err error) {
	if _, isRefusal := errors.AsType[Refusal](err); isRefusal {
		s.proxy.fail(w, err)
		return
	}
	if _, isUnverified := errors.AsType[*tls.CertificateVerificationError](err); isUnverified {
		to := r.Context().Value(routeKey{}).(route)
		s.Failed("nothing was sent to " + JoinHostPort(to.host, to.port) + ": " + err.Error() + "; name its authority in SSL_CERT_FILE")
	}
	s.proxy.fail(w, errors.New(s.withoutValues(err.Error())))
}

// withoutValues is for an error, which may quote what a host has sent back.
func (s *substituter) withoutValues(text string) string {
	known := slices.Clone(s.List)
	for _, b := range s.bound {
		known = append(known, secret.Secret{Value: b.Current(), StandIn: b.StandIn})
	}
	return secret.Disguise(text, known)
}
