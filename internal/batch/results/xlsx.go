package results

import (
	"archive/zip"
	"errors"
	"fmt"
	"io"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"
	"unicode/utf16"

	"github.com/xuri/excelize/v2"

	"github.com/agentrun/agentrun/internal/batch/jsontree"
)

// workbookMark is the comment of the archive, which a spreadsheet drops when it saves the file.
const workbookMark = "a table of agentrun batch"

const (
	sheetName = "Results"
	// maxDecimals is the most that a number's format shows.
	maxDecimals = 15
)

// OpenXLSX returns the file at path for WriteXLSX. It must be new,
// empty, or the table of an earlier run that nobody has saved since.
func OpenXLSX(path string) (*Derived, error) {
	return OpenDerived(path, "--xlsx", "table", func(file *io.SectionReader) bool {
		end := make([]byte, len(workbookMark))
		_, err := file.ReadAt(end, file.Size()-int64(len(end)))
		return err == nil && string(end) == workbookMark
	})
}

// WriteXLSX writes the table as a workbook, whose cells are text, numbers, dates and
// booleans, and never formulas.
func (t *Table) WriteXLSX(to *Derived) error {
	book := excelize.NewFile()
	defer book.Close()
	sheet, err := newSheet(book)
	if err != nil {
		return err
	}
	if err := t.eachLine(sheet.addRow); err != nil {
		return fmt.Errorf("%s: %w", to.at.path, err)
	}
	if sheet.cut > 0 {
		t.Warnings = append(t.Warnings, fmt.Sprintf("%s: %d cells are cut at the %d characters that a spreadsheet takes; the rows have all of them",
			to.at.path, sheet.cut, excelize.TotalCellChars))
	}
	if err := sheet.Flush(); err != nil {
		return fmt.Errorf("%s: %w", to.at.path, err)
	}
	return to.Replace(func(w io.Writer) error {
		// The archive goes straight to the file, and not to the library's buffer in memory.
		book.SetZipWriter(func(io.Writer) excelize.ZipWriter {
			archive := zip.NewWriter(w)
			_ = archive.SetComment(workbookMark) // it is short enough
			return archive
		})
		return book.Write(io.Discard)
	})
}

// sheet takes the rows of a workbook one by one. The library keeps those of a large one in a temporary file.
type sheet struct {
	*excelize.StreamWriter
	headerStyle, textStyle int
	reviewStyle            int                  // for the id and the status of a row for review
	dateStyles             map[string]int       // by the layout of the text
	numberStyles           [maxDecimals + 1]int // by the number of decimals
	rows                   int                  // so far
	cut                    int                  // the cells that were too long
}

func newSheet(book *excelize.File) (s *sheet, err error) {
	const textFormat = 49 // the id of a built-in number format
	faults := []error{
		book.SetDocProps(&excelize.DocProperties{Creator: "agentrun"}),
		book.SetSheetName(book.GetSheetName(0), sheetName),
		book.SetSheetProps(sheetName, &excelize.SheetPropsOptions{DefaultColWidth: new(22.0)}),
		book.SetPanes(sheetName, &excelize.Panes{Freeze: true, YSplit: 1, TopLeftCell: "A2", ActivePane: "bottomLeft"}),
	}
	addStyle := func(style excelize.Style) int {
		id, err := book.NewStyle(&style)
		faults = append(faults, err)
		return id
	}
	s = &sheet{
		headerStyle: addStyle(excelize.Style{NumFmt: textFormat, Font: &excelize.Font{Bold: true, Family: "Calibri", Size: 11}}),
		textStyle:   addStyle(excelize.Style{NumFmt: textFormat}),
		reviewStyle: addStyle(excelize.Style{NumFmt: textFormat, Fill: excelize.Fill{Type: "pattern", Pattern: 1, Color: []string{"FFEB9C"}}}),
		dateStyles: map[string]int{
			time.DateOnly:         addStyle(excelize.Style{CustomNumFmt: new("yyyy-mm-dd")}),
			"2006-01-02T15:04:05": addStyle(excelize.Style{CustomNumFmt: new("yyyy-mm-dd hh:mm:ss")}),
		},
	}
	for decimals := range s.numberStyles {
		code := strings.TrimSuffix("0."+strings.Repeat("0", decimals), ".")
		s.numberStyles[decimals] = addStyle(excelize.Style{CustomNumFmt: &code})
	}
	s.StreamWriter, err = book.NewStreamWriter(sheetName)
	return s, errors.Join(append(faults, err)...)
}

