package monitor

import (
	"slices"
	"sync/atomic"
	"time"

	"github.com/agentrun/agentrun/internal/proc"
)

// phase is the state that a session is in. It only moves down this list, but for the
// step back from betweenRuns.
type phase int32

const (
	// preparing: the agent has not been started.
	preparing phase = iota
	// running: the agent is at work.
	running
	// betweenRuns: a headless agent has exited by itself. The monitor may wait for a limit to end or
	// run the checks, and then resume the agent.
	betweenRuns
	// draining: the session has been told to end, and the agent has its grace to do so.
	draining
	// ending: the monitor is ending the agent, and all else with it.
	ending
	// tearingDown: the agent has gone, and the monitor is ending what it left.
	tearingDown
	// over: only what was spared is left, or the agent never started.
	over
	// lingering: the parent has its Outcome, and the monitor stays for what was spared.
	lingering
)

func (p phase) String() string {
	return [...]string{"preparing", "running", "between runs", "draining", "ending", "tearing down", "over", "lingering"}[p]
}

// successors returns the states that may follow p.
func (p phase) successors() []phase {
	switch p {
	case preparing:
		return []phase{running, over}
	case running:
		return []phase{betweenRuns, draining, ending, tearingDown}
	case betweenRuns:
		return []phase{running, tearingDown}
	case draining:
		return []phase{ending, tearingDown}
	case ending:
		return []phase{tearingDown}
	case tearingDown:
		return []phase{over}
	case over:
		return []phase{lingering}
	}
	return nil
}

// lifecycle holds a session's state. The monitor's main goroutine moves it, and any may read it.
type lifecycle struct {
	phase atomic.Int32
	// complain is told of a move that is not allowed.
	complain func(format string, args ...any)
}

func (l *lifecycle) current() phase { return phase(l.phase.Load()) }

// moveTo is the only way in which the state changes. A move that is not allowed is a
// fault of ours: it is reported and not made.
func (l *lifecycle) moveTo(next phase) {
	if from := l.current(); !slices.Contains(from.successors(), next) {
		l.complain("internal error: a session that is %v cannot be %v next", from, next)
		return
	}
	l.phase.Store(int32(next))
}

// Ending reports whether the session's daemons are by now expected to die.
func (l *lifecycle) Ending() bool { return l.current() >= betweenRuns }

// Over reports whether only the processes that teardown spared are left.
func (l *lifecycle) Over() bool { return l.current() >= over }

// grace is the time that the session's processes have to finish, once they are told to.
type grace struct {
	length time.Duration
	// ends is zero until the grace has begun. Only the monitor's main goroutine uses it.
	ends time.Time
	// hurried says that the user has interrupted, or the parent has gone, so that
	// nobody will wait out a long grace.
	hurried atomic.Bool
}

func (g *grace) begun() bool { return !g.ends.IsZero() }

// begin starts the grace, unless it has begun.
func (g *grace) begin() {
	if !g.begun() {
		g.ends = time.Now().Add(g.length)
		g.hurried.Store(false)
	}
}

// beforeKill returns how long a process that gets SIGTERM now has until SIGKILL.
func (g *grace) beforeKill() time.Duration { return max(time.Until(g.ends), min(g.length, proc.Grace)) }
