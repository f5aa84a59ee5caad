package terminal

import (
	"os"
	"os/signal"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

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
