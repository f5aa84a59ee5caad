package proxy

import (
	"bufio"
	"context"
	"crypto/tls"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"time"
)

func (p *Proxy) tunnel(w http.ResponseWriter, r *http.Request, to route) {
	far, fromFar, err := p.dialTunnel(r, to)
	if err != nil {
		p.fail(w, err)
		return
	}
	near, fromNear, err := acceptTunnel(w)
	if err != nil {
		_ = far.Close()
		return
	}
	defer near.Close()
	splice(near, fromNear, far, fromFar)
}

// dialTunnel connects to the target of a CONNECT. The reader holds what that sends.
func (p *Proxy) dialTunnel(r *http.Request, to route) (net.Conn, io.Reader, error) {
	if to.chain {
		return dialThrough(p.upstreamFor(r), JoinHostPort(to.host, to.port))
	}
	// The server takes a client's half-close for its leaving, but in a tunnel it is data.
	far, err := p.dial(context.WithoutCancel(r.Context()), to.host, to.port)
	return far, far, err
}

// acceptTunnel answers a CONNECT, and takes its connection over. The reader holds what the client sends.
func acceptTunnel(w http.ResponseWriter) (net.Conn, io.Reader, error) {
	near, buffered, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return nil, nil, err
	}
	_, _ = io.WriteString(near, "HTTP/1.1 200 Connection established\r\n\r\n")
	return near, io.MultiReader(io.LimitReader(buffered, int64(buffered.Reader.Buffered())), near), nil
}

// splice relays both directions until they have ended, and closes far.
func splice(near net.Conn, fromNear io.Reader, far net.Conn, fromFar io.Reader) {
	defer far.Close()
	sent := make(chan struct{})
	go func() {
		defer close(sent)
		relay(far, fromNear)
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
