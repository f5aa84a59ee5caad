package results

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/agentrun/agentrun/internal/disk"
)

var (
	errIrregular = errors.New("not a regular file; a batch resumes from its output, so --out must name one")
	errLink      = errors.New("is a symbolic link, and a batch writes through none that may have come with the folder; " +
		"remove it or, if it is your own, give the path that it leads to")
)

// location is where a batch writes one file. It holds the folder open, so that a link
// which an agent makes during the run leads no write elsewhere.
type location struct {
	folder disk.Folder
	name   string
	path   string // for messages
}

// locateExactly returns the location of path itself, even if that is a link.
func locateExactly(path string) (location, error) {
	dir, name := filepath.Split(path)
	folder, err := disk.OpenFolder(cmp.Or(dir, "."))
	return location{folder, cmp.Or(name, "."), path}, err
}

// locate returns the location of a file that the user has named. A project can come with a
// link of that name, so one is followed only to a visible file in or below its own folder.
// The names of open files, such as /dev/stdout, are the system's links, and lead anywhere.
func locate(path string) (location, error) {
	target, err := filepath.EvalSymlinks(path)
	if err != nil {
		return locateExactly(path)
	}
	if namesOpenFile(path) {
		return locateExactly(target)
	}
	at, err := locateExactly(path)
	if err != nil {
		return at, err
	}
	dir, _ := filepath.Split(path)
	way, err := filepath.Rel(disk.Physical(dir), disk.Physical(target))
	isHiddenOrOutside := err != nil || strings.Contains("/"+way, "/.")
	if isHiddenOrOutside || way == at.name {
		return at, nil
	}
	defer at.folder.Close()
	below, err := at.folder.OpenRoot(filepath.Dir(way))
	return location{disk.Folder{Root: below}, filepath.Base(way), target}, err
}

// beside returns the location of the file whose name derive makes from this one's.
func (l location) beside(derive func(string) string) location {
	return location{l.folder, derive(l.name), derive(l.path)}
}

func namesOpenFile(path string) bool {
	dir := filepath.Dir(path)
	return dir == "/dev" || dir == "/dev/fd" || dir == "/proc/self/fd"
}

// explain puts the path before an error about the file.
func (l location) explain(err error) error {
	if err == disk.ErrLink {
		err = errLink
	} else if err == disk.ErrNotRegular {
		err = errIrregular
	}
	return fmt.Errorf("%s: %w", l.path, disk.Reason(err))
}

// lock opens the file, which it creates if need be, and locks it against other runs.
func (l location) lock() (file *os.File, isNew bool, err error) {
	for {
		file, err = l.folder.OpenRegular(l.name, os.O_RDWR)
		isNew = errors.Is(err, fs.ErrNotExist)
		if isNew {
			file, err = l.folder.CreateNew(l.name, 0o666)
		}
		if errors.Is(err, fs.ErrExist) {
			continue
		}
		if err != nil {
			return nil, false, err
		}
		err = disk.TryLock(file)
		// The last holder may have renamed a new file over the one just locked.
		if err == nil && l.folder.Holds(l.name, file) {
			return file, isNew, nil
		}
		file.Close()
		if err == syscall.EWOULDBLOCK {
			return nil, false, ErrBusy
		}
		if err != nil {
			return nil, false, fmt.Errorf("cannot be locked against other runs (%w); put --out on a file system that has locks", err)
		}
	}
}

// replace puts a new file at the location, with the permissions of like, which may be nil.
// It returns the file, which was locked before it got that name.
func (l location) replace(like *os.File, fill func(io.Writer) error) (*os.File, error) {
	perm := fs.FileMode(0o666)
	old, noModel := like.Stat()
	if noModel == nil {
		perm = old.Mode().Perm()
	}
	file, err := l.folder.Replace(l.name, perm, func(file *os.File) error {
		if noModel == nil {
			_ = file.Chmod(perm) // despite the umask; some file systems have no modes
		}
		buffered := bufio.NewWriterSize(file, 64<<10)
		if err := fill(buffered); err != nil {
			return err
		}
		if err := buffered.Flush(); err != nil {
			return err
		}
		return file.Sync()
	})
	if err == nil {
		_ = l.folder.Sync() // the rows are safe under either name
	}
	return file, err
}
