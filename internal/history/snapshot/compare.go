package snapshot

import (
	"context"
	"maps"
	"slices"
	"time"
)

// Span is a stretch of time, by the snapshots at its ends.
type Span struct {
	Before, After ID
	// Began is when Before was begun; zero if that is not known.
	Began time.Time
	// Only, unless it is nil, has the times at which the session was at work. What changed at another time is not its doing.
	Only []Stretch
}

// Stretch is a time in which a session was at work.
type Stretch struct {
	From time.Time `json:"from"`
	To   time.Time `json:"to"`
	// Doubtful says that what changed then may as well be the user's doing.
	Doubtful bool `json:"doubtful,omitempty"`
}

// author is who has made a change, from the least to the most certain that it was the session.
type author int

const (
	byUser author = iota
	byEither
	bySession
)

// authorAt says who made a change at a time. With orEarlier, the time is only that of the last of several changes.
func (s Span) authorAt(nanoseconds int64, orEarlier bool) (who author) {
	if s.Only == nil {
		return bySession
	}
	at := time.Unix(0, nanoseconds)
	for _, stretch := range s.Only {
		switch {
		case at.Before(stretch.From.Add(-ClockTick)):
		case !at.After(stretch.To) && !stretch.Doubtful:
			return bySession
		case !at.After(stretch.To) || orEarlier:
			who = byEither
		}
	}
	return who
}

// Change is what became of one path.
type Change struct {
	Path          string
	Before, After Entry
	// Theirs is set if somebody else changed the path too, between two spans: it is what they last made of it.
	Theirs *Entry
	// Doubtful says that the change may be the user's.
	Doubtful bool
	// Foreign says that After came from outside the snapshots, so that it may be the only copy.
	Foreign bool

	// firstSpan and lastSpan are the indexes of the spans that changed it.
	firstSpan, lastSpan int
}

// Kind is what happened to a file.
type Kind string

// The kinds of change.
const (
	Added    Kind = "added"
	Modified Kind = "modified"
	Deleted  Kind = "deleted"
)

// Shown returns what After is best compared with. A turn can take a file back to how it first was, and so throw away an edit of the user's.
func (c Change) Shown() Entry {
	if c.Theirs != nil && c.Before.equals(c.After) {
		return *c.Theirs
	}
	return c.Before
}

// Kind says what happened to the file or folder.
func (c Change) Kind() Kind {
	before := c.Shown()
	switch {
	case !before.exists(), before.Mode.IsFolder() && c.After.isContent():
		return Added
	case !c.After.exists(), before.isContent() && c.After.Mode.IsFolder():
		return Deleted
	}
	return Modified
}

// IsOfFile reports whether the change involves a file or a link, and not only a folder.
func (c Change) IsOfFile() bool { return c.Shown().isContent() || c.After.isContent() }

// IsGits reports whether the path is in a git directory.
func (c Change) IsGits() bool { return isGits(c.Path) }

// IsRebuilt reports whether the path is a folder that a tool fills. Those are neither held nor put back.
func (c Change) IsRebuilt() bool {
	looksRebuilt := c.Before.IsRebuilt() || c.After.IsRebuilt()
	return looksRebuilt && !c.Before.isHeld() && !c.After.isContent()
}

// Changes is all that changed in some spans.
type Changes struct {
	// Files are sorted by path.
	Files []Change
	Git   []*GitChange
	// Unseen are the folders that were not looked into at the end.
	Unseen []Entry

	spans []Span
	// replaced has the work trees whose repositories came or went, so that their files are among the Files.
	replaced    []string
	first, last *Snapshot
}

// IsRebuilt reports whether the entry is a folder that a tool fills.
func (e Entry) IsRebuilt() bool { return e.Why == whyRebuilt }

// IsEmpty reports whether nothing is known to have changed, apart from rebuilt folders.
func (all *Changes) IsEmpty() bool {
	return !slices.ContainsFunc(all.Files, func(c Change) bool { return !c.IsRebuilt() }) && !slices.ContainsFunc(all.Git, (*GitChange).needsUndo)
}

// Last returns the snapshot at the end of the last span.
func (all *Changes) Last() *Snapshot { return all.last }

