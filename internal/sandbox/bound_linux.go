package sandbox

import (
	"io/fs"
	"os"
	"strconv"

	"golang.org/x/sys/unix"
)

// isBound reports whether a file is still at a path, and stands for a unix socket that is open. Its owner notices nothing of that.
func isBound(path string, file fs.FileInfo) bool {
	target, err := os.OpenFile(path, unix.O_PATH|unix.O_NOFOLLOW, 0)
	if err != nil {
		return false
	}
	defer target.Close()
	if now, err := target.Stat(); err != nil || !os.SameFile(now, file) {
		return false
	}
	sock, err := unix.Socket(unix.AF_UNIX, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return false
	}
	defer func() { _ = unix.Close(sock) }()
	err = unix.Connect(sock, &unix.SockaddrUnix{Name: "/proc/self/fd/" + strconv.Itoa(int(target.Fd()))})
	return err == nil || err == unix.EPROTOTYPE
}
