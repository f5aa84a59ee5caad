package terminal

import (
	"os"

	"golang.org/x/sys/unix"
)

// AwaitKey calls ask, and waits for a key on a terminal. It reports false for Ctrl-C, Ctrl-D and a hang-up.
// What was typed ahead is no answer.
func AwaitKey(in *os.File, ask func()) bool {
	fd := Descriptor(in)
	before := termios(fd)
	if before == nil {
		return false
	}
	byKeys := *before
	byKeys.Lflag &^= unix.ICANON | unix.ECHO | unix.ISIG
	byKeys.Cc[unix.VMIN] = 1
	byKeys.Cc[unix.VTIME] = 0
	_ = unix.IoctlSetTermios(fd, setTermiosAndFlush, &byKeys)
	defer func() { _ = unix.IoctlSetTermios(fd, setTermiosAndFlush, before) }()
	ask()
	key := make([]byte, 1)
	n, _ := in.Read(key)
	return n == 1 && key[0] != before.Cc[unix.VINTR] && key[0] != before.Cc[unix.VEOF]
}
