package history

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/agentrun/agentrun/internal/history/snapshot"
	"github.com/agentrun/agentrun/internal/state"
)

// Store is what is stored of one workspace.
type Store struct {
	// Workspace is "" where no record of it remains.
	Workspace string    `json:"workspace"`
	Sessions  int       `json:"sessions"`
	Latest    time.Time `json:"latest,omitzero"`
	// Bytes is what it takes on the disk. SharedBytes are hard links to git's objects, which take nothing until git drops them.
	Bytes       int64 `json:"bytes"`
	SharedBytes int64 `json:"shared_bytes"`
}

// Stores returns them all, the largest first.
func Stores(ctx context.Context, at Place) []Store {
	workspaces := map[string]string{}
	for _, s := range Stored(at.State) {
		for _, tree := range s.trees() {
			workspaces[state.Key(tree)] = tree
		}
	}
	stores := []Store{}
	for _, found := range snapshot.Stores(at.State, at.Env) {
		store := Store{Workspace: cmp.Or(found.Workspace, workspaces[found.Key()])}
		store.Bytes, store.SharedBytes = found.Size(ctx)
		for _, owner := range found.Owners() {
			store.Sessions++
			store.Latest = owner.Last
		}
		stores = append(stores, store)
	}
	slices.SortStableFunc(stores, func(a, b Store) int { return cmp.Compare(b.Bytes, a.Bytes) })
	return stores
}

// Forget removes the snapshots of the workspace at a place, also those from before it was moved. It returns the bytes that are freed.
func Forget(ctx context.Context, at Place) (freed int64, err error) {
	trees := []string{at.Tree, at.Dir}
	here := snapshot.IdentityOf(at.Tree)
	for _, s := range Stored(at.State) {
		for _, turn := range s.Turns {
			if turn.isMovedTo(at.Tree, here) && !slices.Contains(trees, string(turn.Tree)) {
				trees = append(trees, string(turn.Tree))
			}
		}
	}
	for _, tree := range trees {
		store := snapshot.Open(at.State, tree, at.Env)
		own, _ := store.Size(ctx)
		freed += own
		err = errors.Join(err, store.Forget(ctx))
	}
	return freed, err
}