// Lost returns the changes that no undo can take back, since the store has no copy of what was there,
// and the file was not merely moved or given other permissions.
func (all *Changes) Lost() (lost []Change) {
	remaining := map[Identity]Entry{}
	for _, c := range all.Files {
		remaining[c.After.identity()] = c.After
	}
	for _, c := range all.Files {
		same := remaining[c.Before.identity()]
		isWhole := c.Before.isContent() && same.isUntouched(c.Before.Stamp) && !c.hidesEdit()
		if c.Before.isLost() && !isWhole && !c.IsRebuilt() {
			lost = append(lost, c)
		}
	}
	return lost
}

// hidesEdit reports whether a file that is not held shows a change only by the time that no program can set.
func (c Change) hidesEdit() bool {
	isAsItWas := c.Before.isContent() && c.Before.isLost() && c.Before.equals(c.After)
	return isAsItWas && c.Before.Changed != c.After.Changed && c.Before.Links == c.After.Links
}

// Changes returns what changed within the spans, which come in order, and not between them.
// It leaves out the linked worktrees at the paths in others, unless they are gone.
func (s *Store) Changes(ctx context.Context, spans []Span, others []string) (*Changes, error) {
	all := &Changes{spans: spans, first: &Snapshot{}, last: &Snapshot{}}
	byPath := map[string]Change{}
	foreign := map[Identity]bool{}
	repositories := newGitComparison()
	for i, span := range spans {
		before, err := s.Load(ctx, span.Before)
		if err != nil {
			return nil, err
		}
		all.last, err = s.Load(ctx, span.After)
		if err != nil {
			return nil, err
		}
		if i == 0 {
			all.first = before
		}
		excluded := s.worktreesAmong(others, all.last)
		repositories.add(s, span, before, all.last, excluded)
		for _, c := range compare(span, before, all.last, foreign) {
			if !isWithinAny(c.Path, excluded) {
				c.firstSpan = i
				c.lastSpan = i
				byPath[c.Path] = c.following(byPath)
			}
		}
	}
	all.Git, all.replaced = repositories.result()
	maps.DeleteFunc(byPath, func(path string, c Change) bool {
		isUnchanged := c.Theirs == nil && c.Before.equals(c.After) && !c.hidesEdit()
		return isUnchanged || (isGits(path) && repositories.leavesToGit(c, all.last))
	})
	all.Files = slices.SortedFunc(maps.Values(byPath), func(a, b Change) int { return comparePaths(a.Path, b.Path) })
	for _, e := range all.last.Entries {
		if e.Mode.IsFolder() && e.Why != "" {
			all.Unseen = append(all.Unseen, e)
		}
	}
	return all, nil
}

func (s *Store) worktreesAmong(trees []string, snap *Snapshot) (paths []string) {
	for _, tree := range trees {
		if r := snap.repositoryOf(s.pathOf(tree)); r != nil && r.Tree != "" && r.isLinkedWorktree() {
			paths = append(paths, r.Tree)
		}
	}
	return paths
}

// following joins a change to the earlier one of its path, if there is one.
func (c Change) following(earlier map[string]Change) Change {
	joined, seen := earlier[c.Path]
	if !seen {
		return c
	}
	if !joined.After.resembles(c.Before) {
		joined.Theirs = &c.Before
	}
	joined.After = c.After
	joined.lastSpan = c.lastSpan
	joined.Doubtful = joined.Doubtful || c.Doubtful
	joined.Foreign = joined.Foreign || c.Foreign
	return joined
}

// compare returns the session's changes in one span. It adds to foreign the files that came from outside.
func compare(span Span, before, after *Snapshot, foreign map[Identity]bool) (changes []Change) {
	origins := &origins{snapshot: before, began: span.Began.Add(-ClockTick)}
	eachDifference(before, after, func(c Change) {
		// In a folder that was not looked into, the times tell what is old.
		wasThere := c.Before.isUnknown() && c.After.Changed != 0 && time.Unix(0, c.After.Changed).Before(origins.began)
		hasGoneUnseen := c.After.isUnknown() && !c.Before.isHeld()
		isBeyond := before.isVersion1 && c.isBeyondVersion1()
		if wasThere || hasGoneUnseen || isBeyond {
			return
		}
		who := span.authorAt(after.lastChange(c.Path), !c.After.exists() || c.After.Mode.IsFolder())
		if who == byUser {
			return
		}
		c.Doubtful = who == byEither || span.mayHaveBroughtFolder(c.Path, before, after)
		if origins.isForeign(c.After) {
			foreign[c.After.identity()] = true
		}
		c.Foreign = foreign[c.After.identity()] || (after.wasMovedHere(c.Path) && !before.wasMovedHere(c.Path))
		changes = append(changes, c)
	})
	return changes
}

