package results

import (
	"fmt"
	"io"

	"github.com/agentrun/agentrun/internal/batch/jsontree"
)

// Append writes a row and returns once it is on disk. A write that fails leaves
// the file as it was.
func (f *File) Append(row Row) error {
	if err := f.write(row); err != nil {
		return err
	}
	// Outside the lock, so that one flush serves all the rows that wait for it.
	return f.file.Sync()
}

func lineOf(row Row) ([]byte, error) {
	row.V = 1
	line, err := jsontree.Marshal(row)
	if err != nil {
		return nil, err
	}
	line = append(PrintableJSON(line), '\n')
	if len(line) >= MaxRow {
		return nil, fmt.Errorf("the row of %q is larger than %d GiB", row.ID, MaxRow>>30)
	}
	return line, nil
}

func (f *File) write(row Row) error {
	line, err := lineOf(row)
	if err != nil {
		return err
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.broken != nil {
		return f.broken
	}
	if f.readOnly {
		f.note(row.ID, row.Key, isAnswer(row.Status), span{})
		return nil
	}
	if _, err := f.file.WriteAt(line, f.size); err != nil {
		if f.file.Truncate(f.size) != nil {
			f.broken = err
		}
		return err
	}
	f.note(row.ID, row.Key, isAnswer(row.Status), span{f.size, int64(len(line))})
	f.size += int64(len(line))
	return nil
}

// Post is Append without the wait for the disk: the row survives a SIGKILL at
// once, and a power cut after a flush that starts now, or when the one under way
// ends. A flush that fails is the error of every later write, and of Finish.
func (f *File) Post(row Row) error {
	if err := f.write(row); err != nil {
		return err
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.dirty = true
	if !f.flushing {
		f.flushing = true
		f.flusher.Go(f.flush)
	}
	return nil
}

func (f *File) flush() {
	f.mu.Lock()
	defer f.mu.Unlock()
	for f.dirty {
		f.dirty = false
		f.mu.Unlock()
		err := f.file.Sync()
		f.mu.Lock()
		if err != nil {
			f.broken = err
		}
	}
	f.flushing = false
}

// Print writes to w, in the order of Place, the rows that it has not yet
// written. Unless all is set, it stops at the first item that has none.
func (f *File) Print(w io.Writer, all bool) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	for ; f.printed < len(f.order); f.printed++ {
		e := f.entries[f.order[f.printed]]
		if e.length == 0 && !all {
			break
		}
		if _, err := io.Copy(w, io.NewSectionReader(f.file, e.offset, e.length)); err != nil {
			f.printed = len(f.order) // no row may follow a part of one
			return err
		}
	}
	return nil
}
