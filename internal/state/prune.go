package state

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// The subfolders that [Dir.Prune] looks after.
const (
	Journal = "journal"
	CILogs  = "ci-logs"
	Cache   = "cache"
	History = "history"
)

// Snapshots is the subfolder of the workspaces' snapshots, which prune themselves.
const Snapshots = "snapshots"

// BatchMark is in the name of a journal's file that is a batch's. Those have a quota of their own.
const BatchMark = ".batch"

const (
	day        = 24 * time.Hour
	pruneEvery = time.Hour
	// A file written this recently may be in use, and is kept whatever its size.
	inUse = time.Hour
)

type quota struct {
	folder string
	age    time.Duration
	bytes  int64
	files  int
	// ofBatch says that it is for the files with the BatchMark, and not for the others.
	ofBatch bool
}

// ClaimHourly reports whether the hourly task with this name is due, and if so counts it as done.
func (d Dir) ClaimHourly(task string) bool {
	stamp := d.Path(task)
	if info, err := os.Stat(stamp); d == "" || (err == nil && time.Since(info.ModTime()).Abs() < pruneEvery) {
		return false
	}
	// Stamp first, so that sessions starting together do not all do the work.
	// A full disk may refuse the stamp, and that is when pruning matters most.
	return !errors.Is(os.WriteFile(stamp, nil, 0o600), fs.ErrNotExist)
}

// Prune removes old files from the journal, the history, the logs of checks and the cache,
// oldest first, and nothing else. Within an hour of its last run it costs one stat.
func (d Dir) Prune() (err error) {
	if !d.ClaimHourly("pruned") {
		return nil
	}
	now := time.Now()
	for _, q := range []quota{
		{folder: Journal, age: 30 * day, bytes: 128 << 20, files: 5000},
		{folder: Journal, age: 7 * day, bytes: 32 << 20, files: 2000, ofBatch: true},
		{folder: History, age: 30 * day, bytes: 64 << 20, files: 5000},
		{folder: CILogs, age: 7 * day, bytes: 1 << 30, files: 2000},
		{folder: Cache, age: 90 * day, bytes: 256 << 20, files: 5000},
	} {
		err = errors.Join(err, q.enforce(d.Path(q.folder), now))
	}
	return err
}

func (q quota) enforce(root string, now time.Time) error {
	type entry struct {
		path string
		fs.FileInfo
	}
	var files, folders []entry
	var errs []error
	note := func(err error) {
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			errs = append(errs, err)
		}
	}
	note(filepath.WalkDir(root, func(path string, e fs.DirEntry, err error) error {
		if err != nil || path == root {
			note(err)
			return nil
		}
		switch info, err := e.Info(); {
		case err != nil:
			note(err)
		case e.IsDir():
			folders = append(folders, entry{path, info})
		case q.folder != Journal || strings.Contains(e.Name(), BatchMark) == q.ofBatch:
			files = append(files, entry{path, info})
		}
		return nil
	}))

	slices.SortFunc(files, func(a, b entry) int { return b.ModTime().Compare(a.ModTime()) })
	var kept int
	var size int64
	for _, f := range files {
		age := now.Sub(f.ModTime())
		fitsQuota := age < q.age && kept < q.files && size+f.Size() <= q.bytes
		if age < inUse || fitsQuota {
			kept++
			size += f.Size()
			continue
		}
		note(os.Remove(f.path))
	}
	for _, f := range slices.Backward(folders) {
		if now.Sub(f.ModTime()) >= inUse {
			_ = os.Remove(f.path) // fails, as it should, unless the folder is empty
		}
	}
	return errors.Join(errs...)
}
