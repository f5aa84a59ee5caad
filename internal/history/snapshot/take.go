package snapshot

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/agentrun/agentrun/internal/disk"
)

// The limits of a snapshot.
const (
	// MaxFile is the size above which a file is not copied.
	MaxFile = 256 << 20
	// TimeLimit bounds one snapshot.
	TimeLimit = 5 * time.Minute
)

// budget is the most that is copied of one class of files. What git has already costs nothing.
type budget struct {
	what  string
	files int
	bytes int64
}

var (
	neededBudget  = &budget{"the files that an undo replaces", 500_000, 4 << 30}
	workBudget    = &budget{"the files that git does not ignore", 500_000, 4 << 30}
	folderBudget  = &budget{"a folder that is no repository", 50_000, 512 << 20}
	ignoredBudget = &budget{"the files that git ignores", 50_000, 512 << 20}
)

var errChanging = errors.New("it changed while it was read")

// taking is one snapshot in the making.
type taking struct {
	*Store
	Snapshot
	ctx   context.Context
	began time.Time
	// previous is the store's latest snapshot, from which all that has not changed is taken over.
	previous *Snapshot
	// earlier is the one that this will be compared with. What that holds is held again, if it can be.
	earlier *Snapshot
	// needed has the paths that an undo may replace.
	needed map[string]bool
	// ownPath is the path of agentrun's state folder, and workingPath that of the working directory.
	ownPath, workingPath string
	opened               *access

	walkers     sync.WaitGroup
	busyWalkers chan struct{} // has an element for each
	indexes     sync.Map      // of each work tree, a function that returns its index
}

// Take takes a snapshot, and keeps it for owner, a session's id, until that is pruned.
func (s *Store) Take(ctx context.Context, owner string) (ID, error) {
	return s.take(ctx, owner, cmp.Or(s.latest, &Snapshot{}), nil)
}

// TakeAfter is Take for a Store that did not take the earlier snapshot.
func (s *Store) TakeAfter(ctx context.Context, owner string, earlier ID) (ID, error) {
	snap, err := s.Load(ctx, earlier)
	if err != nil {
		return "", err
	}
	return s.take(ctx, owner, snap, nil)
}

// Latest returns the snapshot that this Store took last, which the caller must not change.
func (s *Store) Latest() *Snapshot { return s.latest }

// take keeps a snapshot with no owner only until the next.
func (s *Store) take(ctx context.Context, owner string, earlier *Snapshot, needed map[string]bool) (ID, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, TimeLimit, fmt.Errorf("it took more than %v", TimeLimit))
	defer cancel()
	s.entriesSeen.Store(0)
	s.bytesCopied.Store(0)
	defer s.showProgress(ctx)()
	unlock, err := s.lock(ctx)
	if err != nil {
		return "", err
	}
	defer unlock()
	wasTidy := !disk.Exists(s.path(untidyFile))
	if err := errors.Join(s.prepare(), os.WriteFile(s.path(untidyFile), nil, 0o600)); err != nil {
		return "", err
	}
	t := &taking{
		Store: s, ctx: ctx, began: time.Now(), earlier: earlier, needed: needed, opened: newAccess(s.Workspace),
		ownPath: s.pathOf(string(s.stateDir)), workingPath: s.pathOf(cmp.Or(s.Dir, s.Workspace)), busyWalkers: make(chan struct{}, maxWalkers),
	}
	defer t.opened.revoke()
	var id ID
	t.previous, id = s.previous(ctx)
	if err := errors.Join(t.gather(), context.Cause(ctx)); err != nil {
		return "", cmp.Or(context.Cause(ctx), err)
	}
	snap := t.Snapshot
	if id, err = s.save(ctx, &snap, t.previous, id); err != nil {
		return "", err
	}
	err = s.setLatest(id)
	if owner != "" {
		err = errors.Join(err, s.keep(owner, id))
	}
	if err == nil && wasTidy && owner != "" {
		_ = os.Remove(s.path(untidyFile))
	}
	clear(s.loaded)
	if s.latest != nil {
		s.loaded[s.latestID] = s.latest // the next comparison starts from it
	}
	s.latest = &snap
	s.latestID = id
	return id, err
}

func (t *taking) gather() error {
	if !t.hasSameIndex("") {
		go t.indexOf("") // git lists it while we walk
	}
	// Where .git points is for the session to change, and must not lead a later snapshot elsewhere.
	t.Outside = t.earlier.Outside
	if len(t.earlier.Entries) == 0 {
		t.Outside = t.outsideGitDir()
	}
	t.Entries = t.walk()
	if len(t.Entries) > 0 && t.Entries[0].Why != "" {
		return fmt.Errorf("cannot read %s: %s", t.Workspace, t.Entries[0].Why)
	}
	unseen := t.takeOver()
	t.readRepositories()
	t.markIgnored(unseen)
	t.markTwins()
	return t.copyWithinBudgets()
}

