package results

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"os"
	"sync"
	"syscall"

	"github.com/agentrun/agentrun/internal/disk"
)

// MaxRow is the most bytes in one line of a results file.
const MaxRow = 1 << 30

// rowStart is how every row that Append writes begins.
const rowStart = `{"v":1,"id":"`

// ErrBusy means that another run holds the results file.
var ErrBusy = errors.New("another batch is writing to it; wait for that one, or give each run or shard its own --out")

// File is a results file, locked against other runs. While a batch runs it is
// a log, in which an id's last row counts; Finish leaves one row an id. In
// memory it keeps about 100 bytes a row, whatever the row's size. Append, Post,
// Print, Row, Done and Failed are safe for concurrent use.
type File struct {
	// Displaced is how many answers Finish has moved to the file at [KeptPath].
	Displaced int

	at         location
	readOnly   bool // writes are only noted
	dropsMoved bool

	mu        sync.Mutex
	file      *os.File
	size      int64
	entries   []entry
	byID      map[digest]int32
	answers   map[digest]stored // by key
	kept      *os.File          // nil if there are no kept answers
	keptCount int
	setAside  []Row   // the answers of this run that go straight to the kept ones
	order     []int32 // the entries that were placed, in input order
	broken    error   // a failed write that could not be undone, or a failed flush
	printed   int     // the start of order that Print has passed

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
	span              // zero while the item has no row
	key        digest // of the row
	wanted     digest // the key of the item, once it is placed
	ok, placed bool   // ok says that the row has an answer
}

// current reports whether e has a row for its item as that is now.
func (e *entry) current() bool { return e.placed && e.length > 0 && e.key == e.wanted }

func (e *entry) drop() {
	e.span = span{}
	e.key = digest{}
	e.ok = false
}

func newFile(at location) *File {
	return &File{at: at, byID: map[digest]int32{}, answers: map[digest]stored{}}
}

// Open locks the file at path, which it creates if need be, and reads its
// rows. It drops a torn last line, and refuses a file that holds anything else.
func Open(path string) (*File, error) { return openAt(locate(path)) }

func openAt(at location, err error) (*File, error) {
	if err != nil {
		return nil, at.explain(err)
	}
	f := newFile(at)
	if err := f.open(); err != nil {
		f.Close()
		return nil, at.explain(err)
	}
	_ = at.folder.Sync() // a flush of the first row reports a failing disk
	return f, nil
}

func (f *File) open() (err error) {
	var isNew bool
	f.file, isNew, err = f.at.lock()
	if err != nil {
		return err
	}
	if err := f.leaveHardLinks(); err != nil {
		return err
	}
	if err := f.load(); err != nil {
		return err
	}
	if isNew { // whoever removes the results means to start over
		if err := errors.Join(removeRows(f.at.beside(KeptPath)), removeRows(f.at.beside(ChunksPath)), removeRows(f.at.beside(SecondPath))); err != nil {
			return err
		}
	}
	return f.loadKept()
}

// leaveHardLinks replaces a file that has other names by a copy, so that no row is added to those.
func (f *File) leaveHardLinks() error {
	info, err := f.file.Stat()
	if err != nil || info.Sys().(*syscall.Stat_t).Nlink == 1 {
		return err
	}
	rows, err := inspect(f.at)
	if err != nil {
		return err
	}
	defer rows.file.Close()
	own, err := f.at.replace(f.file, func(w io.Writer) error {
		_, err := io.Copy(w, f.file)
		return err
	})
	if err != nil {
		return err
	}
	f.file.Close()
	f.file = own
	_, err = own.Seek(0, io.SeekStart)
	return err
}

// Inspect is Open for telling what a run would find. It takes no lock and changes
// nothing, and the file need not exist. The result is not for Finish.
func Inspect(path string) (*File, error) {
	if _, err := os.Lstat(path); errors.Is(err, fs.ErrNotExist) {
		f := newFile(location{})
		f.readOnly = true
		return f, nil
	}
	at, err := locate(path)
	if err != nil {
		return nil, at.explain(err)
	}
	f, err := inspect(at)
	if err != nil {
		at.folder.Close()
		return nil, at.explain(err)
	}
	if err := f.loadKept(); err != nil {
		f.Close()
		return nil, err
	}
	return f, nil
}

// inspect reads the rows at a location, if it has any. The caller closes the result's file, but not its folder.
func inspect(at location) (f *File, err error) {
	f = newFile(at)
	f.readOnly = true
	f.file, err = at.folder.OpenRegular(at.name, os.O_RDONLY)
	if errors.Is(err, fs.ErrNotExist) {
		return f, nil
	}
	if err != nil {
		return nil, err
	}
	if err := f.load(); err != nil {
		f.file.Close()
		return nil, err
	}
	return f, nil
}

// head is what the index needs of a row.
type head struct {
	V        int     `json:"v"`
	ID       *string `json:"id"`
	Status   string  `json:"status"`
	Key      string  `json:"key"`
	Attempts int     `json:"attempts"`
}

