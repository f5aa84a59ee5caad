package proc

import (
	"os"

	"golang.org/x/sys/unix"
)

// CloseWatcher closes an inotify instance, or a packet socket, without the wait for the kernel to let go of what it watches.
// That takes ten milliseconds or more, during which the process cannot even exit.
//
// Only the last holder of a file waits. So the file is sent to a socket that nothing but its own queue
// holds, and the kernel's collector of such sockets becomes the last holder.
func CloseWatcher(watcher *os.File) {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		_ = watcher.Close()
		return
	}
	sender := pair[0]
	receiver := pair[1]
	if raw, err := watcher.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) {
			_ = unix.Sendmsg(sender, []byte{0}, unix.UnixRights(int(fd), receiver), nil, 0)
		})
	}
	_ = watcher.Close()
	_ = unix.Close(receiver)
	_ = unix.Close(sender) // which starts the collector
}
