package held

import (
	"cmp"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/agentrun/agentrun/internal/history/gitrepo"
	"github.com/agentrun/agentrun/internal/sandbox/mounts"
)

const (
	// MaxFolders bounds the folders that are watched.
	MaxFolders = 50_000
	// writeTakes is how long a writer that keeps a guarded file open is given to finish.
	writeTakes = 50 * time.Millisecond
	// emptyFor is how long a new one may stay empty, as on a busy machine.
	emptyFor = time.Second
	// gatherFor is how long events may collect, so that a build's every write does not wake the guard.
	gatherFor = time.Millisecond
	// lookEvery is how often all is searched, where the kernel will watch no more folders.
	lookEvery = time.Second
)

// Config is what a [Guard] is given.
type Config struct {
	Names
	Store Store
	// Session is a folder of the session's own, for its shadows.
	Session string
	// Cover mounts a file in the view, once that has been built; nil where there are no mounts.
	Cover func(mounts.Cover) error
	// View returns the path of the view's root; nil where there are no mounts.
	View func() string
	// SeesAll says that the session can write only by calls that the guard answers. What else changes is then the user's.
	SeesAll bool
	// Nests is for a view in which a further sandbox starts. That fails on a mounted link, and
	// makes empty files to mount on.
	Nests bool
	// HasFurtherMounts says that tools have mount namespaces of their own, which a later Cover does not reach.
	HasFurtherMounts bool
	// Socket, unless it is nil, is told of each unix socket in the view's Roots: when it is first seen, and at each Sync.
	Socket func(path string)
	// Held is told of each path that is held back, and Abort of a reason why the session cannot go on.
	Held  func(Change)
	Abort func(why string)
}

// Guard holds back one session's changes. Once started, it is safe for concurrent use.
type Guard struct {
	Config
	// Layout has the mounts of the shadows.
	Layout mounts.Layout

	mu      sync.Mutex
	git     gitrepo.Git
	shadows []*Shadow
	// accepted has the guarded files that have no shadow, as they may be. wasThere has all that the launch found.
	accepted map[string]Version
	wasThere map[string]bool
	// known has the key of each file that the launch found: its name and its contents.
	known      map[string]bool
	knownNames map[string]bool

	// These two are for [Guard.Minds], which cannot wait for the lock.
	hasDrafts    atomic.Bool
	currentNames atomic.Pointer[Names]
	// drafts are by their files. wanted has the latest version of a path that was held back and is not shown.
	drafts map[string]*draft
	wanted map[string]Version
	// removed has the files that the session takes to be gone.
	removed map[string]bool
	// passed has the guarded paths, and the folders with such, on which a call of the session's was let through.
	passed map[string]bool

	began   time.Time
	watcher *watcher // nil if there is none
	// watched and skipped are folders.
	watched, skipped map[string]bool
	// isBlind says that some folder is not watched, and isLearning that what is found is the user's own.
	isBlind, isLearning bool
	// skips says that a folder was left out for being a tool's own, and indexChanged that git may since have been sent there.
	skips, indexChanged bool
	// unsettled has the paths that may be in the middle of a change.
	unsettled map[string]bool
	later     *time.Timer
	isClosed  bool

	riskyDefinition string
	sockets         map[string]bool

	held     map[string]Change // by id
	failures []error
}

// event is a change to a path.
type event struct {
	path     string
	isFolder bool
	// isWritten says that its writer has finished, and isNew that the name has just been given.
	isWritten, isNew bool
}

// New returns a Guard that minds nothing yet. The caller calls [Guard.Survey], may add shadows of its own, and then calls [Guard.Start].
func New(c Config) (*Guard, error) {
	g := &Guard{
		Config: c, accepted: map[string]Version{}, wasThere: map[string]bool{}, known: map[string]bool{},
		watched: map[string]bool{}, unsettled: map[string]bool{}, held: map[string]Change{},
		knownNames: map[string]bool{}, drafts: map[string]*draft{}, wanted: map[string]Version{}, removed: map[string]bool{},
		passed: map[string]bool{}, skipped: map[string]bool{}, sockets: map[string]bool{}, began: time.Now(),
	}
	if err := os.MkdirAll(CopiesIn(c.Session), 0o700); err != nil {
		return nil, err
	}
	if len(c.Loaded) > 0 {
		if err := os.Mkdir(SealedIn(c.Session), 0o700); err != nil {
			return nil, err
		}
	}
	return g, nil
}

