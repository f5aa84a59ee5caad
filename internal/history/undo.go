package history

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/agentrun/agentrun/internal/agent"
	"github.com/agentrun/agentrun/internal/diag"
	"github.com/agentrun/agentrun/internal/disk"
	"github.com/agentrun/agentrun/internal/history/risk"
	"github.com/agentrun/agentrun/internal/history/snapshot"
	"github.com/agentrun/agentrun/internal/session"
	"github.com/agentrun/agentrun/internal/state/journal"
)

// UndoRequest says what is to be undone.
type UndoRequest struct {
	// Turn is the first that is undone; 0 for all.
	Turn int
	// Paths are as the user gave them. With none, all is undone.
	Paths []string
	Force bool
}

// Undo is an undo that has been planned, in each tree that the session worked in.
type Undo struct {
	Parts []UndoPart
	// Risks are those that it does not take back.
	Risks  []risk.Risk
	chosen *Chosen
}

// UndoPart is the part of an Undo in one work tree.
type UndoPart struct {
	Work
	Plan    snapshot.Plan
	undoing snapshot.Undoing
}

// PlanUndo changes nothing in the workspace.
func (c *Chosen) PlanUndo(ctx context.Context, request UndoRequest) (*Undo, error) {
	works, err := c.Work(ctx, Turns{First: request.Turn})
	if err != nil {
		return nil, err
	}
	paths, err := c.PathsIn(works, request.Paths)
	if err != nil {
		return nil, err
	}
	u := &Undo{chosen: c}
	hasPushed := c.hasPushed()
	for i, work := range works {
		if request.Paths != nil && paths[i] == nil {
			continue
		}
		part := UndoPart{Work: work, undoing: snapshot.Undoing{Changes: work.Changes, Paths: paths[i], Force: request.Force, HasPushed: hasPushed}}
		if part.Plan, err = part.plan(ctx, ""); err != nil {
			return nil, err
		}
		u.Parts = append(u.Parts, part)
	}
	if request.Paths == nil {
		u.addWhatIsBeyond(request, works)
	}
	return u, nil
}

func (p UndoPart) plan(ctx context.Context, owner string) (snapshot.Plan, error) {
	if !p.undoing.Force && !p.Changes.Last().WasAt(p.Store.Workspace) {
		if p.Changes.IsEmpty() {
			return snapshot.Plan{}, nil
		}
		const why = "the project has been moved or deleted; run undo in its new place, or --force puts the files back at this one"
		return snapshot.Plan{Left: []snapshot.Left{{Path: p.Store.Workspace, Why: why}}}, nil
	}
	plan, err := p.Store.PlanUndo(ctx, owner, p.undoing)
	if err != nil {
		return plan, fmt.Errorf("cannot take a snapshot first, so nothing was changed: %w", err)
	}
	return plan, nil
}

// addWhatIsBeyond adds what the session is known to have changed, or may have, where no snapshot reaches.
func (u *Undo) addWhatIsBeyond(request UndoRequest, works []Work) {
	c := u.chosen
	for i := max(request.Turn, 1) - 1; i < len(c.Turns); i++ {
		if c.Turns[i].Before == "" {
			u.Risks = append(u.Risks, risk.Risk{Path: fmt.Sprint("turn ", i+1), Message: "it has no snapshot: " + c.NoSnapshot})
		}
	}
	if request.Turn > 1 {
		return
	}
	for _, r := range c.CurrentRisks(c.At.Env, works) {
		isCovered := slices.ContainsFunc(works, func(w Work) bool { return w.Changes.Touches(r.Path) })
		if !isCovered && filepath.IsAbs(r.Path) {
			u.Risks = append(u.Risks, r)
		}
	}
}

