package snapshot

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/agentrun/agentrun/internal/history/gitrepo"
)

// GitChange is what became of git's state for one work tree, whose repository lasted through all the spans.
type GitChange struct {
	Tree string
	// moves has those of each reference. There are several where somebody else moved it in between.
	moves map[string][]move
	// dropped are the entries that left the stash, and stashed those that came.
	dropped []droppedEntry
	stashed []gitrepo.Stashed
	// stagings has the index from before and after each span that changed it.
	stagings []staging
	// objects has git's object files from before the changes, by path. removedObjects counts those that went.
	objects        map[string]Entry
	removedObjects int
	// known has the ids that references had at the start, and began is the time of that.
	known []string
	began time.Time
	// doubtful says that a change may be the user's.
	doubtful   bool
	isVersion1 bool
}

// move takes a reference from one value to another. "" stands for none.
type move struct{ from, to string }

type droppedEntry struct {
	gitrepo.Stashed
	position int // from the oldest
}

type staging struct {
	before, after             Entry
	beforeDigest, afterDigest string
}

// gitComparison gathers the GitChanges over some spans.
type gitComparison struct {
	changes map[string]*GitChange
	// lasting has each work tree's repository; nil for one that was not the same in all the snapshots.
	lasting map[string]*Repository
	// outside is the workspace's, if its git directory lies elsewhere.
	outside   *Repository
	snapshots int
}

func newGitComparison() *gitComparison {
	return &gitComparison{changes: map[string]*GitChange{}, lasting: map[string]*Repository{}}
}

func (g *gitComparison) see(snap *Snapshot) {
	for tree, known := range g.lasting {
		r := snap.repositoryOf(tree)
		if known == nil || r == nil {
			g.lasting[tree] = nil
		} else if r.Identity != known.Identity && known.Common != "" { // version 1 has no Common
			g.lasting[tree] = nil
		}
	}
	for i, r := range snap.Repositories {
		if _, isKnown := g.lasting[r.Tree]; !isKnown && g.snapshots == 0 {
			g.lasting[r.Tree] = &snap.Repositories[i]
		} else if !isKnown {
			g.lasting[r.Tree] = nil
		}
		if r.Tree == "" && isAbsolute(r.Common) && g.outside == nil {
			g.outside = &snap.Repositories[i]
		}
	}
	g.snapshots++
}

// add takes in one span. excluded are the paths of the worktrees in which others worked.
func (g *gitComparison) add(s *Store, span Span, before, after *Snapshot, excluded []string) {
	g.see(before)
	g.see(after)
	for _, old := range before.Repositories {
		now := after.repositoryOf(old.Tree)
		if now == nil || isWithinAny(old.Tree, excluded) {
			continue
		}
		if g.changes[old.Tree] == nil {
			g.changes[old.Tree] = &GitChange{
				Tree: old.Tree, moves: map[string][]move{}, objects: map[string]Entry{},
				known: slices.Collect(maps.Values(old.Values)), began: span.Began, isVersion1: before.isVersion1,
			}
		}
		c := g.changes[old.Tree]
		// A branch that is checked out in somebody else's worktree is theirs to move.
		isOthers := func(name string) bool {
			return slices.ContainsFunc([]string{old.CheckedOut[name], now.CheckedOut[name]}, func(tree string) bool {
				return tree != "" && (isAbsolute(s.pathOf(tree)) || isWithinAny(s.pathOf(tree), excluded))
			})
		}
		if who := span.authorAt(now.Changed, true); who != byUser || after.isVersion1 {
			hasMoved := c.addReferences(&old, now, isOthers)
			c.doubtful = c.doubtful || (hasMoved && who != bySession)
		}
		if !before.isVersion1 {
			c.addFiles(span, &old, now, before, after)
		}
	}
}