// Survey finds what is guarded.
func (g *Guard) Survey() error {
	if len(g.Roots) == 0 {
		return nil
	}
	g.git = gitrepo.Find(os.Environ(), g.Roots[0])
	g.watcher, _ = newWatcher()
	g.isLearning = true
	for _, root := range g.Roots {
		g.search(root)
	}
	// A link that is found adds its target.
	for i := 0; i < len(g.Paths); i++ {
		if path := g.Paths[i]; g.fromRoot(path) != "" && g.shadowOf(path) == nil {
			g.visit(path, read(path).Mode.IsDir())
		}
	}
	g.isLearning = false
	return cmp.Or(g.failures...)
}

// Start begins to watch. The view has been built.
func (g *Guard) Start() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.saveManifest()
	g.currentNames.Store(new(g.Names))
	g.noteSocketsAgain()
	g.lookLater()
	if g.watcher == nil {
		return
	}
	go func() {
		for g.watcher.wait() && g.locked(g.takeEvents) {
			if !g.hasDrafts.Load() {
				time.Sleep(gatherFor)
			}
		}
	}()
}

// locked does some work, unless the guard is closed, and reports whether it did.
func (g *Guard) locked(work func()) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	if !g.isClosed {
		work()
	}
	return !g.isClosed
}

// Sync deals with all that has been written so far.
func (g *Guard) Sync() { g.locked(g.sync) }

func (g *Guard) sync() {
	g.takeEvents()
	for _, d := range g.drafts {
		g.settleDraft(d)
	}
	g.noteSocketsAgain()
	g.holdRemovals()
	g.settleAll()
	for path := range g.unsettled {
		g.check(path, true)
	}
	for path := range g.accepted {
		g.check(path, true)
	}
	for _, s := range g.shadows {
		g.lookInto(s)
	}
}

// Close takes the last look, when nothing of the session runs any more. An error means that
// something could not be kept, and so is still in the session's folder.
func (g *Guard) Close() error {
	g.locked(func() {
		g.Cover = nil
		g.sync()
		g.concludeShadows()
		for path, v := range g.accepted {
			if g.Nests && v.isEmptyFile() && !g.wasThere[path] {
				_ = write(path, Version{}) // left behind, it would hide a file of that name further up
			}
		}
		g.isClosed = true
		if g.watcher != nil {
			g.watcher.close()
		}
	})
	return errors.Join(g.failures...)
}

// Hold holds back a change that the caller has found.
func (g *Guard) Hold(path string, base, wanted Version) {
	g.locked(func() { _ = g.hold(g.Session+" "+path, path, "", base, wanted) }) // Close reports a failure
}

// Changes returns what the session has had held back so far, by path.
func (g *Guard) Changes() []Change {
	g.mu.Lock()
	defer g.mu.Unlock()
	return slices.SortedFunc(maps.Values(g.held), func(a, b Change) int { return strings.Compare(a.Path, b.Path) })
}

func (g *Guard) takeEvents() {
	var events []event
	isWhole := true
	if g.watcher != nil {
		events, isWhole = g.watcher.take()
	}
	g.followMoves()
	g.noteSockets(events)
	if !isWhole {
		g.searchAll()
	}
	for _, e := range events {
		switch {
		case filepath.Dir(e.path) == CopiesIn(g.Session):
			if e.isWritten {
				g.closeDraft(e.path)
			}
		case e.isFolder:
			g.visit(e.path, true)
		case filepath.Base(e.path) == "index" && g.inGit(e.path) != nil:
			g.indexChanged = g.skips
		case e.isNew && g.isBareHead(e.path):
			g.search(filepath.Dir(e.path))
		case !g.Guards(e.path):
		case e.isWritten || g.shadowOf(e.path) != nil:
			g.check(e.path, false)
		default:
			g.unsettled[e.path] = true
		}
	}
	g.lookLater()
}

// lookLater sets the timer for what no event will tell.
func (g *Guard) lookLater() {
	wait := writeTakes
	hasWork := len(g.unsettled) > 0 || g.indexChanged
	if g.later != nil || (!hasWork && !g.isBlind) {
		return
	}
	if !hasWork {
		wait = lookEvery
	}
	g.later = time.AfterFunc(wait, func() {
		g.locked(func() {
			g.later = nil
			g.settleAll()
			g.lookLater()
		})
	})
}

func (g *Guard) settleAll() {
	for path := range maps.Clone(g.unsettled) {
		g.check(path, false)
	}
	if g.isBlind {
		g.searchAll()
	}
	if !g.indexChanged {
		return
	}
	g.indexChanged = false
	for _, root := range slices.DeleteFunc(slices.Clone(g.Roots), isGitRoot) {
		for _, dir := range g.linkedRepositories(root) {
			g.search(dir)
		}
	}
}

func (g *Guard) searchAll() {
	for _, root := range g.Roots {
		g.search(root)
	}
}
