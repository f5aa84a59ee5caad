// Package disk holds what every part of agentrun needs of the file system: paths
// without links, reads that are bounded and never block, and writes that no link leads astray.
package disk

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"unicode/utf8"

	"golang.org/x/sys/unix"
)

// IsMissing reports whether err means that there is no such file.
func IsMissing(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR)
}

// Exists reports whether path leads to a file or a folder.
func Exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// Reason is err without the operation and paths that the os package adds. An error
// that has been wrapped since stays as it is.
func Reason(err error) error {
	switch err.(type) { //nolint:errorlint // a wrapped one has context worth keeping
	case *fs.PathError, *os.LinkError:
		return errors.Unwrap(err)
	}
	return err
}

// Cause is the text of err without the operation and path that the os package adds.
func Cause(err error) string {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return pathErr.Err.Error()
	}
	return err.Error()
}

// Absolute returns path, taken as relative to dir unless it is absolute.
func Absolute(dir, path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(dir, path)
}

// Upwards returns dir and each folder above it, nearest first.
func Upwards(dir string) []string {
	dirs := []string{dir}
	for dir != filepath.Dir(dir) {
		dir = filepath.Dir(dir)
		dirs = append(dirs, dir)
	}
	return dirs
}

// Unwritable says why files cannot be made in dir, or in the nearest folder
// above it that exists; "" if they can.
func Unwritable(dir string) string {
	for _, candidate := range Upwards(dir) {
		info, err := os.Stat(candidate)
		if IsMissing(err) {
			continue
		}
		if err == nil && !info.IsDir() {
			return candidate + " is a file"
		}
		if err == nil {
			err = unix.Access(candidate, unix.W_OK|unix.X_OK)
		}
		if err != nil {
			return candidate + " is not writable (" + Cause(err) + ")"
		}
		break
	}
	return ""
}

// Physical returns path as an absolute path with no symbolic links, as far as
// it exists.
func Physical(path string) string {
	if !filepath.IsAbs(path) {
		// Not filepath.Abs: it would fold ".." into a $PWD that holds links.
		wd, err := os.Getwd()
		if err != nil {
			return filepath.Clean(path)
		}
		path = wd + "/" + path
	}
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		return resolved
	}
	parent, name := filepath.Split(filepath.Clean(path))
	if name == "" {
		return parent
	}
	return filepath.Join(Physical(parent), name)
}

// FirstWritable returns the first of the folders in which files can be made; "" if
// none. Its name goes into the agent's JSON or TOML, so it must be UTF-8.
func FirstWritable(folders ...string) string {
	for _, folder := range folders {
		hasUsableName := filepath.IsAbs(folder) && utf8.ValidString(folder)
		if hasUsableName && unix.Access(folder+"/.", unix.W_OK|unix.X_OK) == nil && !isFull(folder) {
			return folder
		}
	}
	return ""
}

func isFull(folder string) bool {
	var fs unix.Statfs_t
	return unix.Statfs(folder, &fs) == nil && fs.Blocks > 0 && fs.Bavail == 0
}

// maxWalked bounds the entries that a [Walker] visits, unless it has a limit of its own.
const maxWalked = 100_000

// Walker walks a folder as the agents walk their configuration, in which dotfile managers
// put links anywhere: at the top, to subfolders and to files. Its zero value is ready for use.
type Walker struct {
	Limit int // on the entries that are visited
	// ReadDir and Physical stand in for [os.ReadDir] and [Physical].
	ReadDir  func(path string) ([]fs.DirEntry, error)
	Physical func(path string) string
}

// Entry is a file, folder or link that a [Walker] has come to.
type Entry struct {
	fs.DirEntry
	Path  string // through the root and the links that led here
	Depth int    // 1 for what is in the root

	physical string // the path with no link in it, of an entry that is entered
}

// Walk visits what is below root, the nearest first. Where visit returns true for a folder, or a
// link to one, it goes on into that, unless it has been there by another way. So a loop ends.
// It reports false if it stopped at its limit.
func (w Walker) Walk(root string, visit func(Entry) (enter bool)) (complete bool) {
	if w.ReadDir == nil {
		w.ReadDir = os.ReadDir
		w.Physical = Physical
	}
	left := cmp.Or(w.Limit, maxWalked)
	entered := map[string]bool{}
	for queue := []Entry{{Path: root, physical: w.Physical(root)}}; len(queue) > 0; queue = queue[1:] {
		folder := queue[0]
		if entered[folder.physical] {
			continue
		}
		entered[folder.physical] = true
		children, _ := w.ReadDir(folder.physical) // a link to anything but a folder has none
		for _, child := range children {
			if left == 0 {
				return false
			}
			left--
			entry := Entry{DirEntry: child, Path: filepath.Join(folder.Path, child.Name()), Depth: folder.Depth + 1}
			if !visit(entry) || child.Type().IsRegular() {
				continue
			}
			entry.physical = filepath.Join(folder.physical, child.Name())
			if !child.IsDir() {
				entry.physical = w.Physical(entry.physical)
			}
			queue = append(queue, entry)
		}
	}
	return true
}