func (h head) isOfRow() bool {
	isNamed := h.ID != nil && h.Key != ""
	hasStatus := isAnswer(h.Status) || h.Status == Failed
	return h.V == 1 && isNamed && hasStatus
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
		err := json.Unmarshal(text, &h)
		switch {
		case err == nil && h.isOfRow():
			if !whole && !f.readOnly {
				if _, err := f.file.WriteAt([]byte("\n"), at.offset+at.length); err != nil {
					return err
				}
				at.length++
			}
			f.note(*h.ID, h.Key, isAnswer(h.Status), at)
			if isAnswer(h.Status) {
				f.noteAnswer(h, at)
			}
		case whole && len(bytes.TrimSpace(text)) == 0:
		case h.V > 1 && h.Key != "":
			return fmt.Errorf("line %d was written by a later agentrun; use that one, or another --out", number)
		case !whole && f.torn(text) && f.readOnly:
			return nil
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

// noteAnswer prefers the row that was paid for to its twins.
func (f *File) noteAnswer(h head, at span) {
	key := digestOf(h.Key)
	if _, known := f.answers[key]; !known || h.Attempts > 0 {
		f.answers[key] = stored{span: at}
	}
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
		f.byID[d] = i
		f.entries = append(f.entries, entry{})
	}
	return i, &f.entries[i]
}

func (f *File) note(id, key string, ok bool, at span) {
	_, e := f.entry(id)
	// Joined files can hold a failure after the answer to the same question.
	k := digestOf(key)
	if ok || !e.ok || e.key != k {
		e.span = at
		e.key = k
		e.ok = ok
	}
}

// Place gives an item the next place in the order that Finish writes. Rows whose
// ids are never placed are kept, after the others.
func (f *File) Place(id, key string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	i, e := f.entry(id)
	if !e.placed {
		f.order = append(f.order, i)
	}
	e.placed = true
	e.wanted = digestOf(key)
	a := f.answers[e.key]
	isOwnRow := a.span == e.span && !a.kept
	if e.current() && isOwnRow {
		a.claimed = true
		f.answers[e.key] = a
	}
}

// Done reports whether id has an answer with this key.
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
func (f *File) RowsNotInInput() int { return f.count(notInInput) }

// Outdated returns the number of items whose rows are from another prompt or text.
func (f *File) Outdated() int { return f.count(outdated) }

func (f *File) count(note string) (n int) {
	for _, e := range f.entries {
		if e.length > 0 && e.note() == note {
			n++
		}
	}
	return n
}

// Row returns the row that id has, under any key. found is false if it has none.
func (f *File) Row(id string) (row Row, found bool, err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	i, known := f.byID[digestOf(id)]
	if !known || f.entries[i].length == 0 {
		return Row{}, false, nil
	}
	row, err = f.read(f.entries[i].span)
	return row, err == nil, err
}

// SetInput gives the row of an item, if it has one with this key, these copied fields.
func (f *File) SetInput(id, key string, input json.RawMessage) error {
	row, found, err := f.Row(id)
	if !found || row.Key != key || bytes.Equal(row.Input, PrintableJSON(input)) {
		return err
	}
	row.Input = input
	return f.write(row)
}

func (f *File) read(at span) (Row, error) {
	return readRow(io.NewSectionReader(f.file, at.offset, at.length))
}

func readRow(from *io.SectionReader) (row Row, err error) {
	line := make([]byte, from.Size())
	if _, err := io.ReadFull(from, line); err != nil {
		return row, err
	}
	err = json.Unmarshal(line, &row)
	return row, err
}

// Rows yields the rows in their final order. No Append may be under way.
func (f *File) Rows() iter.Seq2[Row, error] {
	return func(yield func(Row, error) bool) {
		for _, e := range f.rows() {
			if !yield(f.read(e.span)) {
				return
			}
		}
	}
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

// Finish leaves one row an id, in the order of Place, by an atomic rename, and keeps
// the answers that this displaces. No Append may be under way. If it fails, the file still holds every row.
func (f *File) Finish() error {
	f.flusher.Wait()
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.broken != nil {
		return f.broken
	}
	if f.dropsMoved {
		f.dropMoved()
	}
	rows := f.rows()
	if err := f.keepDisplaced(rows); err != nil {
		return err
	}
	var size int64
	tidy := true
	for _, e := range rows {
		tidy = tidy && e.offset == size
		size += e.length
	}
	// If something has removed or replaced the file during the run, the rows are written anew.
	if tidy && size == f.size && f.at.folder.Holds(f.at.name, f.file) {
		return f.file.Sync()
	}
	file, err := f.at.replace(f.file, func(w io.Writer) error {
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
		return fmt.Errorf("putting %s in order: %w", f.at.path, disk.Reason(err))
	}
	f.file.Close()
	f.file = file
	f.size = 0
	f.answers = nil
	for _, e := range rows {
		e.offset = f.size
		f.size += e.length
	}
	return nil
}

// Close releases the lock.
func (f *File) Close() error {
	f.flusher.Wait()
	if f.at.folder.Root != nil {
		f.at.folder.Close()
	}
	f.kept.Close() // harmless on nil
	return f.file.Close()
}
