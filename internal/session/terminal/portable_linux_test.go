package terminal

import (
	"os"
	"testing"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"
)

func openPTY(t *testing.T) (master *os.File, slave int) {
	master, file, err := pty.Open()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = master.Close()
		_ = file.Close()
	})
	return master, int(file.Fd())
}

// macOS clears PENDIN by itself, so the settings are no longer those that were set.
func TestRestoreIgnoresTheKernelsOwnFlags(t *testing.T) {
	_, slave := openPTY(t)
	saved := termios(slave)
	raw := *saved
	raw.Lflag &^= unix.ICANON | unix.ECHO
	if err := unix.IoctlSetTermios(slave, setTermios, &raw); err != nil {
		t.Fatal(err)
	}
	raw.Lflag |= unix.PENDIN | unix.FLUSHO
	Undo{Saved: saved, Raw: &raw}.Restore(slave)
	if *termios(slave) != *saved {
		t.Error("the terminal was left raw")
	}
}

func TestATerminalThatCannotBePolledIsNotHungUp(t *testing.T) {
	master, slave := openPTY(t)
	asOnMacOS := func(fds []unix.PollFd, _ int) (int, error) {
		fds[0].Revents = unix.POLLNVAL
		return 1, nil
	}
	fds := []unix.PollFd{{Fd: int32(slave), Events: unix.POLLIN}}
	await(fds, 0, asOnMacOS)
	if fds[0].Revents != 0 {
		t.Errorf("an idle terminal has the events %#x", fds[0].Revents)
	}
	_, _ = master.WriteString("line\n")
	await(fds, -1, asOnMacOS)
	if fds[0].Revents != unix.POLLIN {
		t.Errorf("a terminal with input has the events %#x", fds[0].Revents)
	}
}
