// Package snapshot keeps copies of a workspace's files, compares them, and puts files back.
//
// Each workspace has a store: a git directory of agentrun's own, in the state folder. A
// snapshot is a commit there with no parent. Its tree has the workspace under files/, and
// beside that a file, extras, with what git cannot hold (see [Extras]).
//
// The git program lists the files and stores them. It never has the user's repository as
// its own, so it reads none of that configuration and runs no hook, filter or monitor.
// This package itself reads and writes the workspace, and follows no link there.
package snapshot

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/agentrun/agentrun/internal/history/gitrepo"
	"github.com/agentrun/agentrun/internal/state"
)

// The limits of a snapshot.
const (
	// MaxFile is the size above which a file is skipped.
	MaxFile = 256 << 20
	// TimeLimit bounds one snapshot.
	TimeLimit = 5 * time.Minute
)

// quota is the most that a workspace may hold, apart from what is ignored or skipped.
type quota struct {
	what    string
	files   int
	bytes   int64
	listing time.Duration // the time to list the files in
}

// Only a first snapshot is held to folderQuota. Otherwise a session that removed .git, or filled
// a folder, could not be undone.
var (
	repositoryQuota = quota{"a repository", 500_000, 4 << 30, TimeLimit}
	folderQuota     = quota{"a folder that is no repository", 20_000, 512 << 20, 20 * time.Second}
)

func (q quota) exceeded() error {
	return fmt.Errorf("the workspace is over the limit for %s, which is %d files and %d MiB; name what need not be kept in a .gitignore", q.what, q.files, q.bytes>>20)
}

// ID names a snapshot: it is the id of its commit.
type ID string

// Store holds one workspace's snapshots. It is not safe for concurrent use, but any
// number of Stores, in any processes, may share a workspace.
type Store struct {
	Workspace string
	stateDir  state.Dir
	git       git
	// latest is the snapshot that this Store took last; nil before the first.
	latest *cache
	// ignored has the path of all that this Store has seen and left out.
	ignored map[identity]string
	// tracked has the files of each index that this Store has had git list, by its path.
	tracked map[string]trackedFiles
}

// Open returns a workspace's store, which need not exist yet. env is the user's environment.
func Open(dir state.Dir, workspace string, env []string) *Store {
	store := dir.Path(state.Snapshots, state.Key(workspace))
	return &Store{Workspace: workspace, stateDir: dir, git: newGit(store, workspace, env), ignored: map[identity]string{}, tracked: map[string]trackedFiles{}}
}

// Take takes a snapshot, and keeps it for owner, a session's id, until that is pruned. With
// no owner it lasts only until the next. A file that this Store has held before is held
// again even if git has come to ignore it, or its owner can no longer read it.
func (s *Store) Take(ctx context.Context, owner string) (ID, error) {
	if s.latest != nil {
		return s.take(ctx, owner, s.latest.paths(), repositoryQuota)
	}
	if gitrepo.Open(s.Workspace).Dir == "" {
		return s.take(ctx, owner, nil, folderQuota)
	}
	return s.take(ctx, owner, nil, repositoryQuota)
}

// TakeAfter is Take for a Store that did not take the earlier snapshot: it holds again all that that one does.
func (s *Store) TakeAfter(ctx context.Context, owner string, earlier ID) (ID, error) {
	held, err := s.read(ctx, earlier)
	if err != nil {
		return "", err
	}
	return s.take(ctx, owner, slices.Collect(maps.Keys(held.entries)), repositoryQuota)
}

// take also holds the files at the paths in follow, ignored or not.
func (s *Store) take(ctx context.Context, owner string, follow []string, limit quota) (ID, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, TimeLimit, fmt.Errorf("it took more than %v", TimeLimit))
	defer cancel()
	if _, err := s.stateDir.Ensure(state.Snapshots, filepath.Base(s.git.dir)); err != nil {
		return "", err
	}
	unlock, err := s.git.lock(ctx)
	if err != nil {
		return "", err
	}
	defer unlock()
	if err := s.git.create(); err != nil {
		return "", err
	}
	opened := newAccess(s.Workspace)
	defer opened.revoke()
	found, err := s.scanOpening(ctx, follow, limit, opened)
	if err != nil {
		return "", err
	}
	previous := s.previous()
	next, err := s.store(ctx, found, previous)
	if err != nil {
		return "", err
	}
	if owner != "" {
		err = s.git.setRef(keptRefs+"/"+owner+"/"+string(next.Commit), next.Commit)
	}
	if next != previous {
		err = errors.Join(err, s.git.setRef(latestRef, next.Commit), next.save(s.git.path(cacheFile)))
	}
	s.latest = next
	return next.Commit, err
}

// LatestExtras returns those of the snapshot that this Store took last, which the caller must not change.
func (s *Store) LatestExtras() Extras { return s.latest.Extras }

// previous returns the store's latest snapshot, which is empty if there is none.
func (s *Store) previous() *cache {
	latest, _ := os.ReadFile(s.git.path(latestRef))
	if s.latest != nil && string(latest) == string(s.latest.Commit)+"\n" {
		return s.latest
	}
	if stored := loadCache(s.git.path(cacheFile)); string(latest) == string(stored.Commit)+"\n" {
		return stored
	}
	return &cache{}
}
