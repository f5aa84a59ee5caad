// Package input turns files, folders, globs and record files into items, and
// items into prompts. It holds one item in memory at a time.
package input

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
)

const (
	// MaxItem is the most bytes in one document or rendered prompt. A larger one fails alone.
	MaxItem = 4 << 20
	// MaxRecord is the most bytes in one record, used or not. Past it the end
	// of the record is in doubt, so the whole file is refused.
	MaxRecord = 64 << 20
	// MaxID is the most bytes in an id.
	MaxID = 4096
)

// The faults of a single item, which do not concern the others.
var (
	ErrTooLong  = errors.New("too long")
	ErrUnusable = errors.New("unusable")
)

// Config says where the items are.
type Config struct {
	Paths   []string // files, folders and globs, or "-"
	Records string   // a file of records, or "-"
	IDField string
	// NoHeader says that a table's first row is a record. Its columns are column1, column2 and so on.
	NoHeader bool
	Encoding Encoding
	// Copy names the fields that go into Item.Copied.
	Copy []string
	// Skip holds files that a folder or glob must not yield: the batch's own.
	Skip  []string
	Stdin io.Reader
}

// Item is one unit of work.
type Item struct {
	ID     string
	Where  string          // its place in the input, for messages
	Prompt string          // empty when there is a Fault
	Fault  error           // wraps ErrTooLong or ErrUnusable
	Basis  Basis           // of its encoding
	Copied json.RawMessage // an object, if Config.Copy names any fields
}

// Source yields the same items each time that it is read.
type Source struct {
	// Notes say what was left out or assumed, and Warnings what is likely to be a mistake.
	Notes, Warnings []string

	config  Config
	prompt  *Template
	paths   []string
	records *records
}

// Open finds the items. Standard input and pipes are read to their end, into a
// temporary file that has no name.
func Open(c Config, prompt *Template) (*Source, error) {
	s := &Source{config: c, prompt: prompt}
	stdin := len(c.Paths) == 1 && c.Paths[0] == "-"
	var err error
	switch {
	case c.Records != "" && len(c.Paths) > 0:
		err = fmt.Errorf("both --records and %q were given; use one kind of input", c.Paths[0])
	case c.Records != "":
		err = s.openRecords(c.Records, false)
	case stdin:
		err = s.openRecords("-", c.IDField == "" && !c.NoHeader)
	case len(c.Paths) == 0:
		err = errors.New("no input; name files, folders or globs, or give --records FILE")
	case c.IDField != "":
		err = errors.New("--id-field needs --records; the id of a file is its path")
	case c.NoHeader:
		err = errors.New("--no-header needs --records; without that, each file is one item")
	default:
		err = s.findFiles(c.Paths, c.Skip)
	}
	if err != nil {
		s.Close()
		return nil, err
	}
	if !prompt.sendsContent(c.IDField) && (s.records == nil || s.records.hasMoreThanIDs()) {
		s.Warnings = append(s.Warnings, "the prompt uses only the id, so the model never gets the document; add {{.text}}, or a field of the record")
	}
	return s, nil
}

// Name returns the name of the record file, or "" if the items are files.
func (s *Source) Name() string {
	if s.records == nil {
		return ""
	}
	return s.records.name
}

// Close releases the record file.
func (s *Source) Close() {
	if s.records != nil {
		s.records.file.Close()
	}
}

// Items yields the items in order. An error concerns the whole input and is
// the last thing yielded.
func (s *Source) Items() iter.Seq2[Item, error] {
	if s.records != nil {
		return s.recordItems
	}
	return s.fileItems
}

// document makes the item for a text that was read with the result err.
func (s *Source) document(id, text string, basis Basis, err error) (Item, error) {
	fields := object{"id": id, "text": text}
	item := Item{ID: id, Where: id, Fault: err, Basis: basis}
	for _, name := range s.config.Copy {
		if fields.find(name) == nil {
			return item, missing(id, "--copy-fields", name, fields)
		}
	}
	item.Copied = fields.copied(s.config.Copy)
	if item.Fault != nil {
		return item, nil
	}
	return s.prompt.fill(item, fields, text)
}

type fault struct {
	kind error
	text string
}

func (f fault) Error() string { return f.text }
func (f fault) Unwrap() error { return f.kind }

func unusable(format string, args ...any) error {
	return fault{ErrUnusable, fmt.Sprintf(format, args...)}
}

func tooLong(what string) error {
	return fault{ErrTooLong, fmt.Sprintf("%s is larger than %d MiB; split it", what, MaxItem>>20)}
}
