package launcher

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/agentrun/agentrun/internal/diag"
	"github.com/agentrun/agentrun/internal/guard"
	"github.com/agentrun/agentrun/internal/proc"
	"github.com/agentrun/agentrun/internal/session"
	"github.com/agentrun/agentrun/internal/session/spool"
	"github.com/agentrun/agentrun/internal/session/terminal"
	"github.com/agentrun/agentrun/internal/state/journal"
	"github.com/agentrun/agentrun/launcher/hook"
	"github.com/agentrun/agentrun/preflight"
)

// Session is a running launch.
type Session struct {
	plan     *preflight.Plan
	order    session.Order
	monitor  *monitorProcess
	link     session.ToMonitor
	relay    *terminal.Relay
	output   *output // nil when stdout is the agent's directly
	signals  signals
	hungUp   chan struct{}
	progress terminal.Progress
	// driven says that a program drives the agent over a socket, as an SDK does.
	driven bool

	agent     proc.ID
	stopAsked bool
	began     time.Time
	// terminated is the first SIGTERM or hang-up, and terminatedAt its time.
	terminated   syscall.Signal
	terminatedAt time.Time

	done   chan struct{}
	result Result
}

// ID returns the id that the session has in the journal and in `agentrun ps`.
func (s *Session) ID() string { return s.order.ID }

// Wait returns when the session has ended, nothing of it is left, and all its
// output has been delivered or, after the Spec's Grace, given up.
func (s *Session) Wait() Result {
	<-s.done
	return s.result
}

func (s *Session) run(ctx context.Context) {
	defer close(s.done)
	defer s.signals.release(!s.plan.Spec.ExitsNext)
	asking, stopAsking := context.WithCancel(ctx)
	defer stopAsking()
	events := make(chan session.Event)
	go s.listen(asking, events)

	course := s.follow(ctx, events)
	outcome := course.outcome
	if outcome != nil {
		s.result = s.interpret(*outcome, course.cutShort)
		s.result.Err = cmp.Or(s.result.Err, course.cancelled)
	} else {
		if s.agent.PID == 0 {
			s.relay.Start() // for the monitor's last words
		}
		s.result = s.rescue()
	}

	shown := s.relay.Finish(s.result.Signal != 0 || outcome == nil)
	terminalTookAll := s.awaitReader(ctx, shown, "the terminal", s.relay.Discard)
	s.relay.Close()
	s.link.Send(session.TerminalChanged{}) // there is nothing left to undo
	_ = s.monitor.control.Close()
	switch {
	case outcome == nil: // rescue has reaped the monitor
	case outcome.Lingers:
		go s.monitor.reap()
	default:
		s.monitor.reap()
	}
	if s.output != nil {
		s.finishOutput(ctx, course.outputErr, terminalTookAll)
	}
}

// sessionEvents is what happened while the monitor was at work.
type sessionEvents struct {
	outcome *session.Outcome // nil if the monitor died
	// agentExited says that the agent has ended, so that there is no point in ending it.
	agentExited bool
	// If we ended the session, cutShort is the signal that stands for the reason, or
	// cancelled the error that says it, or both.
	cutShort  syscall.Signal
	cancelled error
	// outputErr is what has gone wrong with a spooled stdout.
	outputErr error
}

// follow acts on the monitor's events, on signals and on the readers of the output,
// until the monitor has had its last word or has died.
func (s *Session) follow(ctx context.Context, events <-chan session.Event) (c sessionEvents) {
	// Each of these channels fires once, and is then set to nil to take it out of the select.
	cancelled := ctx.Done()
	driverGone := s.driverGone()
	var delivered <-chan struct{}
	var spoolTrouble <-chan error
	if s.output != nil {
		delivered = s.output.delivered
		spoolTrouble = s.output.spool.Trouble
	}
	for c.outcome == nil {
		select {
		case event, monitorLives := <-events:
			if !monitorLives {
				return c
			}
			s.handleEvent(event, &c)
		case sig := <-s.signals:
			s.handleSignal(sig.(syscall.Signal))
		case <-s.hungUp:
			if !signal.Ignored(syscall.SIGHUP) {
				s.handleSignal(syscall.SIGHUP)
			}
		case <-driverGone:
			driverGone = nil
			c.cutShort = syscall.SIGHUP
			c.cancelled = errors.New("the program that drove this session has died, so the session was ended")
			s.end()
		case <-cancelled:
			cancelled = nil
			if !c.agentExited {
				c.cancelled = context.Cause(ctx)
				s.end()
			}
		case <-delivered:
			delivered = nil
			c.outputErr = s.output.err
			if !c.agentExited { // the reader has left
				c.cutShort = syscall.SIGPIPE
				s.end()
			}
		case err := <-spoolTrouble:
			// Once the agent has finished, all that it wrote can still be delivered.
			if !c.agentExited || !errors.Is(err, spool.ErrOverflow) {
				c.outputErr = err
				s.end()
			}
		}
	}
	return c
}

func (s *Session) handleEvent(event session.Event, c *sessionEvents) {
	switch e := event.(type) {
	case session.Waiting:
		if s.plan.Spec.Foreground {
			s.progress.Show(e.Line)
		}
	case session.ServiceWanted:
		s.startService()
	case session.Started:
		// Only from now on would the monitor restore the terminal if we were killed.
		s.agent = e.Agent
		s.relay.Start()
	case session.Stopped:
		s.agentStopped()
	case session.Exited:
		c.agentExited = true
	case session.Outcome:
		c.outcome = &e
	}
}

