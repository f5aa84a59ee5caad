package snapshot

import (
	"bytes"
	"context"
	"encoding/gob"
	"fmt"
	"maps"
	"slices"

	"github.com/agentrun/agentrun/internal/gitrepo"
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
	// Repositories has the branches of the workspace, as "", and of each repository in it.
	Repositories map[string]gitrepo.Branches
	Remarks      []string
}

func newExtras() Extras {
	return Extras{Modes: map[string]Mode{}, Unheld: map[string]bool{}, Skipped: map[string]string{}, Repositories: map[string]gitrepo.Branches{}}
}

func (e Extras) equal(other Extras) bool {
	return maps.Equal(e.Modes, other.Modes) && maps.Equal(e.Unheld, other.Unheld) && maps.Equal(e.Skipped, other.Skipped) &&
		maps.EqualFunc(e.Repositories, other.Repositories, maps.Equal) && slices.Equal(e.Remarks, other.Remarks)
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

// Extras reads those of a snapshot.
func (s *Store) Extras(ctx context.Context, id ID) (e Extras, err error) {
	data, err := s.git.output(ctx, nil, "cat-file", "blob", string(id)+":"+extrasFile)
	if err != nil {
		return e, fmt.Errorf("the snapshot is no longer in the store, which is pruned by age and size: %w", err)
	}
	return e, gob.NewDecoder(bytes.NewReader(data)).Decode(&e)
}
