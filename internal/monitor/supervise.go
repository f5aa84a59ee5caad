package monitor

import (
	"os"
	"os/signal"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/agentrun/agentrun/internal/journal"
	"github.com/agentrun/agentrun/internal/proctree"
	"github.com/agentrun/agentrun/internal/terminal"
	"github.com/agentrun/agentrun/procwatch"
)

// DefaultGrace is how long the agent has to end by itself after a signal that we
// passed on. With the teardown's own grace it stays within the 10 seconds that
// container runtimes allow.
const DefaultGrace = 5 * time.Second

func signalName(sig syscall.Signal) string { return unix.SignalName(sig) }

// supervise returns when the agent has ended. It closes orphaned when the
// parent has gone.
func (s *session) supervise(statuses <-chan syscall.WaitStatus, signals <-chan os.Signal, orphaned chan struct{}) {
	stop := make(chan struct{})
	defer close(stop)
	go s.watch(stop)
	go s.limitMemory(stop)
	requests := make(chan Request, 16)
	go s.listenToParent(requests, stop, orphaned)

	var timeout, deadline <-chan time.Time
	if s.Timeout > 0 {
		timeout = time.After(s.Timeout)
	}
	var forwarded syscall.Signal
	var forwardedAt time.Time
	forward := func(r Request) {
		s.signalAgent(r.Signal)
		if r.Insist {
			s.signalAgent(syscall.SIGCONT) // a stopped process cannot act on the signal
		}
		if r.Signal == syscall.SIGINT || r.Signal == syscall.SIGQUIT || r.Signal == syscall.SIGHUP || r.Signal == syscall.SIGTERM {
			if deadline == nil {
				forwarded, forwardedAt = r.Signal, time.Now()
			}
		}
		if r.Insist && deadline == nil {
			s.beginGrace()
			deadline = time.After(s.Grace)
		}
	}
	for ended := false; ; {
		end := false
		select {
		case status := <-statuses:
			if proctree.IsStop(status) {
				if !s.admitReader(s.agent.PID, status.StopSignal()) {
					s.link.Send(Event{Stopped: true})
				}
				continue
			}
			if deadline == nil && time.Since(forwardedAt) > DefaultGrace {
				forwarded = 0 // the agent took that signal and went on
			}
			s.agentEnded(status, forwarded, ended)
			return
		case r := <-requests:
			if end = r.End; r.Signal != 0 {
				forward(r)
			}
		case sig := <-signals:
			forward(Request{Signal: sig.(syscall.Signal), Insist: sig == syscall.SIGTERM || sig == syscall.SIGHUP})
		case why := <-s.abort:
			s.update(func(o *Outcome) { o.Failure = why })
			end = true
		case <-timeout:
			s.update(func(o *Outcome) { o.TimedOut = true })
			s.beginGrace()
			end = true
		case <-deadline:
			end = true
		}
		if end && !ended {
			ended = true
			s.ending.Store(true)
			s.removeFolder() // whoever ends us may not wait for the sweep
			s.sweep()
			if s.agent.Alive() {
				s.update(func(o *Outcome) { o.Failure = "the agent could not be ended" })
				return
			}
		}
	}
}

// beginGrace starts the time that the session's processes have to finish.
func (s *session) beginGrace() {
	s.ending.Store(true)
	if s.graceEnds.IsZero() {
		s.graceEnds = time.Now().Add(s.Grace)
		s.hurried.Store(false)
	}
}

// admitReaders finds the processes that the kernel has stopped for using the pty.
func (s *session) admitReaders(rows []procwatch.Process) {
	for _, p := range rows {
		if s.User != 0 || p.SID != os.Getpid() || p.PGID == s.agent.PID {
			continue
		}
		if st, ok := proctree.Read(p.PID); ok && s.admitReader(st.PGID, st.Stopped) {
			return // one group at a time can have the pty
		}
	}
}

// admitReader gives the pty to a process group that stop has stopped for using it
// from the background, as one of codex's MCP servers is, and reports whether it
// did. With no terminal behind the pty nobody else would, and bare the program's
// open of /dev/tty would have failed at once.
func (s *session) admitReader(group int, stop syscall.Signal) bool {
	if s.User != 0 || stop != syscall.SIGTTIN && stop != syscall.SIGTTOU || s.bringForward(group) != nil {
		return false
	}
	_ = syscall.Kill(-group, syscall.SIGCONT)
	s.lookSoon()
	return true
}

// bringForward makes a process group the pty's foreground one.
func (s *session) bringForward(group int) error {
	signal.Ignore(syscall.SIGTTOU) // we are in the background ourselves
	return unix.IoctlSetPointerInt(s.PTY, unix.TIOCSPGRP, group)
}

func (s *session) update(change func(*Outcome)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change(&s.outcome)
}

func (s *session) listenToParent(requests chan<- Request, stop <-chan struct{}, orphaned chan<- struct{}) {
	defer close(orphaned)
	for dead := false; !dead; {
		var r Request
		if dead = s.link.Receive(&r) != nil; dead {
			r = Request{End: true}
			s.restoreTerminal()
		}
		if r.End || r.Signal == syscall.SIGINT || r.Signal == syscall.SIGQUIT {
			s.hurried.Store(true)
		}
		switch {
		case r.Answer != nil:
			s.remotes.deliver(*r.Answer)
		case r.Undo != nil:
			s.mu.Lock()
			s.undo = *r.Undo
			s.mu.Unlock()
		default:
			select {
			case requests <- r:
			case <-stop:
			}
		}
	}
}

// restoreTerminal undoes what the parent did not live to undo.
func (s *session) restoreTerminal() {
	s.mu.Lock()
	undo := s.undo
	s.undo = terminal.Undo{}
	s.mu.Unlock()
	if s.User != 0 {
		undo.Restore(s.User)
	}
}

// signalAgent sends what a terminal would send to the whole foreground group,
// and the rest to the agent alone, which then stops its daemons in order.
func (s *session) signalAgent(sig syscall.Signal) {
	if !s.agent.Alive() {
		return
	}
	switch sig {
	case syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTSTP, syscall.SIGCONT:
		_ = syscall.Kill(-s.agent.PID, sig)
	default:
		_ = s.agent.Signal(sig)
	}
}

func (s *session) agentEnded(status syscall.WaitStatus, forwarded syscall.Signal, byUs bool) {
	s.link.Send(Event{Exited: true})
	s.update(func(o *Outcome) { o.Status, o.Forwarded = status, forwarded })
	e := journal.Event{Kind: journal.KindExit, Agent: s.programName(), PID: s.agent.PID}
	describeExit(&e, status)
	switch {
	case forwarded != 0:
		e.Detail = "after agentrun was sent " + signalName(forwarded)
	case byUs:
		e.Detail = "ended by agentrun"
	case e.Signal != "":
		s.judgeSuspects() // the kill may have taken the agent along with the daemon
	}
	s.log(e)
}
