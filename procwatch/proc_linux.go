package procwatch

import (
	"os"
	"strconv"

	"golang.org/x/sys/unix"
)

func procPath(pid int) string { return "/proc/" + strconv.Itoa(pid) }

// stdinOf says what a process reads, such as "pipe:[17]"; "" if that is hidden.
func stdinOf(pid int) string {
	target, _ := os.Readlink(procPath(pid) + "/fd/0")
	return target
}

func workingDirectory(pid int) string { return procPath(pid) + "/cwd" }

// ownerOf returns the effective uid, which owns the process's folder in /proc.
// gopsutil gives none to a process whose user, or any of whose groups, has an id above 2^31.
func ownerOf(pid int) (int, bool) {
	var st unix.Stat_t
	err := unix.Stat(procPath(pid), &st)
	return int(st.Uid), err == nil
}

func ttyName(device int) string {
	const consoles = 4
	const firstPTY = 136
	major := unix.Major(uint64(device))
	minor := int(unix.Minor(uint64(device)))
	switch {
	case major == consoles:
		return "tty" + strconv.Itoa(minor)
	case major >= firstPTY && major < firstPTY+8:
		return "pts/" + strconv.Itoa(int(major-firstPTY)<<8+minor)
	}
	return ""
}
