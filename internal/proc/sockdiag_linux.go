package proc

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// diagMessage encodes a request to the kernel's sock_diag.
func diagMessage(request any, flags uint16) []byte {
	header := unix.NlMsghdr{Len: uint32(unix.SizeofNlMsghdr + binary.Size(request)), Type: unix.SOCK_DIAG_BY_FAMILY, Flags: unix.NLM_F_REQUEST | flags}
	data, _ := binary.Append(nil, binary.NativeEndian, header)
	data, _ = binary.Append(data, binary.NativeEndian, request)
	return data
}

// askSockDiag sends a message, and passes the description of each socket in the answer to take.
func askSockDiag(message []byte, take func(data []byte)) error {
	return (*Network)(nil).ask(message, take)
}

func (n *Network) ask(message []byte, take func(data []byte)) error {
	if n != nil {
		n.mu.Lock()
		defer n.mu.Unlock()
		return askOn(n.Diag, message, take)
	}
	fd, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_RAW|unix.SOCK_CLOEXEC, unix.NETLINK_SOCK_DIAG)
	if err != nil {
		return err
	}
	defer func() { _ = unix.Close(fd) }()
	return askOn(fd, message, take)
}

func askOn(fd int, message []byte, take func(data []byte)) error {
	if _, err := unix.Write(fd, message); err != nil {
		return err
	}
	var buf [8192]byte
	for {
		n, err := unix.Read(fd, buf[:])
		if err == unix.EINTR {
			continue
		}
		messages, _ := syscall.ParseNetlinkMessage(buf[:max(n, 0)])
		if len(messages) == 0 {
			return cmp.Or(err, error(unix.EPROTO))
		}
		for _, m := range messages {
			if m.Header.Type != unix.SOCK_DIAG_BY_FAMILY {
				return statusOf(m.Data) // the end of the list, or an error
			}
			take(m.Data)
			if m.Header.Flags&unix.NLM_F_MULTI == 0 {
				return nil
			}
		}
	}
}

// diagAttributes reads what follows the description of a socket: values, each after
// its length and its type, and padded to four bytes.
func diagAttributes(data []byte) map[uint16][]byte {
	values := map[uint16][]byte{}
	for len(data) >= unix.SizeofRtAttr {
		length := max(int(binary.NativeEndian.Uint16(data)), unix.SizeofRtAttr)
		values[binary.NativeEndian.Uint16(data[2:])] = data[unix.SizeofRtAttr:min(length, len(data))]
		data = data[min((length+3)&^3, len(data)):]
	}
	return values
}

func statusOf(data []byte) error {
	if len(data) < 4 || binary.NativeEndian.Uint32(data) == 0 {
		return nil
	}
	return syscall.Errno(-int32(binary.NativeEndian.Uint32(data)))
}

// inetSocketID is struct inet_diag_sockid. Its ports and addresses are big-endian.
type inetSocketID struct {
	LocalPort, RemotePort [2]byte
	Local, Remote         [16]byte
	Interface             uint32
	Cookie                uint64
}

// inetRequest is struct inet_diag_req_v2.
type inetRequest struct {
	Family, Protocol uint8
	Extensions, _    uint8
	States           uint32
	ID               inetSocketID
}

// inetSocket is struct inet_diag_msg.
type inetSocket struct {
	Family, State uint8
	_             [2]byte
	ID            inetSocketID
	_             [4]uint32
	Inode         uint32
}

const (
	stateListening = 10
	anyCookie      = ^uint64(0)
)

func (n *Network) askForListeners(r inetRequest, flags uint16) (listeners []TCPSocket, err error) {
	r.Protocol = unix.IPPROTO_TCP
	r.States = 1 << stateListening
	r.ID.Cookie = anyCookie
	err = n.ask(diagMessage(r, flags), func(data []byte) {
		var s inetSocket
		if _, err := binary.Decode(data, binary.NativeEndian, &s); err != nil || s.State != stateListening {
			return
		}
		addr := netip.AddrFrom16(s.ID.Local).Unmap()
		if s.Family == unix.AF_INET {
			addr = netip.AddrFrom4([4]byte(s.ID.Local[:]))
		}
		local := netip.AddrPortFrom(addr, binary.BigEndian.Uint16(s.ID.LocalPort[:]))
		listeners = append(listeners, TCPSocket{Inode: uint64(s.Inode), Cookie: s.ID.Cookie, Local: local, Listens: true})
	})
	return listeners, err
}

// ListenerFor returns the socket to which the kernel would hand a connection to an address.
// It takes the same time however many sockets there are. ok is also false where the kernel cannot be asked.
func ListenerFor(to netip.AddrPort) (listener TCPSocket, ok bool) {
	r := inetRequest{Family: unix.AF_INET6}
	if to.Addr().Is4() {
		r.Family = unix.AF_INET
	}
	copy(r.ID.Local[:], to.Addr().AsSlice())
	binary.BigEndian.PutUint16(r.ID.LocalPort[:], to.Port())
	found, _ := (*Network)(nil).askForListeners(r, 0)
	if len(found) == 0 {
		return listener, false
	}
	return found[0], true
}

