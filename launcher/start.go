package launcher

import (
	"context"
	"fmt"
	"os"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/agentrun/agentrun/internal/diag"
	"github.com/agentrun/agentrun/internal/proc"
	"github.com/agentrun/agentrun/internal/session"
	"github.com/agentrun/agentrun/internal/session/terminal"
	"github.com/agentrun/agentrun/preflight"
)

// Run prepares and starts a session, and waits for it. A launch that preflight
// refuses comes back as a Result too, with the report's error and exit code.
func Run(ctx context.Context, spec Spec, stdio Stdio) Result {
	l, err := Prepare(ctx, spec)
	if err != nil {
		return Result{Code: diag.ExitRefused, Err: err}
	}
	s, err := l.Start(ctx, stdio)
	if err != nil {
		return Result{Code: max(l.Report.ExitCode(), diag.ExitRefused), Err: err}
	}
	return s.Wait()
}

// Start starts a session, unless the report has an error. It may be called
// again, also while earlier sessions run. When ctx ends, so does the session.
// So it does when the calling process dies.
func (l *Launch) Start(ctx context.Context, stdio Stdio) (*Session, error) {
	if err := l.Report.Err(); err != nil {
		return nil, err
	}
	if failure := l.Plan.Missing; failure != nil {
		// The check was skipped, and there is still nothing to run.
		s := &Session{done: make(chan struct{}), result: Result{Code: failure.Code, Err: failure}}
		close(s.done)
		return s, nil
	}
	if l.Plan.Spec.Foreground {
		_ = proc.Adopt() // without it, a dead monitor's orphans are found by its record
	}
	plan, monitor := l.next()
	if monitor == nil {
		var err error
		if monitor, err = startMonitor(plan); err != nil {
			return nil, err
		}
	}
	s := newSession(plan, monitor)
	if err := s.instructMonitor(stdio); err != nil {
		monitor.dismiss()
		return nil, err
	}
	go s.run(ctx)
	return s, nil
}

func newSession(plan *preflight.Plan, monitor *monitorProcess) *Session {
	return &Session{
		plan: plan, order: plan.Order(), monitor: monitor, link: session.NewToMonitor(monitor.control),
		done: make(chan struct{}), hungUp: make(chan struct{}, 1), began: time.Now(), progress: terminal.Progress{To: os.Stderr},
	}
}

// instructMonitor opens the session's terminal and streams, and gives them and the order to the monitor.
func (s *Session) instructMonitor(stdio Stdio) (err error) {
	spec := &s.plan.Spec
	// This takes a while. It is done before the monitor has its order, until when a signal leaves nothing behind.
	var takingSignals sync.WaitGroup
	if spec.Foreground {
		takingSignals.Go(func() { s.signals = catchSignals(spec.ExitsNext) })
		takingSignals.Go(func() { proc.ReserveThreads(spareThreads) })
	}
	defer func() {
		if err != nil {
			takingSignals.Wait()
			s.signals.release(true)
		}
	}()
	s.relay, err = terminal.Open(terminal.Options{
		In: stdio.In, Out: stdio.Out, Err: stdio.Err, Attach: spec.Foreground, Headless: s.plan.Facts.Headless,
		OnUndo:   func(u terminal.Undo) { s.link.Send(session.TerminalChanged{Undo: u}) },
		OnHangup: func() { s.hungUp <- struct{}{} },
	})
	if err != nil {
		return err
	}
	if err := s.sendDescriptors(stdio); err != nil {
		s.relay.Close()
		if s.output != nil {
			s.output.spool.Finish()
		}
		return err
	}
	s.link.SendOrder(s.order, takingSignals.Wait)
	return nil
}

func (s *Session) sendDescriptors(stdio Stdio) error {
	defer runtime.KeepAlive(stdio)
	streams, err := s.wire(stdio)
	defer streams.closeTheirs()
	if err != nil {
		return err
	}
	if err := s.link.SendDescriptors(session.Descriptors{Streams: streams.files, PTY: s.relay.Slave, UserTerminal: s.relay.User}); err != nil {
		return fmt.Errorf("cannot give the session's monitor its terminal and streams: %w", err)
	}
	return nil
}

// spareThreads covers the relay's and the spool's blocking calls, for when a job
// has used up the user's limit on processes.
const spareThreads = 5

// Launch is a planned and checked launch. Its fields are for reading.
type Launch struct {
	Plan   *preflight.Plan
	Report preflight.Report

	// started says that the plan's first session has been used.
	started *atomic.Bool
	// early is the first session's monitor, if that was started during planning.
	early *monitorProcess
}

// Prepare plans the launch and runs preflight. It starts no session and writes
// no file of the plan's. The error is for a Spec that makes no sense; all that
// is wrong with the machine or the configuration is in the Report.
func Prepare(ctx context.Context, spec Spec) (*Launch, error) {
	plan, err := preflight.Begin(spec)
	if err != nil {
		return nil, err
	}
	early := startEarly(plan)
	plan.Complete(ctx)
	report := preflight.Check(ctx, plan)
	if early != nil && report.Err() != nil {
		early.dismiss()
		early = nil
	}
	return &Launch{Plan: plan, Report: report, started: new(atomic.Bool), early: early}, nil
}

// next returns the plan of a new session, and its monitor if that runs already.
// The first session is the Plan to the letter.
func (l *Launch) next() (*preflight.Plan, *monitorProcess) {
	if l.started.Swap(true) {
		return l.Plan.Another(), nil
	}
	return l.Plan, l.early
}
