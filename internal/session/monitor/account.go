package monitor

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/agentrun/agentrun/internal/proc"
	"github.com/agentrun/agentrun/internal/session"
	"github.com/agentrun/agentrun/internal/state"
	"github.com/agentrun/agentrun/internal/state/journal"
)

// maxNotes bounds what is kept to tell the user when the session ends.
const maxNotes = 20

// account takes down what happens: events in the journal, and the Outcome for the
// parent. It is safe for concurrent use.
type account struct {
	stateDir state.Dir
	journal  *journal.Writer // nil if there is no state folder

	// isClosed says that an enclosing sandbox closes the folder, which is as it should be.
	isClosed bool

	// signals thins out the shield's events, of which a loop can cause thousands a second.
	signals journal.Throttle

	mu      sync.Mutex
	outcome session.Outcome
}

func newAccount(order *session.Order) *account {
	a := &account{stateDir: order.State, isClosed: order.InOuterSandbox}
	open := journal.Open
	if order.Spec.Batch {
		open = journal.OpenForBatch
	}
	if a.stateDir != "" {
		a.journal = open(a.stateDir, order.ID, order.Workspace)
	}
	return a
}

// Log journals an event. The session goes on if that fails.
func (a *account) Log(e journal.Event) {
	if e.Kind == journal.KindShield {
		a.write(a.signals.Admit(e, time.Now())...)
		return
	}
	a.flush()
	a.write(e)
}

// flush journals the count of the events that were held back.
func (a *account) flush() { a.write(a.signals.Flush()...) }

func (a *account) write(events ...journal.Event) {
	if a.journal == nil {
		return
	}
	for _, e := range events {
		if err := a.journal.Write(e); err != nil {
			a.noteUnwritable(err)
		}
	}
}

// Warn is Note for a warning.
func (a *account) Warn(format string, args ...any) { a.Note(session.WarningNote+format, args...) }

// Note keeps a line to tell the user when the session ends, once however often it is given.
func (a *account) Note(format string, args ...any) {
	text := fmt.Sprintf(format, args...)
	a.update(func(o *session.Outcome) {
		if len(o.Notes) < maxNotes && !slices.Contains(o.Notes, text) {
			o.Notes = append(o.Notes, text)
		}
	})
}

// noteUnwritable says that the state folder cannot be written.
func (a *account) noteUnwritable(err error) {
	if a.isClosed {
		return
	}
	// The bare errno is the same for each file, so the note comes once.
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		err = errno
	}
	a.Note("cannot write to %s (%v), so this session is missing from `agentrun ps` and `agentrun log`", a.stateDir, err)
}

// fail records why the session could not start, or had to be ended.
func (a *account) fail(err error) {
	a.update(func(o *session.Outcome) {
		o.Failure = err.Error()
		if failed, ok := errors.AsType[execError](err); ok {
			o.Errno = failed.errno
		}
	})
}

func (a *account) update(change func(*session.Outcome)) {
	a.mu.Lock()
	defer a.mu.Unlock()
	change(&a.outcome)
}

// snapshot returns the Outcome as it stands.
func (a *account) snapshot() session.Outcome {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.outcome
}

// describeExit puts a wait status into an event. It also takes 128+n for a signal,
// which is how a wrapper such as npx or a shell reports one.
func describeExit(e *journal.Event, status syscall.WaitStatus) {
	code := proc.ExitCode(status)
	e.Code = &code
	if code > 128 {
		e.Signal = unix.SignalName(syscall.Signal(code - 128))
	}
}

// programName is the agent's name, or that of an ordinary program's file.
func programName(order *session.Order) string {
	return cmp.Or(order.Agent, filepath.Base(order.Binary))
}