// mayHaveBroughtFolder reports whether the user may have moved in a folder above path, which leaves the times of its files as they were.
func (s Span) mayHaveBroughtFolder(path string, before, after *Snapshot) bool {
	for above, _ := split(path); s.Only != nil && above != "" && !before.at(above).exists(); above, _ = split(above) {
		if s.authorAt(after.lastChange(above), false) != bySession {
			return true
		}
	}
	return false
}

// eachDifference calls do for each path at which two snapshots differ.
func eachDifference(before, after *Snapshot, do func(Change)) {
	olds := before.Entries
	news := after.Entries
	for before != after && len(olds)+len(news) > 0 {
		var c Change
		hasBoth := len(olds) > 0 && len(news) > 0
		switch {
		case hasBoth && olds[0] == news[0] && olds[0].isHeld(): // as nearly all are
			olds = olds[1:]
			news = news[1:]
			continue
		case hasBoth && olds[0].Path == news[0].Path:
			c = Change{Path: olds[0].Path, Before: olds[0], After: news[0]}
			olds = olds[1:]
			news = news[1:]
		case len(news) == 0 || (len(olds) > 0 && comparePaths(olds[0].Path, news[0].Path) < 0):
			c = Change{Path: olds[0].Path, Before: olds[0], After: after.at(olds[0].Path)}
			olds = olds[1:]
		default:
			c = Change{Path: news[0].Path, Before: before.at(news[0].Path), After: news[0]}
			news = news[1:]
		}
		if !c.Before.equals(c.After) || c.hidesEdit() {
			do(c)
		}
	}
}

// lastChange returns the latest time at which a path can have come to be as it is. What is
// not there went at the last change of its folder, or before.
func (s *Snapshot) lastChange(path string) int64 {
	e := s.at(path)
	for ; !e.exists() && path != ""; e = s.at(path) {
		path, _ = split(path)
	}
	if e.Changed == 0 {
		return time.Now().UnixNano()
	}
	return e.Changed
}

// origins tells the files that were made in a span from those that were brought in.
type origins struct {
	snapshot *Snapshot // from the span's start
	began    time.Time
	// files and blobs are the snapshot's, once they have been needed.
	files map[Identity]bool
	blobs map[string]bool
}

// isForeign reports whether a file is older than the span, and yet was not in the workspace. A move within
// a disk keeps a file's time of birth, and one from another disk keeps its time of modification.
func (o *origins) isForeign(e Entry) bool {
	oldest := e.Modified
	if e.Born != 0 {
		oldest = min(oldest, e.Born)
	}
	isSoleLink := e.Mode.isFile() && e.Links == 1 && e.Held != gitObject
	hasStayed := o.snapshot.at(e.Path).identity() == e.identity()
	if !isSoleLink || hasStayed || !time.Unix(0, oldest).Before(o.began) {
		return false
	}
	if o.files == nil {
		o.files = map[Identity]bool{}
		o.blobs = map[string]bool{}
		for _, known := range o.snapshot.Entries {
			o.files[known.identity()] = true
			o.blobs[known.Blob] = known.isHeld()
		}
	}
	isCopy := e.isHeld() && o.blobs[e.Blob]
	return !o.files[e.identity()] && !isCopy
}

// Touches reports whether any change is at or below a path.
func (all *Changes) Touches(path string) bool {
	return slices.ContainsFunc(all.Files, func(c Change) bool { return isWithin(c.Path, path) })
}

// isAmong reports whether a change is at or below one of the paths, or is that of a folder which must come back for one.
func (c Change) isAmong(paths []string) bool {
	isFolderToRestore := c.Before.Mode.IsFolder() && !c.After.Mode.IsFolder()
	return slices.ContainsFunc(paths, func(path string) bool {
		return isWithin(c.Path, path) || (isFolderToRestore && isWithin(path, c.Path))
	})
}