// addReferences reports whether any has changed.
func (c *GitChange) addReferences(old, now *Repository, isOthers func(name string) bool) (hasMoved bool) {
	// A worktree within the workspace shares all but its HEAD with the workspace's own repository.
	isShared := old.Tree != "" && old.isLinkedWorktree()
	names := maps.Clone(old.Values)
	maps.Copy(names, now.Values)
	for name := range names {
		next := move{old.Values[name], now.Values[name]}
		isUnseen := c.isVersion1 && !strings.HasPrefix(name, gitrepo.BranchPrefix)
		isBeyond := isShared || isUnseen || isOthers(name)
		if next.from == next.to || (isBeyond && name != gitrepo.Head) {
			continue
		}
		hasMoved = true
		moves := c.moves[name]
		if last := len(moves) - 1; last >= 0 && moves[last].to == next.from {
			next.from = moves[last].from
			moves = moves[:last]
		}
		if next.from != next.to {
			moves = append(moves, next)
		}
		c.moves[name] = moves
	}
	maps.DeleteFunc(c.moves, func(_ string, moves []move) bool { return len(moves) == 0 })
	if isShared || c.isVersion1 || slices.Equal(old.Stash, now.Stash) {
		return hasMoved
	}
	for position, entry := range old.Stash {
		switch {
		case slices.Contains(now.Stash, entry):
		case slices.Contains(c.stashed, entry):
			c.stashed = slices.DeleteFunc(c.stashed, func(other gitrepo.Stashed) bool { return other == entry })
		default:
			c.dropped = append(c.dropped, droppedEntry{entry, position})
		}
	}
	for _, entry := range now.Stash {
		if !slices.Contains(old.Stash, entry) {
			c.stashed = append(c.stashed, entry)
		}
	}
	return true
}

// addFiles takes in the index and the objects.
func (c *GitChange) addFiles(span Span, old, now *Repository, before, after *Snapshot) {
	index := old.Dir + "/index"
	if who := span.authorAt(after.lastChange(index), true); old.Index != now.Index && who != byUser {
		c.stagings = append(c.stagings, staging{before.at(index), after.at(index), old.Index, now.Index})
		c.doubtful = c.doubtful || who == byEither
	}
	if before == after || (old.Tree != "" && old.isLinkedWorktree()) {
		return
	}
	for _, e := range below(before.Entries, old.Common+"/objects") {
		if name, _ := objectName(e.Path); name == "" {
			continue
		}
		c.objects[e.Path] = e
		if later := after.at(e.Path); later.Size != e.Size && span.authorAt(after.lastChange(e.Path), true) != byUser {
			c.removedObjects++
		}
	}
}

// result returns the changes, and the work trees whose repositories did not last.
func (g *gitComparison) result() (changes []*GitChange, replaced []string) {
	for _, tree := range slices.Sorted(maps.Keys(g.lasting)) {
		if g.lasting[tree] == nil {
			replaced = append(replaced, tree)
		} else if c := g.changes[tree]; c != nil && len(c.Describe()) > 0 {
			changes = append(changes, c)
		}
	}
	return changes, replaced
}

// leavesToGit reports whether a change in a git directory is none to be undone file by file.
func (g *gitComparison) leavesToGit(c Change, last *Snapshot) bool {
	if r := g.outside; isAbsolute(c.Path) && g.lasting[""] == nil {
		// Others use that directory too, so only this work tree's part of it is put back, and what is missing from one that is broken.
		isBroken := r != nil && slices.ContainsFunc([]string{"/HEAD", "/objects", "/refs"}, func(name string) bool { return !last.at(r.Common + name).exists() })
		isOwn := r != nil && isWithin(c.Path, r.Dir)
		isMissing := isBroken && !c.After.exists()
		return !isOwn && !isMissing
	}
	// A linked worktree that comes back needs its own git files again.
	hasLostWorktree := slices.Contains(slices.Collect(maps.Values(g.lasting)), nil) && !isAbsolute(c.Path) && !c.After.exists()
	for _, r := range g.lasting {
		if r != nil && r.manages(c.Path) {
			return !hasLostWorktree || r.nameOf(c.Path) != "worktrees"
		}
	}
	return false
}

