package proxy

import (
	"bufio"
	"crypto/tls"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/agentrun/agentrun/internal/proc"
)

const (
	// tlsRecord is the first byte that a TLS client sends.
	tlsRecord = 0x16
	// firstByteWait is how long a client may be silent, on a port that the user has not named,
	// before its protocol is taken to be one in which the server speaks first.
	firstByteWait = 2 * time.Second
	httpsPort     = 443
)

// intercept answers a CONNECT to a host that has a secret.
func (s *substituter) intercept(w http.ResponseWriter, r *http.Request, to route) {
	near, fromNear, err := acceptTunnel(w)
	if err != nil {
		return
	}
	client := &peekedConn{Conn: near, reader: bufio.NewReader(fromNear)}
	if !s.isWebPort(to) {
		_ = near.SetReadDeadline(time.Now().Add(firstByteWait))
	}
	first, _ := client.reader.Peek(1)
	_ = near.SetReadDeadline(time.Time{})
	isTLS := len(first) > 0 && first[0] == tlsRecord
	if isTLS || (s.isWebPort(to) && len(LocalAddrs(to.host)) > 0) {
		s.serveConnection(client, to, []string{to.host})
		return
	}
	// Nothing in another protocol gets a secret.
	defer near.Close()
	far, fromFar, err := s.proxy.dialTunnel(r, to)
	if err == nil {
		splice(near, client.reader, far, fromFar)
	}
}

// isWebPort reports whether the port is that of HTTPS, or one that the user has given with the host.
func (s *substituter) isWebPort(to route) bool {
	return to.port == httpsPort || slices.ContainsFunc(s.bound, func(b boundSecret) bool {
		return slices.ContainsFunc(b.hosts, func(p Pattern) bool { return p.Port != 0 && p.Matches(to.host, to.port) })
	})
}

// serveConnection plays a host to a client, over TLS or plain HTTP, until the client leaves.
// names are those that stand for to.host.
func (s *substituter) serveConnection(client *peekedConn, to route, names []string) {
	first, err := client.reader.Peek(1)
	certificate, errIssue := s.Authority.Issue(names...)
	if err != nil || errIssue != nil {
		_ = client.Close()
		return
	}
	var conn net.Conn = client
	to.scheme = "http"
	if first[0] == tlsRecord {
		to.scheme = "https"
		conn = tls.Server(client, &tls.Config{Certificates: []tls.Certificate{*certificate}, NextProtos: []string{"h2", "http/1.1"}})
	}
	isSessions := sync.OnceValue(func() bool { return s.proxy.comesFromSession(client) })
	server := newServer(func(w http.ResponseWriter, r *http.Request) {
		named := to
		if host, _, _ := HostPort(&url.URL{Host: r.Host}); slices.Contains(names, host) {
			named.host = host
		}
		s.serve(w, r, named, isSessions)
	})
	_ = server.Serve(&oneConnection{conn: conn}) // the connection outlives the call
}

// comesFromSession reports whether a process of the session holds the other end of a connection.
// Any process of any user's can connect to a port on loopback, and a stand-in is no secret.
func (p *Proxy) comesFromSession(conn net.Conn) bool {
	if p.bridge != nil {
		return true // nothing else is in its network
	}
	ours, _ := netip.ParseAddrPort(conn.LocalAddr().String())
	theirs, _ := netip.ParseAddrPort(conn.RemoteAddr().String())
	socket, found := proc.ConnectedSocket(theirs, ours)
	return found && heldBelow(os.Getpid(), 0, []uint64{socket.Inode})
}

// peekedConn is a connection whose first bytes have been looked at.
type peekedConn struct {
	net.Conn
	reader *bufio.Reader
}

func (c *peekedConn) Read(p []byte) (int, error) { return c.reader.Read(p) }

// oneConnection is a listener that has one connection to give.
type oneConnection struct {
	conn    net.Conn
	isTaken bool
}

func (l *oneConnection) Accept() (net.Conn, error) {
	if l.isTaken {
		return nil, io.EOF
	}
	l.isTaken = true
	return l.conn, nil
}

func (l *oneConnection) Close() error { return nil }

func (l *oneConnection) Addr() net.Addr { return l.conn.LocalAddr() }
