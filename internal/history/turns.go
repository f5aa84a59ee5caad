package history

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/agentrun/agentrun/internal/diag"
	"github.com/agentrun/agentrun/internal/history/gitrepo"
	"github.com/agentrun/agentrun/internal/history/risk"
	"github.com/agentrun/agentrun/internal/history/snapshot"
	"github.com/agentrun/agentrun/internal/session"
	"github.com/agentrun/agentrun/internal/state"
)

// Work is what some turns of a session did in one work tree.
type Work struct {
	Store *snapshot.Store
	Spans []snapshot.Span
	// LastSeen is as in [Turn].
	LastSeen time.Time
	// overlong are those of the Spans that reach to the start of the next turn, because the snapshot at their end failed.
	overlong []snapshot.Span
}

// Changes returns what changed during the turns.
func (w Work) Changes(ctx context.Context) ([]snapshot.Change, error) {
	changes, errAll := w.Store.Changes(ctx, w.Spans...)
	doubtful, errDoubtful := w.Store.Changes(ctx, w.overlong...)
	mayBeUsers := map[string]bool{}
	for _, c := range doubtful {
		mayBeUsers[c.Path] = true
	}
	for i, c := range changes {
		changes[i].Interleaved = c.Interleaved || mayBeUsers[c.Path]
	}
	return changes, cmp.Or(errAll, errDoubtful)
}

// Turns selects turns by their numbers, which start at 1. A zero stands for the first, or the last.
type Turns struct{ First, Last int }

// Work returns the session's work in the tree here or, if it did none there, in its last.
// A turn that has no snapshot of its end, being under way or cut off, ends now.
func (s *Summary) Work(ctx context.Context, dir state.Dir, env []string, here string, which Turns) (Work, error) {
	switch {
	case len(s.Turns) == 0 && s.NoSnapshot != "":
		return Work{}, diag.Errorf("", "session %s has no snapshots: %s", s.Session, s.NoSnapshot)
	case len(s.Turns) == 0:
		return Work{}, diag.Errorf("they are taken around each turn under --snapshot or --sandbox; `agentrun sessions --all` lists the other sessions", "session %s has no snapshots", s.Session)
	case which.First > len(s.Turns):
		return Work{}, diag.Errorf("the first is 1", "session %s has no turn %d; its last is %d", s.Session, which.First, len(s.Turns))
	}
	skipped := max(which.First, 1) - 1
	turns := s.Turns[skipped:cmp.Or(which.Last, len(s.Turns))]
	if !slices.ContainsFunc(turns, func(t Turn) bool { return string(t.Tree) == here }) {
		here = string(turns[len(turns)-1].Tree)
	}
	work := Work{Store: snapshot.Open(dir, here, env)}
	for i := range turns {
		turn := &turns[i]
		if string(turn.Tree) != here || turn.Before == "" {
			continue
		}
		next := s.nextStart(skipped + i)
		if turn.After == "" && next != "" {
			span := snapshot.Span{Before: turn.Before, After: next}
			work.Spans = append(work.Spans, span)
			work.overlong = append(work.overlong, span)
			continue
		}
		if err := s.endNow(ctx, dir, work.Store, turn); err != nil {
			return Work{}, err
		}
		work.Spans = append(work.Spans, snapshot.Span{Before: turn.Before, After: turn.After})
		work.LastSeen = turn.LastSeen
	}
	return work, nil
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

// endNow gives a turn its second snapshot, if it lacks one.
func (s *Summary) endNow(ctx context.Context, dir state.Dir, store *snapshot.Store, turn *Turn) (err error) {
	if turn.After != "" {
		return nil
	}
	turn.After, err = store.TakeAfter(ctx, s.Session, turn.Before)
	if err != nil || s.State != Ended {
		return err
	}
	turn.LastSeen = cmp.Or(turn.LastSeen, s.Ended)
	return s.Save(dir)
}

// CurrentRisks returns the Risks, which are worked out now unless they are final.
func (s *Summary) CurrentRisks(ctx context.Context, dir state.Dir, env []string) []risk.Risk {
	risks := slices.Clone(s.Risks)
	for _, watch := range s.Watches {
		changed, last := s.seenBySnapshots(ctx, dir, env, watch.Workspace)
		for _, r := range watch.With(last).Risks(gitrepo.Find(env, watch.Workspace), changed) {
			if !slices.Contains(risks, r) {
				risks = append(risks, r)
			}
		}
	}
	return risks
}

// seenBySnapshots returns the files that the session changed in a tree, and the extras of its last snapshot
// there. It returns nothing where the snapshots cannot be read, which leaves a watch with the files that it knows itself.
func (s *Summary) seenBySnapshots(ctx context.Context, dir state.Dir, env []string, tree string) (changed []string, last snapshot.Extras) {
	work, err := s.Work(ctx, dir, env, tree, Turns{})
	if err != nil || work.Store.Workspace != tree || len(work.Spans) == 0 {
		return nil, last
	}
	changes, _ := work.Changes(ctx)
	for _, c := range changes {
		if c.Kind() != "" {
			changed = append(changed, c.Path)
		}
	}
	last, _ = work.Store.Extras(ctx, work.Spans[len(work.Spans)-1].After)
	return changed, last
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
	lines := s.Settle(dir, env)
	_ = s.Save(dir)
	return lines
}

// Settle makes the Risks final, and returns the lines that tell the user of them.
func (s *Summary) Settle(dir state.Dir, env []string) []string {
	const most = 5
	s.Risks = s.CurrentRisks(context.Background(), dir, env)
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