// followsRemote reports whether a move only records what a remote has, which an undo cannot change.
func followsRemote(name string, moves []move) bool {
	return strings.HasPrefix(name, gitrepo.RemotePrefix) && moves[len(moves)-1].to != ""
}

func (c *GitChange) needsUndo() bool {
	for name, moves := range c.moves {
		if !followsRemote(name, moves) {
			return true
		}
	}
	return len(c.dropped)+len(c.stashed)+c.removedObjects > 0 || c.changesIndex()
}

func (c *GitChange) changesIndex() bool {
	return len(c.stagings) > 0 && (!c.stagesInOneGo() || c.stagings[0].beforeDigest != c.stagings[len(c.stagings)-1].afterDigest)
}

// stagesInOneGo reports whether nobody else changed the index between the stagings.
func (c *GitChange) stagesInOneGo() bool {
	for i := 1; i < len(c.stagings); i++ {
		if c.stagings[i-1].afterDigest != c.stagings[i].beforeDigest {
			return false
		}
	}
	return true
}

// Describe says what changed, a line for each thing.
func (c *GitChange) Describe() (lines []string) {
	say := func(format string, args ...any) { lines = append(lines, c.prefix()+fmt.Sprintf(format, args...)) }
	for _, name := range slices.Sorted(maps.Keys(c.moves)) {
		for _, m := range c.moves[name] {
			switch {
			case m.from == "":
				say("%s was made, at %s", nameOfReference(name), shortValue(m.to))
			case m.to == "":
				say("%s was deleted; it was at %s", nameOfReference(name), shortValue(m.from))
			default:
				say("%s moved from %s to %s", nameOfReference(name), shortValue(m.from), shortValue(m.to))
			}
		}
	}
	for _, entry := range c.dropped {
		say("the stash lost %q", entry.Message)
	}
	for _, entry := range c.stashed {
		say("the stash gained %q", entry.Message)
	}
	if c.changesIndex() {
		say("what is staged changed")
	}
	if c.removedObjects > 0 {
		say("%d of git's object files were removed, as `git gc` does", c.removedObjects)
	}
	return lines
}

func (c *GitChange) prefix() string {
	if c.Tree == "" {
		return ""
	}
	return c.Tree + ": "
}

func nameOfReference(name string) string {
	for prefix, kind := range map[string]string{gitrepo.BranchPrefix: "the branch ", "refs/tags/": "the tag ", gitrepo.RemotePrefix: "the remote's branch "} {
		if short, ok := strings.CutPrefix(name, prefix); ok {
			return kind + short
		}
	}
	return name
}

func shortValue(value string) string {
	if gitrepo.IsID(value) {
		return value[:12]
	}
	return strings.TrimPrefix(strings.TrimPrefix(value, gitrepo.SymbolicPrefix), gitrepo.BranchPrefix)
}

// DescribeGit says what became of git's state, a line for each thing.
func (all *Changes) DescribeGit() (lines []string) {
	var whole []string
	for _, tree := range all.replaced {
		path := join(tree, ".git")
		hadOne := all.first.repositoryOf(tree) != nil
		switch {
		case !all.Touches(path) && !all.first.isVersion1:
			continue
		case hadOne && all.last.repositoryOf(tree) == nil:
			lines = append(lines, "the repository "+path+" was deleted or broken")
		case hadOne:
			lines = append(lines, "the repository "+path+" was replaced")
		default:
			lines = append(lines, "the repository "+path+" was made")
		}
		whole = append(whole, path)
	}
	for _, c := range all.Git {
		lines = append(lines, c.Describe()...)
	}
	for _, c := range all.Files {
		if c.IsGits() && c.IsOfFile() && !isWithinAny(c.Path, whole) {
			lines = append(lines, fmt.Sprint(c.Path, " was ", c.Kind()))
		}
	}
	return lines
}
