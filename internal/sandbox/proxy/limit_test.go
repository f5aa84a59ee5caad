package proxy

import (
	"bufio"
	"net"
	"strings"
	"testing"
)

func TestAClientPastTheLimitIsTurnedAway(t *testing.T) {
	listener, err := net.ListenTCP("tcp4", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	accepted := make(chan net.Conn)
	limited := limitedListener{listener, make(chan struct{}, 1)}
	go func() {
		for conn, err := limited.Accept(); err == nil; conn, err = limited.Accept() {
			accepted <- conn
		}
	}()
	dial := func() net.Conn {
		conn, err := net.Dial("tcp", listener.Addr().String())
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { conn.Close() })
		return conn
	}
	dial()
	first := <-accepted
	if line, _ := bufio.NewReader(dial()).ReadString('\n'); !strings.HasPrefix(line, "HTTP/1.1 503") {
		t.Errorf("the second client got %q", line)
	}
	first.Close()
	dial()
	(<-accepted).Close()
}
