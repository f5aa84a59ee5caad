package disk

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
)

// ErrLink means that a name is a symbolic link, which a [Folder] does not follow.
var ErrLink = errors.New("is a symbolic link")

// Folder is an open folder in which a stranger may also write: a project, or the
// working folder of an agent. It stays the same folder when its path is given to
// another, and the methods of this package follow no link at the name of a file.
type Folder struct{ *os.Root }

// OpenFolder opens the folder to which path now leads.
func OpenFolder(path string) (Folder, error) {
	root, err := os.OpenRoot(path)
	return Folder{root}, err
}

// OpenRegular opens the regular file that has this name, with one of os.O_RDONLY,
// os.O_WRONLY and os.O_RDWR. Anything else there is [ErrLink] or [ErrNotRegular].
func (d Folder) OpenRegular(name string, access int) (*os.File, error) {
	for {
		// Merely opening a device or a FIFO has effects, so look first.
		named, err := d.Lstat(name)
		switch {
		case err != nil:
			return nil, err
		case named.Mode()&fs.ModeSymlink != 0:
			return nil, ErrLink
		case !named.Mode().IsRegular():
			return nil, ErrNotRegular
		}
		file, err := d.OpenFile(name, access|syscall.O_NONBLOCK|syscall.O_NOCTTY, 0)
		if err != nil {
			return nil, err
		}
		opened, err := file.Stat()
		if err == nil && opened.Mode().IsRegular() && os.SameFile(named, opened) {
			return file, nil
		}
		file.Close() // the name was given to something else meanwhile
		if err != nil {
			return nil, err
		}
	}
}

// CreateNew makes a file and opens it to read and write. If anything has the name, even
// a link that leads nowhere, the error is [fs.ErrExist].
func (d Folder) CreateNew(name string, perm fs.FileMode) (*os.File, error) {
	return d.OpenFile(name, os.O_RDWR|os.O_CREATE|os.O_EXCL, perm)
}

// Holds reports whether file is what the folder now has under this name.
func (d Folder) Holds(name string, file *os.File) bool {
	opened, err := file.Stat()
	if err != nil {
		return false
	}
	named, err := d.Lstat(name)
	return err == nil && os.SameFile(opened, named)
}

// Sync makes the creation and removal of the folder's entries outlast a power cut, on
// the file systems that can.
func (d Folder) Sync() error {
	dir, err := d.Open(".")
	if err != nil {
		return err
	}
	defer dir.Close()
	err = dir.Sync()
	if errors.Is(err, syscall.EINVAL) || errors.Is(err, errors.ErrUnsupported) {
		return nil
	}
	return err
}

// SyncFolder is [Folder.Sync] for the folder at path.
func SyncFolder(path string) error {
	dir, err := OpenFolder(path)
	if err != nil {
		return err
	}
	defer dir.Close()
	return dir.Sync()
}

// TryLock takes the exclusive lock of an open file, which lasts until the file is closed.
// If another holds it, the error is [syscall.EWOULDBLOCK].
func TryLock(file *os.File) error {
	return syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
}

// RemoveAll is os.RemoveAll that also removes the read-only folders which tools such
// as go leave. It does nothing for an empty path, and gives up in silence.
func RemoveAll(path string) {
	if path == "" || os.RemoveAll(path) == nil {
		return
	}
	_ = filepath.WalkDir(path, func(name string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			_ = os.Chmod(name, 0o700)
		}
		return nil
	})
	_ = os.RemoveAll(path)
}

// The errors of [ReadLimited], for use with [errors.Is].
var (
	ErrTooLarge   = errors.New("file is too large")
	ErrNotRegular = errors.New("not a regular file")
)

// ReadLimited reads a regular file of at most limit bytes. It never waits on
// a FIFO or a device. Its errors are [*fs.PathError]s.
func ReadLimited(path string, limit int64) ([]byte, error) {
	// Merely opening a device or a FIFO has effects, so look first.
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	if err := checkFile(path, info, limit); err != nil {
		return nil, err
	}
	// The path may have been swapped since: open without waiting, and look again.
	f, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK|syscall.O_NOCTTY, 0)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	if info, err = f.Stat(); err != nil {
		return nil, err
	}
	if err := checkFile(path, info, limit); err != nil {
		return nil, err
	}
	buf := bytes.NewBuffer(make([]byte, 0, info.Size()+bytes.MinRead))
	// A file can grow, and those under /proc report no size.
	n, err := buf.ReadFrom(io.LimitReader(f, max(limit, limit+1)))
	if err != nil {
		return nil, err
	}
	if n > limit {
		return nil, tooLarge(path, limit)
	}
	return buf.Bytes(), nil
}

func checkFile(path string, info fs.FileInfo, limit int64) error {
	if !info.Mode().IsRegular() {
		return &fs.PathError{Op: "read", Path: path, Err: ErrNotRegular}
	}
	if info.Size() > limit {
		return tooLarge(path, limit)
	}
	return nil
}

func tooLarge(path string, limit int64) error {
	return &fs.PathError{Op: "read", Path: path, Err: fmt.Errorf("%w (the limit is %d bytes)", ErrTooLarge, limit)}
}
