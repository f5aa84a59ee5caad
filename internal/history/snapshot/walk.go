package snapshot

import (
	"cmp"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/agentrun/agentrun/internal/disk"
)

// A walk enters no more folders that git does not track once it has seen this many
// entries below one folder of the workspace, or in all.
var maxBelowOne, maxInAll int64 = 200_000, 1_000_000

// maxWalkers exceeds the number of processors at work, so that one which finishes a small folder finds the next one waiting.
const maxWalkers = 16

// Why a folder is not entered.
const (
	whyRebuilt = "a tool can build it anew"
	whyTooMany = "it is among too many files to look at"
)

// rebuiltNames are those of folders that a tool fills, and rebuiltMarks those of entries that show a folder to be one.
var (
	rebuiltNames = []string{
		"node_modules", "bower_components", ".pnpm-store", ".next", ".nuxt", ".svelte-kit", ".turbo", ".parcel-cache", ".angular",
		"__pycache__", ".tox", ".nox", ".mypy_cache", ".pytest_cache", ".ruff_cache",
		".gradle", ".dart_tool", ".zig-cache", ".stack-work", "dist-newstyle", "DerivedData",
	}
	rebuiltMarks = []string{"CACHEDIR.TAG", "pyvenv.cfg", "conda-meta", "CMakeCache.txt"}
)

// listing is what is in one folder. inner has the listing of each entry that is a folder and was entered.
type listing struct {
	entries []Entry
	inner   []*listing
}

// walk returns all that is in the workspace, and in its git directory if that is elsewhere.
// Of each entry it has only the path, the stamp and why it cannot be held.
func (t *taking) walk() []Entry {
	workspace := Entry{Stamp: t.stampOfRoot("")}
	if !workspace.Mode.IsFolder() {
		return nil
	}
	read := func(root *Entry) *listing {
		return t.readFolder(root, func() (folder, error) { return openFolder(t.Workspace, root.Path, false) }, nil)
	}
	inside := read(&workspace)
	outside := &listing{}
	if stamp := t.stampOfRoot(t.Outside); t.Outside != "" && stamp.Mode.IsFolder() {
		outside.entries = []Entry{{Path: t.Outside, Stamp: stamp}}
		outside.inner = []*listing{read(&outside.entries[0])}
	}
	t.walkers.Wait()
	all := append(make([]Entry, 0, t.entriesSeen.Load()+2), workspace)
	return inside.appendTo(outside.appendTo(all))
}

func (t *taking) stampOfRoot(path string) Stamp {
	dir, name, err := openParent("/", t.absolute(path))
	if err != nil { // the folder above it may be one that can only be passed through
		return stampAt(t.absolute(path), "")
	}
	defer dir.Close()
	stamp, _ := dir.stamp(name)
	return stamp
}

func (l *listing) appendTo(all []Entry) []Entry {
	for i := 0; l != nil && i < len(l.entries); i++ {
		all = l.inner[i].appendTo(append(all, l.entries[i]))
	}
	return all
}

// readFolder lists a folder, or else gives its entry the reason why not. What is below it is whole
// only once the walkers are done. count has the entries below the same folder of the workspace.
func (t *taking) readFolder(e *Entry, open func() (folder, error), count *atomic.Int64) *listing {
	if t.ctx.Err() != nil {
		return nil
	}
	if e.Mode&toReadFolder != toReadFolder && t.isFollowed(e.Path) {
		t.opened.grant(e.Path, toReadFolder)
	}
	_, name := split(e.Path)
	hasSeenEnough := t.entriesSeen.Load() > maxInAll || (count != nil && count.Load() > maxBelowOne)
	if hasSeenEnough && !isGits(e.Path) && !t.isTrackedFolder(e) {
		e.Why = whyTooMany
		return nil
	}
	if slices.Contains(rebuiltNames, name) && t.mayLeaveOut(e) {
		e.Why = whyRebuilt
		return nil
	}
	dir, err := open()
	if err != nil {
		e.Why = disk.Cause(err)
		return nil
	}
	names, err := dir.Readdirnames(0)
	isMarked := slices.ContainsFunc(names, func(name string) bool { return slices.Contains(rebuiltMarks, name) })
	switch {
	case err != nil:
		e.Why = disk.Cause(err)
	case isMarked && t.mayLeaveOut(e):
		e.Why = whyRebuilt
	default:
		e.Held = copied
		return t.readEntries(dir, e.Path, names, count)
	}
	_ = dir.Close()
	return nil
}

// readEntries lists an open folder, and closes it. If a walker is free, that does the work.
func (t *taking) readEntries(dir folder, path string, names []string, count *atomic.Int64) *listing {
	l := &listing{}
	t.entriesSeen.Add(int64(len(names)))
	if count != nil {
		count.Add(int64(len(names)))
	}
	read := func() {
		defer dir.Close()
		l.entries = t.stampEach(dir, path, names)
		l.inner = make([]*listing, len(l.entries))
		for i := range l.entries {
			if e := &l.entries[i]; e.Mode.IsFolder() {
				_, name := split(e.Path)
				l.inner[i] = t.readFolder(e, func() (folder, error) { return dir.enter(name) }, cmp.Or(count, new(atomic.Int64)))
			}
		}
	}
	select {
	case t.busyWalkers <- struct{}{}:
		t.walkers.Go(func() {
			read()
			<-t.busyWalkers
		})
	default:
		read()
	}
	return l
}

func (t *taking) stampEach(dir folder, path string, names []string) []Entry {
	slices.Sort(names)
	entries := make([]Entry, 0, len(names))
	for _, name := range names {
		e := Entry{Path: join(path, name)}
		var err error
		e.Stamp, err = dir.stamp(name)
		isOurs := name == unfinishedName || e.Path == t.ownPath
		switch {
		case isOurs, disk.IsMissing(err), e.Mode.kind() == unix.S_IFSOCK: // a socket is nothing without its server
			continue
		case err != nil:
			e.Why = disk.Cause(err)
		}
		entries = append(entries, e)
	}
	return entries
}

// mayLeaveOut reports whether a folder that looks rebuilt can go unread.
func (t *taking) mayLeaveOut(e *Entry) bool {
	isNeeded := isWithin(t.workingPath, e.Path) || isGits(e.Path)
	return !isNeeded && !t.earlier.at(e.Path).isHeld() && !t.isTrackedFolder(e)
}

// isFollowed reports whether a path has been held, so that it is opened if it has been closed to its owner.
func (t *taking) isFollowed(path string) bool {
	return t.earlier.at(path).isHeld() || t.needed[path]
}

// pathOf returns the path that a snapshot has for a file: relative if that is in the workspace.
func (s *Store) pathOf(file string) string {
	file = disk.Physical(file)
	if file == s.Workspace {
		return ""
	}
	return strings.TrimPrefix(file, s.Workspace+"/")
}

// workers is how many goroutines read the disk at one time.
func workers() int { return min(runtime.GOMAXPROCS(0), 4) }

// inParallel calls do with each number below count.
func inParallel(count int, do func(i int)) {
	batch := int64(1 + count/256)
	var next atomic.Int64
	var group sync.WaitGroup
	for range workers() {
		group.Go(func() {
			for end := next.Add(batch); end-batch < int64(count); end = next.Add(batch) {
				for i := end - batch; i < min(end, int64(count)); i++ {
					do(int(i))
				}
			}
		})
	}
	group.Wait()
}
