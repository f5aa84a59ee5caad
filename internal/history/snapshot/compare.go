package snapshot

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"
	"syscall"
)

// Entry is what a snapshot has at one path. The zero Entry is nothing.
type Entry struct {
	Mode Mode
	// Blob is git's id for a file's bytes or a link's target.
	Blob string
	// Unknown says that there may have been something which the snapshot does not hold.
	Unknown bool
}

// isContent reports whether the entry is a file or a link.
func (e Entry) isContent() bool { return e.Blob != "" }

// Change is what became of one path.
type Change struct {
	Path          string
	Before, After Entry
	// Interleaved says that somebody else changed it too, between two of the spans that were compared.
	Interleaved bool
	// MovedFrom is the ignored file or folder that was moved to this path or above it, if any was.
	MovedFrom string
}

// Kind is what happened to a file.
type Kind string

// The kinds of change.
const (
	Added    Kind = "added"
	Modified Kind = "modified"
	Deleted  Kind = "deleted"
)

// Kind returns "" for a change that involves no file or link, or of which one side is not known.
func (c Change) Kind() Kind {
	switch {
	case c.Before.Unknown || c.After.Unknown:
		return ""
	case c.Before.isContent() && c.After.isContent():
		return Modified
	case c.Before.isContent():
		return Deleted
	case c.After.isContent():
		return Added
	}
	return ""
}

// Span is a stretch of time, by the snapshots at its ends.
type Span struct{ Before, After ID }

// Changes returns what changed within the spans, which come in order, and not between them.
func (s *Store) Changes(ctx context.Context, spans ...Span) ([]Change, error) {
	byPath := map[string]Change{}
	for _, span := range spans {
		changes, err := s.compare(ctx, span)
		if err != nil {
			return nil, err
		}
		for path, c := range changes {
			if earlier, seen := byPath[path]; seen {
				c.Interleaved = earlier.Interleaved || earlier.After != c.Before
				c.Before = earlier.Before
				c.MovedFrom = cmp.Or(c.MovedFrom, earlier.MovedFrom)
			}
			byPath[path] = c
		}
	}
	maps.DeleteFunc(byPath, func(_ string, c Change) bool { return c.Before == c.After })
	return slices.SortedFunc(maps.Values(byPath), func(a, b Change) int { return strings.Compare(a.Path, b.Path) }), nil
}

func (s *Store) compare(ctx context.Context, span Span) (map[string]Change, error) {
	if span.Before == span.After {
		return nil, nil
	}
	before, err := s.read(ctx, span.Before)
	if err != nil {
		return nil, err
	}
	after, err := s.read(ctx, span.After)
	if err != nil {
		return nil, err
	}
	changes := map[string]Change{}
	for _, side := range []*contents{before, after} {
		for path := range side.entries {
			c := Change{Path: path, Before: before.at(path), After: after.at(path)}
			if c.Before == c.After {
				continue
			}
			if origin := after.originOf(path); origin != before.originOf(path) {
				c.MovedFrom = origin
			}
			changes[path] = c
		}
	}
	return changes, nil
}

// contents is all that one snapshot holds, apart from the files' bytes.
type contents struct {
	entries map[string]Entry
	Extras
}

func (c *contents) at(path string) Entry {
	if entry, held := c.entries[path]; held {
		return entry
	}
	return Entry{Unknown: c.isBlindTo(path)}
}

func (s *Store) read(ctx context.Context, id ID) (*contents, error) {
	extras, err := s.Extras(ctx, id)
	if err != nil {
		return nil, err
	}
	out, err := s.git.output(ctx, nil, "ls-tree", "-r", "-z", string(id))
	c := &contents{entries: map[string]Entry{}, Extras: extras}
	// A line is "100644 blob ID\tfiles/PATH".
	for line := range strings.SplitSeq(string(out), "\x00") {
		head, path, isHeld := strings.Cut(line, "\t"+filesFolder+"/")
		if isHeld {
			modeText, blob, _ := strings.Cut(head, " blob ")
			mode, _ := strconv.ParseUint(modeText, 8, 32)
			c.entries[path] = Entry{Mode: Mode(mode), Blob: blob}
		}
	}
	for path, mode := range extras.Modes {
		c.entries[path] = Entry{Mode: mode, Blob: c.entries[path].Blob}
	}
	return c, err
}

// Format is a way to print changes, as options of git diff.
type Format string

// The formats.
const (
	Patch Format = "--patch --binary"
	Stat  Format = "--stat=100 --summary"
)

// Print writes the changes to files and links as git diff does.
func (s *Store) Print(ctx context.Context, w io.Writer, changes []Change, format Format) error {
	unlock, err := s.git.lock(ctx)
	if err != nil {
		return err
	}
	before, errBefore := s.treeOf(ctx, changes, func(c Change) Entry { return c.Before })
	after, errAfter := s.treeOf(ctx, changes, func(c Change) Entry { return c.After })
	unlock()
	if err := cmp.Or(errBefore, errAfter); err != nil {
		return err
	}
	cmd := s.git.command(slices.Concat([]string{"diff-tree", "-r"}, strings.Fields(string(format)), []string{before, after})...)
	cmd.Stdout = w
	err = s.git.Run(ctx, cmd)
	if cmd.ProcessState != nil && cmd.ProcessState.Sys().(syscall.WaitStatus).Signal() == syscall.SIGPIPE {
		return nil // the reader has seen enough, as head has
	}
	return err
}

// treeOf makes a tree of one side of the changes.
func (s *Store) treeOf(ctx context.Context, changes []Change, side func(Change) Entry) (string, error) {
	const emptyTree = "4b825dc642cb6eb9a060e54bf8d69288fbee4904" // git knows it without storing it
	_, tree, err := s.git.commit(ctx, func(w io.Writer) error {
		var commands strings.Builder
		for _, c := range changes {
			if entry := side(c); c.Kind() != "" && entry.isContent() {
				fmt.Fprintf(&commands, "M %o %s %s\n", entry.Mode.inGit(), entry.Blob, importPath(c.Path))
			}
		}
		_, err := io.WriteString(w, commands.String())
		return err
	})
	return cmp.Or(tree, emptyTree), err
}
