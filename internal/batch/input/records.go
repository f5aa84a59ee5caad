package input

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/agentrun/agentrun/internal/disk"
)

// records is an open file of records. Only the bytes that it had when it was
// opened are read, so that a file that grows yields the same items each time.
type records struct {
	name        string
	file        *os.File
	size        int64
	idField     string
	decoding    decoding
	fingerprint *fingerprint // nil for a copy of a pipe
	table       *table       // nil for JSON
	envelope    []string     // the path of the records in a file that is one JSON object
}

// record is one record and the line on which it starts.
type record struct {
	fields object
	line   int
}

// sampleSize is how much of a file's start decides its format.
const sampleSize = 1 << 20

// openRecords opens a file of records. If mayBeDocument is set, one that holds none is a single item instead.
func (s *Source) openRecords(path string, mayBeDocument bool) (err error) {
	r := &records{name: path, idField: s.config.IDField}
	if path == "-" {
		r.name = "standard input"
	}
	r.file, r.size, err = seekable(path, s.config.Stdin)
	if err != nil {
		return fmt.Errorf("%s: %w", r.name, disk.Reason(err))
	}
	s.records = r
	r.fingerprint = fingerprintOf(path, r.file, r.size)
	s.hasWorkbook, err = s.unpack(r, mayBeDocument)
	switch {
	case err == errNoRecords && mayBeDocument:
		s.takeAsDocument()
		return nil
	case err == errNoRecords:
		return fmt.Errorf("%s is not JSON Lines, a JSON array, CSV, TSV or .xlsx; save it as text or CSV, or if it is one document give it without --records", r.name)
	case err != nil:
	case s.hasWorkbook:
		err = s.findLayout(".csv", false)
	default:
		err = s.findLayout(extensionOf(path), mayBeDocument)
	}
	if errors.Is(err, errEmpty) {
		return fmt.Errorf("%s is empty", r.name)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", r.name, err)
	}
	return nil
}

// takeAsDocument makes one item of standard input, which was opened as records.
func (s *Source) takeAsDocument() {
	s.piped = s.records
	s.records = nil
	s.paths = []string{"-"}
}

// findLayout settles the encoding of the records, and whether they are JSON or a table.
func (s *Source) findLayout(extension string, mayBeDocument bool) (err error) {
	r := s.records
	r.decoding, err = s.config.Encoding.choose(io.NewSectionReader(r.file, 0, r.size))
	if err != nil {
		return err
	}
	sample, err := io.ReadAll(io.LimitReader(r.text(), sampleSize))
	if err != nil {
		return err
	}
	start := bytes.TrimSpace(sample)
	if len(start) == 0 {
		return errEmpty
	}
	if firstLine, _, _ := bytes.Cut(start, []byte("\n")); bytes.ContainsRune(firstLine, 0) {
		return errBinary
	}
	wanted := slices.DeleteFunc(slices.Clone(s.prompt.fields), func(name string) bool { return name == "id" })
	if r.idField != "" {
		wanted = append(wanted, r.idField)
	}
	oneALine := extension == ".jsonl" || extension == ".ndjson"
	tabs := extension == ".tsv" || extension == ".tab"
	namedAsJSON := oneALine || extension == ".json"
	namedAsTable := tabs || extension == ".csv"
	startsAsJSON := start[0] == '{' || start[0] == '['
	if namedAsJSON || (startsAsJSON && !namedAsTable) {
		s.note(r.findEnvelope(wanted, oneALine))
		return nil
	}
	return s.findTable(sample, wanted, tabs, mayBeDocument)
}

// findTable settles the separator, the header and the quoting. wanted are the fields that the batch uses.
func (s *Source) findTable(sample []byte, wanted []string, tabs, mayBeDocument bool) (err error) {
	r := s.records
	if s.config.NoHeader {
		r.table = sniffBareTable(sample, wanted, tabs)
	} else {
		r.table, err = sniffTable(sample, wanted, tabs)
	}
	needsColumns := slices.ContainsFunc(wanted, func(name string) bool { return name != "text" })
	isTable := err == nil && r.table.evident
	if mayBeDocument && !needsColumns && !isTable {
		s.takeAsDocument()
		s.Notes = append(s.Notes, "standard input is not JSON or a table, so it is one item; --records - reads it as records")
		return nil
	}
	if err != nil {
		return err
	}
	if err := r.table.renameRepeats(slices.Concat(s.prompt.fields, wanted, s.config.Copy)); err != nil {
		return err
	}
	r.table.findQuoting(r)
	for _, note := range r.table.notes() {
		s.note(note)
	}
	return nil
}

// note adds a note on the record file, unless text is empty.
func (s *Source) note(text string) {
	if text != "" {
		s.Notes = append(s.Notes, s.records.name+": "+text)
	}
}

// mostPiped is MaxPiped, but for a test.
var mostPiped int64 = MaxPiped

