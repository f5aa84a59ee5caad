package terminal

import (
	"errors"
	"os"
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

// tick is how often the relay looks again while it does not have the terminal
// for good. No event says that a running job was brought to the foreground, or
// that a program has begun to read the pty.
const tick = 100 * time.Millisecond

// byLines reports whether a terminal hands over whole lines, and so knows the end of a file.
func byLines(t *unix.Termios) bool { return t != nil && t.Lflag&unix.ICANON != 0 }

// atRest reports whether no program has changed a terminal's mode in order to
// read keys or a password.
func (r *Relay) atRest(t *unix.Termios) bool {
	return byLines(t) && (t.Lflag&unix.ECHO != 0 || r.echoWasOff)
}

// foreground is also true of a terminal that is not our controlling one, where
// there is no job control to respect.
func (r *Relay) foreground() bool {
	group, err := unix.IoctlGetInt(r.input, unix.TIOCGPGRP)
	return err != nil || int(int32(group)) == unix.Getpgrp()
}

// sessionAsks reports whether a program in the session is after the terminal.
func (r *Relay) sessionAsks() bool {
	return r.claimed || !r.atRest(termios(Descriptor(r.Slave))) || beingRead(r.Slave)
}

// adjust takes or releases the terminal, as things now stand, and reports
// whether the relay has it.
func (r *Relay) adjust() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	isAway := r.closed || r.paused || !r.foreground()
	switch taken := r.undo.Raw != nil; {
	case isAway || (!r.interactive && !r.sessionAsks()):
		r.release()
	// A terminal that is not at rest is in the hands of a pager.
	case !taken && (r.interactive || r.atRest(termios(r.input))):
		r.take()
	}
	return r.undo.Raw != nil
}

func (r *Relay) take() {
	saved := termios(r.input)
	if saved == nil {
		return
	}
	// An end of file that was typed ahead would turn into a NUL in raw mode.
	var buf [4096]byte
	for lines := 0; lines < 64 && byLines(saved) && poll(r.input, 0) == unix.POLLIN; lines++ {
		n, err := unix.Read(r.input, buf[:])
		endedByEOF := err == nil && (n == 0 || buf[n-1] != '\n')
		if endedByEOF && n < len(buf) {
			buf[n] = saved.Cc[unix.VEOF]
			n++
		}
		r.typedAhead = append(r.typedAhead, buf[:max(n, 0)]...)
	}
	raw := *saved
	raw.Iflag &^= unix.IGNBRK | unix.BRKINT | unix.PARMRK | unix.ISTRIP | unix.INLCR | unix.IGNCR | unix.ICRNL | unix.IXON
	raw.Lflag &^= unix.ECHO | unix.ECHONL | unix.ICANON | unix.ISIG | unix.IEXTEN
	raw.Cc[unix.VMIN] = 1
	raw.Cc[unix.VTIME] = 0
	if r.interactive {
		raw.Oflag &^= unix.OPOST // otherwise the rest of the pipeline needs it
	}
	r.undo.Saved = saved
	r.undo.Raw = &raw
	r.claimed = r.claimed || (r.stdin && !r.opts.Headless)
	r.opts.OnUndo(r.undo)
	_ = unix.IoctlSetTermios(r.input, setTermios, &raw)
	r.nudge()
}

func (r *Relay) release() {
	if r.undo.Raw == nil {
		return
	}
	if r.foreground() {
		Undo{Saved: r.undo.Saved, Raw: r.undo.Raw}.Restore(r.input)
	}
	r.undo.Saved = nil
	r.undo.Raw = nil
	r.opts.OnUndo(r.undo)
	r.nudge()
}

// nudge makes relayInput look again. The caller holds the lock.
func (r *Relay) nudge() {
	if r.wake[1] >= 0 {
		_, _ = unix.Write(r.wake[1], []byte{0})
	}
}

func poll(fd int, timeout int) int16 {
	fds := []unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}
	await(fds, timeout, unix.Poll)
	return fds[0].Revents
}

// await polls fds. macOS cannot poll /dev/tty, and calls it invalid; select works there.
func await(fds []unix.PollFd, timeout int, poll func([]unix.PollFd, int) (int, error)) {
	_, _ = poll(fds, timeout)
	if !slices.ContainsFunc(fds, func(f unix.PollFd) bool { return f.Revents&unix.POLLNVAL != 0 }) {
		return
	}
	var readable unix.FdSet
	highest := 0
	for _, f := range fds {
		highest = max(highest, int(f.Fd))
		if f.Events&unix.POLLIN != 0 && f.Fd < unix.FD_SETSIZE {
			readable.Set(int(f.Fd))
		}
	}
	var limit *unix.Timeval
	if timeout >= 0 {
		limit = new(unix.NsecToTimeval(int64(timeout) * int64(time.Millisecond)))
	}
	if highest >= unix.FD_SETSIZE {
		return
	}
	_, err := unix.Select(highest+1, &readable, nil, nil, limit)
	if err == unix.EBADF {
		return // poll was right
	}
	for i, f := range fds {
		fds[i].Revents = 0
		if err == nil && readable.IsSet(int(f.Fd)) {
			fds[i].Revents = unix.POLLIN
		}
	}
}

func (r *Relay) relayInput() {
	defer func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		_ = unix.Close(r.wake[0])
		_ = unix.Close(r.wake[1])
		r.wake[1] = -1
	}()
	buf := make([]byte, 32<<10)
	for lineWaited := false; ; {
		taken := r.adjust()
		r.mu.Lock()
		closed := r.closed
		ahead := r.typedAhead
		r.typedAhead = nil
		r.mu.Unlock()
		if closed {
			return
		}
		_, _ = r.master.Write(ahead)

		fds := []unix.PollFd{{Fd: int32(r.wake[0]), Events: unix.POLLIN}, {Fd: int32(r.input)}}
		timeout := int(tick.Milliseconds())
		if taken {
			fds[1].Events = unix.POLLIN
		}
		if taken && r.interactive {
			timeout = -1
		}
		await(fds, timeout, unix.Poll)
		switch {
		case fds[0].Revents != 0:
			_, _ = unix.Read(r.wake[0], buf)
		case fds[1].Revents&^unix.POLLIN != 0:
			r.hangUp()
			return
		case fds[1].Revents != 0 && r.adjust():
			n, _ := unix.Read(r.input, buf)
			if n <= 0 && termios(r.input) == nil { // select shows a hang-up as input
				r.hangUp()
				return
			}
			_, _ = r.master.Write(buf[:max(n, 0)])
		case !taken && r.stdin && !r.opts.Headless:
			// A program that waits for stdin with poll shows no sign of it. A line
			// that nobody else has taken for a whole tick is meant for it.
			waiting := r.foreground() && r.atRest(termios(r.input)) && poll(r.input, 0) == unix.POLLIN
			r.mu.Lock()
			r.claimed = r.claimed || (waiting && lineWaited)
			r.mu.Unlock()
			lineWaited = waiting
		}
	}
}

func (r *Relay) hangUp() {
	if r.stdin || r.stdout {
		r.opts.OnHangup()
	}
}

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
