package snapshot

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/agentrun/agentrun/internal/disk"
	"github.com/agentrun/agentrun/internal/history/gitrepo"
)

// The names in a snapshot's tree.
const (
	filesFolder = "files"
	extrasFile  = "extras"
)

// Extras is what a snapshot holds beside git's tree. It is stored as a gob, which unlike
// JSON keeps a name that is not UTF-8. Every key is a path within the workspace.
type Extras struct {
	// Modes has each held folder, and each file whose mode git cannot hold.
	Modes map[string]Mode
	// Unheld has what was there and is not held, because git ignores it or it is a socket
	// or the like. The value is true if that goes for all below it too.
	Unheld map[string]bool
	// Skipped has what should have been held and could not be, with the reason.
	Skipped map[string]string
	// Moved has each held file or folder that was ignored in another place, with that place.
	Moved map[string]string
	// Repositories has the branches of the workspace, as "", and of each repository in it.
	Repositories map[string]gitrepo.Branches
	Remarks      []string
}

func newExtras() Extras {
	return Extras{
		Modes: map[string]Mode{}, Unheld: map[string]bool{}, Skipped: map[string]string{}, Moved: map[string]string{},
		Repositories: map[string]gitrepo.Branches{},
	}
}

// isBlindTo reports whether something may have been at path that the snapshot does not hold.
func (e Extras) isBlindTo(path string) bool {
	if _, was := e.Unheld[path]; was {
		return true
	}
	for ; path != ""; path, _ = split(path) {
		if e.Unheld[path] || e.Skipped[path] != "" {
			return true
		}
	}
	return false
}

// originOf returns where path, or a folder above it, was while git ignored it; "" if it has not been moved from such a place.
func (e Extras) originOf(path string) string {
	for ; path != ""; path, _ = split(path) {
		if origin := e.Moved[path]; origin != "" {
			return origin
		}
	}
	return ""
}

// IgnoredAndGone returns, in order, what the snapshot left out and is no longer in the workspace, neither
// at the time of later nor now. What later knows to have been moved is not gone.
func (e Extras) IgnoredAndGone(later Extras, workspace string) (paths []string) {
	wasMoved := map[string]bool{}
	for _, origin := range later.Moved {
		wasMoved[origin] = true
	}
	for path, isWhole := range e.Unheld {
		if !isWhole || wasMoved[path] || later.isBlindTo(path) {
			continue
		}
		if _, err := os.Lstat(filepath.Join(workspace, path)); disk.IsMissing(err) {
			paths = append(paths, path)
		}
	}
	slices.Sort(paths)
	return paths
}

// Extras reads those of a snapshot.
func (s *Store) Extras(ctx context.Context, id ID) (e Extras, err error) {
	data, err := s.git.output(ctx, nil, "cat-file", "blob", string(id)+":"+extrasFile)
	if err != nil {
		return e, fmt.Errorf("the snapshot is no longer in the store, which is pruned by age and size: %w", err)
	}
	return e, decode(data, &e)
}
