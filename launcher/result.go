package launcher

import (
	"cmp"
	"errors"
	"os"
	"syscall"

	"github.com/agentrun/agentrun/internal/diag"
	"github.com/agentrun/agentrun/internal/guard"
	"github.com/agentrun/agentrun/internal/session"
)

// Result is how a session ended.
type Result struct {
	// Code is the agent's exit code, or 128+n after signal n. It is 123 if the
	// agent exited 0 but contaminated the workspace, 124 after the timeout, 125 if
	// agentrun failed, and 126 or 127 if the program could not be started.
	Code int
	// Signal is the one that ended the agent; 0 if none did.
	Signal   syscall.Signal
	TimedOut bool
	// Stalled says that the timeout was the one for a lack of progress.
	Stalled      bool
	Contaminated bool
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
	r := Result{TimedOut: o.TimedOut, Stalled: o.Stalled, Contaminated: o.Contaminated, Notes: o.Notes, Evidence: o.Evidence}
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
