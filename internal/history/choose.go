package history

import (
	"cmp"
	"context"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/agentrun/agentrun/internal/agent/registry"
	"github.com/agentrun/agentrun/internal/disk"
	"github.com/agentrun/agentrun/internal/history/gitrepo"
	"github.com/agentrun/agentrun/internal/history/snapshot"
	"github.com/agentrun/agentrun/internal/session"
	"github.com/agentrun/agentrun/internal/state"
)

// Place is where a command about a session is run.
type Place struct {
	State state.Dir
	Env   []string
	// Dir is the working directory, and Tree its workspace.
	Dir, Tree string
}

// Here returns the calling process's Place.
func Here() (Place, error) {
	dir, err := state.Locate(os.Getenv)
	return Place{State: dir, Env: os.Environ(), Dir: disk.Physical("."), Tree: gitrepo.Root(".")}, err
}

// Chosen is the session that a command is about.
type Chosen struct {
	Summary
	At Place
	// All has every session, oldest first.
	All []Summary

	// open is a store that has the session's snapshots in memory; nil if there is none.
	open *snapshot.Store
}

// Choose returns the session whose id starts with prefix or, with no prefix, the latest at a place.
func Choose(at Place, prefix string) (Chosen, error) {
	c := Chosen{At: at, All: All(at.State)}
	here := snapshot.IdentityOf(at.Tree)
	var records []session.Record
	for _, s := range c.All {
		r := session.Record{Session: s.Session}
		if prefix == "" && s.isAt(at, here) {
			r.Workspace = at.Tree
		}
		records = append(records, r)
	}
	picked, err := session.Pick(records, prefix, at.Tree, "session")
	if err == nil {
		c.Summary = c.All[slices.IndexFunc(c.All, func(s Summary) bool { return s.Session == picked.Session })]
	}
	return c, err
}

// ChooseWithChanges is Choose, but with no prefix it passes over the sessions that are known to have changed nothing.
func ChooseWithChanges(ctx context.Context, at Place, prefix string) (Chosen, error) {
	latest, err := Choose(at, prefix)
	if err != nil || prefix != "" {
		return latest, err
	}
	here := snapshot.IdentityOf(at.Tree)
	for _, s := range slices.Backward(latest.All) {
		c := Chosen{Summary: s, At: at, All: latest.All}
		if s.isAt(at, here) && c.mayHaveChanges(ctx) {
			return c, nil
		}
	}
	return latest, nil
}

func (c *Chosen) mayHaveChanges(ctx context.Context) bool {
	if len(c.Turns) == 0 {
		// A program takes no snapshots unless it is asked to, and is not what an undo is after.
		return c.NoSnapshot != "" || (!c.Snapshots && registry.Named(c.Agent) != nil)
	}
	works, err := c.Work(ctx, Turns{})
	return err != nil || c.NoSnapshot != "" || slices.ContainsFunc(works, func(w Work) bool { return !w.Changes.IsEmpty() })
}

// isAt reports whether a session is one of the user's at a place, whose tree has this identity.
// That is not a batch's, an undo, or one that began in another folder of a large repository.
func (s *Summary) isAt(at Place, here snapshot.Identity) bool {
	if s.Batch || s.Agent == UndoAgent {
		return false
	}
	dir := string(cmp.Or(s.Dir, s.Workspace))
	isOnOnePath := func(a, b string) bool { return holds(a, b) || holds(b, a) }
	for _, turn := range s.Turns {
		if turn.isMovedTo(at.Tree, here) {
			return isOnOnePath(at.Tree+strings.TrimPrefix(dir, string(turn.Tree)), at.Dir)
		}
	}
	// Outside git, a folder below a workspace is a workspace too.
	isBelow := len(s.Turns) > 0 && holds(string(s.Workspace), at.Tree) && gitrepo.Open(at.Tree).Dir == ""
	isOwn := string(s.Workspace) == at.Tree || isBelow
	return (isOwn && isOnOnePath(dir, at.Dir)) || slices.Contains(s.Worktrees, session.Text(at.Tree))
}

// isMovedTo reports whether the turn's tree is now at another path, whose folder has this identity.
func (t Turn) isMovedTo(tree string, identity snapshot.Identity) bool {
	return string(t.Tree) != tree && t.Identity == identity && identity.Born != 0
}

func holds(outer, inner string) bool {
	return outer != "" && strings.HasPrefix(inner+"/", strings.TrimSuffix(outer, "/")+"/")
}

// trees returns the work trees in which the session has worked.
func (s *Summary) trees() (trees []string) {
	for _, turn := range s.Turns {
		if !slices.Contains(trees, string(turn.Tree)) {
			trees = append(trees, string(turn.Tree))
		}
	}
	if len(trees) == 0 && len(s.Worktrees) == 0 {
		return []string{string(s.Workspace)}
	}
	if len(trees) == 0 {
		return session.Strings[string](s.Worktrees)
	}
	return trees
}

// sharesFiles reports whether one work tree is, holds or lies in another. A linked worktree shares none with the tree around it.
func sharesFiles(a, b string) bool {
	if holds(b, a) {
		return a == b || !isLinkedWorktree(a)
	}
	return holds(a, b) && !isLinkedWorktree(b)
}

// isLinkedWorktree also counts one that is gone, as an agent's own is once its work is merged.
func isLinkedWorktree(tree string) bool {
	repository := gitrepo.Open(tree)
	return repository.Dir != repository.Common || (!disk.Exists(tree) && strings.Contains(tree, "worktree"))
}

// meanwhile returns the other sessions that ran while this one did.
func (c *Chosen) meanwhile() []Summary {
	end := func(s Summary) time.Time { return cmp.Or(s.Ended, time.Now()) }
	return slices.DeleteFunc(slices.Clone(c.All), func(other Summary) bool {
		overlaps := other.Started.Before(end(c.Summary)) && c.Started.Before(end(other))
		return !overlaps || other.Session == c.Session || other.Agent == UndoAgent
	})
}

// Neighbours returns the ids of the sessions that worked on a tree's files while this one did.
func (c *Chosen) Neighbours(tree string) (ids []string) {
	for _, other := range c.meanwhile() {
		hasNotWorked := other.Snapshots && len(other.Turns) == 0 && other.NoSnapshot == ""
		if !hasNotWorked && slices.ContainsFunc(other.trees(), func(theirs string) bool { return sharesFiles(tree, theirs) }) {
			ids = append(ids, other.Session)
		}
	}
	return ids
}
