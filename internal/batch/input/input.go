// Package input turns files, folders, globs and record files into items, and
// items into prompts. It holds one item in memory at a time.
package input

import (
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
	// Skip holds files that a folder or glob must not yield: the batch's own.
	Skip  []string
	Stdin io.Reader
}

// Item is one unit of work.
type Item struct {
	ID     string
	Where  string // its place in the input, for messages
	Prompt string // empty when there is a Fault
	Fault  error  // wraps ErrTooLong or ErrUnusable
}

// Source yields the same items each time that it is read.
type Source struct {
	// Notes say what was left out or assumed.
	Notes []string

	prompt  *Template
	paths   []string
	records *records
}

// Open finds the items. Standard input and pipes are read to their end, into a
// temporary file that has no name.
func Open(c Config, prompt *Template) (*Source, error) {
	s := &Source{prompt: prompt}
	stdin := len(c.Paths) == 1 && c.Paths[0] == "-"
	var err error
	switch {
	case c.Records != "" && len(c.Paths) > 0:
		err = fmt.Errorf("both --records and %q were given; use one kind of input", c.Paths[0])
	case c.Records != "":
		err = s.openRecords(c.Records, c, false)
	case stdin:
		err = s.openRecords("-", c, c.IDField == "")
	case len(c.Paths) == 0:
		err = errors.New("no input; name files, folders or globs, or give --records FILE")
	case c.IDField != "":
		err = errors.New("--id-field needs --records; the id of a file is its path")
	default:
		err = s.findFiles(c.Paths, c.Skip)
	}
	if err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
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
func (s *Source) document(id, text string, err error) (Item, error) {
	item := Item{ID: id, Where: id, Fault: err}
	if err != nil {
		return item, nil
	}
	return s.prompt.fill(item, object{"id": id, "text": text}, text)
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
