package proxy

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"testing"

	"github.com/agentrun/agentrun/internal/testbed"
)

// toLoopback stands in for DNS. Nothing listens on the first address.
func toLoopback(context.Context, string, string) ([]netip.Addr, error) {
	return []netip.Addr{netip.IPv6Loopback(), netip.MustParseAddr("::ffff:127.0.0.1")}, nil
}

func proxyFor(t *testing.T, n Network, lookup Lookup) (*Proxy, chan Refusal) {
	testbed.Isolated(t)
	refusals := make(chan Refusal, 16)
	proxy, err := Open(&n, nil, func(r Refusal) { refusals <- r }, lookup)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(proxy.Close)
	return proxy, refusals
}

// exchange sends text to the proxy and returns all that comes back.
func exchange(t *testing.T, proxy *Proxy, text string, halfClose bool) string {
	conn, err := net.DialTCP("tcp", nil, net.TCPAddrFromAddrPort(proxy.Address))
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	_, _ = io.WriteString(conn, text)
	if halfClose {
		_ = conn.CloseWrite()
	}
	reply, _ := io.ReadAll(conn)
	return string(reply)
}

func get(t *testing.T, proxy *Proxy, target string) string {
	return exchange(t, proxy, "GET http://"+target+"/a?b;c HTTP/1.1\r\nHost: other.test\r\nConnection: close\r\n\r\n", false)
}

func connect(t *testing.T, proxy *Proxy, target, early string) string {
	return exchange(t, proxy, "CONNECT "+target+" HTTP/1.1\r\nHost: other.test\r\nConnection: close\r\n\r\n"+early, true)
}

func TestProxy(t *testing.T) {
	web := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, "got ", r.Host, r.URL) }))
	defer web.Close()
	port := portOf(web.Listener.Addr().String())
	closed := portOf(serveOnce(t, func(net.Conn) {}))
	proxy, refusals := proxyFor(t, Network{Hosts: []string{"*.ok.test"}, Ports: []uint16{uint16(port)}}, func(ctx context.Context, network, host string) ([]netip.Addr, error) {
		if host != "a.ok.test" {
			t.Errorf("%s was looked up", host)
		}
		return toLoopback(ctx, network, host)
	})
	if target := fmt.Sprint("a.ok.test:", port); !strings.HasSuffix(get(t, proxy, target), "got "+target+"/a?b;c") {
		t.Error(get(t, proxy, target))
	}
	for target, fix := range map[string]string{
		fmt.Sprint("no.test:", port):     "--allow-host no.test",
		fmt.Sprint("a.ok.test:", closed): fmt.Sprint("--allow-port ", closed),
		fmt.Sprint("localhost:", closed): fmt.Sprint("--allow-port ", closed),
		fmt.Sprint("0.0.0.0:", closed):   fmt.Sprint("--allow-port ", closed),
	} {
		for _, got := range []string{get(t, proxy, target), connect(t, proxy, target, "")} {
			if !strings.HasPrefix(got, "HTTP/1.1 403") || !strings.Contains(got, fix) {
				t.Errorf("%s: %s", target, got)
			}
		}
		if len(refusals) != 1 || (<-refusals).Target != target {
			t.Fatalf("%s was not reported once", target)
		}
	}
	for text, status := range map[string]string{"GET / HTTP/1.0\r\n\r\n": "400", "GET ftp://a.ok.test/ HTTP/1.0\r\n\r\n": "400", "CONNECT a.ok.test:1 HTTP/1.0\r\n\r\n": "502"} {
		if got := exchange(t, proxy, text, false); !strings.HasPrefix(got, "HTTP/1.0 "+status) {
			t.Errorf("%q: %s", text, got)
		}
	}
}

// serveOnce listens on loopback and hands the first connection to f.
func serveOnce(t *testing.T, f func(net.Conn)) string {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { l.Close() })
	go func() {
		if conn, err := l.Accept(); err == nil {
			defer conn.Close()
			f(conn)
		}
	}()
	return l.Addr().String()
}

func TestTunnelKeepsEarlyDataAndHalfClose(t *testing.T) {
	target := fmt.Sprint("named.test:", portOf(serveOnce(t, func(conn net.Conn) {
		all, _ := io.ReadAll(conn)
		fmt.Fprint(conn, "read ", len(all))
	})))
	proxy, _ := proxyFor(t, Network{Hosts: []string{target}}, toLoopback)
	if got := connect(t, proxy, target, strings.Repeat("x", 1e6)); !strings.HasSuffix(got, "established\r\n\r\nread 1000000") {
		t.Error(got)
	}
}

func TestUpstreamProxy(t *testing.T) {
	upstream := func() string {
		return "u:secret@" + serveOnce(t, func(conn net.Conn) {
			if r, err := http.ReadRequest(bufio.NewReader(conn)); err == nil {
				fmt.Fprint(conn, "HTTP/1.0 200 OK\r\n\r\n", r.Method, " ", r.RequestURI, " ", r.Header.Get("Proxy-Authorization"))
			}
		})
	}
	n := Network{Hosts: []string{"*.ok.test"}, HTTPProxy: upstream(), HTTPSProxy: upstream(), NoProxy: "near.ok.test"}
	proxy, _ := proxyFor(t, n, func(ctx context.Context, network, host string) ([]netip.Addr, error) {
		if host == "local.ok.test" {
			return toLoopback(ctx, network, host)
		}
		return nil, errors.New("no DNS here")
	})
	closed := portOf(serveOnce(t, func(net.Conn) {}))
	for _, c := range [][2]string{
		{connect(t, proxy, "no.test:443", ""), "403"},
		{connect(t, proxy, fmt.Sprint("local.ok.test:", closed), ""), "403"},
		{connect(t, proxy, "near.ok.test:443", ""), "no DNS here"},
		{connect(t, proxy, "a.ok.test:443", ""), "CONNECT a.ok.test:443 Basic dTpzZWNyZXQ="},
		{get(t, proxy, "a.ok.test"), "GET http://a.ok.test/a?b;c Basic dTpzZWNyZXQ="},
	} {
		if !strings.Contains(c[0], c[1]) {
			t.Errorf("no %q in %q", c[1], c[0])
		}
	}
}

func TestMain(m *testing.M) { testbed.Main(m) }

func portOf(address string) int { return int(netip.MustParseAddrPort(address).Port()) }

func TestAnAddressIsFreeThoughItsListenerHasACopy(t *testing.T) {
	t.Parallel()
	listener, err := net.ListenTCP("tcp", net.TCPAddrFromAddrPort(netip.AddrPortFrom(loopback4(), 0)))
	if err != nil {
		t.Fatal(err)
	}
	duplicate, err := listener.File()
	if err != nil {
		t.Fatal(err)
	}
	defer duplicate.Close()

	stopListening(listener)

	next, err := net.Listen("tcp", listener.Addr().String())
	if err != nil {
		t.Fatalf("the next listener: %v", err)
	}
	_ = next.Close()
}
