package procwatch

import (
	"os"
	"strconv"

	"github.com/shirou/gopsutil/v3/process"
	"golang.org/x/sys/unix"

	"github.com/agentrun/agentrun/internal/proctree"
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
func readSockets() map[uint64]socket { return byInode(proctree.TCPSockets()) }

func byInode(table []proctree.TCPSocket) map[uint64]socket {
	sockets := map[uint64]socket{}
	for _, s := range table {
		address := s.Remote
		if s.Listens {
			address = s.Local
		}
		if port := proctree.Port(address); port != 0 {
			sockets[s.Inode] = socket{port: port, listens: s.Listens}
		}
	}
	return sockets
}

// commandLine reads the arguments of one of the session's own processes.
func commandLine(pid int) []string {
	argv, _ := (&process.Process{Pid: int32(pid)}).CmdlineSlice()
	for len(argv) > 0 && argv[len(argv)-1] == "" {
		argv = argv[:len(argv)-1] // the padding of a shortened title
	}
	return argv
}
