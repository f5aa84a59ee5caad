// Package input turns files, folders, globs and record files into items, and
// items into prompts. It holds one item in memory at a time.
package input

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"time"
	"unicode/utf8"

	"github.com/agentrun/agentrun/internal/batch/document"
	"github.com/agentrun/agentrun/internal/batch/document/confine"
)

const (
	// MaxItem is the most bytes in a rendered prompt, and so in a text that is not cut into chunks. A larger one fails alone.
	MaxItem = 4 << 20
	// MaxRecord is the most bytes in one record, used or not. Past it the end
	// of the record is in doubt, so the whole file is refused.
	MaxRecord = 64 << 20
	// MaxPiped is the most bytes of standard input, or of another pipe.
	MaxPiped = 4 << 30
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
	Sheet   string // of a workbook of records
	// NoHeader says that a table's first row is a record. Its columns are column1, column2 and so on.
	NoHeader bool
	Encoding Encoding
	// Copy names the fields that go into Item.Copied.
	Copy []string
	// Skip holds files that a folder or glob must not yield: the batch's own.
	Skip  []string
	Stdin io.Reader

	Converter *document.Converter // for the formats that are not built in; may be nil
	Timeout   time.Duration       // for LibreOffice; 0 is none
	Chunk     int                 // the most characters in a piece; 0 for whole items
	NeedsText bool                // the text of the items is wanted apart from their prompts, for evidence or review
	TakesPDF  bool                // the agent does
}

// Item is one unit of work.
type Item struct {
	ID     string
	Where  string          // its place in the input, for messages
	Fault  error           // why it cannot be sent
	Copied json.RawMessage // an object, if Config.Copy names any fields
	// Prompt is empty unless the item is a text that is sent whole. [Source.Read] leads to the prompts of the others.
	Prompt string
	// Identity is what the item's key is made from: its Prompt, if it has one. It is empty when there is a Fault.
	Identity string
	// FormerIdentity is the one that it had in earlier releases, if that was another.
	FormerIdentity string

	record      object // without its id; nil for a file
	file        *saved // nil unless it has to be parsed or converted
	text        string // otherwise the file's, or the longest field of the record that the prompt uses
	otherFields string // the rest of what the prompt uses of a record
	// render returns the prompt with this text in place of the item's own, or an error as [Template.fill] does.
	render func(text string) (string, error)
}

// Document returns a digest of the item's content, whatever its id and the prompt. Rows store it.
func (i Item) Document() string {
	content := []byte(i.text)
	if i.record != nil {
		content = []byte(i.record.String())
	} else if i.file != nil {
		content = i.file.data
	}
	return fmt.Sprintf("%.8x", sha256.Sum256(content))
}

// Source yields the same items each time that it is read.
type Source struct {
	// Notes say what was left out or assumed, and Warnings what is likely to be a mistake.
	Notes, Warnings []string

	config       Config
	prompt       *Template
	sendsContent bool
	paths        []string
	counts       map[string]int // how many items each path has
	records      *records
	piped        *records // standard input, if that is a document
	hasDocuments bool
	hasWorkbook  bool   // of records
	workbook     []byte // that file, if it is an .xlsx

	parser      document.Parser
	conversions *conversions
}

// Open finds the items. Standard input and pipes are read to their end, into a
// temporary file that has no name.
func Open(c Config, prompt *Template) (*Source, error) {
	s := &Source{config: c, prompt: prompt, sendsContent: prompt.sendsContent(c.IDField), counts: map[string]int{}, conversions: newConversions()}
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
	if err == nil && c.Sheet != "" && !s.hasWorkbook {
		err = errors.New("--sheet needs a workbook for --records")
	}
	if c.Converter != nil && !confine.Available() {
		s.Warnings = append(s.Warnings, "this system has no sandbox, so --convert can reach the network and your files")
	}
	if err != nil {
		s.Close()
		return nil, err
	}
	if !s.sendsContent && (s.records == nil || s.records.hasMoreThanIDs()) {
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

// SetTakesPDF changes [Config.TakesPDF], for another agent.
func (s *Source) SetTakesPDF(takes bool) { s.config.TakesPDF = takes }

// HasWorkbook reports whether the items are the records of one.
func (s *Source) HasWorkbook() bool { return s.hasWorkbook }

// HasDocuments reports whether any item so far has had no Prompt and no Fault.
func (s *Source) HasDocuments() bool { return s.hasDocuments }

// Close releases the files, and ends the parser.
func (s *Source) Close() {
	for _, r := range []*records{s.records, s.piped} {
		if r != nil {
			r.file.Close()
		}
	}
	s.parser.Close()
	s.conversions.close()
}

// Items yields the items in order. An error concerns the whole input and is
// the last thing yielded.
func (s *Source) Items() iter.Seq2[Item, error] {
	if s.records != nil {
		return s.recordItems
	}
	return s.fileItems
}

// withPrompt completes an item that is text. One that --chunk will cut gets no prompt.
func (s *Source) withPrompt(item Item) (Item, error) {
	size := s.config.Chunk
	isLong := size > 0 && utf8.RuneCountInString(item.text) > size
	isCut := isLong && s.sendsContent
	text := item.text
	if isCut {
		// The prompt with a part of the text has the other fields, and shows whether one is missing.
		text = text[:size]
	}
	prompt, err := item.render(text)
	switch {
	case err != nil && !errors.As(err, new(fault)):
		return item, err
	case isCut:
		item.Identity = s.identity(item.ID, []byte(item.text), []byte(prompt))
		s.hasDocuments = true
	default:
		item.Prompt = prompt
		item.Identity = prompt
		item.Fault = err
	}
	return item, nil
}

// fault is an error that concerns one item alone.
type fault struct {
	kind error
	text string
}

func (f fault) Error() string { return f.text }
func (f fault) Unwrap() error { return f.kind }

func unusable(format string, args ...any) error {
	return fault{ErrUnusable, fmt.Sprintf(format, args...)}
}

// splitIt ends the message of every fault that wraps ErrTooLong, so that a caller can go on to say how.
const splitIt = "; split it"

func tooLong(what string, most int) error {
	return fault{ErrTooLong, fmt.Sprintf("%s is larger than %d MiB%s", what, most>>20, splitIt)}
}
