package history

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/agentrun/agentrun/internal/diag"
	"github.com/agentrun/agentrun/internal/disk"
	"github.com/agentrun/agentrun/internal/history/gitrepo"
	"github.com/agentrun/agentrun/internal/history/risk"
	"github.com/agentrun/agentrun/internal/history/snapshot"
	"github.com/agentrun/agentrun/internal/session"
	"github.com/agentrun/agentrun/internal/state"
)

// outlivesSignOfLife is how long a session that was cut off may have gone on after its last sign of life.
const outlivesSignOfLife = 3 * time.Second

// Work is what some turns of a session did in one work tree.
type Work struct {
	// Tree is where that was. The Store's Workspace is where it is now.
	Tree    string
	Store   *snapshot.Store
	Changes *snapshot.Changes
	// IsLate says that a snapshot was taken only after its turn was over.
	IsLate bool
}

// Nearest returns the work in the tree here or, if nothing changed there, the last in which something did. There must be one.
func Nearest(works []Work, here string) Work {
	nearest := works[len(works)-1]
	for _, work := range works {
		switch {
		case work.Changes.IsEmpty():
		case work.Store.Workspace == here:
			return work
		default:
			nearest = work
		}
	}
	return nearest
}

// Turns selects turns by their numbers, which start at 1. A zero stands for the first, or the last.
type Turns struct{ First, Last int }

// Work returns the session's work in each of its trees. A turn that has no snapshot of its end, being under way or cut off, ends now.
func (c *Chosen) Work(ctx context.Context, which Turns) (works []Work, err error) {
	switch {
	case len(c.Turns) == 0 && c.NoSnapshot != "":
		return nil, diag.Errorf("", "session %s has no snapshots: %s", c.Session, c.NoSnapshot)
	case len(c.Turns) == 0 && !c.Snapshots:
		return nil, diag.Errorf("--snapshot switches them on; `agentrun sessions --all` lists the other sessions", "session %s has no snapshots", c.Session)
	case which.First > len(c.Turns):
		return nil, diag.Errorf("the first is 1", "session %s has no turn %d; its last is %d", c.Session, which.First, len(c.Turns))
	}
	own := c.brief().trees()
	others := slices.Clone(own)
	for _, other := range c.meanwhile {
		others = append(others, other.trees()...)
	}
	slices.Sort(others)
	others = slices.Compact(others)
	for _, tree := range own {
		work := Work{Tree: tree}
		var spans []snapshot.Span
		for i := max(which.First, 1) - 1; i < cmp.Or(which.Last, len(c.Turns)); i++ {
			if turn := c.Turns[i]; string(turn.Tree) != tree || turn.Before == "" {
				continue
			}
			if work.Store == nil {
				work.Store = c.storeOf(ctx, c.Turns[i])
			}
			more, err := c.spansOf(ctx, i, &work)
			if err != nil {
				return nil, err
			}
			spans = append(spans, more...)
		}
		if len(spans) == 0 {
			continue
		}
		if work.Changes, err = work.Store.Changes(ctx, spans, others); err != nil {
			return nil, err
		}
		works = append(works, work)
	}
	return works, nil
}

// storeOf opens the store of a turn's tree, for the place to which that has been moved if the command is run there.
func (c *Chosen) storeOf(ctx context.Context, turn Turn) *snapshot.Store {
	if c.open != nil && c.open.Workspace == string(turn.Tree) {
		return c.open
	}
	store := snapshot.Open(c.At.State, string(turn.Tree), c.At.Env)
	here := c.At.Tree
	isMoved := here != "" && turn.origin().isMovedTo(here, snapshot.IdentityOf(here))
	// A move to another disk keeps no identity. A worktree that is gone resembles the tree that it was made from.
	isGone := turn.Tree == c.Workspace && !disk.Exists(store.Workspace) && !isLinkedWorktree(store.Workspace)
	if isGone && here != "" && !isMoved {
		snap, err := store.Load(ctx, cmp.Or(turn.After, turn.Before))
		isMoved = err == nil && snap.Resembles(here)
	}
	if isMoved {
		store.Workspace = here
	}
	return store
}

// spansOf returns that of a turn, and that of its jobs' later work if there was any.
func (c *Chosen) spansOf(ctx context.Context, i int, work *Work) (spans []snapshot.Span, err error) {
	turn := &c.Turns[i]
	span := snapshot.Span{Before: turn.Before, After: turn.After, Began: cmp.Or(turn.Began, c.Started)}
	always := snapshot.Stretch{To: time.Now().Add(time.Hour), Doubtful: true}
	next := c.nextStart(i)
	switch {
	case turn.After == "" && next != "": // its snapshot failed, and the user has had time since
		span.After = next
		span.Only = []snapshot.Stretch{always}
		work.IsLate = true
	case turn.After == "":
		if c.State == Ended {
			turn.LastSeen = cmp.Or(turn.LastSeen, c.Ended)
		}
		span.After, err = c.takeNow(ctx, work.Store, turn.Before, &turn.After)
	}
	if !turn.LastSeen.IsZero() {
		span.Only = []snapshot.Stretch{{To: turn.LastSeen.Add(outlivesSignOfLife)}, always}
		work.IsLate = true
	}
	if err != nil || turn.After == "" || len(turn.Jobs) == 0 {
		return []snapshot.Span{span}, err
	}
	jobs := snapshot.Span{Before: turn.After, After: cmp.Or(turn.Later, next), Began: turn.Jobs[0].From, Only: turn.Jobs}
	if jobs.After == "" {
		jobs.After, err = c.takeNow(ctx, work.Store, turn.After, &turn.Later)
	}
	return []snapshot.Span{span, jobs}, err
}

