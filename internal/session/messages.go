// Package session is what the rest of agentrun knows of a live session: the messages
// between its two processes, the client of its socket, and its record in the state
// folder. Package monitor is the process at the other end.
//
// The parent is the agentrun that the user started, or a program that uses the Go
// library. It starts the monitor with one end of a socket pair, and they exchange:
//
//	parent                                monitor
//	  │── Descriptors ─────────────────────▶│  the terminal and the streams
//	  │── Order ───────────────────────────▶│  makes the session's folder, starts the agent
//	  │◀───────────────────────── Started ──│
//	  │                                     │
//	  │── Signal ──────────────────────────▶│  ╮
//	  │── TerminalChanged ─────────────────▶│  │
//	  │◀───────────────────────── Stopped ──│  │ any number of times,
//	  │◀──────────────────────── Question ──│  │ in any order
//	  │── Answer ──────────────────────────▶│  │
//	  │── End ─────────────────────────────▶│  ╯
//	  │                                     │
//	  │◀────────────────────────── Exited ──│  the agent has ended; teardown begins
//	  │◀───────────────────────── Outcome ──│  nothing is left
//	  │── TerminalChanged, and closes ─────▶│  exits, or lingers for what it has spared
//
// If the agent cannot be started, the Outcome is the only answer to the Order. Each side
// learns of the other's death when the socket closes, and then cleans up alone.
package session

import (
	"syscall"
	"time"

	"github.com/agentrun/agentrun/internal/diag"
	"github.com/agentrun/agentrun/internal/guard"
	"github.com/agentrun/agentrun/internal/proc"
	"github.com/agentrun/agentrun/internal/session/terminal"
	"github.com/agentrun/agentrun/launcher/hook"
)

// Request is a message from the parent to the monitor, after the [Order]: a [Signal],
// [End], [TerminalChanged] or [Answer].
type Request interface{ isRequest() }

func (Signal) isRequest()          {}
func (End) isRequest()             {}
func (TerminalChanged) isRequest() {}
func (Answer) isRequest()          {}

// Signal asks for a signal to be passed on to the agent.
type Signal struct {
	Signal syscall.Signal
	// Insist ends the session if the agent has not ended by itself within the grace.
	Insist bool
}

// End ends the session now.
type End struct{}

// TerminalChanged says what would now restore the user's terminal. The monitor keeps
// that, in case the parent is killed.
type TerminalChanged struct{ Undo terminal.Undo }

// Answer answers the [Question] with the same ID.
type Answer struct {
	ID     int
	Answer hook.Answer
	Err    string
}

// Event is a message from the monitor to its parent: [Waiting], [ServiceWanted], [Started], [Stopped], [Question],
// [Exited] or [Outcome].
type Event interface{ isEvent() }

func (Waiting) isEvent()  {}
func (Started) isEvent()  {}
func (Stopped) isEvent()  {}
func (Question) isEvent() {}
func (Exited) isEvent()   {}
func (Outcome) isEvent()  {}

// ServiceWanted asks the parent to start the agent's background service, which has to outlive the session.
type ServiceWanted struct{}

func (ServiceWanted) isEvent() {}

// Waiting says how a long wait is going, or with "" that it is over. It may come at any time.
type Waiting struct{ Line string }

// Started says that the agent runs.
type Started struct{ Agent proc.ID }

// Stopped says that the agent has stopped, as on Ctrl-Z.
type Stopped struct{}

// Question asks the parent's interceptor number Index about a tool call.
type Question struct {
	ID, Index int
	Call      hook.Call
}

// Exited says that the agent has ended and will not be resumed, and the teardown begins.
type Exited struct{}

// Outcome is the monitor's last message.
type Outcome struct {
	// Failure is why the session could not start or had to be ended, and Errno
	// the error of the exec, if that was it.
	Failure string
	Errno   syscall.Errno
	Status  syscall.WaitStatus
	// Forwarded is the signal of ours that ended the agent; 0 if none did.
	Forwarded syscall.Signal
	TimedOut  bool
	// Stalled says that the timeout was the one for a lack of progress.
	Stalled bool
	// Loop describes the one in which the agent was ended, which counts as a timeout too; "" if it was not.
	Loop         string
	Contaminated bool
	// Limited says that a usage or rate limit has stopped the agent. LimitEnds is zero if its end is not known.
	Limited   bool
	LimitEnds time.Time
	// FailedChecks names the required checks that have failed at the last.
	FailedChecks []string
	// Notes are lines for the user. A warning begins with WarningNote.
	Notes    []string
	Evidence guard.Evidence
	// Lingers says that the monitor stays, for the sake of what it has spared.
	Lingers bool
}

// Code returns the exit code that the outcome stands for.
func (o Outcome) Code() int {
	code := proc.ExitCode(o.Status)
	switch {
	case o.Failure != "" && o.Errno == syscall.ENOENT:
		return diag.ExitNotFound
	case o.Failure != "" && o.Errno != 0:
		return diag.ExitNotExecutable
	case o.Failure != "":
		return diag.ExitRefused
	case o.TimedOut:
		return diag.ExitTimedOut
	case o.Forwarded != 0:
		return 128 + int(o.Forwarded)
	case code == 0 && len(o.FailedChecks) > 0:
		return diag.ExitChecksFailed
	case code == 0 && o.Contaminated:
		return diag.ExitContaminated
	}
	return code
}

// WarningNote begins those of an Outcome's notes that are warnings.
const WarningNote = "warning: "
