// Package terminal connects a session's pty to the user's terminal, and leaves
// that terminal as it found it.
//
// The relay takes the terminal (raw mode, and its input) only while it is the
// foreground job and the session is after it: always for an interactive
// session, otherwise when a program in it asks for input. So a headless run can
// be piped into a pager, run beside others, or have commands typed ahead of it.
package terminal

import (
	"bytes"
	"fmt"
	"os"
	"os/signal"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"

	"github.com/agentrun/agentrun/internal/stream"
)

// Options say what the session is attached to.
type Options struct {
	In, Out, Err *os.File
	// Attach lets the relay use the caller's terminal. Without it the pty's
	// output is discarded.
	Attach bool
	// Headless says that the program does not read a terminal on stdin.
	Headless bool
	// OnUndo is told how to restore the terminal, before each change to it.
	OnUndo func(Undo)
	// OnHangup is called when the terminal has gone.
	OnHangup func()
}

// Undo is what someone else needs to restore the terminal if we are killed.
type Undo struct {
	Saved, Raw *unix.Termios
	Escapes    string
}

// Relay is a pty and its link to the user's terminal.
type Relay struct {
	// Slave is the session's end of the pty.
	Slave *os.File
	// User is the user's terminal, open for writing; nil if there is none.
	User *os.File

	opts          Options
	master        *os.File
	output        *stream.Drain
	input         int  // the user's terminal, for reading
	opened        bool // User is ours to close
	stdin, stdout bool // the stream is the user's terminal
	interactive   bool
	echoWasOff    bool // the user's terminal had no echo when the session began
	wake          [2]int
	running       sync.WaitGroup

	// showing is the size of the write to the user's terminal that is under way.
	showing atomic.Int64

	mu         sync.Mutex
	undo       Undo
	modes      modes
	claimed    bool // the session has been given a line, and keeps the input
	paused     bool
	typedAhead []byte
	coloured   bool // the session has written escape sequences
	closed     bool
}

// IsTerminal reports whether f, which may be nil, is a terminal.
func IsTerminal(f *os.File) bool { return f != nil && termios(Descriptor(f)) != nil }

// Descriptor is f.Fd without that method's change of f to blocking mode.
func Descriptor(f *os.File) int {
	fd := -1
	if raw, err := f.SyscallConn(); err == nil {
		_ = raw.Control(func(n uintptr) { fd = int(n) })
	}
	return fd
}

func termios(fd int) *unix.Termios {
	t, err := unix.IoctlGetTermios(fd, getTermios)
	if err != nil {
		return nil
	}
	return t
}

// Open makes the pty. Nothing is relayed before Start.
func Open(opts Options) (*Relay, error) {
	master, slave, err := pty.Open()
	if err != nil {
		return nil, fmt.Errorf("cannot open a pty: %w", err)
	}
	// The library's master is in blocking mode, where no deadline ends a read.
	fd, err := unix.FcntlInt(master.Fd(), unix.F_DUPFD_CLOEXEC, 3)
	_ = master.Close()
	if err != nil {
		_ = slave.Close()
		return nil, fmt.Errorf("cannot open a pty: %w", err)
	}
	_ = unix.SetNonblock(fd, true)
	slave.Fd() // puts it in blocking mode, which programs expect
	r := &Relay{Slave: slave, opts: opts, master: os.NewFile(uintptr(fd), "pty"), wake: [2]int{-1, -1}}
	r.output = stream.NewDrain(r.master)
	if opts.Attach {
		r.findUser()
	}
	r.Resize()
	if r.User == nil {
		return r, nil
	}
	// In the background, the terminal's settings are those of the shell's line editor.
	settings := termios(r.input)
	areUsers := settings != nil && r.foreground()
	r.echoWasOff = areUsers && settings.Lflag&(unix.ICANON|unix.ECHO) == unix.ICANON
	if !areUsers || (!r.interactive && !r.atRest(settings)) {
		settings = termios(Descriptor(slave))
	}
	if !r.interactive {
		settings.Oflag &^= unix.OPOST // the user's terminal does it
	}
	_ = unix.IoctlSetTermios(Descriptor(slave), setTermios, settings)
	return r, nil
}

