package launcher

import (
	"context"
	"fmt"
	"os"
	"runtime"
	"slices"
	"syscall"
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
	if failure := l.plan.Program.Missing; failure != nil {
		// The check was skipped, and there is still nothing to run.
		s := &Session{done: make(chan struct{}), result: Result{Code: failure.Code, Err: failure}}
		close(s.done)
		return s, nil
	}
	s := &Session{plan: l.plan, order: l.nextOrder(), done: make(chan struct{}), hungUp: make(chan struct{}, 1), began: time.Now()}
	if l.plan.Request.Foreground {
		_ = proc.Adopt() // without it, a dead monitor's orphans are found by its record
	}
	if err := s.spawnMonitor(stdio); err != nil {
		return nil, err
	}
	go s.run(ctx)
	return s, nil
}

func (s *Session) spawnMonitor(stdio Stdio) (err error) {
	request, helper := &s.plan.Request, s.plan.Place.Helper
	ours, theirs, err := socketPair()
	if err != nil {
		return fmt.Errorf("cannot start the session's monitor: %w", err)
	}
	defer theirs.Close()
	s.control, s.link = ours, session.NewToMonitor(ours)
	s.relay, err = terminal.Open(terminal.Options{
		In: stdio.In, Out: stdio.Out, Err: stdio.Err, Attach: request.Foreground, Headless: s.plan.Facts.Headless,
		OnUndo: func(u terminal.Undo) { s.link.Send(session.TerminalChanged{Undo: u}) },
		OnHangup: func() {
			s.hungUp <- struct{}{}
		},
	})
	if err != nil {
		_ = ours.Close()
		return err
	}
	streams, err := s.wire(stdio)
	defer func() {
		streams.closeTheirs()
		if err != nil {
			_ = ours.Close()
			s.relay.Close()
		}
		if err != nil && s.output != nil {
			s.output.spool.Finish()
		}
	}()
	if err != nil {
		return err
	}

	// Our descriptors go between those that the agent inherits, as from 3<file or <(...).
	var inherited []int
	if request.Foreground {
		inherited = proc.InheritedDescriptors()
	}
	var files []uintptr
	pass := func(f *os.File) int {
		for slices.Contains(inherited, len(files)) {
			files = append(files, uintptr(len(files)))
		}
		files = append(files, uintptr(terminal.Descriptor(f)))
		return len(files) - 1
	}
	for _, f := range streams.files {
		pass(f)
	}
	control := pass(theirs)
	s.order.PTY = pass(s.relay.Slave)
	if s.relay.User != nil {
		s.order.UserTerminal = pass(s.relay.User)
	}
	attr := &syscall.ProcAttr{
		Env: []string{"GOMAXPROCS=2", "PATH=/usr/bin:/bin"}, Files: files,
		Sys: &syscall.SysProcAttr{Setsid: true, Setctty: true, Ctty: s.order.PTY},
	}
	proc.OnParentDeath(attr.Sys, syscall.SIGCONT) // a stopped monitor could not clean up
	s.monitor, s.release, err = proc.Claim(func() (int, error) {
		return syscall.ForkExec(helper, session.MonitorArgv(control, s.order.Mode, string(s.order.Folder)), attr)
	})
	runtime.KeepAlive(stdio)
	if err != nil {
		return fmt.Errorf("cannot start the session's monitor, %s: %w", helper, err)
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

func socketPair() (ours, theirs *os.File, err error) {
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	fds, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err != nil {
		return nil, nil, err
	}
	for _, fd := range fds {
		syscall.CloseOnExec(fd)
	}
	_ = syscall.SetNonblock(fds[0], true)
	return os.NewFile(uintptr(fds[0]), "control"), os.NewFile(uintptr(fds[1]), "control"), nil
}
