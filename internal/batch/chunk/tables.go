package chunk

import (
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"
)

// Tables is where the tables of a text are, in order.
type Tables []table

// table is a run of lines whose cells are parted in the same way. Its places count characters.
type table struct {
	start, end int
	header     string // with the lines above it, if it is not the first
	headerEnd  int
}

// separators part the cells of a row. Prose has commas and double spaces too, so those need three cells.
var separators = []struct {
	pattern *regexp.Regexp
	fewest  int
}{
	{regexp.MustCompile(`[|│]`), 2}, {regexp.MustCompile(`\t`), 2}, {regexp.MustCompile(`;`), 3}, {regexp.MustCompile(`  +`), 3}, {regexp.MustCompile(`,`), 2},
}

// tableRow is a line, and what its cells show of it.
type tableRow struct {
	text       string
	start, end int
	separator  int // an index of separators, or noSeparator
	filled     int
	hasAmount  bool
}

const noSeparator = -1

var (
	amountCell = regexp.MustCompile(`^\PL*\d\PL*$`)
	yearCell   = regexp.MustCompile(`^(19|20)\d\d$`)
	ruleLine   = regexp.MustCompile(`^[-=+|:_ \x{2500}-\x{257f}]*[-=_─═]{4}[-=+|:_ \x{2500}-\x{257f}]*\n?$`)
	quotedCell = regexp.MustCompile(`"[^"]*"`)
)

func rowOf(line string) tableRow {
	const longest = 4000
	row := tableRow{text: strings.TrimRight(line, "\n"), separator: noSeparator}
	if len(line) > longest {
		return row
	}
	bare := quotedCell.ReplaceAllStringFunc(strings.Trim(row.text, " "), func(cell string) string {
		return strings.NewReplacer(",", "", ";", "", `"`, "").Replace(cell)
	})
	for i, separator := range separators {
		cells := separator.pattern.Split(bare, -1)
		isProse := separator.pattern.String() == "," && strings.Contains(bare, ", ")
		if len(cells) < separator.fewest || isProse {
			continue
		}
		row.separator = i
		for _, cell := range cells {
			cell = strings.TrimSpace(cell)
			if cell != "" {
				row.filled++
			}
			row.hasAmount = row.hasAmount || (amountCell.MatchString(cell) && !yearCell.MatchString(cell))
		}
		break
	}
	return row
}

// FindTables finds those of a text. Rows that have no header of their own, as on a later page, go on with the table before them.
func FindTables(text string) (tables Tables) {
	var run []tableRow
	var last tableRow // the header of the last table
	endRun := func() {
		const fewestRows = 3
		if len(run) == 0 {
			return
		}
		at := headerIn(run)
		found := table{start: run[0].start, end: run[len(run)-1].end}
		lacksHeader := at < 0 || len(run) == 1
		fitsLast := len(tables) > 0 && run[0].separator == last.separator && !last.hasAmount
		switch {
		case lacksHeader && fitsLast:
			found.header = tables[len(tables)-1].header
			found.headerEnd = tables[len(tables)-1].headerEnd
			tables = append(tables, found)
		case len(run) >= fewestRows, at == 0 && len(run) > 1:
			last = run[max(at, 0)]
			for _, row := range run[:max(at, 0)+1] {
				found.header += row.text + "\n"
			}
			found.headerEnd = last.end
			tables = append(tables, found)
		}
		run = nil
	}
	const mostBelowHeader = 2 // lines, such as a section's title, before the first row
	offset := 0
	gap := 0 // lines since the last row
	for line := range strings.Lines(text) {
		row := rowOf(line)
		row.start = offset
		offset += utf8.RuneCountInString(line)
		row.end = offset
		if ruleLine.MatchString(line) {
			continue
		}
		isBelowHeader := len(run) == 1 && !run[0].hasAmount && run[0].filled > 1
		switch {
		case len(run) == 0:
		case row.separator == noSeparator && isBelowHeader && gap < mostBelowHeader:
			gap++
			continue
		case row.separator != run[0].separator, gap > 0 && (!row.hasAmount || row.filled > run[0].filled):
			endRun()
		}
		gap = 0
		if row.separator != noSeparator {
			run = append(run, row)
		}
	}
	endRun()
	return tables
}

// headerIn returns the index of a run's first full row if that has no amounts, or else -1. Titles can stand above it.
func headerIn(run []tableRow) int {
	const mostTitles = 10
	fullest := slices.MaxFunc(run, func(a, b tableRow) int { return a.filled - b.filled }).filled
	for i, row := range run[:min(len(run), mostTitles)] {
		if 2*row.filled <= fullest {
			continue
		}
		if row.hasAmount {
			break
		}
		return i
	}
	return -1
}

// HeaderFor returns the header of the first table that has rows in a chunk, if the chunk lacks it.
func (tables Tables) HeaderFor(c Chunk) string {
	at, _ := slices.BinarySearchFunc(tables, c.Offset+1, func(t table, offset int) int { return t.end - offset })
	if at == len(tables) || tables[at].start >= c.Offset+utf8.RuneCountInString(c.Text) {
		return ""
	}
	header := strings.TrimRight(tables[at].header, "\n")
	if tables[at].headerEnd-utf8.RuneCountInString(tables[at].header) >= c.Offset {
		return ""
	}
	return header
}
