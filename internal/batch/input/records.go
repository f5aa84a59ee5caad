package input

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// records is an open file of records. Only the bytes that it had when it was
// opened are read, so that a file that grows yields the same items each time.
type records struct {
	name    string
	file    *os.File
	size    int64
	idField string
	table   *table // nil for JSON
	prose   bool   // not records at all, but one document
}

// record is one record and the line on which it starts.
type record struct {
	fields object
	line   int
}

// sampleSize is how much of a file's start decides its format.
const sampleSize = 1 << 20

func (s *Source) openRecords(path string, c Config, mayBeProse bool) error {
	r := &records{name: path, idField: c.IDField}
	if path == "-" {
		r.name = "standard input"
	}
	var err error
	r.file, r.size, err = seekable(path, c.Stdin)
	if err != nil {
		return fmt.Errorf("%s: %w", r.name, cause(err))
	}
	s.records = r
	text, err := r.text()
	if err != nil {
		return fmt.Errorf("%s: %w", r.name, err)
	}
	sample, err := io.ReadAll(io.LimitReader(text, sampleSize))
	if err != nil {
		return fmt.Errorf("%s: %w", r.name, err)
	}
	start := bytes.TrimSpace(sample)
	if len(start) == 0 {
		return fmt.Errorf("%s is empty", r.name)
	}
	ext := strings.ToLower(filepath.Ext(path))
	switch ext {
	case ".json", ".jsonl", ".ndjson":
		return nil
	case ".csv", ".tsv", ".tab":
	default:
		if start[0] == '{' || start[0] == '[' {
			return nil
		}
	}
	if first, _, _ := bytes.Cut(start, []byte("\n")); bytes.IndexByte(first, 0) >= 0 {
		return fmt.Errorf("%s: binary data; records must be JSON Lines, a JSON array, CSV or TSV", r.name)
	}
	wanted := slices.DeleteFunc(slices.Clone(s.prompt.fields), func(name string) bool { return name == "id" })
	if c.IDField != "" {
		wanted = append(wanted, c.IDField)
	}
	r.table, err = sniffTable(sample, wanted, ext == ".tsv" || ext == ".tab")
	if mayBeProse && !slices.ContainsFunc(wanted, func(name string) bool { return name != "text" }) && (err != nil || !r.table.evident) {
		r.prose = true
		s.Notes = append(s.Notes, "standard input is not JSON or a table, so it is one item; --records - reads it as records")
		return nil
	}
	if err != nil {
		return fmt.Errorf("%s: %w", r.name, err)
	}
	if r.table.titles > 0 {
		s.Notes = append(s.Notes, fmt.Sprintf("%s: the header is on line %d; what is above it is left out", r.name, r.table.headerLine))
	}
	r.table.settleQuotes(r)
	return nil
}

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
		return nil, 0, fmt.Errorf("no temporary file to hold it (set TMPDIR): %w", cause(err))
	}
	os.Remove(spool.Name())
	size, err := io.Copy(spool, from)
	if err != nil {
		spool.Close()
		return nil, 0, err
	}
	return spool, size, nil
}

func (r *records) text() (io.Reader, error) {
	return decode(io.NewSectionReader(r.file, 0, r.size))
}

func (r *records) all() iter.Seq2[record, error] {
	return func(yield func(record, error) bool) {
		text, err := r.text()
		if err == nil && r.table != nil {
			err = r.table.read(text, func(rec record) bool { return yield(rec, nil) })
		} else if err == nil {
			err = readJSON(text, func(rec record) bool { return yield(rec, nil) })
		}
		if err != nil {
			yield(record{}, fmt.Errorf("%s: %w", r.name, err))
		}
	}
}

func (s *Source) recordItems(yield func(Item, error) bool) {
	r := s.records
	if r.prose {
		text, err := ReadText(io.NewSectionReader(r.file, 0, r.size))
		yield(s.document("-", text, err))
		return
	}
	usesText := slices.Contains(s.prompt.fields, "text")
	var withText bool
	var noText error // set once {{.text}} has stood for a whole record
	number := 0
	for rec, err := range r.all() {
		number++
		var item Item
		if err == nil {
			item, err = r.identify(rec, number)
		}
		if err == nil && usesText {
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
			item, err = s.fillRecord(item, rec.fields, usesText)
		}
		if !yield(item, err) || err != nil {
			return
		}
	}
	if number == 0 {
		yield(Item{}, fmt.Errorf("%s has no records", r.name))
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

func (s *Source) fillRecord(item Item, fields object, usesText bool) (Item, error) {
	var whole string
	text, hasText := fields["text"]
	if s.prompt.appends || usesText && !hasText {
		rest := maps.Clone(fields)
		delete(rest, "id")
		delete(rest, s.records.idField)
		if hasText && len(rest) <= 1 {
			whole = fmt.Sprint(text)
		} else {
			whole = fields.String()
		}
	}
	if usesText && !hasText {
		fields["text"] = whole
	}
	if _, ok := fields["id"]; !ok && slices.Contains(s.prompt.fields, "id") {
		fields["id"] = item.ID
	}
	return s.prompt.fill(item, fields, whole)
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

// readJSON reads one array of records, or any number of records in a row.
func readJSON(text io.Reader, yield func(record) bool) error {
	m := &meter{from: text}
	ahead := bufio.NewReader(m)
	head, _ := ahead.Peek(4096)
	decoder := json.NewDecoder(ahead)
	decoder.UseNumber()
	// line is the line of the first byte that the decoder has not used.
	line := func() int {
		held, _ := io.ReadAll(decoder.Buffered())
		unread, _ := ahead.Peek(ahead.Buffered())
		held = bytes.TrimLeft(append(held, unread...), " \t\n,")
		return 1 + m.lines - bytes.Count(held, []byte("\n"))
	}
	bad := func(at int, err error) error {
		if err == io.EOF || errors.Is(err, io.ErrUnexpectedEOF) {
			err = errors.New("the file ends too early")
		}
		return fmt.Errorf("line %d: not valid JSON: %w; fix or remove the record", at, err)
	}
	array := bytes.HasPrefix(bytes.TrimSpace(head), []byte("["))
	if array {
		_, _ = decoder.Token() // the bracket just seen
	}
	for decoder.More() {
		at := line()
		var value any
		if err := decoder.Decode(&value); err != nil {
			return bad(at, err)
		}
		m.used = 0
		rec := record{line: at}
		switch v := printable(value).(type) {
		case object:
			rec.fields = v
		case string:
			rec.fields = object{"text": v}
		default:
			return fmt.Errorf("line %d: a record must be a JSON object or string, not %.40s", at, compact(v))
		}
		if !yield(rec) {
			return nil
		}
	}
	if array {
		if _, err := decoder.Token(); err != nil {
			return bad(line(), err)
		}
	}
	at := line()
	if _, err := decoder.Token(); err == nil {
		return bad(at, errors.New("more follows the end of the array"))
	} else if err != io.EOF {
		return bad(at, err)
	}
	return nil
}
