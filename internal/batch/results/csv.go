package results

import (
	"bufio"
	"io"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/agentrun/agentrun/internal/batch/jsontree"
)

// OpenCSV returns the file at path for WriteCSV. It must be new,
// empty, or the table of an earlier run.
func OpenCSV(path string) (*Derived, error) {
	return OpenDerived(path, "--csv", "table", func(file *io.SectionReader) bool {
		header, _ := bufio.NewReader(io.LimitReader(file, 1<<20)).ReadString('\n')
		return strings.HasPrefix(header, firstColumns+",") && strings.HasSuffix(header, ","+lastColumns+"\n")
	})
}

// WriteCSV writes the table as CSV.
func (t *Table) WriteCSV(to *Derived) error {
	return to.Replace(func(w io.Writer) error {
		return t.eachLine(func(line []*jsontree.Value) error {
			cells := make([]string, len(line))
			for i, cell := range line {
				text, isText := cellText(cell)
				if isText { // a number is no formula, even with its minus
					text = textCell(text)
				}
				cells[i] = text
			}
			_, err := io.WriteString(w, strings.Join(cells, ",")+"\n")
			return err
		})
	})
}

// textCell quotes text, and puts an apostrophe before whatever a spreadsheet
// could take for a formula: at the start, and after a semicolon or tab, where
// one that is set to those separators starts a new cell in spite of the quotes.
func textCell(text string) string {
	var cell strings.Builder
	if strings.HasPrefix(text, "\t") || strings.HasPrefix(text, "\r") {
		cell.WriteByte('\'')
	}
	for text != "" {
		piece := text
		if end := strings.IndexAny(text, ";\t"); end >= 0 {
			piece = text[:end+1]
		}
		visible := strings.TrimLeftFunc(piece, func(r rune) bool { return r == ' ' || r == '"' || !unicode.IsPrint(r) })
		if first, _ := utf8.DecodeRuneInString(visible); strings.ContainsRune("=+-@＝＋－＠", first) {
			cell.WriteByte('\'')
		}
		cell.WriteString(piece)
		text = text[len(piece):]
	}
	text = cell.String()
	if strings.ContainsAny(text, "\",;\t\r\n") {
		return `"` + strings.ReplaceAll(text, `"`, `""`) + `"`
	}
	return text
}
