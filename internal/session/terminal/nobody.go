package terminal

import (
	"errors"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// The pauses between two looks at a pty that nothing has happened to.
const firstPause, longestPause = 20 * time.Millisecond, 2 * time.Second

// refuseInput makes every read of the pty end at once, for a session that has no
// terminal behind it. Bare, a program that asks for a password could not even open
// /dev/tty; here it finds the end of the file. It returns when the pty is closed.
func (r *Relay) refuseInput() {
	master, err := r.master.SyscallConn()
	if err != nil {
		return
	}
	// The master becomes writable anew when the session reads or writes. A flush or
	// a change of mode gives no such sign, but comes close to a prompt.
	for pause := firstPause; ; {
		_ = r.master.SetWriteDeadline(time.Now().Add(pause))
		looks := 0
		err := master.Write(func(fd uintptr) bool {
			looks++
			r.endInput(int(fd))
			return looks > 1
		})
		switch {
		case err == nil:
			pause = firstPause
		case errors.Is(err, os.ErrDeadlineExceeded):
			pause = min(2*pause, longestPause)
		default:
			return
		}
	}
}

// endInput sees to it that the next read of the pty returns nothing.
func (r *Relay) endInput(master int) {
	slave := Descriptor(r.Slave)
	mode := termios(slave)
	switch {
	case mode == nil:
		return
	case byLines(mode):
		if poll(slave, 0)&unix.POLLIN != 0 {
			return // the last end of file is still there
		}
	case mode.Cc[unix.VMIN] == 0:
		return
	default:
		// In raw mode no key means the end. This key only wakes a read that has begun.
		mode.Cc[unix.VMIN] = 0
		mode.Cc[unix.VTIME] = 0
		_ = unix.IoctlSetTermios(slave, setTermios, mode)
	}
	_, _ = unix.Write(master, []byte{mode.Cc[unix.VEOF]})
}
