package snapshot

import (
	"bytes"
	"encoding/gob"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/agentrun/agentrun/internal/disk"
)

// stamp changes whenever a file does. The zero stamp is that of no file.
type stamp struct {
	Mode              Mode
	Size              int64
	Inode             uint64
	Modified, Changed int64 // in nanoseconds
}

func newStamp(st *unix.Stat_t) stamp {
	return stamp{Mode: Mode(st.Mode), Size: st.Size, Inode: st.Ino, Modified: st.Mtim.Nano(), Changed: st.Ctim.Nano()}
}

// stampOf is for a file outside the workspace, since it follows links.
func stampOf(path string) stamp {
	var st unix.Stat_t
	if unix.Stat(path, &st) != nil {
		return stamp{}
	}
	return newStamp(&st)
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
	// encodedFiles waits for Files as a gob. It is nil in a cache that was loaded.
	encodedFiles func() ([]byte, error)
}

// savedCache is a cache as it is on disk.
type savedCache struct {
	Commit ID
	Tree   string
	Files  []byte
	Extras Extras
}

// setFiles begins to encode the files as well, so that this need not wait for git to name the commit.
func (c *cache) setFiles(files []file) {
	c.Files = files
	c.encodedFiles = sync.OnceValues(func() ([]byte, error) { return encode(files) })
	go func() { _, _ = c.encodedFiles() }()
}

func encode(value any) ([]byte, error) {
	var data bytes.Buffer
	err := gob.NewEncoder(&data).Encode(value)
	return data.Bytes(), err
}

func decode(data []byte, value any) error { return gob.NewDecoder(bytes.NewReader(data)).Decode(value) }

func (c *cache) paths() []string {
	paths := make([]string, len(c.Files))
	for i, f := range c.Files {
		paths[i] = f.Path
	}
	return paths
}

// loadCache returns an empty cache if the file cannot be used.
func loadCache(path string) *cache {
	var saved savedCache
	var files []file
	data, _ := os.ReadFile(path)
	if decode(data, &saved) != nil || decode(saved.Files, &files) != nil {
		return &cache{}
	}
	return &cache{Commit: saved.Commit, Tree: saved.Tree, Files: files, Extras: saved.Extras}
}

func (c *cache) save(path string) error {
	files, err := c.encodedFiles()
	if err != nil {
		return err
	}
	data, err := encode(savedCache{Commit: c.Commit, Tree: c.Tree, Files: files, Extras: c.Extras})
	if err != nil {
		return err
	}
	return disk.WriteFile(path, data)
}
