package history

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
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
	workspaces := sync.OnceValue(func() map[string]string {
		byKey := map[string]string{}
		for _, b := range briefs(at.State, nil) {
			for _, tree := range b.trees() {
				byKey[state.Key(tree)] = tree
			}
		}
		return byKey
	})
	index := state.OpenIndex[snapshot.Contents](at.State, state.Snapshots)
	var keys []string
	stores := []Store{}
	for _, found := range snapshot.Stores(at.State, at.Env) {
		contents := found.Measure(ctx, index)
		store := Store{Workspace: found.Workspace, Sessions: contents.Owners, Latest: contents.Latest, Bytes: contents.Bytes, SharedBytes: contents.SharedBytes}
		if store.Workspace == "" {
			store.Workspace = workspaces()[found.Key()]
		}
		stores = append(stores, store)
		keys = append(keys, found.Key())
	}
	index.Save(keys)
	slices.SortStableFunc(stores, func(a, b Store) int { return cmp.Compare(b.Bytes, a.Bytes) })
	return stores
}

// Forget removes the snapshots of the workspace at a place, also those from before it was moved. It returns the bytes that are freed.
func Forget(ctx context.Context, at Place) (freed int64, err error) {
	trees := []string{at.Tree, at.Dir}
	here := snapshot.IdentityOf(at.Tree)
	for _, b := range briefs(at.State, nil) {
		for _, o := range b.Origins {
			if o.isMovedTo(at.Tree, here) && !slices.Contains(trees, o.Tree) {
				trees = append(trees, o.Tree)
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
