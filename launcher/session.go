package launcher

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/agentrun/agentrun/internal/execve"
	"github.com/agentrun/agentrun/internal/journal"
	"github.com/agentrun/agentrun/internal/monitor"
	"github.com/agentrun/agentrun/internal/proctree"
	"github.com/agentrun/agentrun/internal/spool"
	"github.com/agentrun/agentrun/internal/terminal"
	"github.com/agentrun/agentrun/launcher/hook"
)

// The exit codes that are agentrun's own.
const (
	exitContaminated = 123
	exitTimedOut     = 124
	exitFailed       = 125
)

// Result is how a session ended.
type Result struct {
	// Code is the agent's exit code, or 128+n after signal n. It is 123 if the
	// agent exited 0 but contaminated the workspace, 124 after the timeout, 125 if
	// agentrun failed, and 126 or 127 if the program could not be started.
	Code int
	// Signal is the one that ended the agent; 0 if none did.
	Signal       syscall.Signal
	TimedOut     bool
	Contaminated bool
	// Notes are lines for the user, such as what was left running and ended.
	Notes []string
	// Err is a failure of agentrun's, or the cause of the context's end. It is
	// nil for any exit of the agent's own.
	Err error
}

func (r *Result) fail(err error) {
	if r.Err == nil {
		r.Code, r.Err = exitFailed, err
	}
}

// Session is a running launch.
type Session struct {
	launch  *Launch
	order   monitor.Order
	monitor proctree.ID
	release func() // lets the reaper have the monitor's pid
	control *os.File
	link    *monitor.Link
	relay   *terminal.Relay
	output  *output // nil when stdout is the agent's directly
	signals signals
	hungUp  chan struct{}
	hosted  bool

	agent     proctree.ID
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
	defer s.signals.release(!s.launch.spec.Detail.ExitsNext)
	asking, stopAsking := context.WithCancel(ctx)
	defer stopAsking()
	events := make(chan monitor.Event)
	go s.listen(asking, events)

	var outcome *monitor.Outcome
	var delivered <-chan struct{}
	var trouble <-chan error
	if s.output != nil {
		delivered, trouble = s.output.delivered, s.output.spool.Trouble
	}
	var deliveryErr, cancelled error
	var cutShort syscall.Signal // stands for why we ended the session
	exited := false
	for done, hostGone := ctx.Done(), s.hostGone(); outcome == nil && events != nil; {
		select {
		case e, ok := <-events:
			switch outcome = e.Outcome; {
			case !ok:
				events = nil
			case e.Started != nil:
				// Only from now on would the monitor restore the terminal if we were killed.
				s.agent = *e.Started
				s.relay.Start()
			case e.Stopped:
				s.agentStopped()
			case e.Exited:
				exited = true
			}
		case sig := <-s.signals:
			s.handleSignal(sig.(syscall.Signal))
		case <-s.hungUp:
			if !signal.Ignored(syscall.SIGHUP) {
				s.handleSignal(syscall.SIGHUP)
			}
		case <-hostGone:
			hostGone, cutShort, cancelled = nil, syscall.SIGHUP, errors.New("the program that drove this session has died, so the session was ended")
			s.ask(monitor.Request{End: true})
		case <-done:
			if done = nil; !exited {
				cancelled = context.Cause(ctx)
				s.ask(monitor.Request{End: true})
			}
		case <-delivered:
			delivered, deliveryErr = nil, s.output.err
			if !exited {
				cutShort = syscall.SIGPIPE
				s.ask(monitor.Request{End: true})
			}
		case err := <-trouble:
			// Once the agent has finished, all that it wrote can still be delivered.
			if !exited || !errors.Is(err, spool.ErrOverflow) {
				deliveryErr = err
				s.ask(monitor.Request{End: true})
			}
		}
	}

	r := &s.result
	if outcome != nil {
		*r = s.interpret(*outcome, cutShort)
		r.Err = cmp.Or(r.Err, cancelled)
	} else {
		if s.agent.PID == 0 {
			s.relay.Start() // for the monitor's last words
		}
		*r = s.rescue()
	}
	shown := s.relay.Finish(r.Signal != 0 || outcome == nil)
	patient := s.awaitReader(ctx, shown, "the terminal", s.relay.Discard)
	s.relay.Close()
	s.link.Send(monitor.Request{Undo: &terminal.Undo{}})
	_ = s.control.Close()
	if outcome != nil && outcome.Lingers {
		go s.reapMonitor()
	} else if outcome != nil {
		s.reapMonitor()
	}
	if s.output != nil {
		s.finishOutput(ctx, deliveryErr, patient)
	}
}

