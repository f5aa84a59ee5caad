package snapshot

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/agentrun/agentrun/internal/disk"
	"github.com/agentrun/agentrun/internal/history/gitrepo"
	"github.com/agentrun/agentrun/internal/state"
)

// The names in a store. It is also a git directory, whose objects are hard links to the workspace's.
const (
	// sha256Folder is a second git directory, for the objects of repositories that use SHA-256.
	sha256Folder = "sha256"
	blobsFolder  = "blobs"
	// keptFolder has a folder for each owner, with a file named after each of its snapshots.
	keptFolder = "refs/kept"
	// latestFile names the snapshot that the next one builds on.
	latestFile    = "latest"
	workspaceFile = "workspace"
	// untidyFile says that the store may have files which no kept snapshot needs.
	untidyFile = "untidy"
	// scratchFolder holds unfinished files.
	scratchFolder = "scratch"
)

const lockPause = 10 * time.Millisecond

// Store holds one workspace's snapshots. It is not safe for concurrent use.
// Any number of Stores, in any processes, may share a workspace.
type Store struct {
	// Workspace is where the files are. It can be set to the new place of one that has been moved.
	Workspace string
	// Dir is the working directory, within the workspace. What is in it is held even if git ignores it all.
	Dir string

	stateDir state.Dir
	folder   string
	git      gitrepo.Git
	// latest is the snapshot that this Store took last, as latestID; nil before the first.
	latest   *Snapshot
	latestID ID
	// loaded has the snapshots that were read last, since one span ends where the next begins.
	loaded map[ID]*Snapshot

	entriesSeen, bytesCopied atomic.Int64
}

// Open returns a workspace's store, which need not exist yet. env is the user's environment.
func Open(dir state.Dir, workspace string, env []string) *Store {
	return &Store{
		Workspace: workspace, stateDir: dir, folder: dir.Path(state.Snapshots, state.Key(workspace)),
		git: gitrepo.Find(env, workspace), loaded: map[ID]*Snapshot{},
	}
}

func (s *Store) path(name string) string { return filepath.Join(s.folder, name) }

// absolute returns the full path of an entry.
func (s *Store) absolute(path string) string { return disk.Absolute(s.Workspace, path) }

// IsNew reports whether the next snapshot has no earlier one to build on.
func (s *Store) IsNew() bool { return !disk.Exists(s.path(latestFile)) }

type progressKey struct{}

// WithProgress returns a context under which a snapshot that takes over a second has show say how far it has come, and "" when it is over.
func WithProgress(ctx context.Context, show func(line string)) context.Context {
	return context.WithValue(ctx, progressKey{}, show)
}

// showProgress does what [WithProgress] asks for, until stop is called.
func (s *Store) showProgress(ctx context.Context) (stop func()) {
	show, isWanted := ctx.Value(progressKey{}).(func(string))
	if !isWanted {
		return func() {}
	}
	done := make(chan struct{})
	var showing sync.WaitGroup
	showing.Go(func() {
		for pause := time.Second; ; pause = time.Second / 2 {
			select {
			case <-time.After(pause):
				show(fmt.Sprintf("taking a snapshot for undo: %d files seen, %d MiB copied; Ctrl-C stops it", s.entriesSeen.Load(), s.bytesCopied.Load()>>20))
			case <-done:
				show("")
				return
			}
		}
	})
	return func() {
		close(done)
		showing.Wait()
	}
}

// IdentityOf returns that of a workspace; the zero Identity if it is not there.
func IdentityOf(workspace string) Identity { return stampAt(workspace, "").identity() }

// lock makes the store's folder, and waits until nobody else is changing what is in it.
func (s *Store) lock(ctx context.Context) (unlock func(), err error) {
	for {
		if _, err := s.stateDir.Ensure(state.Snapshots, filepath.Base(s.folder)); err != nil {
			return nil, err
		}
		f, err := os.Open(s.folder)
		if err != nil {
			return nil, err
		}
		err = disk.TryLock(f)
		held, _ := f.Stat()
		named, _ := os.Stat(s.folder) // whoever had the lock may have removed the store
		if err != syscall.EWOULDBLOCK && os.SameFile(held, named) {
			return func() {
				_ = os.Chtimes(s.folder, time.Time{}, time.Now()) // for [Store.Measure]
				_ = f.Close()
			}, nil
		}
		_ = f.Close()
		select {
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		case <-time.After(lockPause):
		}
	}
}

// prepare makes what a store must have, or mends that.
func (s *Store) prepare() error {
	return errors.Join(
		makeGitDir(s.folder, ""),
		os.MkdirAll(s.path(scratchFolder), 0o700),
		ensureText(s.path(workspaceFile), s.Workspace),
	)
}

// makeGitDir makes an empty git directory. format is its object format; "" for SHA-1.
func makeGitDir(dir, format string) error {
	config := "[core]\n\tbare = true\n"
	if format != "" {
		config += "\trepositoryformatversion = 1\n[extensions]\n\tobjectformat = " + format + "\n"
	}
	return errors.Join(
		os.MkdirAll(dir+"/objects/pack", 0o700),
		os.MkdirAll(dir+"/refs", 0o700),
		ensureText(dir+"/config", config),
		ensureText(dir+"/HEAD", "ref: refs/heads/none\n"),
	)
}

