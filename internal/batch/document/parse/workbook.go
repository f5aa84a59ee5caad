package parse

import (
	"archive/zip"
	"bytes"
	"errors"
	"slices"
	"strings"

	"github.com/xuri/excelize/v2"

	"github.com/agentrun/agentrun/internal/batch/document"
)

// sheet is the cells of one, as a spreadsheet shows them.
type sheet struct {
	name string
	rows [][]string
}

// workbook reads each visible sheet as a table. The text boxes and pictures follow.
func (r *reading) workbook(archive *zip.Reader, data []byte) error {
	sheets, err := r.sheets(archive, data, asShown)
	if err != nil {
		return err
	}
	for _, s := range sheets {
		lines := []string{"Sheet: " + s.name}
		for _, cells := range s.rows {
			if hasValues(cells) {
				lines = append(lines, strings.Join(strings.Fields(strings.Join(cells, cellSeparator)), " "))
			}
		}
		if err := r.addText(strings.Join(lines, "\n")); err != nil {
			return err
		}
	}
	if err := r.officeTexts(archive, "xl/drawings/drawing*.xml", "xl/diagrams/data*.xml"); err != nil {
		return err
	}
	return r.officeMedia(archive, "xl")
}

// firstSheet returns a workbook's first visible sheet that has values, as CSV. Every cell
// is in quotes and all rows are equally wide, so that the separator cannot be mistaken.
func firstSheet(data []byte) (document.Document, error) {
	var r reading
	archive, err := r.openArchive(data)
	if err != nil {
		return r.Document, err
	}
	if members(archive, "xl/workbook.xml") == nil {
		return r.Document, errors.New("an Office file that is not a workbook; records must be JSON Lines, a JSON array, CSV, TSV or .xlsx")
	}
	sheets, err := r.sheets(archive, data, asStored)
	if err != nil || len(sheets) == 0 {
		return r.Document, err
	}
	if len(sheets) > 1 {
		r.note("the records are those of the sheet %q; %d more sheets are left out, starting with %q", sheets[0].name, len(sheets)-1, sheets[1].name)
	}
	width := len(slices.MaxFunc(sheets[0].rows, func(a, b []string) int { return len(a) - len(b) }))
	var csv strings.Builder
	for _, cells := range sheets[0].rows {
		quoted := slices.Repeat([]string{`""`}, width)
		for i, cell := range cells {
			quoted[i] = `"` + strings.ReplaceAll(cell, `"`, `""`) + `"`
		}
		csv.WriteString(strings.Join(quoted, ",") + "\n")
		if csv.Len() > document.MaxText {
			return r.Document, errTooMuchText()
		}
	}
	err = r.addText(csv.String())
	return r.Document, err
}

func hasValues(cells []string) bool {
	return slices.ContainsFunc(cells, func(cell string) bool { return strings.TrimSpace(cell) != "" })
}

// sheets returns those that are visible and have values.
func (r *reading) sheets(archive *zip.Reader, data []byte, numbers precision) (sheets []sheet, err error) {
	formulas, err := scanSheets(archive)
	if err != nil {
		return nil, err
	}
	book, err := excelize.OpenReader(bytes.NewReader(data), excelize.Options{
		UnzipSizeLimit: document.MaxFile, UnzipXMLSizeLimit: document.MaxFile, // the same, so that it writes no temporary files
		ShortDatePattern: "yyyy-mm-dd", // the default date format follows the reader's country, and 01-02-26 could be any of three days
	})
	if err != nil {
		return nil, damagedOffice(err)
	}
	defer book.Close()
	for _, name := range book.GetSheetList() {
		if visible, _ := book.GetSheetVisible(name); !visible {
			r.note("left out the hidden sheet %q", name)
			continue
		}
		s := sheet{name: name}
		s.rows, err = r.rowsOf(book, name)
		if err != nil {
			return nil, err
		}
		if numbers == asStored && len(sheets) == 0 {
			stored, err := r.rowsOf(book, name, excelize.Options{RawCellValue: true})
			if err != nil {
				return nil, err
			}
			restoreDigits(s.rows, stored)
		}
		if err := formulas.calculate(book, s); err != nil {
			return nil, err
		}
		if slices.ContainsFunc(s.rows, hasValues) {
			sheets = append(sheets, s)
		}
	}
	return sheets, nil
}

// rowsOf counts the cells as it reads, since a small file can name far cells, or one long text many times.
func (r *reading) rowsOf(book *excelize.File, name string, options ...excelize.Options) (all [][]string, err error) {
	rows, err := book.Rows(name)
	if err != nil {
		return nil, damagedOffice(err)
	}
	defer rows.Close()
	size := r.textSize
	filled := 0
	for rows.Next() {
		cells, err := rows.Columns(options...)
		if err != nil {
			return nil, damagedOffice(err)
		}
		for _, cell := range cells {
			size += len(cell) + len(cellSeparator)
		}
		if size > document.MaxText {
			return nil, errTooMuchText()
		}
		all = append(all, cells)
		if len(cells) > 0 {
			filled = len(all)
		}
	}
	return all[:filled], nil
}
