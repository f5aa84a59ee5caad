package monitor

import (
	"context"
	"errors"
	"os"
	"syscall"
	"time"

	"github.com/agentrun/agentrun/internal/proc"
	"github.com/agentrun/agentrun/internal/session"
	"github.com/agentrun/agentrun/launcher/spec"
)

// supervisor waits for the agent's end. Meanwhile it passes signals on, and moves the
// session to draining or ending when it is told to end or runs out of time.
type supervisor struct {
	timedOut <-chan time.Time // nil if there is no timeout
	life     *lifecycle
	grace    *grace
	account  *account

	statuses <-chan syscall.WaitStatus
	requests <-chan session.Request
	signals  <-chan os.Signal // sent to the monitor itself
	aborts   <-chan string
	// stalled is closed when there has been no progress for the stallTimeout.
	stalled      <-chan struct{}
	stallTimeout time.Duration
	// looped describes a loop that the agent does not leave.
	looped <-chan string

	send        func(session.Event)
	signalAgent func(syscall.Signal)
	agentAlive  func() bool
	// admitAgent continues an agent that was stopped only for using the pty, and reports whether it did.
	admitAgent func(stop syscall.Signal) bool
	// endAll ends every process of the session, and returns when it has.
	endAll func()

	// forwarded is the latest signal that we passed on and that could end the agent.
	forwarded   syscall.Signal
	forwardedAt time.Time
	// graceOver fires when a signal that insists has had its time; nil before such a signal.
	graceOver <-chan time.Time
	// finishesTurn reports whether a hang-up has to wait, and hangUpDue fires when it is time to ask again.
	finishesTurn func() bool
	hangUpDue    <-chan time.Time
}

// agentEnd is how the agent ended.
type agentEnd struct {
	status    syscall.WaitStatus
	forwarded syscall.Signal // the signal of ours that ended it; 0 if none did
}

// after is [time.After], where 0 is never.
func after(timeout time.Duration) <-chan time.Time {
	if timeout == 0 {
		return nil
	}
	return time.After(timeout)
}

// run returns when the agent has ended. ok is false if it could not be ended.
func (s *supervisor) run() (end agentEnd, ok bool) {
	for {
		select {
		case status := <-s.statuses:
			if !proc.IsStop(status) {
				return s.agentEnded(status), true
			}
			if !s.admitAgent(status.StopSignal()) {
				s.send(session.Stopped{})
			}
		case request := <-s.requests:
			switch r := request.(type) {
			case session.Signal:
				s.forward(r)
			case session.End:
				s.endNow()
			}
		case sig := <-s.signals:
			s.forward(session.Signal{Signal: sig.(syscall.Signal), Insist: sig == syscall.SIGTERM || sig == syscall.SIGHUP})
		case <-s.hangUpDue:
			s.forward(session.Signal{Signal: syscall.SIGHUP, Insist: true})
		case why := <-s.aborts:
			s.account.fail(errors.New(why))
			s.endNow()
		case <-s.timedOut:
			s.account.update(func(o *session.Outcome) { o.TimedOut = true })
			s.grace.begin()
			s.endNow()
		case <-s.stalled:
			s.stalled = nil
			s.account.Note("the session stalled: no tool ran and nothing came from the model for %v, its --stall-timeout, so it was ended", s.stallTimeout)
			s.account.update(func(o *session.Outcome) {
				o.TimedOut = true
				o.Stalled = true
			})
			s.grace.begin()
			s.endNow()
		case loop := <-s.looped:
			s.account.Note("the session was ended in a loop: %s", loop)
			s.account.update(func(o *session.Outcome) {
				o.TimedOut = true
				o.Loop = loop
			})
			s.grace.begin()
			s.endNow()
		case <-s.graceOver:
			if s.forwarded == syscall.SIGTERM {
				s.signalAgent(syscall.SIGKILL) // it has had its SIGTERM, and its time
			}
			s.endNow()
		}
		if s.life.current() == ending && s.agentAlive() {
			s.account.fail(errors.New("the agent could not be ended"))
			return agentEnd{}, false
		}
	}
}

// between does work while no agent runs, and reports whether the session may go on after it. All that
// would have ended the agent ends the work's context instead.
func (s *supervisor) between(work func(context.Context)) bool {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	done := make(chan struct{})
	go func() {
		defer close(done)
		work(ctx)
	}()
	// The agent's own status must not stand for a session that was cut short.
	endAs := func(sig syscall.Signal) {
		s.account.update(func(o *session.Outcome) { o.Status = syscall.WaitStatus(sig) })
		cancel()
	}
	take := func(sig syscall.Signal) {
		switch sig {
		case syscall.SIGTSTP:
			s.send(session.Stopped{})
		case syscall.SIGINT, syscall.SIGQUIT, syscall.SIGHUP, syscall.SIGTERM:
			s.account.update(func(o *session.Outcome) { o.Forwarded = sig })
			s.grace.begin()
			endAs(sig)
		}
	}
	for ctx.Err() == nil {
		select {
		case <-done:
			return true
		case request := <-s.requests:
			if r, isSignal := request.(session.Signal); isSignal {
				take(r.Signal)
			} else {
				endAs(syscall.SIGTERM)
			}
		case sig := <-s.signals:
			take(sig.(syscall.Signal))
		case why := <-s.aborts:
			s.account.fail(errors.New(why))
			cancel()
		case <-s.timedOut:
			s.account.update(func(o *session.Outcome) { o.TimedOut = true })
			s.grace.begin()
			cancel()
		}
	}
	<-done
	return false
}

// forward passes a signal on. The first that insists begins the grace.
func (s *supervisor) forward(r session.Signal) {
	const askEvery = 200 * time.Millisecond
	if r.Signal == syscall.SIGHUP && s.finishesTurn != nil && s.finishesTurn() {
		s.hangUpDue = time.After(askEvery)
		return
	}
	s.signalAgent(r.Signal)
	if r.Insist {
		s.signalAgent(syscall.SIGCONT) // a stopped process cannot act on the signal
	}
	if s.graceOver != nil {
		return
	}
	switch r.Signal {
	case syscall.SIGINT, syscall.SIGQUIT, syscall.SIGHUP, syscall.SIGTERM:
		s.forwarded = r.Signal
		s.forwardedAt = time.Now()
	}
	if !r.Insist {
		return
	}
	s.grace.begin()
	s.graceOver = time.After(s.grace.length)
	if s.life.current() == running {
		s.life.moveTo(draining)
	}
}

func (s *supervisor) endNow() {
	if s.life.current() != ending {
		s.life.moveTo(ending)
		s.endAll()
	}
}

func (s *supervisor) agentEnded(status syscall.WaitStatus) agentEnd {
	end := agentEnd{status: status, forwarded: s.forwarded}
	if s.graceOver == nil && time.Since(s.forwardedAt) > spec.DefaultGrace {
		end.forwarded = 0 // the agent took that signal, and went on
	}
	s.account.update(func(o *session.Outcome) {
		o.Status = end.status
		o.Forwarded = end.forwarded
	})
	return end
}
