package activity

import (
	"context"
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
	t.workspace.first = t.take("so what this session changes cannot be undone")
	if t.workspace.first == "" {
		t.workspace.store = nil
		return
	}
	if t.order.WatchesRisks && isNew {
		newest := len(t.summary.Watches) - 1
		watch := t.summary.Watches[newest].BeginOn(gitrepo.Find(t.order.UserEnv, tree), t.workspace.store.LatestExtras())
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
	if tree == t.workspace.tree || (tree != own && !gitrepo.Open(tree).SharesWith(gitrepo.Open(own))) {
		return
	}
	if t.isInTurn() {
		t.snapshotAfter()
	}
	t.change(func(s *history.Summary) {
		if !s.WorkedIn(tree) {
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
func (t *Tracker) take(consequence string) snapshot.ID {
	id, err := t.workspace.store.Take(context.Background(), t.order.ID)
	if err == nil {
		return id
	}
	warning := session.WarningNote + "no snapshot could be taken, " + consequence + ": " + err.Error()
	t.workspace.untold = "agentrun: " + warning
	t.session.Note("%s", warning)
	t.session.Log(journal.Event{Kind: journal.KindNoSnapshot, Detail: err.Error()})
	t.change(func(s *history.Summary) { s.NoSnapshot = err.Error() })
	return ""
}

func (t *Tracker) addTurn(before snapshot.ID) {
	t.change(func(s *history.Summary) {
		s.Turns = append(s.Turns, history.Turn{Tree: session.Text(t.workspace.tree), Before: before})
	})
	t.save()
}

func (t *Tracker) snapshotBefore() {
	if t.workspace.store != nil {
		t.addTurn(t.take("so this turn cannot be undone"))
	}
}

func (t *Tracker) snapshotAfter() {
	if t.workspace.store == nil {
		return
	}
	after := t.take("so `agentrun undo` will try again")
	t.change(func(s *history.Summary) {
		turn := &s.Turns[len(s.Turns)-1]
		turn.After = after
		if after == "" {
			turn.LastSeen = time.Now()
		}
	})
	t.save()
}

// coverUnheardWork makes one turn of a whole session whose hook was only offered, and was never called.
func (t *Tracker) coverUnheardWork() {
	hadNoHook := !t.heard && !t.order.Armed
	if hadNoHook && t.workspace.store != nil && !t.isInTurn() {
		t.addTurn(t.workspace.first)
		t.snapshotAfter()
	}
}

// prune keeps the stores within their limits. Within an hour of its last run it costs one stat.
func (t *Tracker) prune() {
	dir := t.order.State
	if !disk.Exists(dir.Path(state.Snapshots)) || !dir.ClaimHourly("snapshots-pruned") {
		return
	}
	live := session.Live(dir)
	isLive := func(id string) bool {
		return id == t.order.ID || slices.ContainsFunc(live, func(r session.Record) bool { return r.Session == id })
	}
	if err := snapshot.Prune(context.Background(), dir, t.order.UserEnv, snapshot.DefaultRetention, isLive); err != nil {
		t.session.Note("cannot prune %s: %v", dir.Path(state.Snapshots), err)
	}
}