func (r *Relay) findUser() {
	for _, f := range []*os.File{r.opts.Out, r.opts.Err, r.opts.In} {
		if r.User == nil && IsTerminal(f) {
			r.User = f
		}
	}
	r.stdin = r.isUser(r.opts.In)
	r.stdout = r.isUser(r.opts.Out)
	r.interactive = r.stdin && r.stdout && !r.opts.Headless
	if r.User == nil {
		fd, err := unix.Open("/dev/tty", unix.O_RDWR|unix.O_CLOEXEC, 0)
		if err != nil {
			return
		}
		r.User = os.NewFile(uintptr(fd), "/dev/tty")
		r.opened = true
	}
	r.input = Descriptor(r.User)
	if r.stdin {
		r.input = Descriptor(r.opts.In)
	}
}

func (r *Relay) isUser(f *os.File) bool {
	if r.User == nil || r.opened || !IsTerminal(f) {
		return false
	}
	// Both may be the controlling terminal, one of them opened as /dev/tty.
	_, errA := unix.IoctlGetInt(Descriptor(f), unix.TIOCGPGRP)
	_, errB := unix.IoctlGetInt(Descriptor(r.User), unix.TIOCGPGRP)
	a, _ := f.Stat()
	b, _ := r.User.Stat()
	return os.SameFile(a, b) || (errA == nil && errB == nil)
}

// Wire returns what the session gets for one of the caller's streams: the pty
// in place of the user's terminal, and anything else as it is.
func (r *Relay) Wire(f *os.File) *os.File {
	if r.isUser(f) {
		return r.Slave
	}
	return f
}

// Start begins to relay.
func (r *Relay) Start() {
	if r.User != nil {
		r.adjust()
		syscall.ForkLock.RLock()
		if unix.Pipe(r.wake[:]) == nil {
			for _, fd := range r.wake {
				unix.CloseOnExec(fd)
				_ = unix.SetNonblock(fd, true)
			}
			go r.relayInput()
		}
		syscall.ForkLock.RUnlock()
	} else {
		go r.refuseInput()
	}
	r.running.Go(r.relayOutput)
}

func (r *Relay) relayOutput() {
	buf := make([]byte, 32<<10)
	for {
		n, err := r.output.Read(buf)
		if n > 0 && r.User != nil {
			r.show(buf[:n])
		}
		if err != nil {
			return
		}
	}
}

func (r *Relay) show(data []byte) {
	r.mu.Lock()
	taken := r.undo.Raw != nil
	r.mu.Unlock()
	if !taken {
		r.awaitForeground()
		r.adjust() // a password prompt must find the echo off
	}
	r.mu.Lock()
	if r.modes.inEscape || r.modes.inCSI || bytes.IndexByte(data, esc) >= 0 {
		r.modes.feed(data)
		r.coloured = true
		if escapes := r.modes.undo(); escapes != r.undo.Escapes {
			r.undo.Escapes = escapes
			r.opts.OnUndo(r.undo)
		}
	}
	r.mu.Unlock()
	r.showing.Store(int64(len(data)))
	write(Descriptor(r.User), data)
	r.showing.Store(0)
}

// write writes all of data, even where another program has made the terminal
// non-blocking. A terminal that has gone takes nothing.
func write(fd int, data []byte) {
	for len(data) > 0 {
		n, err := unix.Write(fd, data)
		switch err {
		case nil:
			data = data[n:]
		case unix.EAGAIN:
			_, _ = unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLOUT}}, -1)
		case unix.EINTR:
		default:
			return
		}
	}
}

// Resize copies the terminal's size to the pty, which signals the session.
func (r *Relay) Resize() {
	size := &unix.Winsize{Row: 24, Col: 80}
	if r.User != nil {
		if actual, err := unix.IoctlGetWinsize(Descriptor(r.User), unix.TIOCGWINSZ); err == nil {
			size = actual
		}
	}
	_ = unix.IoctlSetWinsize(Descriptor(r.master), unix.TIOCSWINSZ, size)
}

// Finish says that the session has ended. The channel is closed once the terminal
// has taken what output is left, and the sequences that reset its modes; after a
// crash, its colours too.
func (r *Relay) Finish(crashed bool) <-chan struct{} {
	r.output.Finish()
	shown := make(chan struct{})
	go func() {
		defer close(shown)
		r.running.Wait()
		r.mu.Lock()
		escapes := r.modes.undo()
		if escapes == "" && crashed && r.coloured {
			escapes = "\x1b[0m"
		}
		r.mu.Unlock()
		if r.User != nil {
			write(Descriptor(r.User), []byte(escapes))
		}
	}()
	return shown
}

