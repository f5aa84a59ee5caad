package sandbox

import (
	"bufio"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"io/fs"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/agentrun/agentrun/internal/proctree"
)

// listeningOn returns the sockets that could take a connection to an address,
// each as the text of a descriptor's link in /proc.
func listeningOn(to netip.AddrPort) ([]string, error) {
	var sockets []string
	for _, table := range []string{"/proc/self/net/tcp", "/proc/self/net/tcp6"} {
		f, err := os.Open(table)
		if errors.Is(err, fs.ErrNotExist) && strings.HasSuffix(table, "6") {
			continue
		} else if err != nil {
			return nil, err
		}
		rows := bufio.NewScanner(f)
		// Listeners come first, after the heading, and the rest can be long.
		for rows.Scan(); rows.Scan(); {
			at, socket, ok := parseListener(rows.Text())
			if !ok {
				break
			}
			addr := at.Addr().Unmap()
			if at.Port() == to.Port() && (addr == to.Addr() || addr == netip.IPv6Unspecified() || (addr.IsUnspecified() && to.Addr().Is4())) {
				sockets = append(sockets, socket)
			}
		}
		if err := errors.Join(rows.Err(), f.Close()); err != nil {
			return nil, err
		}
	}
	return sockets, nil
}

// parseListener reads a row of /proc/net/tcp, if it is a listener's.
func parseListener(row string) (at netip.AddrPort, socket string, ok bool) {
	const local, state, inode, listening = 1, 3, 9, "0A"
	f := strings.Fields(row)
	if len(f) <= inode || f[state] != listening {
		return at, "", false
	}
	addrText, portText, _ := strings.Cut(f[local], ":")
	raw, hexErr := hex.DecodeString(addrText)
	port, portErr := strconv.ParseUint(portText, 16, 16)
	// The address is printed as words in the machine's byte order.
	for word := raw; len(word) >= 4; word = word[4:] {
		binary.NativeEndian.PutUint32(word, binary.BigEndian.Uint32(word))
	}
	addr, ok := netip.AddrFromSlice(raw)
	return netip.AddrPortFrom(addr, uint16(port)), "socket:[" + f[inode] + "]", ok && hexErr == nil && portErr == nil
}

// heldBelow reports whether descendants of root hold every one of the sockets.
func heldBelow(root int, sockets []string) bool {
	// A server is more likely among the deepest.
	for _, st := range slices.Backward(proctree.Descendants(root, nil)) {
		dir := "/proc/" + strconv.Itoa(st.PID) + "/fd/"
		fds, _ := os.ReadDir(dir)
		for _, fd := range fds {
			link, _ := os.Readlink(dir + fd.Name())
			if sockets = slices.DeleteFunc(sockets, func(s string) bool { return s == link }); len(sockets) == 0 {
				return true
			}
		}
	}
	return false
}