// listen passes on the monitor's events up to its last, and answers its questions.
func (s *Session) listen(ctx context.Context, events chan<- monitor.Event) {
	defer close(events)
	for {
		var e monitor.Event
		if s.link.Receive(&e) != nil {
			return
		}
		if e.Question != nil {
			go s.answer(ctx, *e.Question)
			continue
		}
		if events <- e; e.Outcome != nil {
			return
		}
	}
}

// answer only carries the interceptor's word. The monitor's chain decides what it means.
func (s *Session) answer(ctx context.Context, q monitor.Question) {
	a := monitor.Answer{ID: q.ID, Err: "it ended its goroutine"}
	defer func() {
		if p := recover(); p != nil {
			a.Err = fmt.Sprint("panic: ", p)
		}
		s.link.Send(monitor.Request{Answer: &a})
	}()
	answer, err := intercept(ctx, s.launch.spec.Interceptors[q.Index], q.Call)
	if answer.Input != nil && !json.Valid(answer.Input) {
		answer.Input = json.RawMessage("null") // it could not be sent, and is no object either way
	}
	if a.Answer, a.Err = answer, ""; err != nil {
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

func (s *Session) interpret(o monitor.Outcome, cutShort syscall.Signal) Result {
	r := Result{Code: monitor.ExitCode(o.Status), TimedOut: o.TimedOut, Contaminated: o.Contaminated, Notes: o.Notes}
	if evidence := s.launch.spec.Detail.Evidence; evidence != nil {
		*evidence = o.Evidence
	}
	if o.Status.Signaled() {
		r.Signal = o.Status.Signal()
	}
	chosen := cutShort == 0 && s.launch.keepsStatus(o.Status)
	switch ended := cmp.Or(o.Forwarded, cutShort); {
	case o.Failure != "":
		if r.fail(errors.New(o.Failure)); o.Errno == syscall.ENOENT {
			r.Code = execve.NotFound
		} else if o.Errno != 0 {
			r.Code = execve.NotExecutable
		}
	case o.TimedOut:
		r.Code = exitTimedOut
	case ended != 0 && !chosen:
		r.Code, r.Signal = 128+int(ended), ended
	case r.Code == 0 && o.Contaminated:
		r.Code = exitContaminated
	}
	return r
}

func (s *Session) reapMonitor() (status syscall.WaitStatus) {
	defer s.release()
	for {
		if _, err := syscall.Wait4(s.monitor.PID, &status, 0, nil); err != syscall.EINTR {
			return status
		}
	}
}

// rescue cleans up after a monitor that has died. Until that is reaped, its pid
// still proves which processes are in its kernel session.
func (s *Session) rescue() Result {
	l := s.launch
	record, ok := monitor.ReadRecord(l.state, s.order.ID)
	if !ok {
		record = monitor.Record{Session: s.order.ID, Monitor: s.monitor, Folder: string(s.order.Folder), Temp: string(s.order.Temp), Keep: s.order.Keep}
	}
	if len(record.Processes) == 0 {
		record.Processes = []proctree.ID{s.agent}
	}
	proctree.Await([]proctree.ID{s.monitor}, time.Now().Add(proctree.Grace)) // its orphans move when it is all gone
	self, _ := proctree.Read(os.Getpid())
	account := record.Sweep(l.state, func() []proctree.ID {
		var found []proctree.ID
		for _, st := range proctree.All() {
			// Children that we had before, as after `exec agentrun`, are not the session's.
			adopted := l.spec.Foreground && st.PPID == self.PID && st.SID != self.SID && st.Start >= s.monitor.Start
			if adopted || st.SID == s.monitor.PID {
				found = append(found, st.ID)
			}
		}
		return found
	})
	status := s.reapMonitor()
	how := fmt.Sprint("exited with ", status.ExitStatus())
	e := journal.Event{Kind: journal.KindExit, PID: s.monitor.PID}
	if status.Signaled() {
		e.Signal = unix.SignalName(status.Signal())
		how = "was killed by " + e.Signal
	}
	e.Detail = "the session's monitor " + how
	s.log(e)
	r := Result{Code: exitFailed, Err: errors.New(e.Detail + ", so the session was ended")}
	// What shares the monitor's kernel session with an agent is the agent's own.
	left := slices.DeleteFunc(account.Ended, func(st proctree.Stat) bool { return s.order.Genuine && st.SID == s.monitor.PID })
	if len(left) > 0 {
		r.Notes = []string{monitor.LeftoverNote(left, l.Plan.Agent)}
	}
	return r
}

// log journals what happens after the monitor has ended.
func (s *Session) log(e journal.Event) {
	if l := s.launch; l.state != "" {
		_ = journal.Open(l.state, s.order.ID, l.workspace).Write(e)
	}
}
