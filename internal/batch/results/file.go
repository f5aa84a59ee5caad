package results

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"sync"
	"syscall"
)

// MaxRow is the most bytes in one line of a results file.
const MaxRow = 1 << 30

// rowStart is how every row that Append writes begins.
const rowStart = `{"v":1,"id":"`

// ErrBusy means that another run holds the results file.
var ErrBusy = errors.New("another batch is writing to it; wait for that one, or give each run or shard its own --out")

// File is a results file, locked against other runs. While a batch runs it is
// a log, in which an id's last row counts; Finish leaves one row an id. In
// memory it keeps about 100 bytes a row, whatever the row's size. Its methods
// but Place and Recall are safe for concurrent use.
type File struct {
	path string

	mu      sync.Mutex
	file    *os.File
	size    int64
	entries []entry
	byID    map[digest]int32
	answers map[digest]span // the ok rows that were there at the start, by key
	order   []int32         // the entries that were placed, in input order
	broken  error           // a failed write that could not be undone, or a failed flush
	printed int             // the start of order that Print has passed

	dirty, flushing bool
	flusher         sync.WaitGroup
}

type digest [16]byte

func digestOf(s string) digest {
	sum := sha256.Sum256([]byte(s))
	return digest(sum[:16])
}

// span is where a row is, newline included.
type span struct{ offset, length int64 }

type entry struct {
	span       // zero while the item has no row
	key        digest
	ok, placed bool
}

// Open locks the file at path, which it creates if need be, and reads its
// rows. It drops a torn last line, and refuses a file that holds anything else.
func Open(path string) (*File, error) {
	file, err := lock(path)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, cause(err))
	}
	f := &File{file: file, byID: map[digest]int32{}, answers: map[digest]span{}}
	f.path, err = filepath.EvalSymlinks(path)
	if err == nil {
		err = f.load()
	}
	if err != nil {
		file.Close()
		return nil, fmt.Errorf("%s: %w", path, cause(err))
	}
	syncDir(f.path)
	return f, nil
}

func lock(path string) (*os.File, error) {
	for {
		if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
			return nil, errors.New("not a regular file; a batch resumes from its output, so --out must name one")
		}
		file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o666)
		if err != nil {
			return nil, err
		}
		if err := flock(file); err != nil {
			file.Close()
			return nil, err
		}
		// The last holder may have renamed a new file over the one just locked.
		held, err := file.Stat()
		if named, statErr := os.Stat(path); err == nil && statErr == nil && os.SameFile(held, named) {
			return file, nil
		}
		file.Close()
		if err != nil {
			return nil, err
		}
	}
}

func flock(file *os.File) error {
	err := syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
	if err == syscall.EWOULDBLOCK {
		return ErrBusy
	} else if err != nil {
		return fmt.Errorf("cannot be locked against other runs (%w); put --out on a file system that has locks", err)
	}
	return nil
}

// head is what the index needs of a row.
type head struct {
	V      int     `json:"v"`
	ID     *string `json:"id"`
	Status string  `json:"status"`
	Key    string  `json:"key"`
}

func (f *File) load() error {
	lines := bufio.NewScanner(f.file)
	lines.Buffer(nil, MaxRow)
	searched := 0
	lines.Split(func(data []byte, atEOF bool) (int, []byte, error) {
		n := len(data)
		if i := bytes.IndexByte(data[searched:], '\n'); i >= 0 {
			n = searched + i + 1
		} else if !atEOF || n == 0 {
			searched = n
			return 0, nil, nil
		}
		searched = 0
		return n, data[:n], nil
	})
	for number := 1; lines.Scan(); number++ {
		line := lines.Bytes()
		whole := line[len(line)-1] == '\n'
		text := bytes.TrimPrefix(line, []byte("\ufeff"))
		at := span{f.size + int64(len(line)-len(text)), int64(len(text))}
		var h head
		switch {
		case json.Unmarshal(text, &h) == nil && h.V == 1 && h.ID != nil && h.Key != "" && (h.Status == OK || h.Status == Failed):
			if !whole {
				if _, err := f.file.WriteAt([]byte("\n"), at.offset+at.length); err != nil {
					return err
				}
				at.length++
			}
			f.note(*h.ID, h.Key, h.Status == OK, at)
			if h.Status == OK {
				f.answers[digestOf(h.Key)] = at
			}
		case whole && len(bytes.TrimSpace(text)) == 0:
		case h.V > 1 && h.Key != "":
			return fmt.Errorf("line %d was written by a later agentrun; use that one, or another --out", number)
		case !whole && f.torn(text):
			return f.file.Truncate(f.size)
		case len(f.entries) == 0:
			return errors.New("exists and is not the output of a batch, so it is left as it is; choose another --out")
		default:
			return fmt.Errorf("line %d is not a row of a batch, so the file is left as it is; delete that line, or choose another --out", number)
		}
		f.size = at.offset + at.length
	}
	return lines.Err()
}

// torn reports whether an unfinished last line is one that a crash left.
func (f *File) torn(text []byte) bool {
	// After a power cut, blocks that were never written read as zeros.
	text = bytes.TrimRight(text, "\x00")
	if json.Valid(text) {
		return false
	}
	if len(f.entries) > 0 {
		return len(text) == 0 || text[0] == '{'
	}
	n := min(len(text), len(rowStart))
	return n > 0 && string(text[:n]) == rowStart[:n]
}

