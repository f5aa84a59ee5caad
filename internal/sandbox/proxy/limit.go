package proxy

import (
	"io"
	"net"
	"sync"
	"syscall"
	"time"
)

const (
	// descriptorsPerClient are a tunnel's two sockets, and a pipe for each direction.
	descriptorsPerClient = 6
	// maxClients bounds the clients however many descriptors there are.
	maxClients = 16384
	// roomWait is how long a client waits for another to leave, before it is turned away.
	roomWait = 50 * time.Millisecond
)

// limitedListener keeps the proxy's clients from using up the descriptors of a process
// that must also judge signals and answer hook calls.
type limitedListener struct {
	*net.TCPListener
	clients chan struct{}
}

// placesForClients leaves a quarter of the process's descriptors to its other work.
func placesForClients() chan struct{} {
	limit := syscall.Rlimit{Cur: 1024}
	_ = syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit)
	room := min(limit.Cur/4*3/descriptorsPerClient, maxClients)
	return make(chan struct{}, max(room, 1))
}

// Accept returns the next client that there is room for, and answers the others with 503.
func (l limitedListener) Accept() (net.Conn, error) {
	for {
		conn, err := l.AcceptTCP()
		if err != nil {
			return nil, err
		}
		if leave, ok := takePlace(l.clients); ok {
			return client{conn, leave}, nil
		}
		turnAway(conn)
	}
}

func takePlace(clients chan struct{}) (leave func(), ok bool) {
	select {
	case clients <- struct{}{}:
		return sync.OnceFunc(func() { <-clients }), true
	case <-time.After(roomWait):
		return nil, false
	}
}

const tooManyClients = "agentrun: too many connections are open through the sandbox's proxy; close some, or raise `ulimit -Hn`"

func turnAway(conn *net.TCPConn) {
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(time.Millisecond))
	_, _ = io.WriteString(conn, "HTTP/1.1 503 Service Unavailable\r\nConnection: close\r\n\r\n"+tooManyClients+"\n")
	// A request that is left unread would reset the connection, and the answer could be lost.
	_, _ = io.CopyN(io.Discard, conn, maxHeader)
}

// client is a connection that holds a place until it is closed.
type client struct {
	*net.TCPConn
	leave func()
}

func (c client) Close() error {
	defer c.leave()
	return c.TCPConn.Close()
}
