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
	switch err {
	case disk.ErrLink:
		err = errLink
	case disk.ErrNotRegular:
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

// Derived is a file that is made from the rows at the end of a run, such as a table.
type Derived struct {
	at         location
	flag, kind string
	isOurs     func(*io.SectionReader) bool
}

// OpenDerived settles where the file at path is, and writes nothing. The file must be new,
// empty, or one that isOurs knows. flag names the path, and kind is what it is to hold.
func OpenDerived(path, flag, kind string, isOurs func(*io.SectionReader) bool) (*Derived, error) {
	at, err := locate(path)
	if err != nil {
		return nil, at.explain(err)
	}
	d := &Derived{at, flag, kind, isOurs}
	old, err := d.openOld()
	if err != nil {
		d.Close()
		return nil, err
	}
	old.Close()
	return d, nil
}

// openOld opens the file as it is now, and returns an error unless it may be replaced.
// It returns nil if there is none.
func (d *Derived) openOld() (*os.File, error) {
	foreign := fmt.Errorf("%s exists and is not the %s of a batch, so it is left as it is; choose another %s", d.at.path, d.kind, d.flag)
	file, err := d.at.folder.OpenRegular(d.at.name, os.O_RDONLY)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, nil
	case err == disk.ErrNotRegular:
		return nil, foreign
	case err != nil:
		return nil, d.at.explain(err)
	}
	info, err := file.Stat()
	if err == nil && (info.Size() == 0 || d.isOurs(io.NewSectionReader(file, 0, info.Size()))) {
		return file, nil
	}
	file.Close()
	return nil, foreign
}

// Replace replaces the file atomically, unless it has become someone else's during the run.
func (d *Derived) Replace(fill func(io.Writer) error) error {
	old, err := d.openOld()
	if err != nil {
		return err
	}
	defer old.Close()
	file, err := d.at.replace(old, fill)
	if err != nil {
		return d.at.explain(err)
	}
	return file.Close()
}

// Close releases the file's folder. It does nothing on nil.
func (d *Derived) Close() {
	if d != nil {
		d.at.folder.Close()
	}
}
