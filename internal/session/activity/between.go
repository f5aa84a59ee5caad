package activity

import (
	"context"
	"errors"
	"time"

	"github.com/agentrun/agentrun/internal/agent"
	"github.com/agentrun/agentrun/internal/history"
	"github.com/agentrun/agentrun/internal/history/report"
	"github.com/agentrun/agentrun/internal/history/snapshot"
)

// The methods in this file are for the time after a headless agent has exited, when it may yet be resumed.

// AgentExited says that silence is no stall, until the next run.
func (t *Tracker) AgentExited() {
	t.change(func(*history.Summary) { t.between = history.Working })
}

// BeginWaiting says that the session waits for a limit to end. That ends the turn, so that what the user
// changes meanwhile is not taken for the session's work. The caller calls done when the wait is over.
func (t *Tracker) BeginWaiting(until time.Time) (done func()) {
	t.boundary.Lock()
	defer t.boundary.Unlock()
	began := time.Now().Round(0) // by the wall clock, which goes on while the machine sleeps
	t.catchUp()
	t.change(func(s *history.Summary) {
		t.between = history.Limited
		s.WaitsUntil = until
	})
	t.endTurn()
	t.change(func(*history.Summary) { t.notifier.send(eventWaiting, t.current()) })
	return func() {
		t.change(func(s *history.Summary) {
			t.between = history.Working
			s.WaitsUntil = time.Time{}
			s.Waited += time.Since(began)
		})
	}
}

// BeginChecking says that the required checks run, which is a part of the turn. It returns the work
// tree that the agent was last in.
func (t *Tracker) BeginChecking() (tree string) {
	t.boundary.Lock()
	defer t.boundary.Unlock()
	t.change(func(*history.Summary) { t.between = history.Checking })
	if t.workspace.tree == t.order.Tree {
		return t.order.Workspace
	}
	return t.workspace.tree
}

// SetVerdict records what the required checks have said.
func (t *Tracker) SetVerdict(v history.Verdict) {
	t.change(func(s *history.Summary) { s.Checks = &v })
	t.save()
}

// BeginRun begins the turn of an agent that is about to be resumed.
func (t *Tracker) BeginRun() {
	t.boundary.Lock()
	defer t.boundary.Unlock()
	t.catchUp()
	t.endTurn()
	t.beginTurn()
	t.change(func(*history.Summary) { t.between = "" })
}

// Used returns what the session has used so far. costUSD is nil if the agent has recorded none.
func (t *Tracker) Used() (usage agent.Usage, costUSD *float64) {
	t.catchUp()
	t.mu.Lock()
	defer t.mu.Unlock()
	s := t.current()
	if s.Usage != nil {
		usage = *s.Usage
	}
	return usage, s.CostUSD
}

// DoubtsAboutPass returns, after Finish, a line for each way in which the session has changed the required checks that it passed.
func (t *Tracker) DoubtsAboutPass() []string {
	t.mu.Lock()
	s := t.current()
	t.mu.Unlock()
	if s.Checks == nil || s.Checks.Result != history.Passed {
		return nil
	}
	at := history.Place{State: t.order.State, Env: t.order.UserEnv, Tree: t.order.Tree}
	return report.ChangesToChecks(context.Background(), history.Chosen{Summary: s, At: at})
}

// ChangedFiles returns the paths in a work tree that differ from when the agent came there. An error says that they are not known.
func (t *Tracker) ChangedFiles(ctx context.Context, tree string) ([]string, error) {
	t.boundary.Lock()
	defer t.boundary.Unlock()
	store := t.workspace.store
	if store == nil || t.workspace.tree != tree {
		return nil, errors.New("there is no snapshot of " + tree)
	}
	now, err := store.Take(ctx, t.order.ID)
	if err != nil {
		return nil, err
	}
	changes, err := store.Changes(ctx, []snapshot.Span{{Before: t.workspace.first, After: now}}, nil)
	if err != nil {
		return nil, err
	}
	var paths []string
	for _, c := range changes.Files {
		if c.IsOfFile() && !c.IsGits() {
			paths = append(paths, c.Path)
		}
	}
	return paths, nil
}
