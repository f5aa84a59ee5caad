package input

import (
	"bufio"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
)

// table is the layout of a CSV or TSV file.
type table struct {
	comma      rune
	quoting    quoting
	header     []string
	saved      []string // the header as the file has it
	headerLine int      // 0 if the file has none
	sepLine    bool     // a file with no header starts with a line that names its separator
	titles     int      // rows above the header
	evident    bool     // it could hardly be prose
	named      bool     // the header has a field that the batch uses
	renamed    []string // the new names of columns whose names came twice

	unitsLine int // of the row of units below the header; 0 if there is none

	// These are of the last reading.
	blank, repeats, totals skipped
	sums                   columnSums
}

// quoting is what a quote means in a table.
type quoting int

const (
	strictQuotes quoting = iota
	bareQuotes           // a cell without quotes round it may have one inside, as in 5" disk
	noQuotes             // a quote is an ordinary character
)

// noComma is the separator of a list with one column.
const noComma = '\x1f'

// skipped is rows that are no records.
type skipped struct {
	count int
	lines []int // of the first few
}

func (s *skipped) add(line int) {
	s.count++
	if s.count <= 10 {
		s.lines = append(s.lines, line)
	}
}

func (s skipped) String() string {
	text := strings.ReplaceAll(strings.Trim(fmt.Sprint(s.lines), "[]"), " ", ", line ")
	if s.count > len(s.lines) {
		text += fmt.Sprintf(" and %d more", s.count-len(s.lines))
	}
	return "line " + text
}

// notes says what was assumed and left out. It follows a reading.
func (t *table) notes() (notes []string) {
	switch {
	case t.headerLine == 0 && len(t.header) > 1:
		notes = append(notes, fmt.Sprintf("the rows are taken to have %d columns, column1 to column%[1]d, separated by %q", len(t.header), t.comma))
	case t.headerLine > 0 && !t.named:
		notes = append(notes, fmt.Sprintf("line %d is taken for the header, with the columns %.300s; if it is a record, give --no-header",
			t.headerLine, fmt.Sprintf("%q", t.header)))
	}
	if t.titles > 0 {
		notes = append(notes, fmt.Sprintf("the header is on line %d; what is above it is left out", t.headerLine))
	}
	if len(t.renamed) > 0 {
		notes = append(notes, fmt.Sprintf("columns share a name, so the later ones are called %.300s", fmt.Sprintf("%q", t.renamed)))
	}
	if t.repeats.count > 0 {
		notes = append(notes, fmt.Sprintf("left out as the header again: %s", t.repeats))
	}
	if t.unitsLine > 0 {
		notes = append(notes, fmt.Sprintf("left out as the units of the columns: line %d", t.unitsLine))
	}
	if t.totals.count > 0 {
		notes = append(notes, fmt.Sprintf("left out as totals: %s", t.totals))
	}
	if t.blank.count > 0 {
		notes = append(notes, fmt.Sprintf("left out for having no values: %s", t.blank))
	}
	return notes
}

type row struct {
	cells []string
	line  int
}

// filled counts the cells that hold something. The fence round a table that was
// copied from Markdown is nothing.
func (r row) filled() (n int) {
	if len(r.cells) == 1 && strings.TrimRight(r.cells[0], "abcdefghijklmnopqrstuvwxyz") == "```" {
		return 0
	}
	for _, cell := range r.cells {
		if strings.TrimSpace(cell) != "" {
			n++
		}
	}
	return n
}

func (r row) names() []string {
	names := make([]string, len(r.cells))
	for i, cell := range r.cells {
		names[i] = strings.TrimSpace(cell)
	}
	return names
}

