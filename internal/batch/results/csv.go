package results

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// The fixed columns of the table, which stand round those of the output.
const (
	firstColumns = "id,status"
	lastColumns  = "error_class,error_message,attempts,cost_usd"
)

// maxColumns is the most fields that get a column each. Output with more goes
// into one column, as JSON.
const maxColumns = 1000

// CheckCSV returns an error unless WriteCSV may write to path: it must be new,
// empty, or the table of an earlier run.
func CheckCSV(path string) error {
	info, err := os.Stat(path)
	if errors.Is(err, fs.ErrNotExist) {
		if _, err := os.Stat(filepath.Dir(path)); err != nil {
			return fmt.Errorf("%s: %w", path, cause(err))
		}
		return nil
	}
	if err == nil && info.Mode().IsRegular() {
		var file *os.File
		if file, err = os.Open(path); err == nil {
			defer file.Close()
			header, _ := bufio.NewReader(io.LimitReader(file, 1<<20)).ReadString('\n')
			if info.Size() == 0 || strings.HasPrefix(header, firstColumns+",") && strings.HasSuffix(header, ","+lastColumns+"\n") {
				return nil
			}
		}
	}
	if err != nil {
		return fmt.Errorf("%s: %w", path, cause(err))
	}
	return fmt.Errorf("%s exists and is not the table of a batch, so it is left as it is; choose another --csv", path)
}

// WriteCSV writes the rows as a table, with a column for each top-level field
// of the output. No Append may be under way.
func (f *File) WriteCSV(path string) error {
	if err := CheckCSV(path); err != nil {
		return err
	}
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	rows := f.rows()
	columns, err := f.columns(rows)
	if err != nil {
		return err
	}
	file, err := replace(path, func(w io.Writer) error {
		if _, err := io.WriteString(w, header(columns)); err != nil {
			return err
		}
		for _, e := range rows {
			row, err := f.read(e.span)
			if err == nil {
				_, err = io.WriteString(w, line(row, columns))
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return fmt.Errorf("%s: %w", path, cause(err))
	}
	return file.Close()
}

// columns returns the output's fields in the order in which they first appear,
// or nil if the output is to have one column.
func (f *File) columns(rows []*entry) (columns []string, err error) {
	seen := map[string]bool{}
	for _, e := range rows {
		if !e.ok {
			continue
		}
		row, err := f.read(e.span)
		if err != nil || !bytes.HasPrefix(row.Output, []byte("{")) {
			return nil, err
		}
		decoder := json.NewDecoder(bytes.NewReader(row.Output))
		_, _ = decoder.Token() // read has checked the syntax
		for decoder.More() {
			key, _ := decoder.Token()
			_ = decoder.Decode(new(json.RawMessage))
			if name, _ := key.(string); !seen[name] {
				seen[name], columns = true, append(columns, name)
			}
		}
		if len(columns) > maxColumns {
			return nil, nil
		}
	}
	return columns, nil
}

func header(columns []string) string {
	cells := []string{firstColumns}
	if columns == nil {
		cells = append(cells, "output")
	}
	for _, name := range columns {
		if slices.Contains(strings.Split(firstColumns+","+lastColumns, ","), name) {
			name = "output." + name
		}
		cells = append(cells, textCell(strings.ReplaceAll(name, "\n", " ")))
	}
	return strings.Join(append(cells, lastColumns), ",") + "\n"
}

func line(row Row, columns []string) string {
	cells := []string{textCell(row.ID), row.Status}
	if columns == nil {
		cells = append(cells, valueCell(row.Output))
	} else {
		var fields map[string]json.RawMessage
		_ = json.Unmarshal(row.Output, &fields) // a failed row has none
		for _, name := range columns {
			cells = append(cells, valueCell(fields[name]))
		}
	}
	var failure Error
	if row.Error != nil {
		failure = *row.Error
	}
	cost := ""
	if row.CostUSD != nil {
		cost = strconv.FormatFloat(*row.CostUSD, 'f', -1, 64)
	}
	return strings.Join(append(cells, textCell(string(failure.Class)), textCell(failure.Message), strconv.Itoa(row.Attempts), cost), ",") + "\n"
}

func valueCell(value json.RawMessage) string {
	var text string
	switch {
	case len(value) == 0 || json.Unmarshal(value, &text) == nil:
		return textCell(text)
	case value[0] == '{' || value[0] == '[':
		return textCell(string(value))
	}
	return string(value) // a number or a boolean, which is no formula even with its minus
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