// listen passes on the monitor's events up to its last, and answers its questions.
func (s *Session) listen(ctx context.Context, events chan<- session.Event) {
	defer close(events)
	for {
		event, err := s.link.Receive()
		if err != nil {
			return
		}
		if question, ok := event.(session.Question); ok {
			go s.answer(ctx, question)
			continue
		}
		events <- event
		if _, last := event.(session.Outcome); last {
			return
		}
	}
}

// end has the monitor end the session now.
func (s *Session) end() {
	s.wakeMonitor()
	s.link.Send(session.End{})
}

// wakeMonitor is for a request that must be heard even if somebody has stopped the monitor.
func (s *Session) wakeMonitor() { _ = s.monitor.Signal(syscall.SIGCONT) }

// log journals what happens after the monitor has ended.
func (s *Session) log(e journal.Event) {
	if place := s.plan.Place; place.State != "" {
		_ = journal.Open(place.State, s.order.ID, place.Workspace).Write(e)
	}
}

// answer only carries the interceptor's word. The monitor's chain decides what it means.
func (s *Session) answer(ctx context.Context, q session.Question) {
	a := session.Answer{ID: q.ID, Err: "it ended its goroutine"}
	defer func() {
		if p := recover(); p != nil {
			a.Err = fmt.Sprint("panic: ", p)
		}
		s.link.Send(a)
	}()
	answer, err := intercept(ctx, s.plan.Spec.Interceptors[q.Index], q.Call)
	if answer.Input != nil && len(answer.Input) == 0 {
		answer.Input = json.RawMessage("null") // an empty one would arrive as none
	}
	a.Answer = answer
	a.Err = ""
	if err != nil {
		a.Err = cmp.Or(err.Error(), "it failed")
	}
}

// intercept discards an answer given after the context has ended. The monitor keeps
// the same timeout, but the answer can reach it before its own timer does.
func intercept(ctx context.Context, i hook.Interceptor, call hook.Call) (hook.Answer, error) {
	timeout := cmp.Or(i.Timeout, hook.DefaultTimeout)
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, fmt.Errorf("timed out after %v", timeout))
	defer cancel()
	answer, err := i.Func(ctx, call)
	if ctx.Err() != nil {
		return hook.Answer{}, context.Cause(ctx)
	}
	return answer, err
}

// Result is how a session ended.
type Result struct {
	// Code is the agent's exit code, or 128+n after signal n. If the agent exited 0, it
	// is 122 after a required check has failed, and 123 in a workspace that it contaminated. It is
	// 124 after the timeout, 125 if agentrun failed, and 126 or 127 if the program could not be started.
	Code int
	// Signal is the one that ended the agent; 0 if none did.
	Signal   syscall.Signal
	TimedOut bool
	// Stalled says that the timeout was the one for a lack of progress.
	Stalled bool
	// Looped says that the session was ended, as by a timeout, since one call gave the same result again and again.
	Looped       bool
	Contaminated bool
	// Limited says that a usage or rate limit has stopped the agent. LimitEnds is zero if its end is not known.
	Limited   bool
	LimitEnds time.Time
	// FailedChecks names the required checks that have failed at the last.
	FailedChecks []string
	// Notes are lines for the user, such as what was left running and ended.
	Notes []string
	// Evidence is what the guard saw of its hook, if the Spec has a Rehearsal.
	Evidence guard.Evidence
	// Err is a failure of agentrun's, or the cause of the context's end. It is
	// nil for any exit of the agent's own.
	Err error
}

func (r *Result) fail(err error) {
	if r.Err == nil {
		r.Code = diag.ExitRefused
		r.Err = err
	}
}

// interpret turns the monitor's last word into a Result. cutShort stands for the reason
// why we ended the session; 0 if we did not.
func (s *Session) interpret(o session.Outcome, cutShort syscall.Signal) Result {
	r := Result{TimedOut: o.TimedOut, Stalled: o.Stalled, Looped: o.Loop != "", Contaminated: o.Contaminated, Notes: o.Notes, Evidence: o.Evidence}
	r.Limited = o.Limited
	r.LimitEnds = o.LimitEnds
	r.FailedChecks = o.FailedChecks
	if o.Status.Signaled() {
		r.Signal = o.Status.Signal()
	}
	o.Forwarded = cmp.Or(o.Forwarded, cutShort)
	if cutShort == 0 && s.keepsStatus(o.Status) {
		o.Forwarded = 0
	}
	r.Code = o.Code()
	switch {
	case o.Failure != "":
		r.Err = errors.New(o.Failure)
	case !o.TimedOut && o.Forwarded != 0:
		r.Signal = o.Forwarded
	}
	return r
}

// keepsStatus reports whether a program's own exit status stands although a signal
// of ours ended it. A container's first process keeps it, as any init does. The
// exception is the 0 with which an agent may answer SIGINT: the task is not done.
func (s *Session) keepsStatus(status syscall.WaitStatus) bool {
	isAgentsZero := !s.plan.Spec.Plain && status.ExitStatus() == 0
	return os.Getpid() == 1 && status.Exited() && !isAgentsZero
}
