package state

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"
)

// The subfolders that [Dir.Prune] looks after.
const (
	Journal = "journal"
	CILogs  = "ci-logs"
	Cache   = "cache"
)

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
}

// Prune removes old files from the journal, the logs of checks and the cache,
// oldest first, and nothing else. Within an hour of its last run it costs one stat.
func (d Dir) Prune() error {
	if d == "" {
		return nil
	}
	now, stamp := time.Now(), d.Path("pruned")
	if info, err := os.Stat(stamp); err == nil && now.Sub(info.ModTime()).Abs() < pruneEvery {
		return nil
	}
	// Stamp first, so that sessions starting together do not all do the work.
	// A full disk may refuse the stamp, and that is when pruning matters most.
	err := os.WriteFile(stamp, nil, 0o600)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for _, q := range []quota{
		{Journal, 30 * day, 128 << 20, 5000},
		{CILogs, 7 * day, 1 << 30, 2000},
		{Cache, 90 * day, 256 << 20, 5000},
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
		default:
			files = append(files, entry{path, info})
		}
		return nil
	}))

	slices.SortFunc(files, func(a, b entry) int { return b.ModTime().Compare(a.ModTime()) })
	var kept int
	var size int64
	for _, f := range files {
		age := now.Sub(f.ModTime())
		if age < inUse || age < q.age && kept < q.files && size+f.Size() <= q.bytes {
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