// ConnectedSocket returns the socket at one end of a connection.
func ConnectedSocket(local, remote netip.AddrPort) (socket TCPSocket, ok bool) {
	r := inetRequest{Family: unix.AF_INET6, Protocol: unix.IPPROTO_TCP, States: ^uint32(0), ID: inetSocketID{Cookie: anyCookie}}
	if local.Addr().Is4() {
		r.Family = unix.AF_INET
	}
	copy(r.ID.Local[:], local.Addr().AsSlice())
	copy(r.ID.Remote[:], remote.Addr().AsSlice())
	binary.BigEndian.PutUint16(r.ID.LocalPort[:], local.Port())
	binary.BigEndian.PutUint16(r.ID.RemotePort[:], remote.Port())
	_ = askSockDiag(diagMessage(r, 0), func(data []byte) {
		var s inetSocket
		if _, err := binary.Decode(data, binary.NativeEndian, &s); err == nil && s.State != stateListening {
			socket = TCPSocket{Inode: uint64(s.Inode), Cookie: s.ID.Cookie, Local: local, Remote: remote}
		}
	})
	if socket.Inode != 0 {
		return socket, true
	}
	for _, socket := range TCPSockets() { // for a kernel without the module
		if socket.Local == local && socket.Remote == remote {
			return socket, true
		}
	}
	return socket, false
}

// TCPListeners returns only the sockets that listen, which is quicker.
func TCPListeners() ([]TCPSocket, error) { return (*Network)(nil).TCPListeners() }

// TCPListeners is the package's [TCPListeners] for this network.
func (n *Network) TCPListeners() ([]TCPSocket, error) {
	v4, err4 := n.askForListeners(inetRequest{Family: unix.AF_INET}, unix.NLM_F_DUMP)
	v6, err6 := n.askForListeners(inetRequest{Family: unix.AF_INET6}, unix.NLM_F_DUMP)
	if err4 != nil || err6 != nil { // a kernel without the module
		return n.readTCP(true)
	}
	return append(v4, v6...), nil
}

// BorrowDescriptor copies a descriptor of another thread's. Docker's seccomp profile forbids it.
func BorrowDescriptor(thread, fd int) (int, error) {
	const ofThread = unix.O_EXCL // PIDFD_THREAD
	handle, err := unix.PidfdOpen(thread, ofThread)
	if err == unix.EINVAL { // before Linux 6.9
		handle, err = unix.PidfdOpen(ProcessOf(thread), 0)
	}
	if err != nil {
		return -1, err
	}
	defer func() { _ = unix.Close(handle) }()
	return unix.PidfdGetfd(handle, fd, 0)
}

// ProcessOf returns the pid of a thread's process; 0 if it has gone.
func ProcessOf(thread int) int {
	_, rest, _ := strings.Cut(string(readProc(thread, "status", nil)), "\nTgid:\t")
	number, _, _ := strings.Cut(rest, "\n")
	pid, _ := strconv.Atoi(number)
	return pid
}

// HeldSockets is [Sockets], also for a process that is not dumpable. /proc does not list
// the descriptors of such a one, but the owner of its user namespace can borrow them.
func HeldSockets(pid int) []uint64 {
	const mostTried = 1024
	if unix.Access("/proc/"+strconv.Itoa(pid)+"/fd", unix.R_OK) == nil {
		return Sockets(pid)
	}
	var inodes []uint64
	for fd := range mostTried {
		own, err := BorrowDescriptor(pid, fd)
		if err == unix.EBADF {
			continue
		}
		if err != nil {
			break
		}
		var st unix.Stat_t
		if unix.Fstat(own, &st) == nil && st.Mode&unix.S_IFMT == unix.S_IFSOCK {
			inodes = append(inodes, st.Ino)
		}
		_ = unix.Close(own)
	}
	return inodes
}

// BytesMoved returns how much a process has read and written so far.
func BytesMoved(pid int) uint64 {
	var read, written uint64
	_, _ = fmt.Sscanf(string(readProc(pid, "io", nil)), "rchar: %d\nwchar: %d", &read, &written)
	return read + written
}

// BytesReceived returns how much those of the sockets that are TCP connections have received so far.
func (n *Network) BytesReceived(sockets []uint64) (total uint64, err error) {
	const (
		established   = 1
		infoAttribute = 2 // INET_DIAG_INFO, a struct tcp_info
		countAt       = int(unsafe.Offsetof(unix.TCPInfo{}.Bytes_received))
	)
	take := func(data []byte) {
		var s inetSocket
		size, err := binary.Decode(data, binary.NativeEndian, &s)
		if err != nil || !slices.Contains(sockets, uint64(s.Inode)) {
			return
		}
		if info := diagAttributes(data[size:])[infoAttribute]; len(info) >= countAt+8 {
			total += binary.NativeEndian.Uint64(info[countAt:])
		}
	}
	request := inetRequest{Family: unix.AF_INET6, Protocol: unix.IPPROTO_TCP, Extensions: 1 << (infoAttribute - 1), States: 1 << established}
	_ = n.ask(diagMessage(request, unix.NLM_F_DUMP), take) // there may be no IPv6
	request.Family = unix.AF_INET
	err = n.ask(diagMessage(request, unix.NLM_F_DUMP), take)
	return total, err
}
