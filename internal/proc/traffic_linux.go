package proc

import (
	"encoding/binary"
	"fmt"
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"
)

// BytesMoved returns how much a process has read and written so far.
func BytesMoved(pid int) uint64 {
	var read, written uint64
	_, _ = fmt.Sscanf(string(readProc(pid, "io", nil)), "rchar: %d\nwchar: %d", &read, &written)
	return read + written
}

// BytesReceived returns how much those of the sockets that are TCP connections have received so far.
func BytesReceived(sockets []uint64) (total uint64, err error) {
	const (
		established   = 1
		infoAttribute = 2 // INET_DIAG_INFO, a struct tcp_info
		countAt       = int(unsafe.Offsetof(unix.TCPInfo{}.Bytes_received))
	)
	take := func(data []byte) {
		var s inetSocket
		n, err := binary.Decode(data, binary.NativeEndian, &s)
		if err != nil || !slices.Contains(sockets, uint64(s.Inode)) {
			return
		}
		if info := diagAttributes(data[n:])[infoAttribute]; len(info) >= countAt+8 {
			total += binary.NativeEndian.Uint64(info[countAt:])
		}
	}
	request := inetRequest{Family: unix.AF_INET6, Protocol: unix.IPPROTO_TCP, Extensions: 1 << (infoAttribute - 1), States: 1 << established}
	_ = askSockDiag(diagMessage(request, unix.NLM_F_DUMP), take) // there may be no IPv6
	request.Family = unix.AF_INET
	err = askSockDiag(diagMessage(request, unix.NLM_F_DUMP), take)
	return total, err
}
