package input

import (
	"bufio"
	"bytes"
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
	unquoted   bool // TSV in which a quote is an ordinary character
	header     []string
	headerLine int
	titles     int  // rows above the header
	evident    bool // it could hardly be prose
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

// sniffTable finds the separator and the header in the start of a file. The
// fields that the batch uses are the best evidence; the rows' shape is the next.
func sniffTable(sample []byte, wanted []string, tabs bool) (*table, error) {
	commas := []rune{',', ';', '\t', '|'}
	if tabs {
		commas = []rune{'\t', ',', ';', '|'}
	}
	// Excel's own way to name the separator is a first line such as "sep=;".
	if len(sample) > 5 && bytes.HasPrefix(sample, []byte("sep=")) && sample[5] == '\n' && slices.Contains(commas, rune(sample[4])) {
		commas, sample = []rune{rune(sample[4])}, sample[5:]
	}
	var best *table
	bestScore := -1.0
	for _, comma := range commas {
		if t, score := layout(sampleRows(sample, comma), comma, wanted); t != nil && score > bestScore {
			best, bestScore = t, score
		}
	}
	if best == nil {
		return nil, errors.New("no header row; the first row must name the columns")
	}
	for i, name := range best.header {
		if name != "" && slices.Index(best.header, name) < i {
			return nil, fmt.Errorf("line %d: two columns are named %q; the first row must give each its own name", best.headerLine, name)
		}
	}
	return best, nil
}

func sampleRows(sample []byte, comma rune) (rows []row) {
	reader := csv.NewReader(bytes.NewReader(sample))
	reader.Comma, reader.FieldsPerRecord, reader.LazyQuotes, reader.TrimLeadingSpace = comma, -1, true, comma != '\t'
	for len(rows) < 100 {
		cells, err := reader.Read()
		if err != nil {
			break
		}
		line, _ := reader.FieldPos(0)
		if r := (row{cells, line}); r.filled() > 0 {
			rows = append(rows, r)
		}
	}
	return rows
}

// respell gives a column the wanted name from which it differs only in case.
func respell(names, wanted []string) []string {
	for _, name := range wanted {
		if i := slices.IndexFunc(names, func(n string) bool { return strings.EqualFold(n, name) }); i >= 0 &&
			!slices.Contains(names, name) && !slices.Contains(wanted, names[i]) {
			names[i] = name
		}
	}
	return names
}

// maxTitles is the most rows that can stand above a header.
const maxTitles = 20

// layout picks the header among rows, and scores how well they form a table.
func layout(rows []row, comma rune, wanted []string) (*table, float64) {
	if len(rows) == 0 {
		return nil, 0
	}
	top := rows[:min(len(rows), maxTitles+1)]
	at, named := 0, 0
	for i, r := range top {
		names := respell(r.names(), wanted)
		n := len(slices.DeleteFunc(slices.Clone(wanted), func(name string) bool { return !slices.Contains(names, name) }))
		if n > named {
			at, named = i, n
		}
	}
	if named == 0 {
		// A title is narrower than the table, or padded with empty cells.
		count := map[int]int{}
		width, fullest := 0, 0
		for _, r := range rows {
			count[len(r.cells)]++
			if count[len(r.cells)] >= count[width] {
				width = len(r.cells)
			}
		}
		for _, r := range rows {
			if len(r.cells) == width {
				fullest = max(fullest, r.filled())
			}
		}
		at = max(0, slices.IndexFunc(top, func(r row) bool { return len(r.cells) >= width && r.filled()*2 > fullest }))
		// A row of several names is a header, even if the rows below it are wider.
		if first := slices.IndexFunc(top, func(r row) bool { return r.filled() > 2 && r.filled()*2 > fullest }); first >= 0 {
			at = min(at, first)
		}
	}
	t := &table{comma: comma, header: respell(rows[at].names(), wanted), headerLine: rows[at].line, titles: at}
	fitting := 0
	for _, r := range rows[at:] {
		if len(r.cells) == len(t.header) {
			fitting++
		}
	}
	score := float64(fitting) / float64(len(rows))
	if len(t.header) == 1 {
		score /= 4
	}
	t.evident = named > 0 || len(t.header) > 1 && len(rows) > 1 && fitting == len(rows)
	return t, float64(named) + score
}

// settleQuotes tells the TSV of spreadsheets, which is quoted like CSV, from
// that of databases and scripts, which is not.
func (t *table) settleQuotes(r *records) {
	if t.comma != '\t' {
		return
	}
	for _, err := range r.all() {
		t.unquoted = errors.Is(err, csv.ErrQuote) || errors.Is(err, csv.ErrBareQuote)
	}
}

// rows returns a function that reads the next row below the header.
func (t *table) rows(text io.Reader) func() (row, error) {
	lines := bufio.NewReader(text)
	// Titles are skipped as lines, since they need not be valid CSV.
	line := 0
	for ; line < t.headerLine-1; line++ {
		_, _ = lines.ReadString('\n') // an error comes again with the next read
	}
	if t.unquoted {
		return func() (row, error) {
			text, err := lines.ReadString('\n')
			if err == io.EOF && text != "" {
				err = nil
			}
			line++
			return row{strings.Split(strings.TrimSuffix(text, "\n"), "\t"), line}, err
		}
	}
	reader := csv.NewReader(lines)
	reader.Comma, reader.FieldsPerRecord, reader.TrimLeadingSpace = t.comma, -1, t.comma != '\t'
	return func() (row, error) {
		cells, err := reader.Read()
		if p, ok := errors.AsType[*csv.ParseError](err); ok {
			return row{}, fmt.Errorf(`line %d: %w; put the cell in quotes and write each quote in it as ""`, line+p.StartLine, p.Err)
		} else if err != nil {
			return row{}, err
		}
		at, _ := reader.FieldPos(0)
		return row{cells, line + at}, nil
	}
}

func (t *table) read(text io.Reader, yield func(record) bool) error {
	m := &meter{from: text}
	next := t.rows(m)
	for {
		r, err := next()
		if err == io.EOF {
			return nil
		} else if err != nil {
			return err
		}
		m.used = 0
		cells := r.names()
		// The header comes again where files were joined.
		if r.filled() == 0 || r.line == t.headerLine || slices.EqualFunc(cells, t.header, strings.EqualFold) {
			continue
		}
		fields := make(object, len(t.header))
		for i, cell := range cells {
			switch {
			case i < len(t.header) && t.header[i] != "":
				fields[t.header[i]] = cell
			case cell == "":
			case i < len(t.header):
				fields[fmt.Sprintf("column%d", i+1)] = cell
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
