package proc

import (
	"bufio"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"io/fs"
	"net/netip"
	"net/url"
	"os"
	"strconv"
	"strings"
	"sync"
)

// TCPSocket is a row of the kernel's table of TCP sockets. An IPv4 address is given
// as such, also where an IPv6 socket holds it.
type TCPSocket struct {
	Inode         uint64
	Local, Remote netip.AddrPort
	Listens       bool
	// Cookie is a number that no other socket has, or will have; 0 where it is not known.
	Cookie uint64
}

// TCPSockets returns the TCP sockets of this network namespace that some process
// holds. There are none to be had on a system other than Linux.
func TCPSockets() []TCPSocket { return (*Network)(nil).TCPSockets() }

// Network is another network namespace; nil is the caller's own. It is safe for concurrent use.
type Network struct {
	// PID is a process in it, and Diag a NETLINK_SOCK_DIAG socket that was made there.
	PID, Diag int
	mu        sync.Mutex //nolint:unused,nolintlint // only Linux has such a socket
}

// TCPSockets is the package's [TCPSockets] for this network.
func (n *Network) TCPSockets() []TCPSocket {
	sockets, _ := n.readTCP(false)
	return sockets
}

func (n *Network) readTCP(listenersOnly bool) ([]TCPSocket, error) {
	process := "/proc/self"
	if n != nil {
		process = "/proc/" + strconv.Itoa(n.PID)
	}
	var sockets []TCPSocket
	for _, table := range []string{process + "/net/tcp", process + "/net/tcp6"} {
		f, err := os.Open(table)
		if errors.Is(err, fs.ErrNotExist) && strings.HasSuffix(table, "6") {
			continue // IPv6 is switched off
		}
		if err != nil {
			return sockets, err
		}
		rows := bufio.NewScanner(f)
		rows.Scan() // the heading
		for rows.Scan() {
			socket, ok := parseTCPRow(rows.Text())
			if listenersOnly && !socket.Listens {
				break // the kernel lists the listeners first
			}
			if ok {
				sockets = append(sockets, socket)
			}
		}
		if err := errors.Join(rows.Err(), f.Close()); err != nil {
			return sockets, err
		}
	}
	return sockets, nil
}

// parseTCPRow reads a row such as
//
//	0: 0100007F:1F90 00000000:0000 0A 00000000:00000000 00:00000000 00000000 0 0 71 1
//
// which is a listener on 127.0.0.1:8080 with the inode 71.
func parseTCPRow(row string) (socket TCPSocket, ok bool) {
	const (
		local     = 1
		remote    = 2
		state     = 3
		inode     = 9
		listening = "0A"
	)
	fields := strings.Fields(row)
	if len(fields) <= inode {
		return socket, false
	}
	socket = TCPSocket{Local: parseTCPAddress(fields[local]), Remote: parseTCPAddress(fields[remote]), Listens: fields[state] == listening}
	socket.Inode, _ = strconv.ParseUint(fields[inode], 10, 64)
	return socket, socket.Inode != 0 && socket.Local.IsValid()
}

func parseTCPAddress(text string) netip.AddrPort {
	addrText, portText, _ := strings.Cut(text, ":")
	raw, _ := hex.DecodeString(addrText)
	port, _ := strconv.ParseUint(portText, 16, 16)
	// The address is printed as 32-bit words in the machine's byte order.
	for word := raw; len(word) >= 4; word = word[4:] {
		binary.NativeEndian.PutUint32(word, binary.BigEndian.Uint32(word))
	}
	addr, _ := netip.AddrFromSlice(raw)
	return netip.AddrPortFrom(addr.Unmap(), uint16(port))
}

// LocalPort returns the port of a URL on this machine; 0 for any other.
func LocalPort(address string) int {
	u, err := url.Parse(address)
	if err != nil {
		return 0
	}
	if ip, _ := netip.ParseAddr(u.Hostname()); u.Hostname() != "localhost" && !ip.IsLoopback() && !ip.IsUnspecified() {
		return 0
	}
	if port, err := strconv.Atoi(u.Port()); err == nil {
		return port
	}
	if u.Scheme == "https" || u.Scheme == "wss" {
		return 443
	}
	return 80
}
