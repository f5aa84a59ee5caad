package snapshot

import (
	"context"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/agentrun/agentrun/internal/disk"
)

// Undoing says which changes are to be undone.
type Undoing struct {
	Changes []Change
	// Force also puts back a file that has changed again since.
	Force bool
	// NotAfter, unless it is zero, is a time after which a file cannot have been changed by the session.
	NotAfter time.Time
}

// Step takes one path from what is there Now to its Target.
type Step struct {
	Path        string
	Now, Target Entry
}

// Left is a path that is not put back, with the reason.
type Left struct{ Path, Why string }

// Plan is what an undo will do.
type Plan struct {
	// Now is the snapshot of the workspace that the plan starts from.
	Now   ID
	Steps []Step
	Left  []Left
}

// The reasons for leaving a path.
const (
	WhyChangedSince = "it has changed since; --force puts it back all the same"
	whyNotHeld      = "the snapshot before does not hold what was there, which git ignored or which could not be read"
	whyNotSaved     = "what is there now could not be saved first"
	whyNotEmpty     = "it is a folder that holds files which are not to be deleted"
)

// PlanUndo takes a snapshot for owner, and works out the steps from there.
func (s *Store) PlanUndo(ctx context.Context, owner string, u Undoing) (Plan, error) {
	if actual := disk.Physical(s.Workspace); actual != s.Workspace {
		return Plan{}, fmt.Errorf("%s now leads through a link, to %s", s.Workspace, actual)
	}
	var follow []string
	for _, c := range u.Changes {
		follow = append(follow, c.Path)
	}
	id, err := s.take(ctx, owner, follow, repositoryQuota)
	if err != nil {
		return Plan{}, err
	}
	now, err := s.read(ctx, id)
	if err != nil {
		return Plan{}, err
	}
	plan := Plan{Now: id}
	for _, c := range u.Changes {
		step := Step{Path: c.Path, Now: now.at(c.Path), Target: c.Before}
		switch {
		case step.Now == step.Target, step.Target.Unknown && c.After.Mode.IsFolder():
		case step.Target.Unknown:
			plan.Left = append(plan.Left, Left{c.Path, whyNotHeld})
		case step.Now.Unknown:
			plan.Left = append(plan.Left, Left{c.Path, whyNotSaved})
		case !u.Force && (isChangedSince(c, step.Now) || s.isNewer(step, u.NotAfter)):
			plan.Left = append(plan.Left, Left{c.Path, WhyChangedSince})
		case !u.Force && c.MovedFrom != "" && step.Now.isContent():
			why := "it was moved here from " + c.MovedFrom + ", which git ignores, and may be the only copy; --force undoes it all the same"
			plan.Left = append(plan.Left, Left{c.Path, why})
		default:
			plan.Steps = append(plan.Steps, step)
		}
	}
	plan.leaveOccupiedFolders(now)
	return plan, nil
}

// leaveOccupiedFolders takes out the steps that would remove a folder in which something stays.
func (p *Plan) leaveOccupiedFolders(now *contents) {
	removed := map[string]bool{}
	for _, step := range p.Steps {
		removed[step.Path] = step.Target.Mode == 0
	}
	staying := slices.Concat(slices.Collect(maps.Keys(now.Unheld)), slices.Collect(maps.Keys(now.Skipped)))
	for repository := range now.Repositories {
		staying = append(staying, join(repository, ".git"))
	}
	for path := range now.entries {
		if !removed[path] {
			staying = append(staying, path)
		}
	}
	occupied := map[string]bool{}
	for _, path := range staying {
		for dir, _ := split(path); dir != "" && !occupied[dir]; dir, _ = split(dir) {
			occupied[dir] = true
		}
	}
	var steps []Step
	for _, step := range p.Steps {
		if occupied[step.Path] && !step.Target.Mode.IsFolder() {
			p.Left = append(p.Left, Left{step.Path, whyNotEmpty})
		} else {
			steps = append(steps, step)
		}
	}
	p.Steps = steps
}

// isChangedSince reports whether anyone but the session has had a hand in what is there now.
func isChangedSince(c Change, now Entry) bool {
	// An undo that was killed may have removed a file to make way for a folder, or the reverse.
	isHalfUndone := now == Entry{} && c.Before.Mode.IsFolder() != c.After.Mode.IsFolder()
	// It gives a folder its mode last.
	isBeingFilled := now.Mode.IsFolder() && c.Before.Mode.IsFolder() && !c.After.Mode.IsFolder()
	// A folder in which all has come to be ignored is in no snapshot from then on.
	isSameFolder := c.After.Unknown && now.Mode.IsFolder()
	if isHalfUndone || isBeingFilled {
		return false
	}
	return c.Interleaved || (now != c.After && !isSameFolder)
}

func (s *Store) isNewer(step Step, than time.Time) bool {
	if than.IsZero() || !step.Now.isContent() {
		return false
	}
	var st unix.Stat_t
	return unix.Lstat(filepath.Join(s.Workspace, step.Path), &st) != nil || time.Unix(st.Ctim.Unix()).After(than)
}

// Within returns the plan with only those of its steps that were also in shown, the plan that the user has agreed to.
func (p Plan) Within(shown Plan) Plan {
	agreed := map[Step]bool{}
	for _, step := range shown.Steps {
		agreed[step] = true
	}
	narrowed := Plan{Now: p.Now, Left: slices.Clone(p.Left)}
	for _, step := range p.Steps {
		if agreed[step] {
			narrowed.Steps = append(narrowed.Steps, step)
		} else {
			narrowed.Left = append(narrowed.Left, Left{step.Path, "it changed while you were asked"})
		}
	}
	return narrowed
}

// Touches reports whether any of the changes is at or below a path.
func Touches(changes []Change, path string) bool {
	return slices.ContainsFunc(changes, func(c Change) bool { return isWithin(c.Path, path) })
}

// Only returns the changes at or below one of the paths, of which "." is the whole workspace.
func Only(changes []Change, paths []string) []Change {
	return slices.DeleteFunc(slices.Clone(changes), func(c Change) bool {
		return !slices.ContainsFunc(paths, func(path string) bool {
			isWayToPath := c.Before.Mode.IsFolder() && !c.After.Mode.IsFolder() && isWithin(path, c.Path)
			return path == "." || isWithin(c.Path, path) || isWayToPath
		})
	})
}
