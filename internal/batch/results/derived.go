package results

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	"github.com/agentrun/agentrun/internal/disk"
)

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
