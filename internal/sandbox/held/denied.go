package held

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/agentrun/agentrun/internal/sandbox/mounts"
)

// Denied keeps paths hidden or frozen. The kernel drops the mount on a file that is replaced
// from outside, as editors do it, so this makes that mount again. A nil one has no paths.
type Denied struct {
	covers []mounts.Cover
	apply  func(mounts.Cover) error
	// lost is told of a path that could not be covered again.
	lost    func(path string, err error)
	watcher *watcher

	mu sync.Mutex
	// files has what was at each path when that was covered.
	files    map[string]fs.FileInfo
	isClosed bool
}

// WatchDenied begins to look after covers. Call it before the view is built with them, and [Denied.Start] afterwards.
func WatchDenied(covers []mounts.Cover, apply func(mounts.Cover) error, lost func(path string, err error)) *Denied {
	if len(covers) == 0 {
		return nil
	}
	d := &Denied{covers: covers, apply: apply, lost: lost, files: map[string]fs.FileInfo{}}
	d.watcher, _ = newWatcher() // or else Sync alone serves
	for _, c := range covers {
		d.watch(c.Path)
		d.files[c.Path], _ = os.Lstat(c.Path)
	}
	return d
}

func (d *Denied) watch(path string) {
	if d.watcher != nil {
		_ = d.watcher.add(filepath.Dir(path))
	}
}

// Start has each change dealt with as it comes.
func (d *Denied) Start() {
	if d == nil || d.watcher == nil {
		return
	}
	go func() {
		for d.watcher.wait() {
			d.look(false)
		}
	}()
}

// Sync covers all that has been replaced so far.
func (d *Denied) Sync() {
	if d != nil {
		d.look(true)
	}
}

// look covers the paths that have been replaced. Unless atAll, it looks only at those that the watcher names.
func (d *Denied) look(atAll bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.isClosed {
		return
	}
	var events []event
	isWhole := false
	if d.watcher != nil {
		events, isWhole = d.watcher.take()
	}
	for _, c := range d.covers {
		// A new file can have the inode number of the one that it follows.
		isNew := slices.ContainsFunc(events, func(e event) bool { return e.path == c.Path && e.isNew })
		if isNew || atAll || !isWhole {
			d.cover(c, isNew)
		}
	}
}

func (d *Denied) cover(c mounts.Cover, isNew bool) {
	file, err := os.Lstat(c.Path)
	if err != nil || (!isNew && os.SameFile(file, d.files[c.Path])) {
		return
	}
	d.files[c.Path] = file
	d.watch(c.Path) // its folder may be a new one too
	if err := d.apply(c); err != nil && read(c.Path).Exists {
		d.lost(c.Path, err)
	}
}

// Close stops it.
func (d *Denied) Close() {
	if d == nil {
		return
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.isClosed = true
	if d.watcher != nil {
		d.watcher.close()
	}
}
