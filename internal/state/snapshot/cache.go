package snapshot

import (
	"bytes"
	"encoding/gob"
	"os"
	"time"

	"github.com/agentrun/agentrun/internal/state"
)

// stamp changes whenever a file does. The zero stamp is that of no file.
type stamp struct {
	Mode              Mode
	Size              int64
	Inode             uint64
	Modified, Changed int64 // in nanoseconds
}

// isSettled reports whether a write after the time now would show in the stamp. A file
// system's clock moves in ticks, which on some are whole seconds.
func (s stamp) isSettled(now time.Time) bool {
	tick := 20 * time.Millisecond
	if s.Changed%int64(time.Second) == 0 {
		tick = 2 * time.Second
	}
	return now.Sub(time.Unix(0, s.Changed)) > tick
}

// identity is the part of a stamp that stays when a file or a folder is moved.
type identity struct {
	inode          uint64
	size, modified int64
}

func (s stamp) identity() identity { return identity{s.Inode, s.Size, s.Modified} }

type file struct {
	Path  string
	Stamp stamp
}

// cache describes a snapshot, so that the next need read only the files that have changed.
type cache struct {
	Commit ID
	// Tree is the id of the commit's files folder; "" if it has no file.
	Tree string
	// Files has the zero stamp for each one that must be read again.
	Files  []file
	Extras Extras
}

func (c *cache) paths() []string {
	paths := make([]string, len(c.Files))
	for i, f := range c.Files {
		paths[i] = f.Path
	}
	return paths
}

// loadCache returns an empty cache if the file cannot be used.
func loadCache(path string) *cache {
	var c cache
	data, _ := os.ReadFile(path)
	if gob.NewDecoder(bytes.NewReader(data)).Decode(&c) != nil {
		return &cache{}
	}
	return &c
}

func (c *cache) save(path string) error {
	var data bytes.Buffer
	if err := gob.NewEncoder(&data).Encode(c); err != nil {
		return err
	}
	return state.WriteFile(path, data.Bytes())
}