func (f *File) entry(id string) (int32, *entry) {
	d := digestOf(id)
	i, ok := f.byID[d]
	if !ok {
		i = int32(len(f.entries))
		f.byID[d], f.entries = i, append(f.entries, entry{})
	}
	return i, &f.entries[i]
}

func (f *File) note(id, key string, ok bool, at span) {
	_, e := f.entry(id)
	// Joined files can hold a failure after the answer to the same question.
	k := digestOf(key)
	if ok || !e.ok || e.key != k {
		e.span, e.key, e.ok = at, k, ok
	}
}

// Place gives an item the next place in the order that Finish writes. Rows whose
// ids are never placed are kept, after the others.
func (f *File) Place(id, key string) {
	// An answer that is in use has not moved. Twins get one each, as they would in one run.
	if f.Done(id, key) {
		delete(f.answers, digestOf(key))
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if i, e := f.entry(id); !e.placed {
		e.placed, f.order = true, append(f.order, i)
	}
}

// Done reports whether id has an ok row with this key.
func (f *File) Done(id, key string) bool { return f.has(id, key, true) }

// Failed reports whether id has a failed row with this key.
func (f *File) Failed(id, key string) bool { return f.has(id, key, false) }

func (f *File) has(id, key string, ok bool) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	i, found := f.byID[digestOf(id)]
	return found && f.entries[i].ok == ok && f.entries[i].key == digestOf(key)
}

// RowsNotInInput returns the number of rows whose ids have not been placed.
func (f *File) RowsNotInInput() int {
	f.mu.Lock()
	defer f.mu.Unlock()
	return len(f.entries) - len(f.order)
}

// Recall is Done, except that it also takes an earlier run's answer with this
// key from another id, as when a file was renamed or records have moved. It
// comes after every Place and before Finish.
func (f *File) Recall(id, key string) (bool, error) {
	if f.Done(id, key) {
		return true, nil
	}
	at, ok := f.answers[digestOf(key)]
	if !ok {
		return false, nil
	}
	row, err := f.read(at)
	if err != nil {
		return false, err
	}
	row.ID = id
	delete(f.answers, digestOf(key))
	// No sync: until Finish, which syncs, the row that was copied is still there.
	return true, f.write(row)
}

func (f *File) read(at span) (row Row, err error) {
	line := make([]byte, at.length)
	if _, err := f.file.ReadAt(line, at.offset); err != nil {
		return row, err
	}
	return row, json.Unmarshal(line, &row)
}

// rows returns the entries that have a row, in their final order.
func (f *File) rows() []*entry {
	var rows []*entry
	for _, i := range f.order {
		if e := &f.entries[i]; e.length > 0 {
			rows = append(rows, e)
		}
	}
	for i := range f.entries {
		if e := &f.entries[i]; !e.placed && e.length > 0 {
			rows = append(rows, e)
		}
	}
	return rows
}

// Finish leaves one row an id, in the order of Place, by an atomic rename. No
// Append may be under way. If it fails, the file still holds every row.
func (f *File) Finish() error {
	f.flusher.Wait()
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.broken != nil {
		return f.broken
	}
	rows := f.rows()
	var size int64
	tidy := true
	for _, e := range rows {
		tidy = tidy && e.offset == size
		size += e.length
	}
	if tidy && size == f.size {
		return f.file.Sync()
	}
	file, err := replace(f.path, func(w io.Writer) error {
		buffer := make([]byte, 64<<10)
		for _, e := range rows {
			// Hiding ReadFrom makes the copy use buffer, not a new one for each row.
			if n, err := io.CopyBuffer(struct{ io.Writer }{w}, io.NewSectionReader(f.file, e.offset, e.length), buffer); err != nil {
				return err
			} else if n < e.length {
				return errors.New("another program cut the file short")
			}
		}
		return nil
	})
	if err != nil {
		return fmt.Errorf("putting %s in order: %w", f.path, cause(err))
	}
	f.file.Close()
	f.file, f.size, f.answers = file, 0, nil
	for _, e := range rows {
		e.offset = f.size
		f.size += e.length
	}
	return nil
}

// Close releases the lock.
func (f *File) Close() error {
	f.flusher.Wait()
	return f.file.Close()
}

// replace writes a new file and renames it to path. It returns the file, which
// was locked before it got that name.
func replace(path string, fill func(io.Writer) error) (_ *os.File, err error) {
	// A fixed name, so that the next run clears what a killed one left.
	temp := filepath.Join(filepath.Dir(path), "."+filepath.Base(path)+".agentrun-tmp")
	file, err := lock(temp)
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			os.Remove(temp)
			file.Close()
		}
	}()
	if old, err := os.Stat(path); err == nil {
		_ = file.Chmod(old.Mode().Perm()) // some file systems have no modes
	}
	if err := file.Truncate(0); err != nil {
		return nil, err
	}
	buffered := bufio.NewWriterSize(file, 64<<10)
	if err := fill(buffered); err != nil {
		return nil, err
	}
	if err := buffered.Flush(); err != nil {
		return nil, err
	}
	if err := file.Sync(); err != nil {
		return nil, err
	}
	if err := os.Rename(temp, path); err != nil {
		return nil, err
	}
	syncDir(path)
	return file, nil
}

// syncDir makes the name of a file durable, where the file system can.
func syncDir(path string) {
	if dir, err := os.Open(filepath.Dir(path)); err == nil {
		_ = dir.Sync()
		dir.Close()
	}
}

// cause strips the operation and path from a file error.
func cause(err error) error {
	if p, ok := err.(*os.PathError); ok { //nolint:errorlint // a wrapped one has context worth keeping
		return p.Err
	}
	return err
}
