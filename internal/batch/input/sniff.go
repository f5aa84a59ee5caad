package input

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
)

// sniffTable finds the separator and the header in the start of a file. The
// fields that the batch uses are the best evidence; the rows' shape is the next.
func sniffTable(sample []byte, wanted []string, tabs bool) (*table, error) {
	commas, sample := separators(sample, tabs)
	var best *table
	bestScore := -1.0
	for _, comma := range commas {
		if t, score := layout(sampleRows(sample, comma), comma, wanted); t != nil && score > bestScore {
			best = t
			bestScore = score
		}
	}
	if best == nil {
		return nil, errors.New("no header row; the first row must name the columns")
	}
	return best, nil
}

// separators returns those that a file may have, the likeliest first, and the
// sample without the line that names one.
func separators(sample []byte, tabs bool) ([]rune, []byte) {
	commas := []rune{',', ';', '\t', '|'}
	if tabs {
		commas = []rune{'\t', ',', ';', '|'}
	}
	// Excel's own way to name the separator is a first line such as "sep=;".
	for _, comma := range commas {
		if line := "sep=" + string(comma); bytes.HasPrefix(sample, []byte(line+"\n")) {
			return []rune{comma}, sample[len(line):]
		}
	}
	return commas, sample
}

// sniffBareTable finds the separator of a file with no header: one that gives all
// rows the same width, or that gives a column which the batch uses. Without one,
// the file is a list, whose lines are the field "text".
func sniffBareTable(whole []byte, wanted []string, tabs bool) *table {
	commas, sample := separators(whole, tabs)
	t := &table{comma: noComma, header: []string{"text"}, sepLine: len(sample) < len(whole)}
	if slices.Contains(wanted, columnName(0)) {
		t.header = []string{columnName(0)}
	}
	bestScore := 0
	for _, comma := range commas {
		narrowest := math.MaxInt
		widest := 0
		for _, r := range sampleRows(sample, comma) {
			narrowest = min(narrowest, len(r.cells))
			widest = max(widest, len(r.cells))
		}
		header := make([]string, widest)
		score := 0
		for i := range header {
			header[i] = columnName(i)
			if i > 0 && slices.Contains(wanted, header[i]) {
				score += 2
			}
		}
		if narrowest == widest {
			score++
		}
		if widest > 1 && score > bestScore {
			t.comma = comma
			t.header = header
			bestScore = score
		}
	}
	return t
}

func columnName(index int) string { return fmt.Sprintf("column%d", index+1) }

// renameRepeats numbers the columns that have the name of an earlier one, unless the batch uses that name.
func (t *table) renameRepeats(used []string) error {
	t.saved = slices.Clone(t.header)
	taken := map[string]bool{}
	count := map[string]int{}
	for _, name := range t.header {
		taken[name] = true
	}
	for i, name := range t.saved {
		count[name]++
		if name == "" || count[name] == 1 {
			continue
		}
		if slices.ContainsFunc(used, func(u string) bool { return strings.EqualFold(u, name) }) {
			return fmt.Errorf("line %d: two columns are named %q, which the batch uses; give each its own name", t.headerLine, name)
		}
		for n := count[name]; taken[t.header[i]]; n++ {
			t.header[i] = fmt.Sprintf("%s_%d", name, n)
		}
		taken[t.header[i]] = true
		t.renamed = append(t.renamed, t.header[i])
	}
	return nil
}

func sampleRows(sample []byte, comma rune) (rows []row) {
	reader := newCSVReader(bytes.NewReader(sample), comma, bareQuotes)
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
	at := 0
	named := 0
	for i, r := range top {
		names := respell(r.names(), wanted)
		found := slices.DeleteFunc(slices.Clone(wanted), func(name string) bool { return !slices.Contains(names, name) })
		// A table needs no column "text", so within one that word is a value like any other.
		isValue := slices.Equal(found, []string{"text"}) && continuesTable(top[:i], r)
		if len(found) > named && !isValue {
			at = i
			named = len(found)
		}
	}
	if named == 0 {
		// A title is narrower than the table, or padded with empty cells.
		count := map[int]int{}
		width := 0
		fullest := 0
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
		if at+2 < len(rows) && namesGroups(rows[at], rows[at+1], rows[min(at+3, len(rows)-1)]) {
			at++
		}
	}
	t := &table{comma: comma, header: respell(rows[at].names(), wanted), headerLine: rows[at].line, titles: at, named: named > 0}
	if below := rows[at+1:]; len(below) > 1 && isUnits(below[0].names(), below[1].names()) {
		t.unitsLine = below[0].line
	}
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
	isGrid := len(t.header) > 1 && len(rows) > 1 && fitting == len(rows)
	t.evident = named > 0 || isGrid
	return t, float64(named) + score
}

// namesGroups reports whether a row only names groups of columns: it has gaps, over a full row of names, over numbers.
// values is not the row right below the names, which may have units.
func namesGroups(groups, names, values row) bool {
	hasGaps := groups.filled() < names.filled() && names.filled() == len(names.cells) && strings.TrimSpace(groups.cells[0]) != ""
	return hasGaps && !slices.ContainsFunc(names.names(), startsAsNumber) && slices.ContainsFunc(values.names(), startsAsNumber)
}

// continuesTable reports whether the first of the rows above this one is as wide and as full as it, which a title is not.
func continuesTable(above []row, r row) bool {
	isAsWide := len(above) > 0 && len(above[0].cells) == len(r.cells)
	return isAsWide && len(r.cells) > 1 && above[0].filled() >= r.filled()
}
