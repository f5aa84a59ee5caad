package proc

import (
	"net"
	"net/netip"
	"os"
	"slices"
	"testing"
)

func TestTCPSocketsShowBothEnds(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	conn, err := net.Dial("tcp", listener.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	server := netip.MustParseAddrPort(listener.Addr().String())
	ours := Sockets(os.Getpid())

	listeners, err := TCPListeners()
	if !slices.ContainsFunc(listeners, func(s TCPSocket) bool { return s.Local == server && slices.Contains(ours, s.Inode) }) {
		t.Errorf("no listener on %v in %v (%v)", server, listeners, err)
	}
	if !slices.ContainsFunc(TCPSockets(), func(s TCPSocket) bool { return s.Remote == server && !s.Listens && slices.Contains(ours, s.Inode) }) {
		t.Errorf("no connection to %v", server)
	}
}

func FuzzParseTCPRow(f *testing.F) {
	f.Add("0: 0000000000000000FFFF00000100007F:1F90 00000000:0000 0A 0:0 0:0 0 0 0 77")
	f.Fuzz(func(t *testing.T, row string) {
		if socket, ok := parseTCPRow(row); ok && (socket.Inode == 0 || socket.Local.Addr().Is4In6()) {
			t.Errorf("%q gives %+v", row, socket)
		}
	})
}
