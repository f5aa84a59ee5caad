package launcher

import (
	"context"
	"fmt"
	"runtime"
	"time"

	"github.com/agentrun/agentrun/internal/diag"
	"github.com/agentrun/agentrun/internal/proc"
	"github.com/agentrun/agentrun/internal/session"
	"github.com/agentrun/agentrun/internal/session/terminal"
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
	if failure := l.Plan.Program.Missing; failure != nil {
		// The check was skipped, and there is still nothing to run.
		s := &Session{done: make(chan struct{}), result: Result{Code: failure.Code, Err: failure}}
		close(s.done)
		return s, nil
	}
	s := &Session{plan: l.Plan, done: make(chan struct{}), hungUp: make(chan struct{}, 1), began: time.Now()}
	s.order, s.monitor = l.next()
	if l.Plan.Spec.Foreground {
		_ = proc.Adopt() // without it, a dead monitor's orphans are found by its record
	}
	if err := s.instructMonitor(stdio); err != nil {
		return nil, err
	}
	go s.run(ctx)
	return s, nil
}

// instructMonitor opens the session's terminal and streams, and gives them and the order to
// the monitor. It starts the monitor, unless that was done during planning.
func (s *Session) instructMonitor(stdio Stdio) (err error) {
	request := &s.plan.Spec
	isEarly := s.monitor != nil
	if !isEarly {
		s.monitor, err = newMonitorProcess(s.plan.Place.Helper)
	}
	if err != nil {
		return err
	}
	defer func() {
		if err != nil {
			s.monitor.dismiss()
		}
	}()
	s.link = session.NewToMonitor(s.monitor.control)
	s.relay, err = terminal.Open(terminal.Options{
		In: stdio.In, Out: stdio.Out, Err: stdio.Err, Attach: request.Foreground, Headless: s.plan.Facts.Headless,
		OnUndo: func(u terminal.Undo) { s.link.Send(session.TerminalChanged{Undo: u}) },
		OnHangup: func() {
			s.hungUp <- struct{}{}
		},
	})
	if err != nil {
		return err
	}
	streams, err := s.wire(stdio)
	defer func() {
		streams.closeTheirs()
		if err != nil {
			s.relay.Close()
		}
		if err != nil && s.output != nil {
			s.output.spool.Finish()
		}
	}()
	if err != nil {
		return err
	}
	files := session.Descriptors{Streams: streams.files, PTY: s.relay.Slave, UserTerminal: s.relay.User}
	if isEarly {
		err = s.link.SendDescriptors(files)
	} else {
		err = s.monitor.startWith(files, &s.order, request.Foreground)
	}
	runtime.KeepAlive(stdio)
	if err != nil {
		return fmt.Errorf("cannot start the session's monitor, %s: %w", s.plan.Place.Helper, err)
	}
	// This takes a while, and so does the monitor's start. Until it has its
	// order, a signal that ends us leaves nothing behind.
	if request.Foreground {
		s.signals = catchSignals(request.ExitsNext)
		proc.ReserveThreads(spareThreads)
	}
	s.link.SendOrder(s.order)
	return nil
}

// spareThreads covers the relay's and the spool's blocking calls, for when a job
// has used up the user's limit on processes.
const spareThreads = 5
