package spool

import (
	"os"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/agentrun/agentrun/internal/proc"
	"github.com/agentrun/agentrun/internal/session/terminal"
)

// watch signals events when f has been written, until stop is called. That
// is nil if the user has run out of inotify instances.
func watch(f *os.File, events chan<- struct{}) (stop func()) {
	fd, err := unix.InotifyInit1(unix.IN_NONBLOCK | unix.IN_CLOEXEC)
	if err != nil {
		return nil
	}
	changes := os.NewFile(uintptr(fd), "inotify")
	if _, err := unix.InotifyAddWatch(fd, "/proc/self/fd/"+strconv.Itoa(terminal.Descriptor(f)), unix.IN_MODIFY); err != nil {
		_ = changes.Close()
		return nil
	}
	go func() {
		for buf := make([]byte, 4096); ; {
			if _, err := changes.Read(buf); err != nil {
				return
			}
			select {
			case events <- struct{}{}:
			default:
			}
		}
	}()
	return func() { proc.CloseWatcher(changes) }
}

// widen lets one large non-blocking write to a pipe succeed whole.
func widen(fd uintptr) { _, _ = unix.FcntlInt(fd, unix.F_SETPIPE_SZ, 1<<20) }

// free gives back the blocks before end, where the file system can.
func free(f *os.File, end int64) {
	_ = unix.Fallocate(int(f.Fd()), unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, 0, end)
}