// takeOver fills in each entry from the previous snapshot, as far as that still holds.
// It returns the entries whose paths that one did not have.
func (t *taking) takeOver() (unseen []*Entry) {
	var changed []*Entry
	trustsStamps := !hidesMappedWrites(t.Workspace)
	olds := t.previous.Entries
	for i := range t.Entries {
		e := &t.Entries[i]
		for len(olds) > 0 && olds[0].Path != e.Path && comparePaths(olds[0].Path, e.Path) < 0 {
			olds = olds[1:]
		}
		e.Unsettled = !trustsStamps || !e.isSettled(t.began)
		if len(olds) == 0 || olds[0].Path != e.Path {
			unseen = append(unseen, e)
			changed = append(changed, e)
			continue
		}
		old := &olds[0]
		olds = olds[1:]
		e.Ignored = old.Ignored
		if e.isContent() {
			e.Tracked = old.Tracked
		}
		if old.Stamp != e.Stamp || old.Unsettled {
			changed = append(changed, e)
			continue
		}
		e.Attributes = old.Attributes
		if e.isContent() {
			e.Held = old.Held
			e.Blob = old.Blob
		}
	}
	inParallel(len(changed), func(i int) {
		if e := changed[i]; t.ctx.Err() == nil && !e.Mode.isLink() {
			e.Attributes = attributesAt(t.absolute(e.Path))
		}
	})
	return unseen
}

// markTwins finds the files that are hard links to one another.
func (t *taking) markTwins() {
	first := map[Identity]string{}
	for i := range t.Entries {
		if e := &t.Entries[i]; e.Links > 1 && e.Mode.isFile() && !isGits(e.Path) {
			e.Twin = first[e.identity()]
			first[e.identity()] = cmp.Or(e.Twin, e.Path)
		}
	}
}

// budgetOf returns the budget that pays for a copy of a file.
func (t *taking) budgetOf(e *Entry, isRepository bool) *budget {
	isWorkedOn := isWithin(e.Path, t.workingPath) && t.at(t.workingPath).Ignored
	_, name := split(e.Path)
	switch {
	case t.needed[e.Path]:
		return neededBudget
	case isGits(e.Path) && name != "index":
		return ignoredBudget // the small files, which git cannot do without, come first in any budget
	case e.Ignored && !isWorkedOn:
		return ignoredBudget
	case isRepository:
		return workBudget
	}
	return folderBudget
}

// copyWithinBudgets copies the files that are not held yet, the smallest first. Those
// copied for an earlier snapshot count too, or the store would grow by a budget each time.
func (t *taking) copyWithinBudgets() error {
	var candidates, wanted []*Entry
	for i := range t.Entries {
		if e := &t.Entries[i]; e.isContent() && e.Held <= copied && e.Why == "" {
			candidates = append(candidates, e)
		}
	}
	slices.SortStableFunc(candidates, func(a, b *Entry) int { return cmp.Compare(a.Size, b.Size) })
	isRepository := t.repositoryOf("") != nil || t.earlier.repositoryOf("") != nil
	spent := map[*budget]budget{}
	for _, e := range candidates {
		limit := t.budgetOf(e, isRepository)
		sum := budget{files: spent[limit].files + 1, bytes: spent[limit].bytes + e.Size}
		spent[limit] = sum
		switch {
		case e.isHeld():
		case !e.Mode.isFile() && !e.Mode.isLink():
			e.Why = "it is a pipe or a device"
		case e.Size > MaxFile:
			e.Why = fmt.Sprintf("it is larger than %d MiB", MaxFile>>20)
		case sum.files > limit.files || sum.bytes > limit.bytes:
			e.Why = fmt.Sprintf("it is beyond the %d files and %d MiB that are held of %s", limit.files, limit.bytes>>20, limit.what)
		default:
			wanted = append(wanted, e)
		}
	}
	failures := make([]error, len(wanted))
	inParallel(len(wanted), func(i int) {
		if t.ctx.Err() == nil {
			failures[i] = t.copyEntry(wanted[i])
		}
	})
	return cmp.Or(failures...)
}

// copyEntry gives the entry a copy, or the reason why it has none. The error is the store's.
func (t *taking) copyEntry(e *Entry) error {
	if e.Mode&toReadFile == 0 && t.isFollowed(e.Path) {
		t.opened.grant(e.Path, toReadFile)
	}
	dir, name, err := openParent(t.Workspace, e.Path)
	if err != nil {
		e.Why = disk.Cause(err)
		return nil
	}
	defer dir.Close()
	if e.Mode.isLink() {
		target := make([]byte, unix.PathMax)
		n, _ := unix.Readlinkat(dir.fd(), name, target)
		e.Blob, err = t.putBlob(t.ctx, strings.NewReader(string(target[:max(n, 0)])), e.Size, t.idLengthFor(e.Path))
		return e.noteCopy(err)
	}
	f, err := dir.open(name, unix.O_RDONLY)
	if err != nil {
		e.Why = disk.Cause(err)
		return nil
	}
	defer f.Close()
	// A write through a mapping that is already dirty changes no time.
	e.Unsettled = e.Unsettled || hasWriter(f)
	e.Blob, err = t.putBlob(t.ctx, f, e.Size, t.idLengthFor(e.Path))
	// A log that grows has been copied as it was. Any other file may have been torn.
	if after, _ := dir.stamp(name); err == nil && !after.isUntouched(e.Stamp) {
		hasGrown := after.identity() == e.identity() && after.Size > e.Size
		if !hasGrown || newDatabases(&t.Snapshot).of(e.Path) != "" {
			err = errChanging
		}
	}
	return e.noteCopy(err)
}

func (e *Entry) noteCopy(err error) error {
	if errors.Is(err, errChanging) {
		e.Blob = ""
		e.Why = err.Error()
		return nil
	}
	e.Held = copied
	return err
}

// idLengthFor picks git's hash for a file so that its ids can be compared: that of its earlier id, or of its repository's.
func (t *taking) idLengthFor(path string) int {
	if old := t.earlier.at(path); old.Held == copied || old.Held == inGit {
		return len(old.Blob)
	}
	length := 0
	for _, r := range t.Repositories {
		if isWithin(path, r.Tree) {
			length = r.IDLength
		}
	}
	return length
}