// Discard gives up the output that the terminal has not taken, and returns its size.
func (r *Relay) Discard() int64 {
	left := r.showing.Load()
	if raw, err := r.master.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) {
			// A pty holds less than this; a survivor could write for ever.
			buf := make([]byte, 4096)
			for range 256 {
				n, _ := unix.Read(int(fd), buf)
				if n <= 0 {
					return
				}
				left += int64(n)
			}
		})
	}
	return left
}

// Close restores the terminal's settings, and never waits for its reader.
func (r *Relay) Close() {
	r.mu.Lock()
	r.closed = true
	r.release()
	r.nudge()
	r.mu.Unlock()
	_ = r.master.Close()
	_ = r.Slave.Close()
	if r.opened {
		_ = r.User.Close()
	}
}

// restoreWait bounds the wait for a terminal that nobody reads.
const restoreWait = time.Second

// Restore puts back the terminal fd after the relay's process was killed. The
// shell may have done so already and set its own mode, which then stays.
func (u Undo) Restore(fd int) {
	if u.Escapes != "" {
		written := make(chan struct{})
		go func() {
			write(fd, []byte(u.Escapes))
			close(written)
		}()
		select {
		case <-written:
		case <-time.After(restoreWait):
		}
	}
	if sameMode(termios(fd), u.Raw) {
		_ = unix.IoctlSetTermios(fd, setTermios, u.Saved)
	}
}

// sameMode compares settings, less the flags that macOS sets and clears by itself.
func sameMode(a, b *unix.Termios) bool {
	if a == nil || b == nil {
		return false
	}
	left := *a
	right := *b
	left.Lflag &^= unix.PENDIN | unix.FLUSHO
	right.Lflag &^= unix.PENDIN | unix.FLUSHO
	return left == right
}

// CanAsk reports whether a person can be asked a question: both streams are a
// terminal, and this process is its foreground job.
func CanAsk(in, out *os.File) bool {
	return IsTerminal(in) && IsTerminal(out) && (&Relay{input: Descriptor(in)}).foreground()
}

// discardWait is how long a stop may take to arrive. The kernel discards it
// where no shell could continue the job, and says nothing.
const discardWait = 200 * time.Millisecond

// Suspend gives the terminal back and stops the calling process's job, as the
// session's program has stopped. It returns when the job is continued.
func (r *Relay) Suspend() {
	r.output.Flush() // what the program wrote on its way out
	r.mu.Lock()
	r.paused = true
	undo := r.modes.undo()
	redo := r.modes.redo()
	if r.User != nil {
		write(Descriptor(r.User), []byte(undo))
		r.release()
	}
	r.mu.Unlock()

	StopJob(syscall.SIGTSTP)

	if redo != "" {
		r.awaitForeground()
		write(Descriptor(r.User), []byte(redo))
	}
	r.mu.Lock()
	r.paused = false
	r.mu.Unlock()
	r.Continued()
}

// Continued catches up with what happened while the process was stopped.
func (r *Relay) Continued() {
	if r.User == nil {
		return
	}
	r.Resize()
	r.mu.Lock()
	// After a stop that we did not see coming, the shell has set its own mode.
	if now := termios(r.input); r.undo.Raw != nil && now != nil && !sameMode(now, r.undo.Raw) {
		r.release()
	}
	r.mu.Unlock()
	r.adjust()
}

// awaitForeground stops a background job whose program has taken the pty for a
// full-screen display, as the kernel would have stopped the bare program.
func (r *Relay) awaitForeground() {
	usesScreen := func() bool { return !r.atRest(termios(Descriptor(r.Slave))) && !r.output.Finished() }
	for r.interactive && !r.foreground() && usesScreen() {
		if !StopJob(syscall.SIGTTOU) {
			return
		}
		r.Resize()
	}
}

// StopJob stops the whole process group, since a parent such as `sh -c` must
// stop too for the shell to notice. It reports whether it was really stopped.
func StopJob(sig syscall.Signal) bool {
	continued := make(chan os.Signal, 1)
	signal.Notify(continued, syscall.SIGCONT)
	defer signal.Stop(continued)
	defer withDefaultAction(sig)()
	_ = unix.Kill(0, sig)
	// Two rounds, because the first timer has run out by the time a stop ends.
	for range 2 {
		select {
		case <-continued:
			return true
		case <-time.After(discardWait / 2):
		}
	}
	return false
}
