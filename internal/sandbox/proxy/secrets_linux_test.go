package proxy

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/agentrun/agentrun/internal/sandbox/secret"
	"github.com/agentrun/agentrun/internal/testbed"
)

const value, standIn = "the-real-value", "0123456789standin"

// rig is a proxy with one secret for bound.test, and a TLS host that answers to every name.
type rig struct {
	t        *testing.T
	proxy    *Proxy
	port     int
	roots    *x509.CertPool
	failures chan string
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func newRig(t *testing.T, trustsHost bool, handler http.HandlerFunc) *rig {
	testbed.Isolated(t)
	hosts := must(secret.NewAuthority())
	sessions := must(secret.NewAuthority())
	server := httptest.NewUnstartedServer(handler)
	server.TLS = &tls.Config{Certificates: []tls.Certificate{*must(hosts.Issue("bound.test", "other.test"))}}
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	t.Cleanup(server.Close)
	r := &rig{t: t, port: portOf(server.Listener.Addr().String()), roots: x509.NewCertPool(), failures: make(chan string, 9)}
	r.roots.AppendCertsFromPEM(sessions.PEM())
	secrets := &Secrets{
		List: []secret.Secret{{Name: "S", Value: value, StandIn: standIn, Hosts: []string{"bound.test"}}}, Authority: sessions,
		Used: func(_, _, _ string) {}, Failed: func(message string) { r.failures <- message },
	}
	if trustsHost {
		secrets.Roots = hosts.PEM()
	}
	r.proxy = must(Open(&Network{IsOpen: true}, secrets, nil, toLoopback))
	t.Cleanup(r.proxy.Close)
	return r
}

// connect opens a tunnel whose client's end a child process holds too, as a session's would.
func (r *rig) connect(host string) *tls.Conn {
	conn := must(net.DialTCP("tcp", nil, net.TCPAddrFromAddrPort(r.proxy.Address)))
	holder := exec.CommandContext(r.t.Context(), "sleep", "600")
	holder.ExtraFiles = []*os.File{must(conn.File())}
	if err := holder.Start(); err != nil {
		r.t.Fatal(err)
	}
	_ = holder.ExtraFiles[0].Close()
	r.t.Cleanup(func() { _ = holder.Wait(); _ = conn.Close() })
	fmt.Fprintf(conn, "CONNECT %s:%d HTTP/1.1\r\nHost: x\r\n\r\n", host, r.port)
	must(io.ReadFull(conn, make([]byte, len("HTTP/1.1 200 Connection established\r\n\r\n"))))
	return tls.Client(conn, &tls.Config{ServerName: host, RootCAs: r.roots})
}

// ask sends a request, in which HOST stands for bound.test with its port, and returns the answer.
func (r *rig) ask(request string) string {
	conn := r.connect("bound.test")
	must(io.WriteString(conn, strings.ReplaceAll(request, "HOST", fmt.Sprint("bound.test:", r.port))))
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	if err != nil {
		r.t.Fatal(err)
	}
	defer response.Body.Close()
	return response.Status + "\n" + string(must(io.ReadAll(response.Body)))
}

func echo(w http.ResponseWriter, r *http.Request) {
	_, _ = w.Write(bytes.ReplaceAll(must(httputil.DumpRequest(r, true)), []byte(value), []byte(arrived)))
}

// arrived is what echo gives back in the place of the value.
const arrived = "THE-VALUE-ARRIVED"

func TestAnEchoGetsTheStandIn(t *testing.T) {
	r := newRig(t, true, func(w http.ResponseWriter, r *http.Request) {
		var out io.Writer = w
		if r.URL.Path == "/gzip" {
			w.Header().Set("Content-Encoding", "gzip")
			zipped := gzip.NewWriter(w)
			defer zipped.Close()
			out = zipped
		}
		for _, b := range must(httputil.DumpRequest(r, false)) {
			_, _ = out.Write([]byte{b})
			w.(http.Flusher).Flush()
		}
	})
	login := base64.StdEncoding.EncodeToString([]byte("me:" + standIn))
	for _, path := range []string{"/", "/gzip"} {
		got := r.ask("GET " + path + " HTTP/1.1\r\nHost: HOST\r\nX-Key: " + standIn + "\r\nAuthorization: Basic " + login + "\r\n\r\n")
		if strings.Contains(got, value) || !strings.Contains(got, "X-Key: "+standIn) || !strings.Contains(got, login) {
			t.Errorf("%s: %q", path, got)
		}
	}
}

func TestAStreamTakesAPlace(t *testing.T) {
	r := newRig(t, true, echo)
	for range cap(r.proxy.clients) {
		r.proxy.clients <- struct{}{}
	}
	request := httptest.NewRequest(http.MethodGet, "https://bound.test/", nil)
	request.ProtoMajor = 2
	reply := httptest.NewRecorder()
	r.proxy.secrets.serve(reply, request, route{}, func() bool { return true })
	if reply.Code != http.StatusServiceUnavailable {
		t.Error(reply.Code)
	}
}

func TestWhereAValueGoes(t *testing.T) {
	r := newRig(t, true, echo)
	const header = "X-Key: " + standIn + "\r\n"
	for request, wantValues := range map[string]int{
		"GET / HTTP/1.1\r\nHost: HOST\r\n" + header + "Cookie: a=" + standIn + "; b\r\n\r\n":                                     2,
		"POST /" + standIn + "?" + standIn + " HTTP/1.1\r\nHost: HOST\r\nContent-Length: 17\r\n" + header + "\r\n" + standIn:     1,
		"POST / HTTP/1.1\r\nHost: HOST\r\nTransfer-Encoding: chunked\r\nTrailer: X-Key\r\n\r\n1\r\nx\r\n0\r\n" + header + "\r\n": 0,
		"GET / HTTP/1.1\r\nHost: other.test\r\n" + header + "\r\n":                                                               0,
		"GET / HTTP/1.1\r\nHost: bound.test:1\r\n" + header + "\r\n":                                                             0,
		"GET https://other.test/ HTTP/1.1\r\nHost: HOST\r\n" + header + "\r\n":                                                   0,
		"TRACE / HTTP/1.1\r\nHost: HOST\r\n" + header + "\r\n":                                                                   0,
	} {
		if got := r.ask(request); !strings.HasPrefix(got, "200") || strings.Count(got, arrived) != wantValues {
			t.Errorf("%q arrived as %q", request, got)
		}
	}
	if err := r.connect("other.test").Handshake(); err == nil || !strings.Contains(err.Error(), "unknown authority") {
		t.Errorf("a host with no secret must show its own certificate: %v", err)
	}
}

func TestAHostThatCannotBeVerifiedGetsNothing(t *testing.T) {
	r := newRig(t, false, func(http.ResponseWriter, *http.Request) { t.Error("a request has arrived") })
	if got := r.ask("GET / HTTP/1.1\r\nHost: HOST\r\nX-Key: " + standIn + "\r\n\r\n"); !strings.HasPrefix(got, "502") || !strings.Contains(<-r.failures, "unknown authority") {
		t.Error(got)
	}
}

func TestPlainHTTPToAnotherMachineGetsNoValue(t *testing.T) {
	testbed.Isolated(t)
	upstream := httptest.NewServer(http.HandlerFunc(echo))
	defer upstream.Close()
	p := must(Open(&Network{IsOpen: true, HTTPProxy: upstream.URL}, &Secrets{List: []secret.Secret{{Value: value, StandIn: standIn, Hosts: []string{"bound.test"}}}}, nil, toLoopback))
	defer p.Close()
	request := httptest.NewRequest(http.MethodGet, "http://bound.test/", nil)
	answer := httptest.NewRecorder()
	request.Header.Set("X-Key", standIn)
	p.secrets.serve(answer, request, route{scheme: "http", host: "bound.test", port: 80, chain: true}, func() bool { return true })
	if !strings.Contains(answer.Body.String(), "X-Key: "+standIn) {
		t.Error(answer.Body)
	}
}

// Each side sends its next piece only when the other's has arrived, so nothing may be held back.
func TestStreamsAndWebSocketsPass(t *testing.T) {
	const upload = 32 << 20
	r := newRig(t, true, func(w http.ResponseWriter, r *http.Request) {
		control := http.NewResponseController(w)
		if r.Header.Get("Upgrade") != "" {
			conn, _, _ := control.Hijack()
			defer conn.Close()
			fmt.Fprintf(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n%s %t\n", r.Header.Get("X-Key"), r.Header.Get("X-Key") == value)
			_, _ = io.CopyN(conn, conn, int64(len("frame\n")))
			return
		}
		_ = control.EnableFullDuplex()
		fmt.Fprintln(w, r.Header.Get("X-Key"), r.Header.Get("X-Key") == value)
		_ = control.Flush()
		size, _ := io.Copy(io.Discard, r.Body)
		fmt.Fprintln(w, size)
	})
	for _, c := range []struct{ header, send, want string }{
		{"Connection: Upgrade\r\nUpgrade: websocket", "frame\n", "frame"},
		{fmt.Sprint("Content-Length: ", upload), strings.Repeat("x", upload), fmt.Sprint(upload)},
	} {
		conn := r.connect("bound.test")
		_ = conn.SetDeadline(time.Now().Add(time.Minute))
		fmt.Fprintf(conn, "POST / HTTP/1.1\r\nHost: bound.test:%d\r\nX-Key: %s\r\n%s\r\n\r\n", r.port, standIn, c.header)
		lines := bufio.NewScanner(conn)
		await := func(want string) {
			for lines.Text() != want {
				if !lines.Scan() {
					t.Fatalf("%s: no line %q: %v", c.header, want, lines.Err())
				}
			}
		}
		await(standIn + " true")
		must(io.WriteString(conn, c.send))
		await(c.want)
	}
}