func ensureText(path, text string) error {
	if data, err := disk.ReadLimited(path, int64(len(text))); err == nil && string(data) == text {
		return nil
	}
	return disk.WriteFile(path, []byte(text))
}

// setLatest writes in place, since ext4 sends a file that replaces another to the disk at once.
// Its readers hold the lock, and take a damaged one for none.
func (s *Store) setLatest(id ID) error {
	f, err := os.OpenFile(s.path(latestFile), os.O_WRONLY|os.O_CREATE|syscall.O_NOFOLLOW|syscall.O_NONBLOCK, 0o600)
	if err != nil {
		return disk.WriteFile(s.path(latestFile), []byte(id))
	}
	_, err = f.WriteString(string(id))
	return errors.Join(err, f.Truncate(int64(len(id))), f.Close())
}

// gitDirFor returns the store's git directory for ids of this length, relative to the store.
func gitDirFor(idLength int) string {
	if idLength == 2*sha256.Size {
		return sha256Folder
	}
	return ""
}

// keep keeps a snapshot until its owner's are pruned.
func (s *Store) keep(owner string, id ID) error {
	dir := s.path(keptFolder + "/" + owner)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	return os.WriteFile(dir+"/"+string(id), []byte(id+"\n"), 0o600)
}

func (id ID) isVersion1() bool { return len(id) != 2*sha256.Size }

// Load reads a snapshot, which the caller must not change.
func (s *Store) Load(ctx context.Context, id ID) (snap *Snapshot, err error) {
	switch {
	case id == s.latestID:
		return s.latest, nil
	case s.loaded[id] != nil:
		return s.loaded[id], nil
	case id.isVersion1():
		snap, err = s.loadVersion1(ctx, id)
	default:
		snap, err = s.loadPages(id)
	}
	if err != nil {
		return nil, fmt.Errorf("a snapshot is no longer in the store, which is pruned by age and size, or is damaged: %w", err)
	}
	const mostLoaded = 4
	if len(s.loaded) == mostLoaded {
		clear(s.loaded)
	}
	s.loaded[id] = snap
	return snap, nil
}

// previous returns the snapshot to build on, less what the store has lost of it. That is how a damaged store heals.
// The id is "" unless the snapshot is whole.
func (s *Store) previous(ctx context.Context) (*Snapshot, ID) {
	text, _ := os.ReadFile(s.path(latestFile))
	id := ID(text)
	if id.isVersion1() {
		return &Snapshot{}, ""
	}
	snap, err := s.Load(ctx, id)
	if err != nil || slices.ContainsFunc(snap.Borrowed, func(name string) bool { return !disk.Exists(s.path(name)) }) {
		return &Snapshot{}, ""
	}
	var lost atomic.Bool
	inParallel(len(snap.Entries), func(i int) {
		if e := &snap.Entries[i]; e.Held != inGit && !s.has(*e) {
			lost.Store(true)
		}
	})
	isPageLost := slices.ContainsFunc(snap.Pages, func(p Page) bool { return !s.hasBlob(p.Blob) })
	if lost.Load() || isPageLost || !s.hasBlob(string(id)) {
		return &Snapshot{}, ""
	}
	return snap, id
}

// has reports whether the store's file for an entry, if it should have one, seems whole.
func (s *Store) has(e Entry) bool {
	switch {
	case e.Held == gitObject:
		info, err := os.Lstat(s.path(e.Blob))
		return err == nil && info.Size() == e.Size
	case e.Held == copied && e.Blob != "":
		return s.hasBlob(e.Blob)
	}
	return true
}

// objectFiles returns the names of those in the store that the snapshot needs.
func (s *Snapshot) objectFiles() []string {
	names := slices.Clone(s.Borrowed)
	for i := range s.Entries {
		if e := &s.Entries[i]; e.Held == gitObject {
			names = append(names, e.Blob)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// WasAt reports whether the snapshot is of the folder that is now at this path, or of none at all.
func (s *Snapshot) WasAt(folder string) bool {
	if len(s.Entries) == 0 || s.isVersion1 {
		return len(s.Entries) == 0 || disk.Exists(folder)
	}
	return s.Entries[0].identity() == IdentityOf(folder) || s.Resembles(folder)
}

// Trees returns the paths of the work trees within the workspace.
func (s *Snapshot) Trees() (paths []string) {
	for _, r := range s.Repositories {
		if r.Tree != "" {
			paths = append(paths, r.Tree)
		}
	}
	return paths
}

// Resembles reports whether a folder has nearly all of the snapshot's files, as one that was moved to another disk does.
func (s *Snapshot) Resembles(folder string) bool {
	const sample = 200
	var tried, found int
	for i := 0; i < len(s.Entries); i += 1 + len(s.Entries)/sample {
		if e := s.Entries[i]; e.isContent() && !isGits(e.Path) {
			tried++
			if disk.Exists(filepath.Join(folder, e.Path)) {
				found++
			}
		}
	}
	return found > 0 && found*10 >= tried*9
}
