package snapshot

import (
	"context"
	"encoding/gob"
	"maps"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/agentrun/agentrun/internal/history/gitrepo"
)

// A snapshot of version 1 is a commit in the store's git directory. Its tree has the workspace under
// files/, and beside that a gob of extras. It holds nothing that git ignores, and of git only the branches.
type extras struct {
	// Modes has each held folder, and each file whose mode git cannot hold.
	Modes map[string]Mode
	// Unheld has what git ignored. The value is true if that goes for all below it too.
	Unheld map[string]bool
	// Skipped has what should have been held and could not be, with the reason.
	Skipped map[string]string
	// Moved has each held file or folder that was ignored in another place, with that place.
	Moved map[string]string
	// Repositories has the commit of each branch of each work tree, and under "HEAD" a branch's name or a commit.
	Repositories map[string]map[string]string
}

const whyIgnoredInVersion1 = "the release that took the snapshot held nothing that git ignores"

func (s *Store) loadVersion1(ctx context.Context, id ID) (*Snapshot, error) {
	data, err := s.git.Output(ctx, s.git.Command(s.folder, "cat-file", "blob", string(id)+":extras"), nil)
	var x extras
	if err == nil {
		err = gob.NewDecoder(strings.NewReader(data)).Decode(&x)
	}
	if err != nil {
		return nil, err
	}
	listing, err := s.git.Output(ctx, s.git.Command(s.folder, "ls-tree", "-r", "-z", string(id)), nil)
	entries := map[string]Entry{}
	// A line is "100644 blob ID\tfiles/PATH".
	for line := range strings.SplitSeq(listing, "\x00") {
		if head, path, isHeld := strings.Cut(line, "\tfiles/"); isHeld {
			modeText, blob, _ := strings.Cut(head, " blob ")
			mode, _ := strconv.ParseUint(modeText, 8, 32)
			if Mode(mode).isLink() {
				mode |= 0o777
			}
			entries[path] = Entry{Path: path, Stamp: Stamp{Mode: Mode(mode)}, Held: inGit, Blob: blob}
		}
	}
	for path, mode := range x.Modes {
		entries[path] = Entry{Path: path, Stamp: Stamp{Mode: mode}, Held: max(entries[path].Held, copied), Blob: entries[path].Blob}
	}
	for path, isWhole := range x.Unheld {
		entries[path] = Entry{Path: path, Stamp: Stamp{Mode: unix.S_IFDIR}, Ignored: true}
		if isWhole {
			entries[path] = Entry{Path: path, Why: whyIgnoredInVersion1, Ignored: true}
		}
	}
	for path, why := range x.Skipped {
		entries[path] = Entry{Path: path, Why: why}
	}
	snap := &Snapshot{isVersion1: true, moved: x.Moved}
	snap.Entries = slices.SortedFunc(maps.Values(entries), func(a, b Entry) int { return comparePaths(a.Path, b.Path) })
	for _, tree := range slices.Sorted(maps.Keys(x.Repositories)) {
		snap.Repositories = append(snap.Repositories, Repository{Tree: tree, References: referencesOf(x.Repositories[tree])})
	}
	return snap, err
}

func referencesOf(branches map[string]string) gitrepo.References {
	values := map[string]string{}
	for name, id := range branches {
		values[gitrepo.BranchPrefix+name] = id
	}
	delete(values, gitrepo.BranchPrefix+gitrepo.Head)
	head := branches[gitrepo.Head]
	if !gitrepo.IsID(head) {
		head = gitrepo.SymbolicPrefix + gitrepo.BranchPrefix + head
	}
	values[gitrepo.Head] = head
	return gitrepo.References{Values: values}
}

// isBeyondVersion1 reports whether a change is one that a snapshot of version 1, on one side of it, cannot speak of.
func (c Change) isBeyondVersion1() bool {
	if c.Path == "" || isGits(c.Path) {
		return true
	}
	isGone := c.Before.isUnknown() && !c.After.exists()
	wasNeverHeld := !c.Before.isHeld() && (!c.After.isHeld() || c.After.Ignored)
	isFolder := func(e Entry) bool { return e.exists() && !e.isContent() }
	isLost := c.Before.isLost() || c.After.isLost()
	isLostFolder := isLost && isFolder(c.Before) && isFolder(c.After)
	return (wasNeverHeld && !isGone) || isLostFolder
}

// wasMovedHere reports whether a snapshot of version 1 knew a path, or a folder above it, to have come from an ignored place.
func (s *Snapshot) wasMovedHere(path string) bool {
	return isWithinAny(path, slices.Collect(maps.Keys(s.moved)))
}
