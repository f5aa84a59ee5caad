package sandbox

import (
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/agentrun/agentrun/internal/disk"
)

// Files is all that Decide learns of the file system.
type Files interface {
	Lstat(path string) (fs.FileInfo, error)
	Readlink(path string) (string, error)
	ReadDir(path string) ([]fs.DirEntry, error)
	// Head returns at most the first n bytes of a regular file.
	Head(path string, n int) string
	// Changed returns when a file or link was last made, moved or changed.
	Changed(path string) time.Time
}

// Disk returns the real file system.
func Disk() Files { return realFiles{} }

// realFiles is the file system, as a process whose root is at root sees it. Only Lstat and Readlink heed that.
type realFiles struct{ root string }

func (f realFiles) Lstat(path string) (fs.FileInfo, error)   { return os.Lstat(f.root + path) }
func (f realFiles) Readlink(path string) (string, error)     { return os.Readlink(f.root + path) }
func (realFiles) ReadDir(path string) ([]fs.DirEntry, error) { return os.ReadDir(path) }

func (realFiles) Head(path string, n int) string {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return ""
	}
	f, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return ""
	}
	defer f.Close()
	head, _ := io.ReadAll(io.LimitReader(f, int64(n)))
	return string(head)
}

func (realFiles) Changed(path string) time.Time { return disk.Changed(path, time.Time{}) }

// place is where a path really leads.
type place struct {
	path   string // without links; a missing tail is kept as it was written
	exists bool
	mode   fs.FileMode
	links  []string // the links on the way, each at its own real path
}

func (p place) isDir() bool  { return p.exists && p.mode.IsDir() }
func (p place) isFile() bool { return p.exists && p.mode.IsRegular() }

// maxLinks is the kernel's bound on the links in one path.
const maxLinks = 40

// resolver follows links. It remembers every prefix, as most paths share theirs.
type resolver struct {
	Files
	seen map[string]place
}

func (r resolver) resolve(path string) place { return r.follow(path, 0) }

func (r resolver) follow(path string, depth int) place {
	path = strings.TrimRight(path, "/")
	if path == "" {
		return place{path: "/", exists: true, mode: fs.ModeDir}
	}
	if known, ok := r.seen[path]; ok {
		return known
	}
	dir, name := filepath.Split(path)
	parent := r.follow(dir, depth)
	p := place{path: filepath.Join(parent.path, name), links: parent.links}
	if parent.exists || name == ".." { // a missing folder can still be made
		if info, err := r.Lstat(p.path); err == nil {
			p.exists = true
			p.mode = info.Mode()
		}
	}
	if p.mode&fs.ModeSymlink != 0 {
		link := p.path
		target, err := r.Readlink(link)
		// Marked as missing first, so that a loop ends when it comes back here.
		p.exists = false
		p.mode = 0
		r.seen[path] = p
		if err == nil && depth < maxLinks {
			p = r.follow(against(parent.path, target), depth+1)
			p.links = append(append([]string{link}, parent.links...), p.links...)
		}
	}
	r.seen[path] = p
	return p
}

// against makes path absolute. It keeps "..", which must be applied after links.
func against(dir, path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return strings.TrimSuffix(dir, "/") + "/" + path
}

// holds reports whether path is dir or lies below it. An empty one is nowhere.
func holds(dir, path string) bool {
	if dir == "" || !strings.HasPrefix(path, dir) {
		return false
	}
	return dir == "/" || len(path) == len(dir) || path[len(dir)] == '/'
}