// PathsIn returns, for each of the works, those of the given paths that it has changed, relative to its tree.
func (c *Chosen) PathsIn(works []Work, given []string) ([][]string, error) {
	paths := make([][]string, len(works))
	for _, typed := range given {
		// The path itself may be a link, or lie behind one that the session made.
		spellings := []string{filepath.Clean(disk.Absolute(c.At.Dir, typed)), filepath.Join(disk.Physical(filepath.Dir(typed)), filepath.Base(typed))}
		isFound := false
		for i, work := range works {
			for _, full := range spellings {
				path := strings.TrimPrefix(strings.TrimPrefix(full, work.Store.Workspace), "/")
				if holds(work.Store.Workspace, full) && (path == "" || work.Changes.Touches(path)) {
					paths[i] = append(paths[i], path)
					isFound = true
					break
				}
			}
		}
		if !isFound {
			return nil, diag.Errorf("`agentrun diff --stat "+c.Session+"` lists what it changed", "session %s changed nothing at %s", c.Session, typed)
		}
	}
	return paths, nil
}

// hasPushed reports whether the journal shows a push that may have gone through.
func (c *Chosen) hasPushed() (found bool) {
	push := regexp.MustCompile(`\bgit( +-[Cc] +\S+| +--\S+)* +push\b`)
	_ = journal.Each(c.At.State, journal.Filter{Session: c.Session}, func(e journal.Event) error {
		hasRun := e.Kind == journal.KindCommand && !e.WasDenied() && agent.Outcome(e.Outcome) != agent.Blocked
		// Where a push is the last thing that a command does, the command's failure is the push's.
		parts := push.Split(e.Command, 2)
		hasFailed := agent.Outcome(e.Outcome) == agent.Failed && !strings.ContainsAny(parts[len(parts)-1], ";&|\n")
		isPush := hasRun && len(parts) == 2
		found = found || (isPush && !hasFailed)
		return nil
	})
	return found
}

// HasSteps reports whether there is anything to put back.
func (u *Undo) HasSteps() bool {
	return slices.ContainsFunc(u.Parts, func(p UndoPart) bool { return p.Plan.HasSteps() })
}

// IsComplete reports whether the plans leave nothing.
func (u *Undo) IsComplete() bool {
	return len(u.Risks) == 0 && !slices.ContainsFunc(u.Parts, func(p UndoPart) bool { return len(p.Plan.Left) > 0 })
}

// CarryOut does what was planned, as a session of its own, which can be undone in turn.
// It tells that session's id before it changes anything, and returns the steps that failed.
func (u *Undo) CarryOut(ctx context.Context, tell func(id string)) (failed []snapshot.Left, err error) {
	parts := slices.DeleteFunc(slices.Clone(u.Parts), func(p UndoPart) bool { return !p.Plan.HasSteps() })
	own := New(session.NewID(), UndoAgent, parts[0].Store.Workspace)
	own.Snapshots = true
	for i, part := range parts {
		began := time.Now()
		parts[i].Plan, err = part.plan(ctx, own.Session)
		if err != nil {
			return nil, err
		}
		if !parts[i].Plan.Matches(part.Plan) {
			return nil, diag.Errorf("run it again", "files have changed since the undo was planned, so nothing was changed")
		}
		own.Turns = append(own.Turns, Turn{Tree: session.Text(part.Tree), Identity: snapshot.IdentityOf(part.Store.Workspace), Began: began, Before: parts[i].Plan.Now})
	}
	if err := own.Save(u.chosen.At.State); err != nil {
		return nil, fmt.Errorf("cannot record the undo, so nothing was changed: %w", err)
	}
	tell(own.Session)
	for i, part := range parts {
		more, errApply := part.Store.Apply(ctx, part.Plan)
		failed = append(failed, more...)
		err = cmp.Or(err, errApply)
		own.Turns[i].After, _ = part.Store.TakeAfter(ctx, own.Session, part.Plan.Now) // or it is taken when it is needed
	}
	code := 0
	if len(failed) > 0 || err != nil || !u.IsComplete() {
		code = ExitSomeLeft
	}
	own.End(code, "undid session "+u.chosen.Session)
	return failed, cmp.Or(err, own.Save(u.chosen.At.State))
}

// ExitSomeLeft is the exit code of an undo that has not put everything back.
const ExitSomeLeft = 1
