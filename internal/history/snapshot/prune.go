package snapshot

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/agentrun/agentrun/internal/disk"
	"github.com/agentrun/agentrun/internal/state"
)

// Retention says how much is kept.
type Retention struct {
	// Age is how long a session's snapshots outlast its latest one.
	Age time.Duration
	// Bytes bounds all the stores together.
	Bytes int64
}

// DefaultRetention is the one in use.
var DefaultRetention = Retention{Age: 30 * 24 * time.Hour, Bytes: 5 << 30}

// Stores returns every store in the state folder. One of version 1 does not know its Workspace.
func Stores(dir state.Dir, env []string) (stores []*Store) {
	entries, _ := os.ReadDir(dir.Path(state.Snapshots))
	for _, entry := range entries {
		if entry.IsDir() {
			s := Open(dir, dir.Path(state.Snapshots), env)
			s.folder = dir.Path(state.Snapshots, entry.Name())
			workspace, _ := os.ReadFile(s.path(workspaceFile))
			s.Workspace = string(workspace)
			stores = append(stores, s)
		}
	}
	return stores
}

// Key is the name of the store's folder.
func (s *Store) Key() string { return filepath.Base(s.folder) }

// Owner is a session that has snapshots in a store.
type Owner struct {
	Session string
	// Last is the time of its latest.
	Last time.Time
}

// Owners returns the oldest first.
func (s *Store) Owners() (owners []Owner) {
	entries, _ := os.ReadDir(s.path(keptFolder))
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil {
			owners = append(owners, Owner{entry.Name(), info.ModTime()})
		}
	}
	slices.SortFunc(owners, func(a, b Owner) int { return a.Last.Compare(b.Last) })
	return owners
}

// Size returns the bytes that the store alone takes, and those that it shares with a repository by hard links.
func (s *Store) Size(ctx context.Context) (own, shared int64) { return s.sizeOf(ctx, "") }

func (s *Store) sizeOf(ctx context.Context, part string) (own, shared int64) {
	s.eachFile(ctx, part, func(_ string, info fs.FileInfo) {
		if info.Sys().(*syscall.Stat_t).Nlink > 1 {
			shared += info.Size()
		} else {
			own += info.Size()
		}
	})
	return own, shared
}

// Contents is what a store holds.
type Contents struct {
	Owners int
	// Latest is the time of the latest snapshot.
	Latest time.Time
	// Bytes and SharedBytes are as from [Store.Size].
	Bytes, SharedBytes int64
	// Changed is the time of the store's folder, in nanoseconds. Whoever gives up its lock sets that.
	Changed int64
}

// Measure returns the Contents. The index spares it the parts that grow with each session, while
// those are unchanged. git's objects are always looked at, since git may drop its links at any time.
func (s *Store) Measure(ctx context.Context, index *state.Index[Contents]) Contents {
	// settled is longer than a tick of the clock by which files get their times.
	const settled = 50 * time.Millisecond
	remembered := []string{blobsFolder, filepath.Dir(keptFolder)}
	info, err := os.Stat(s.folder)
	if err != nil {
		return Contents{}
	}
	isAtRest := time.Since(info.ModTime()) > settled
	c, _ := index.Get(s.Key())
	add := func(part string) {
		own, shared := s.sizeOf(ctx, part)
		c.Bytes += own
		c.SharedBytes += shared
	}
	if !isAtRest || c.Changed != info.ModTime().UnixNano() {
		c = Contents{Changed: info.ModTime().UnixNano()}
		for _, owner := range s.Owners() {
			c.Owners++
			c.Latest = owner.Last
		}
		for _, part := range remembered {
			add(part)
		}
		if isAtRest && ctx.Err() == nil {
			index.Put(s.Key(), c, c.Owners)
		}
	}
	parts, _ := os.ReadDir(s.folder)
	for _, part := range parts {
		if !slices.Contains(remembered, part.Name()) {
			add(part.Name())
		}
	}
	return c
}

// eachFile calls do with the files in a part of the store, or with "" in all of it, until ctx ends.
func (s *Store) eachFile(ctx context.Context, part string, do func(name string, info fs.FileInfo)) {
	_ = filepath.WalkDir(filepath.Join(s.folder, part), func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return nil
		}
		if info, err := entry.Info(); err == nil {
			do(strings.TrimPrefix(path, s.folder+"/"), info)
		}
		return ctx.Err()
	})
}

// Forget removes the store.
func (s *Store) Forget(ctx context.Context) error {
	unlock, err := s.lock(ctx)
	if err != nil {
		return err
	}
	defer unlock()
	return os.RemoveAll(s.folder)
}

