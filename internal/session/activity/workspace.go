package activity

import (
	"cmp"
	"context"
	"errors"
	"os"
	"slices"
	"time"

	"github.com/agentrun/agentrun/internal/disk"
	"github.com/agentrun/agentrun/internal/history"
	"github.com/agentrun/agentrun/internal/history/gitrepo"
	"github.com/agentrun/agentrun/internal/history/risk"
	"github.com/agentrun/agentrun/internal/history/snapshot"
	"github.com/agentrun/agentrun/internal/session"
	"github.com/agentrun/agentrun/internal/state"
	"github.com/agentrun/agentrun/internal/state/journal"
)

// workspace is the work tree that the agent is in. The methods in this file are called with the Tracker's boundary held.
type workspace struct {
	tree string
	// dir is the working directory of the latest hook call.
	dir string
	// store is nil if no snapshots are taken. first is the one from when the agent came here.
	store *snapshot.Store
	first snapshot.ID
	// began is when the latest snapshot was begun.
	began time.Time
	jobs  jobs
	// untold is a failure that the user has not been shown yet.
	untold string
}

// enter begins to watch a work tree, and takes its first snapshot.
func (t *Tracker) enter(tree string) {
	t.workspace = workspace{tree: tree, dir: t.workspace.dir}
	isNew := !slices.ContainsFunc(t.summary.Watches, func(w risk.Watch) bool { return w.Workspace == tree })
	if t.order.WatchesRisks && isNew {
		watch := risk.Begin(gitrepo.Find(t.order.UserEnv, tree), tree, t.order.Dir, t.order.AgentSettings)
		t.change(func(s *history.Summary) { s.Watches = append(s.Watches, watch) })
	}
	t.save()
	if !t.order.Snapshots {
		return
	}
	t.workspace.store = snapshot.Open(t.order.State, tree, t.order.UserEnv)
	t.workspace.store.Dir = cmp.Or(t.workspace.dir, t.order.Dir)
	t.workspace.first = t.take(beforeWork, "so what this session changes cannot be undone")
	if t.workspace.first == "" {
		if len(t.summary.Turns) > 0 {
			t.addTurn("") // which tells an undo that it cannot be whole
		}
		t.workspace.store = nil
		return
	}
	if inner := t.workspace.store.Latest().Trees(); t.order.WatchesRisks && isNew && len(inner) > 0 {
		newest := len(t.summary.Watches) - 1
		watch := t.summary.Watches[newest].BeginOn(gitrepo.Find(t.order.UserEnv, tree), inner)
		t.change(func(s *history.Summary) { s.Watches[newest] = watch })
		t.save()
	}
	if t.isInTurn() {
		t.addTurn(t.workspace.first)
	}
}

// followToWorktree moves on if the agent works in another work tree of the same repository.
func (t *Tracker) followToWorktree(dir string) {
	if dir == "" || dir == t.workspace.dir {
		return
	}
	t.workspace.dir = dir
	tree := gitrepo.Root(dir)
	own := t.order.Workspace
	if tree == own {
		tree = t.order.Tree
	}
	if tree == t.workspace.tree || (tree != t.order.Tree && !gitrepo.Open(tree).SharesWith(gitrepo.Open(own))) {
		return
	}
	if t.isInTurn() && t.hasWorked {
		t.snapshotAfter()
	}
	t.change(func(s *history.Summary) {
		if !t.hasWorked && t.order.Armed { // the agent has only just gone to a worktree of its own
			s.Turns = nil
		}
		if tree != t.order.Tree && !slices.Contains(s.Worktrees, session.Text(tree)) {
			s.Worktrees = append(s.Worktrees, session.Text(tree))
		}
		s.Branch = gitrepo.Branch(t.order.UserEnv, tree)
	})
	t.enter(tree)
}

func (t *Tracker) change(edit func(*history.Summary)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	edit(&t.summary)
}

// take returns "" if the snapshot fails, and then tells the user, with the consequence.
func (t *Tracker) take(when moment, consequence string) snapshot.ID {
	ctx, cancel := t.interrupts.begin(when)
	defer cancel()
	t.workspace.began = time.Now()
	id, err := t.workspace.store.Take(snapshot.WithProgress(ctx, t.session.Waiting), t.order.ID)
	// A snapshot that was interrupted has missed nothing: no tool ran, or the next one shows the same.
	hasMissedNothing := errors.Is(err, errProgramEnded) || (errors.Is(err, errInterrupted) && when == afterWork)
	if err == nil || hasMissedNothing {
		return id
	}
	if warning := session.WarningNote + "no snapshot could be taken, " + consequence + ": " + err.Error(); t.summary.NoSnapshot == "" {
		t.workspace.untold = "agentrun: " + warning
		t.session.Note("%s", warning)
	}
	t.session.Log(journal.Event{Kind: journal.KindNoSnapshot, Detail: err.Error()})
	t.change(func(s *history.Summary) { s.NoSnapshot = err.Error() })
	return ""
}

func (t *Tracker) addTurn(before snapshot.ID) {
	t.change(func(s *history.Summary) {
		s.Turns = append(s.Turns, history.Turn{
			Tree: session.Text(t.workspace.tree), Identity: snapshot.IdentityOf(t.workspace.tree), Began: t.workspace.began, Before: before,
		})
	})
	t.save()
}

func (t *Tracker) snapshotBefore() {
	if t.workspace.store != nil {
		t.lookAtJobs()
		before := t.take(beforeWork, "so this turn cannot be undone")
		t.lookAtJobs()
		t.setLater(before)
		t.addTurn(before)
	}
}

func (t *Tracker) snapshotAfter() {
	if t.workspace.store == nil {
		return
	}
	after := t.take(afterWork, "so `agentrun undo` will try again")
	t.change(func(s *history.Summary) {
		turn := &s.Turns[len(s.Turns)-1]
		turn.After = after
		if after == "" {
			turn.LastSeen = time.Now()
		}
	})
	if !t.isFinishing {
		t.save()
	}
}

// coverUnheardWork makes one turn of a whole session whose hook was only offered, and was never called.
func (t *Tracker) coverUnheardWork() {
	hadNoHook := !t.heard && !t.order.Armed
	if hadNoHook && t.workspace.store != nil && !t.isInTurn() {
		t.addTurn(t.workspace.first)
		t.snapshotAfter()
	}
}

// startPruning keeps the stores within their limits, beside the session. Within an hour of its last run it costs two stats.
func (t *Tracker) startPruning() {
	const task = "snapshots-pruned"
	// lastChance is how long the session's end waits for it. What is left then falls to the next session.
	const lastChance = 25 * time.Millisecond
	dir := t.order.State
	t.stopPruning = func() {}
	if !disk.Exists(dir.Path(state.Snapshots)) || !dir.ClaimHourly(task) {
		return
	}
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan struct{})
	t.stopPruning = func() {
		defer cancel()
		select {
		case <-done:
		case <-time.After(lastChance): // a store is whole wherever its pruning stops, also at this process's exit
			_ = os.Remove(dir.Path(task))
		}
	}
	go func() {
		defer close(done)
		live := session.Live(dir)
		isLive := func(id string) bool {
			return id == t.order.ID || slices.ContainsFunc(live, func(r session.Record) bool { return r.Session == id })
		}
		err := snapshot.Prune(ctx, dir, t.order.UserEnv, snapshot.DefaultRetention, isLive)
		if err != nil && ctx.Err() == nil {
			t.session.Note("cannot prune %s: %v", dir.Path(state.Snapshots), err)
		}
	}()
}
