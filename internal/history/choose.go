package history

import (
	"cmp"
	"context"
	"os"
	"slices"
	"strings"

	"github.com/agentrun/agentrun/internal/diag"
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

	// meanwhile has the other sessions that ran while this one did.
	meanwhile []brief
	// open is a store that has the session's snapshots in memory; nil if there is none.
	open *snapshot.Store
}

// chooser finds sessions from a place.
type chooser struct {
	at   Place
	live []Summary
	all  []brief
}

func newChooser(at Place) chooser {
	live := Live(at.State)
	return chooser{at: at, live: live, all: briefs(at.State, live)}
}

// named returns the sessions that a name may stand for or, with none, those at the place. The latest comes last.
func (ch chooser) named(name string) (fitting []*brief, err error) {
	if mayBeConversation(name) {
		name = resolveID(ch.all, name)
	}
	here := snapshot.IdentityOf(ch.at.Tree)
	isInGit := gitrepo.Open(ch.at.Tree).Dir != ""
	for i := range ch.all {
		b := &ch.all[i]
		isDefault := name == "" && b.isAt(ch.at, here, isInGit)
		if isDefault || (name != "" && strings.HasPrefix(b.Session, name)) {
			fitting = append(fitting, b)
		}
	}
	slices.SortFunc(fitting, func(a, b *brief) int { return cmp.Compare(a.Started, b.Started) })
	const enough = 2 // to tell none from one, and one from several
	var records []session.Record
	for _, b := range fitting[:min(len(fitting), enough)] {
		records = append(records, session.Record{Session: b.Session, Workspace: ch.at.Tree})
	}
	_, err = session.Pick(records, name, ch.at.Tree, "session")
	return fitting, err
}

func (ch chooser) load(b *brief) (Chosen, error) {
	c := Chosen{At: ch.at}
	found := true
	if at := slices.IndexFunc(ch.live, func(s Summary) bool { return s.Session == b.Session }); at >= 0 {
		c.Summary = ch.live[at]
	} else {
		c.Summary, found = loadPast(ch.at.State, b.Session)
	}
	if !found {
		return c, diag.Errorf("`agentrun sessions --all` lists the others", "the entry of session %s cannot be read", b.Session)
	}
	for i := range ch.all {
		other := &ch.all[i]
		overlaps := other.Started < b.Ended && b.Started < other.Ended
		if overlaps && other.Session != b.Session && !other.IsUndo {
			c.meanwhile = append(c.meanwhile, *other)
		}
	}
	slices.SortFunc(c.meanwhile, func(a, b brief) int { return cmp.Compare(a.Started, b.Started) })
	return c, nil
}

// Choose returns the session with this name: its id, the start of that, or the agent's id for
// its conversation. With no name, it is the latest at a place.
func Choose(at Place, name string) (Chosen, error) {
	ch := newChooser(at)
	fitting, err := ch.named(name)
	if err != nil {
		return Chosen{}, err
	}
	return ch.load(fitting[len(fitting)-1])
}

// ChooseWithChanges is Choose, but with no name it passes over the sessions that are known to have changed nothing.
func ChooseWithChanges(ctx context.Context, at Place, name string) (Chosen, error) {
	if name != "" {
		return Choose(at, name)
	}
	ch := newChooser(at)
	fitting, err := ch.named("")
	if err != nil {
		return Chosen{}, err
	}
	for _, b := range slices.Backward(fitting) {
		if b.HasNoChanges {
			continue
		}
		if c, err := ch.load(b); err != nil || c.mayHaveChanges(ctx) {
			return c, err
		}
	}
	return ch.load(fitting[len(fitting)-1])
}

func (c *Chosen) mayHaveChanges(ctx context.Context) bool {
	works, err := c.Work(ctx, Turns{})
	return err != nil || c.NoSnapshot != "" || hasChanges(works)
}

func hasChanges(works []Work) bool {
	return slices.ContainsFunc(works, func(w Work) bool { return !w.Changes.IsEmpty() })
}

// isAt reports whether a session is one of the user's at a place, whose tree has this identity.
// That is not a batch's, an undo, or one that began in another folder of a large repository.
func (b *brief) isAt(at Place, here snapshot.Identity, isInGit bool) bool {
	if b.IsBatch || b.IsUndo {
		return false
	}
	dir := cmp.Or(b.Dir, b.Workspace)
	isOnOnePath := func(a, b string) bool { return holds(a, b) || holds(b, a) }
	for _, o := range b.Origins {
		if o.isMovedTo(at.Tree, here) {
			return isOnOnePath(at.Tree+strings.TrimPrefix(dir, o.Tree), at.Dir)
		}
	}
	// Outside git, a folder below a workspace is a workspace too.
	isBelow := !isInGit && len(b.Origins) > 0 && holds(b.Workspace, at.Tree)
	isOwn := b.Workspace == at.Tree || isBelow
	return (isOwn && isOnOnePath(dir, at.Dir)) || slices.Contains(b.Worktrees, at.Tree)
}

func holds(outer, inner string) bool {
	return outer != "" && strings.HasPrefix(inner+"/", strings.TrimSuffix(outer, "/")+"/")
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

// Neighbours returns the ids of the sessions that worked on a tree's files while this one did.
func (c *Chosen) Neighbours(tree string) (ids []string) {
	for _, other := range c.meanwhile {
		if !other.IsBystander && slices.ContainsFunc(other.trees(), func(theirs string) bool { return sharesFiles(tree, theirs) }) {
			ids = append(ids, other.Session)
		}
	}
	return ids
}