// Prune removes what no snapshot needs, and the snapshots of sessions that are too old. Then, while the stores are
// too large, it removes the oldest from the largest. It spares the sessions for which isLive is true.
func Prune(ctx context.Context, dir state.Dir, env []string, keep Retention, isLive func(owner string) bool) (err error) {
	past := func(s *Store) []Owner {
		return slices.DeleteFunc(s.Owners(), func(o Owner) bool { return isLive(o.Session) })
	}
	stores := Stores(dir, env)
	sizes := map[*Store]int64{}
	var total int64
	for _, s := range stores {
		old := slices.DeleteFunc(past(s), func(o Owner) bool { return time.Since(o.Last) < keep.Age })
		if len(old) > 0 || len(s.Owners()) == 0 || disk.Exists(s.path(untidyFile)) {
			err = errors.Join(err, s.release(ctx, old))
		}
		if ctx.Err() != nil {
			return err
		}
		sizes[s], _ = s.Size(ctx)
		total += sizes[s]
	}
	for err == nil && total > keep.Bytes {
		stores = slices.DeleteFunc(stores, func(s *Store) bool { return len(past(s)) == 0 })
		if len(stores) == 0 {
			break
		}
		largest := slices.MaxFunc(stores, func(a, b *Store) int { return cmp.Compare(sizes[a], sizes[b]) })
		owners := past(largest)
		err = largest.release(ctx, owners[:(len(owners)+3)/4]) // each round reads all the snapshots that stay
		total -= sizes[largest]
		sizes[largest], _ = largest.Size(ctx)
		total += sizes[largest]
	}
	return err
}

// release removes the snapshots of these owners, and every file that no other needs.
func (s *Store) release(ctx context.Context, owners []Owner) error {
	unlock, err := s.lock(ctx)
	if err != nil {
		return err
	}
	defer unlock()
	_ = os.WriteFile(s.path(untidyFile), nil, 0o600) // a full disk may refuse it
	for _, o := range owners {
		if ctx.Err() == nil {
			err = errors.Join(err, os.RemoveAll(s.path(keptFolder+"/"+o.Session)))
		}
	}
	isEmpty := len(s.Owners()) == 0
	if isEmpty { // no later snapshot must build on what is about to go
		_ = os.Remove(s.path(latestFile))
	}
	needed, hasVersion1 := s.neededFiles(ctx)
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	s.eachFile(ctx, "", func(name string, info fs.FileInfo) {
		// Which packs the snapshots of version 1 need, only git knows.
		isOfVersion1 := hasVersion1 && strings.HasPrefix(name, "objects/pack/pack-")
		isObject := strings.Contains("/"+name, "/objects/") && !isOfVersion1
		isScratch := strings.HasPrefix(name, scratchFolder+"/")
		isData := strings.HasPrefix(name, blobsFolder+"/") || (isObject && !isScratch)
		// A diff uses the scratch folder without the lock.
		isAbandoned := isScratch && (strings.Count(name, "/") == 1 || time.Since(info.ModTime()) > time.Hour)
		if (isData && !needed[name]) || isAbandoned {
			_ = os.Remove(s.path(name))
		}
	})
	switch {
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case isEmpty:
		return os.RemoveAll(s.folder)
	}
	return errors.Join(err, os.Remove(s.path(untidyFile)))
}

// neededFiles returns the names of the files that the kept snapshots need. What cannot be read needs none.
func (s *Store) neededFiles(ctx context.Context) (needed map[string]bool, hasVersion1 bool) {
	needed = map[string]bool{}
	seen := map[string]bool{"": true}
	need := func(id string) {
		if seen[id] {
			return
		}
		seen[id] = true
		_, names := s.partsOf(id)
		for _, name := range append(names, blobName(id)+partsSuffix) {
			needed[name] = true
		}
	}
	kept, _ := fs.Glob(os.DirFS(s.path(keptFolder)), "*/*")
	for _, path := range kept {
		id := ID(filepath.Base(path))
		hasVersion1 = hasVersion1 || id.isVersion1()
		if id.isVersion1() || seen[string(id)] || ctx.Err() != nil {
			continue
		}
		need(string(id))
		var snap Snapshot
		_ = s.readGob(string(id), &snap)
		for _, page := range snap.Pages {
			var entries []Entry
			if !seen[page.Blob] && ctx.Err() == nil {
				_ = s.readGob(page.Blob, &entries)
			}
			need(page.Blob)
			snap.Entries = append(snap.Entries, entries...)
		}
		for _, e := range snap.Entries {
			if e.Held == copied {
				need(e.Blob)
			}
		}
		for _, name := range snap.objectFiles() {
			needed[name] = true
		}
	}
	return needed, hasVersion1
}