// takeNow takes a snapshot that the session has not. If that has ended, the snapshot is recorded in its entry, at field.
func (c *Chosen) takeNow(ctx context.Context, store *snapshot.Store, earlier snapshot.ID, field *snapshot.ID) (snapshot.ID, error) {
	id, err := store.TakeAfter(ctx, c.Session, earlier)
	if err != nil || c.State != Ended {
		return id, err
	}
	*field = id
	return id, c.Save(c.At.State)
}

// nextStart returns the first snapshot that a turn after s.Turns[i] has of the same tree; "" if there is none.
func (s *Summary) nextStart(i int) snapshot.ID {
	for _, later := range s.Turns[i+1:] {
		if later.Tree == s.Turns[i].Tree && later.Before != "" {
			return later.Before
		}
	}
	return ""
}

// CurrentRisks returns the Risks, which are worked out now unless they are final. works may be nil.
func (s *Summary) CurrentRisks(env []string, works []Work) []risk.Risk {
	risks := slices.Clone(s.Risks)
	for _, watch := range s.Watches {
		var changed []string
		if at := slices.IndexFunc(works, func(w Work) bool { return w.Tree == watch.Workspace }); at >= 0 {
			watch = watch.With(works[at].Changes.Last().Trees())
			for _, c := range works[at].Changes.Files {
				if c.IsOfFile() {
					changed = append(changed, c.Path)
				}
			}
		}
		git, isAsked := s.gits[watch.Workspace]
		if !isAsked {
			git = gitrepo.Find(env, watch.Workspace)
		}
		for _, r := range watch.Risks(git, changed) {
			if !slices.Contains(risks, r) {
				risks = append(risks, r)
			}
		}
	}
	return risks
}

// Conclude ends the entry of a session whose monitor has died, and whose processes have
// just been ended. It returns the lines to tell the user.
func Conclude(dir state.Dir, id string, env []string, code int, how string) []string {
	s, found := Load(dir, id)
	if !found {
		return nil
	}
	s.End(code, how)
	if last := len(s.Turns) - 1; last >= 0 && s.Turns[last].Before != "" && s.Turns[last].After == "" {
		turn := &s.Turns[last]
		turn.After, _ = snapshot.Open(dir, string(turn.Tree), env).TakeAfter(context.Background(), id, turn.Before) // or it is taken when it is needed
	}
	lines := s.Settle(dir, env, nil)
	_ = s.Save(dir)
	return lines
}

// isUnfinished reports whether the turn lacks a snapshot that would have to be taken now.
func (t Turn) isUnfinished() bool { return t.After == "" || (len(t.Jobs) > 0 && t.Later == "") }

// PrepareToSettle begins the part of [Summary.Settle] that need not wait for the last snapshot. Nothing of the session runs any more.
func (s *Summary) PrepareToSettle(env []string) {
	s.gits = map[string]gitrepo.Git{}
	for _, watch := range s.Watches {
		s.gits[watch.Workspace] = gitrepo.Find(env, watch.Workspace).AskConfig(gitrepo.Open(watch.Workspace))
	}
}

// Settle makes the Risks final, and returns the lines that tell the user of them.
// store, which may be nil, is the one that took the last snapshots.
func (s *Summary) Settle(dir state.Dir, env []string, store *snapshot.Store) []string {
	const most = 5
	var works []Work
	if len(s.Watches) > 0 && !slices.ContainsFunc(s.Turns, Turn.isUnfinished) {
		chosen := Chosen{Summary: *s, At: Place{State: dir, Env: env}, open: store}
		works, _ = chosen.Work(context.Background(), Turns{}) // without them, a watch still has the files that it knows itself
		s.ChangedNothing = len(works) > 0 && !hasChanges(works) && s.NoSnapshot == ""
	}
	s.Risks = s.CurrentRisks(env, works)
	s.Watches = nil
	if len(s.Risks) == 0 {
		return nil
	}
	var paths []string
	for _, r := range s.Risks[:min(len(s.Risks), most)] {
		paths = append(paths, r.Path)
	}
	if len(s.Risks) > most {
		paths = append(paths, fmt.Sprint("and ", len(s.Risks)-most, " more"))
	}
	return []string{session.WarningNote + "risk: files that say what runs later changed in this session: " + strings.Join(paths, ", ") + "; see `agentrun report " + s.Session + "`"}
}
