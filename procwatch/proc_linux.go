package procwatch

import (
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

func procPath(pid int) string { return "/proc/" + strconv.Itoa(pid) }

// stdinOf says what a process reads, such as "pipe:[17]"; "" if that is hidden.
func stdinOf(pid int) string {
	target, _ := os.Readlink(procPath(pid) + "/fd/0")
	return target
}

// ownerOf returns the effective uid, which owns the process's folder in /proc.
func ownerOf(pid int) (int, bool) {
	var st unix.Stat_t
	err := unix.Stat(procPath(pid), &st)
	return int(st.Uid), err == nil
}

func ttyName(device int) string {
	const consoles, firstPTY = 4, 136
	switch major, minor := unix.Major(uint64(device)), int(unix.Minor(uint64(device))); {
	case major == consoles:
		return "tty" + strconv.Itoa(minor)
	case major >= firstPTY && major < firstPTY+8:
		return "pts/" + strconv.Itoa(int(major-firstPTY)<<8+minor)
	}
	return ""
}

// readSockets returns the TCP sockets of this network namespace, by inode.
func readSockets() map[uint64]socket {
	v4, _ := os.ReadFile("/proc/net/tcp")
	v6, _ := os.ReadFile("/proc/net/tcp6")
	return parseSockets(string(v4) + string(v6))
}

func parseSockets(table string) map[uint64]socket {
	const local, remote, state, inode, listening = 1, 2, 3, 9, "0A"
	sockets := map[uint64]socket{}
	for line := range strings.Lines(table) {
		f := strings.Fields(line)
		if len(f) <= inode {
			continue
		}
		address := f[remote]
		if f[state] == listening {
			address = f[local]
		}
		_, hex, _ := strings.Cut(address, ":")
		port, _ := strconv.ParseUint(hex, 16, 16)
		if id, _ := strconv.ParseUint(f[inode], 10, 64); id != 0 && port != 0 {
			sockets[id] = socket{port: int(port), listens: f[state] == listening}
		}
	}
	return sockets
}

// socketsOf returns the inodes of the sockets that a process holds.
func socketsOf(pid int) []uint64 {
	dir, err := os.Open(procPath(pid) + "/fd")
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
