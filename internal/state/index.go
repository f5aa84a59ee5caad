package state

import (
	"bytes"
	"encoding/gob"
	"fmt"
	"maps"
	"os"
	"sync"

	"github.com/agentrun/agentrun/internal/disk"
)

const (
	maxIndex = 64 << 20
	// worthSaving is the number of changes from which writing an Index costs less than working them out again.
	worthSaving = 16
)

// Names returns those in a subfolder, in no order. It looks at none of the files.
func (d Dir) Names(folder string) ([]string, error) {
	if d == "" {
		return nil, nil
	}
	f, err := os.Open(d.Path(folder))
	if disk.IsMissing(err) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return f.Readdirnames(-1)
}

// Index remembers, in the cache, what was worked out from each of many files. Readers keep it,
// so it costs a session nothing. One that is missing, damaged or out of date only makes them slower.
type Index[T any] struct {
	dir  Dir
	path string
	// entries waits until they have been read.
	entries func() map[string]T
	changes int
}

// OpenIndex begins to read the Index of a subfolder, which the caller can list meanwhile. A release whose T has other fields has an Index of its own.
func OpenIndex[T any](dir Dir, folder string) *Index[T] {
	var zero T
	x := &Index[T]{dir: dir, path: dir.Path(Cache, folder+"-"+Key(fmt.Sprintf("%#v", zero)))}
	x.entries = sync.OnceValue(x.read)
	go x.entries()
	return x
}

func (x *Index[T]) read() (entries map[string]T) {
	data, err := disk.ReadLimited(x.path, maxIndex)
	if err != nil || gob.NewDecoder(bytes.NewReader(data)).Decode(&entries) != nil {
		return map[string]T{}
	}
	return entries
}

// Get returns what is remembered of a file.
func (x *Index[T]) Get(name string) (entry T, found bool) {
	entry, found = x.entries()[name]
	return entry, found
}

// Put takes in what was worked out for a file, by looking at this many files.
func (x *Index[T]) Put(name string, entry T, files int) {
	x.entries()[name] = entry
	x.changes += files
}

// Save writes the Index if enough has changed, with the entries of these names alone.
func (x *Index[T]) Save(names []string) {
	gone := max(0, len(x.entries())-len(names))
	if x.changes+gone < worthSaving {
		return
	}
	x.changes = 0
	exists := make(map[string]bool, len(names))
	for _, name := range names {
		exists[name] = true
	}
	maps.DeleteFunc(x.entries(), func(name string, _ T) bool { return !exists[name] })
	var data bytes.Buffer
	if _, err := x.dir.Ensure(Cache); err == nil && gob.NewEncoder(&data).Encode(x.entries()) == nil {
		_ = disk.WriteFile(x.path, data.Bytes()) // the next reader tries again
	}
}
