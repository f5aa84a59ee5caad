package proc

import (
	"encoding/binary"
	"io/fs"
	"net/netip"
	"os"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// Sockets returns the inodes of the sockets that a process holds.
func Sockets(pid int) []uint64 {
	dir, err := os.Open("/proc/" + strconv.Itoa(pid) + "/fd")
	if err != nil {
		return nil
	}
	defer dir.Close()
	names, _ := dir.Readdirnames(-1)
	var inodes []uint64
	var buf [64]byte
	for _, name := range names {
		n, _ := unix.Readlinkat(int(dir.Fd()), name, buf[:])
		if number, ok := strings.CutPrefix(string(buf[:max(n, 0)]), "socket:["); ok {
			inode, _ := strconv.ParseUint(strings.TrimSuffix(number, "]"), 10, 64)
			inodes = append(inodes, inode)
		}
	}
	return inodes
}

// Clients maps each socket that a server on this machine has accepted to its
// client's socket, both by inode.
func Clients() map[uint64]uint64 {
	clients := unixClients()
	sockets := TCPSockets()
	served := map[uint16]bool{}
	byEnds := map[[2]netip.AddrPort]uint64{}
	for _, s := range sockets {
		served[s.Local.Port()] = served[s.Local.Port()] || s.Listens
		byEnds[[2]netip.AddrPort{s.Local, s.Remote}] = s.Inode
	}
	for _, s := range sockets {
		if client := byEnds[[2]netip.AddrPort{s.Remote, s.Local}]; client != 0 && served[s.Local.Port()] {
			clients[s.Inode] = client
		}
	}
	return clients
}

// unixClients asks the kernel's sock_diag, since /proc does not show a unix socket's peer.
func unixClients() map[uint64]uint64 {
	const established = 1 << 1
	const nameAndPeer = 1 | 4 // UDIAG_SHOW_NAME, UDIAG_SHOW_PEER
	clients := map[uint64]uint64{}
	_ = askSockDiag(unixDiagRequest(established, nameAndPeer), func(data []byte) {
		// An accepted socket has the name of its listener.
		if inode, peer, named := parseUnixDiag(data); named && peer != 0 {
			clients[inode] = peer
		}
	})
	return clients
}

// SocketsAt returns the inodes of this network's unix sockets that are bound to a file.
func (n *Network) SocketsAt(file fs.FileInfo) (inodes []uint64) {
	const anyState, showFile, attributeFile = ^uint32(0), 2, 1
	st := file.Sys().(*syscall.Stat_t)
	_ = n.ask(unixDiagRequest(anyState, showFile), func(data []byte) {
		if len(data) < unixDiagSize {
			return
		}
		// This is the low half of the file's inode number. The device that follows is not the one that stat gives on btrfs or an overlay.
		bound := diagAttributes(data[unixDiagSize:])[attributeFile]
		if len(bound) >= 4 && binary.NativeEndian.Uint32(bound) == uint32(st.Ino) {
			inodes = append(inodes, uint64(binary.NativeEndian.Uint32(data[unixInodeAt:])))
		}
	})
	return inodes
}

// The size of a struct unix_diag_msg, and where it has the socket's inode.
const unixDiagSize, unixInodeAt = 16, 4

// unixDiagRequest asks for some facts of every unix socket that is in one of the states.
func unixDiagRequest(states, facts uint32) []byte {
	type request struct { // struct unix_diag_req
		Family              uint8
		_                   [3]byte
		States, Inode, Show uint32
		_                   [2]uint32
	}
	return diagMessage(request{Family: unix.AF_UNIX, States: states, Show: facts}, unix.NLM_F_DUMP)
}

// parseUnixDiag reads a struct unix_diag_msg and the attributes after it.
func parseUnixDiag(data []byte) (inode, peer uint64, named bool) {
	const (
		attributeName = 0
		attributePeer = 2
	)
	if len(data) < unixDiagSize {
		return 0, 0, false
	}
	attributes := diagAttributes(data[unixDiagSize:])
	if value := attributes[attributePeer]; len(value) >= 4 {
		peer = uint64(binary.NativeEndian.Uint32(value))
	}
	_, named = attributes[attributeName]
	return uint64(binary.NativeEndian.Uint32(data[unixInodeAt:])), peer, named
}

// UnreadInput returns the start of what waits in the pipe or socket on a process's standard
// input, and leaves it there. It returns nothing where the kernel does not let us look.
func UnreadInput(pid int) []byte {
	input, err := BorrowDescriptor(pid, 0)
	if err != nil {
		return nil
	}
	defer func() { _ = unix.Close(input) }()
	head := make([]byte, 4096)
	n, _, err := unix.Recvfrom(input, head, unix.MSG_PEEK|unix.MSG_DONTWAIT)
	if err == unix.ENOTSOCK {
		n, err = peekPipe(input, head)
	}
	if err != nil {
		return nil
	}
	return head[:n]
}

// peekPipe reads from a copy of a pipe's contents.
func peekPipe(pipe int, into []byte) (int, error) {
	var ends [2]int
	if err := unix.Pipe2(ends[:], unix.O_CLOEXEC|unix.O_NONBLOCK); err != nil {
		return 0, err
	}
	defer func() {
		_ = unix.Close(ends[0])
		_ = unix.Close(ends[1])
	}()
	if _, err := unix.Tee(pipe, ends[1], len(into), unix.SPLICE_F_NONBLOCK); err != nil {
		return 0, err
	}
	return unix.Read(ends[0], into)
}
