package snapshot

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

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

// maxPacks is the number of packs, one for each snapshot, from which they are joined.
const maxPacks = 100

// holding is one owner's snapshots in one store.
type holding struct {
	store git
	owner string
	last  time.Time
}

// Prune removes the snapshots of sessions that are too old and then, while the stores are too
// large, of the oldest. It spares the sessions for which isLive is true.
func Prune(ctx context.Context, dir state.Dir, env []string, keep Retention, isLive func(owner string) bool) error {
	root := dir.Path(state.Snapshots)
	stores, holdings := inventory(root, env)
	holdings = slices.DeleteFunc(holdings, func(h holding) bool { return isLive(h.owner) })
	var err error
	for len(holdings) > 0 && err == nil {
		// Giving space back means rewriting a store, so many go at a time.
		count := slices.IndexFunc(holdings, func(h holding) bool { return time.Since(h.last) < keep.Age })
		switch {
		case count < 0:
			count = len(holdings)
		case count == 0 && sizeOf(root) > keep.Bytes:
			count = (len(holdings) + 3) / 4
		}
		if count == 0 {
			break
		}
		err = release(ctx, holdings[:count])
		holdings = holdings[count:]
	}
	for _, store := range stores {
		packs, _ := filepath.Glob(store.path("objects/pack/*.pack"))
		if len(packs) > maxPacks {
			err = errors.Join(err, store.compact(ctx))
		}
	}
	return err
}

// inventory returns the stores, and their holdings with the oldest first.
func inventory(root string, env []string) (stores []git, holdings []holding) {
	entries, _ := os.ReadDir(root)
	for _, entry := range entries {
		if !entry.IsDir() {
			continue
		}
		store := newGit(filepath.Join(root, entry.Name()), root, env)
		stores = append(stores, store)
		owners, _ := os.ReadDir(store.path(keptRefs))
		for _, owner := range owners {
			if info, err := owner.Info(); err == nil {
				holdings = append(holdings, holding{store, owner.Name(), info.ModTime()})
			}
		}
	}
	slices.SortFunc(holdings, func(a, b holding) int { return a.last.Compare(b.last) })
	return stores, holdings
}

func release(ctx context.Context, holdings []holding) (err error) {
	stores := map[string]git{}
	for _, h := range holdings {
		stores[h.store.dir] = h.store
		err = errors.Join(err, os.RemoveAll(h.store.path(keptRefs+"/"+h.owner)))
	}
	for _, store := range stores {
		err = errors.Join(err, store.compact(ctx))
	}
	return err
}

// compact gives back the space of all that no reference keeps.
func (g git) compact(ctx context.Context) error {
	unlock, err := g.lock(ctx)
	if err != nil {
		return err
	}
	defer unlock()
	if owners, err := os.ReadDir(g.path(keptRefs)); err == nil && len(owners) == 0 {
		return os.RemoveAll(g.dir)
	}
	unfinished, _ := filepath.Glob(g.path("objects/pack/tmp_*"))
	for _, path := range append(unfinished, g.path(importRef)) {
		_ = os.Remove(path)
	}
	_, err = g.output(ctx, nil, "repack", "-a", "-d", "-q", "--window=0")
	return err
}

func sizeOf(root string) (bytes int64) {
	_ = filepath.WalkDir(root, func(_ string, entry fs.DirEntry, err error) error {
		if err != nil {
			return nil
		}
		if info, err := entry.Info(); err == nil {
			bytes += info.Size()
		}
		return nil
	})
	return bytes
}