// findQuoting reads the table, in the strictest way that it can be read. The TSV of
// spreadsheets is quoted like CSV, and that of databases and scripts is not.
func (t *table) findQuoting(r *records) {
	readAll := func() error { return t.read(r.text(), func(record) bool { return true }) }
	err := readAll()
	switch {
	case !errors.Is(err, csv.ErrQuote) && !errors.Is(err, csv.ErrBareQuote):
		return
	case t.comma == '\t' || t.comma == noComma:
		t.quoting = noQuotes
	case errors.Is(err, csv.ErrBareQuote):
		t.quoting = bareQuotes
	}
	if errors.Is(readAll(), csv.ErrQuote) {
		t.quoting = strictQuotes // whose error names the line
	}
}

func newCSVReader(text io.Reader, comma rune, quotes quoting) *csv.Reader {
	reader := csv.NewReader(text)
	reader.Comma = comma
	reader.FieldsPerRecord = -1
	reader.TrimLeadingSpace = comma != '\t'
	reader.LazyQuotes = quotes == bareQuotes
	return reader
}

// rows returns a function that reads the next row below the header.
func (t *table) rows(text io.Reader) func() (row, error) {
	lines := bufio.NewReader(text)
	// Titles are skipped as lines, since they need not be valid CSV.
	line := 0
	for ; line < t.headerLine-1; line++ {
		_, _ = lines.ReadString('\n') // an error comes again with the next read
	}
	if t.quoting == noQuotes {
		return func() (row, error) {
			text, err := lines.ReadString('\n')
			if err == io.EOF && text != "" {
				err = nil
			}
			line++
			return row{strings.Split(strings.TrimSuffix(text, "\n"), string(t.comma)), line}, err
		}
	}
	reader := newCSVReader(lines, t.comma, t.quoting)
	return func() (row, error) {
		cells, err := reader.Read()
		if p, ok := errors.AsType[*csv.ParseError](err); ok {
			return row{}, fmt.Errorf(`line %d: %w; put the cell in quotes and write each quote in it as ""`, line+p.StartLine, p.Err)
		} else if err != nil {
			return row{}, err
		}
		at, _ := reader.FieldPos(0)
		// Among stray quotes, a cell of several lines may be records behind a quote that was never closed.
		if reader.LazyQuotes && slices.ContainsFunc(cells, func(cell string) bool { return strings.Contains(cell, "\n") }) {
			return row{}, csv.ErrQuote
		}
		return row{cells, line + at}, nil
	}
}

func (t *table) read(text io.Reader, yield func(record) bool) error {
	m := &meter{from: text}
	next := t.rows(m)
	t.blank = skipped{}
	t.repeats = skipped{}
	t.totals = skipped{}
	t.sums = columnSums{}
	for {
		r, err := next()
		if err == io.EOF {
			return nil
		} else if err != nil {
			return err
		}
		m.used = 0
		cells := r.names()
		if t.skips(r) {
			continue
		}
		t.sums.add(cells)
		fields := make(object, len(t.header))
		for i, cell := range cells {
			switch {
			case i < len(t.header) && t.header[i] != "":
				fields[t.header[i]] = cell
			case cell == "":
			case i < len(t.header) || t.headerLine == 0:
				fields[columnName(i)] = cell
			default:
				return fmt.Errorf("line %d has %d cells, but the header on line %d has %d; put quotes round a cell that holds %q",
					r.line, len(cells), t.headerLine, len(t.header), t.comma)
			}
		}
		if !yield(record{fields, r.line}) {
			return nil
		}
	}
}

// skips reports whether a row is no record, and keeps count of those that could be taken for one.
func (t *table) skips(r row) bool {
	switch {
	case r.line == t.headerLine, r.line == t.unitsLine, r.line == 1 && t.sepLine:
	case r.filled() == 0:
		t.blank.add(r.line)
	// The header comes again where files were joined. In one column, the same word is as likely a value.
	case t.headerLine > 0 && len(t.saved) > 1 && slices.EqualFunc(r.names(), t.saved, strings.EqualFold):
		t.repeats.add(r.line)
	case t.sums.areIn(r.names()):
		t.totals.add(r.line)
		t.sums.endGroup()
	default:
		return false
	}
	return true
}
