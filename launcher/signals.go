package launcher

import (
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/agentrun/agentrun/internal/proc"
	"github.com/agentrun/agentrun/internal/session"
)

// signals are those that a foreground session takes over; nil for any other.
type signals chan os.Signal

// catchSignals takes over the signals that a terminal or a supervisor sends. With
// all, which is for good, it takes every other that a program can catch.
func catchSignals(all bool) signals {
	c := make(signals, 128)
	var caught []os.Signal
	for _, sig := range []os.Signal{
		syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM, syscall.SIGUSR1, syscall.SIGUSR2,
		syscall.SIGALRM, syscall.SIGTSTP, syscall.SIGCONT, syscall.SIGWINCH,
	} {
		if !signal.Ignored(sig) { // what nohup has ignored stays so, for the agent too
			caught = append(caught, sig)
		}
	}
	if all {
		caught = append(caught, syscall.SIGABRT)
		notifyRaw(c)
	}
	if all && os.Getpid() == 1 {
		// Sent to a first process, these would otherwise end it, and the container.
		caught = append(caught, syscall.SIGILL, syscall.SIGTRAP, syscall.SIGBUS, syscall.SIGFPE, syscall.SIGSEGV, syscall.SIGSYS)
	}
	signal.Notify(c, caught...)
	proc.TakeSignals()
	return c
}

// release gives the signals back to the caller, which takes a thread's round
// trip for each.
func (c signals) release(wait bool) {
	switch {
	case c == nil:
	case wait:
		signal.Stop(c)
	default:
		go signal.Stop(c)
	}
}

// dropStops forgets the SIGTSTP with which this process has stopped its own job.
// On macOS it is caught as well, and would stop the program again once continued.
func (c signals) dropStops() {
	for range len(c) {
		if sig := <-c; sig != syscall.SIGTSTP {
			select {
			case c <- sig:
			default:
			}
		}
	}
}

// noteTermination reports whether sig asks for the session's end, and notes the first that does.
func (s *Session) noteTermination(sig syscall.Signal) bool {
	// To a container's first process, SIGHUP may only mean "reload".
	hangup := sig == syscall.SIGHUP && (os.Getpid() != 1 || s.relay.User != nil)
	terminates := sig == syscall.SIGTERM || hangup
	if terminates && s.terminated == 0 {
		s.terminated = sig
		s.terminatedAt = time.Now()
	}
	return terminates
}

func (s *Session) handleSignal(sig syscall.Signal) {
	switch sig {
	case syscall.SIGWINCH:
		s.relay.Resize()
		if s.relay.User != nil {
			return // the pty tells the session
		}
	case syscall.SIGCONT:
		s.relay.Continued()
	case syscall.SIGTSTP:
		s.stopAsked = true
	}
	insist := s.noteTermination(sig)
	if insist {
		s.wakeMonitor()
	}
	s.link.Send(session.Signal{Signal: sig, Insist: insist})
}

// agentStopped stops the caller's job along with the agent. With no terminal,
// nobody would continue a stop that we did not ask for.
func (s *Session) agentStopped() {
	if s.relay.User != nil || s.stopAsked {
		s.relay.Suspend()
		s.signals.dropStops()
	}
	s.stopAsked = false
	s.link.Send(session.Signal{Signal: syscall.SIGCONT})
}

// driverGone is closed when the program that drives a session over a socket, as
// the Agent SDK does, has died. Nobody is left to read the answer.
func (s *Session) driverGone() <-chan struct{} {
	parent, ok := proc.Read(os.Getppid())
	takesHangUps := s.signals != nil && !signal.Ignored(syscall.SIGHUP)
	if !s.driven || !ok || !takesHangUps {
		return nil
	}
	gone := make(chan struct{})
	wait := proc.Observe(parent.ID)
	go func() {
		_, _ = wait()
		close(gone)
	}()
	return gone
}