// addRow adds the next row. The first is the header.
func (s *sheet) addRow(line []*jsontree.Value) error {
	s.rows++
	if s.rows > excelize.TotalRows {
		return fmt.Errorf("a sheet takes %d rows, and the table has more; use --csv", excelize.TotalRows)
	}
	textStyle := s.textStyle
	if s.rows == 1 {
		textStyle = s.headerStyle
	}
	const statusAt = 1
	cells := make([]any, len(line))
	for i, value := range line {
		text, _ := cellText(value)
		exact, isExact := exactNumber(value)
		date, isDate := s.dateCell(text)
		isFixed := i <= statusAt || s.rows == 1
		switch {
		case text == "":
		case isFixed && line[statusAt].AsString() == Review:
			cells[i] = excelize.Cell{StyleID: s.reviewStyle, Value: literally(text)}
		case isDate && !isFixed:
			cells[i] = date
		case value.Is(jsontree.Boolean):
			cells[i] = value.IsBool(true)
		case isExact:
			cells[i] = excelize.Cell{StyleID: s.numberStyle(text), Value: exact}
		default:
			cells[i] = excelize.Cell{StyleID: textStyle, Value: literally(s.cutToFit(text))}
		}
	}
	return s.SetRow("A"+strconv.Itoa(s.rows), cells)
}

// dateCell returns the cell for a date, or a time without a zone, in ISO form.
func (s *sheet) dateCell(text string) (excelize.Cell, bool) {
	const firstYear = 1901 // spreadsheets differ in how they count the days before
	for layout, style := range s.dateStyles {
		if len(text) != len(layout) {
			continue
		}
		if date, err := time.Parse(layout, text); err == nil && date.Year() >= firstYear {
			return excelize.Cell{StyleID: style, Value: date}, true
		}
	}
	return excelize.Cell{}, false
}

// cutToFit shortens a text that is too long for a cell, and counts it.
func (s *sheet) cutToFit(text string) string {
	if len(text) <= excelize.TotalCellChars {
		return text
	}
	units := utf16.Encode([]rune(text))
	if len(units) <= excelize.TotalCellChars {
		return text
	}
	s.cut++
	return string(utf16.Decode(units[:excelize.TotalCellChars-1])) + "…"
}

// chainedCodes matches the start of text such as _x0041_x0042_. A spreadsheet reads each part as the
// code of a character, unless it is escaped, and the library misses one that shares its underscore.
var chainedCodes = regexp.MustCompile(`_x[0-9a-fA-F]{4}_x`)

// literally returns a cell's value that is read as this text. One with chained codes is split so that no run has a code.
func literally(text string) any {
	if !strings.Contains(text, "_x") || !chainedCodes.MatchString(text) {
		return text
	}
	var runs []excelize.RichTextRun
	for piece := range strings.SplitAfterSeq(text, "_") {
		runs = append(runs, excelize.RichTextRun{Text: piece})
	}
	return runs
}

// exactNumber returns a value as a spreadsheet keeps it, if it is a number of which that loses no digit.
func exactNumber(value *jsontree.Value) (number float64, isExact bool) {
	if !value.Is(jsontree.Number) {
		return 0, false
	}
	number, err := strconv.ParseFloat(value.Text, 64)
	mantissa, _, _ := strings.Cut(strings.ToLower(value.Text), "e")
	isZero := strings.Trim(mantissa, "-0.") == ""
	inRange := isZero || (math.Abs(number) > 1e-300 && math.Abs(number) < 1e300)
	return number, err == nil && inRange && !value.HasLongNumber()
}

// numberStyle shows a number with the decimals that it was written with.
func (s *sheet) numberStyle(number string) int {
	const general = 0
	_, fraction, _ := strings.Cut(number, ".")
	if strings.ContainsAny(number, "eE") || len(fraction) > maxDecimals {
		return general
	}
	return s.numberStyles[len(fraction)]
}