// seekable opens path, or copies it if it can be read only once.
func seekable(path string, stdin io.Reader) (*os.File, int64, error) {
	from := stdin
	if path != "-" {
		file, err := os.Open(path)
		if err != nil {
			return nil, 0, err
		}
		if info, err := file.Stat(); err == nil && info.Mode().IsRegular() {
			return file, info.Size(), nil
		}
		defer file.Close()
		from = file
	}
	spool, err := os.CreateTemp("", "agentrun-input-")
	if err != nil {
		return nil, 0, fmt.Errorf("no temporary file to hold it (set TMPDIR): %w", disk.Reason(err))
	}
	os.Remove(spool.Name())
	size, err := io.Copy(spool, io.LimitReader(from, mostPiped+1))
	if size > mostPiped {
		err = fmt.Errorf("it has more than the %d GiB that a pipe may bring; save it in a file", MaxPiped>>30)
	}
	if err != nil {
		spool.Close()
		return nil, 0, err
	}
	return spool, size, nil
}

func (r *records) text() io.Reader {
	return r.decoding.text(io.NewSectionReader(r.file, 0, r.size))
}

func (r *records) all() iter.Seq2[record, error] {
	return func(yield func(record, error) bool) {
		each := func(rec record) bool { return yield(rec, nil) }
		var err error
		switch {
		case r.table != nil:
			err = r.table.read(r.text(), each)
		case r.envelope != nil:
			err = readEnvelope(r.text(), r.envelope, each)
		default:
			_, err = readJSON(r.text(), each)
		}
		if err != nil {
			yield(record{}, fmt.Errorf("%s: %w", r.name, err))
		}
	}
}

// hasMoreThanIDs reports whether the first record has a field besides its id.
func (r *records) hasMoreThanIDs() bool {
	for rec := range r.all() {
		return len(r.content(rec.fields)) > 0
	}
	return false
}

// content returns a record without its id.
func (r *records) content(fields object) object {
	rest := maps.Clone(fields)
	delete(rest, "id")
	delete(rest, r.idField)
	return rest
}

func (s *Source) recordItems(yield func(Item, error) bool) {
	r := s.records
	var withText bool
	var noText error                        // set once {{.text}} has stood for a whole record
	uncopied := slices.Clone(s.config.Copy) // the fields to copy that no record has had
	var first object
	number := 0
	for rec, err := range r.all() {
		number++
		var item Item
		if err == nil {
			item, err = r.identify(rec, number)
		}
		if err == nil && s.prompt.names("text") {
			// {{.text}} is the whole record only if no record has that field.
			_, has := rec.fields["text"]
			withText = withText || has
			if !has && noText == nil {
				noText = missing(item.Where, "the prompt", "text", rec.fields)
			}
			if withText {
				err = noText
			}
		}
		if err == nil {
			if first == nil {
				first = maps.Clone(rec.fields)
			}
			uncopied = slices.DeleteFunc(uncopied, func(name string) bool { return rec.fields.find(name) != nil })
			item.Copied = rec.fields.copied(s.config.Copy)
			item, err = s.fillRecord(item, rec.fields)
		}
		if !yield(item, err) || err != nil {
			return
		}
	}
	if number == 0 {
		yield(Item{}, fmt.Errorf("%s has no records", r.name))
	} else if len(uncopied) > 0 {
		yield(Item{}, missing(r.name, "--copy-fields", uncopied[0], first))
	}
}

func (r *records) identify(rec record, number int) (Item, error) {
	item := Item{ID: strconv.Itoa(number), Where: fmt.Sprintf("%s:%d (record %d)", r.name, rec.line, number)}
	if r.idField == "" {
		return item, nil
	}
	value, ok := rec.fields[r.idField]
	if !ok {
		return item, missing(item.Where, "--id-field", r.idField, rec.fields)
	}
	switch value.(type) {
	case string, json.Number, null:
		item.ID = strings.TrimSpace(fmt.Sprint(value))
	default:
		return item, fmt.Errorf("%s: the id field %q must be a string or a number", item.Where, r.idField)
	}
	if item.ID == "" || len(item.ID) > MaxID {
		return item, fmt.Errorf("%s: the id field %q is empty or longer than %d bytes", item.Where, r.idField, MaxID)
	}
	return item, nil
}

var errRecordSize = fmt.Errorf("a record is larger than %d MiB; look for a quote that is never closed", MaxRecord>>20)

// meter counts the lines that pass through it, and fails once MaxRecord bytes
// have passed since used was last reset.
type meter struct {
	from        io.Reader
	used, lines int
}

func (m *meter) Read(p []byte) (int, error) {
	if m.used > MaxRecord {
		return 0, errRecordSize
	}
	n, err := m.from.Read(p[:min(len(p), 16<<10)])
	m.used += n
	m.lines += bytes.Count(p[:n], []byte("\n"))
	return n, err
}
