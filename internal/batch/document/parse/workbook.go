package parse

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/xuri/excelize/v2"

	"github.com/agentrun/agentrun/internal/batch/document"
)

// sheet is the cells of one, as a spreadsheet shows them.
type sheet struct {
	name     string
	rows     [][]string // of which the hidden ones are empty
	comments []comment
	hides    bool // it has values in hidden rows or columns
}

type comment struct {
	row  int // from 0
	text string
}

// workbook reads each visible sheet as a table. The text boxes, charts and pictures follow.
func (r *reading) workbook(file officeFile, data []byte) error {
	book, err := openWorkbook(file, data, asShown)
	if err != nil {
		return err
	}
	defer book.Close()
	hidden := maps.Clone(book.members)
	var shown []string
	for _, name := range book.visibleSheets() {
		shown = append(shown, book.members[name])
		delete(hidden, name)
		s, err := book.read(name, document.MaxText-r.textSize)
		if err != nil {
			return err
		}
		if err := r.addText(s.text()); err != nil {
			return err
		}
	}
	file.hide(slices.Collect(maps.Values(hidden)), shown)
	w := newWordWriter(file)
	return cmp.Or(r.officeTexts(w, "", file.members("xl/drawings/drawing*.xml")...), r.officeObjects(w, "xl"), r.officePictures(w, file.members("xl/media/?*")))
}

// text is "" for an empty sheet. A comment follows the row of its cell.
func (s sheet) text() string {
	var lines []string
	comments := s.comments
	for y := 0; y < len(s.rows) || len(comments) > 0; y++ {
		if y < len(s.rows) && hasValues(s.rows[y]) {
			lines = append(lines, oneLine(strings.Join(s.rows[y], cellSeparator)))
		}
		for ; len(comments) > 0 && comments[0].row == y; comments = comments[1:] {
			lines = append(lines, comments[0].text)
		}
	}
	if lines == nil {
		return ""
	}
	return "Sheet: " + s.name + "\n" + strings.Join(lines, "\n")
}

// recordsOf answers [document.VerbTable] and [document.VerbFormerTable].
func recordsOf(data []byte, wanted string, cells cellReading) (document.Document, error) {
	var r reading
	file, legacy, err := r.openRecords(data)
	if err != nil {
		return r.Document, err
	}
	if legacy == document.LegacySheet {
		return document.Document{Parts: []document.Part{{Kind: document.Foreign, Legacy: legacy}}}, nil
	}
	if file.Reader == nil || file.members("xl/workbook.xml") == nil {
		return r.Document, errors.New("an Office file or archive that is not a workbook; save it as text or CSV, or if it is one document give it without --records")
	}
	book, err := openWorkbook(file, data, cells)
	if err != nil {
		return r.Document, err
	}
	defer book.Close()
	s, err := book.sheetOfRecords(wanted)
	if err != nil {
		return r.Document, err
	}
	if s.hides {
		r.note("the hidden rows and columns of the sheet %q are left out", s.name)
	}
	if s.comments != nil {
		r.note("the comments of the sheet %q are in a column after its last, which a prompt has if it takes the whole record", s.name)
	}
	csv, err := s.csv()
	if err == nil {
		err = r.addText(csv)
	}
	return r.Document, err
}

func (r *reading) openRecords(data []byte) (officeFile, document.Legacy, error) {
	if !bytes.HasPrefix(data, []byte(document.CompoundMark)) {
		file, err := r.openOffice(data)
		if err != nil {
			return file, "", err
		}
		return file, file.legacy(), nil
	}
	root, err := r.openCompound(data)
	if err != nil {
		return officeFile{}, "", err
	}
	if root.streams["EncryptedPackage"] != nil {
		return officeFile{}, "", errEncryptedOffice
	}
	return officeFile{}, root.legacy(), nil
}

// sheetOfRecords returns the one with this name, or for "" the only one that has values.
func (b workbook) sheetOfRecords(wanted string) (only sheet, err error) {
	if wanted != "" {
		names := b.GetSheetList()
		at := slices.IndexFunc(names, func(name string) bool { return strings.EqualFold(strings.TrimSpace(name), strings.TrimSpace(wanted)) })
		if at < 0 {
			return only, fmt.Errorf("--sheet %.100q: there is no such sheet; the workbook has %.500s", wanted, fmt.Sprintf("%q", names))
		}
		return b.read(names[at], document.MaxText)
	}
	var filled []string
	for _, name := range b.visibleSheets() {
		s, err := b.read(name, document.MaxText)
		if err != nil {
			return only, err
		}
		if slices.ContainsFunc(s.rows, hasValues) {
			filled = append(filled, name)
			only = s
		}
	}
	if len(filled) > 1 {
		return only, fmt.Errorf("it has several sheets with data, %.500s; name one with --sheet", fmt.Sprintf("%q", filled))
	}
	return only, nil
}

// csv has every cell in quotes and all rows equally wide, so that the separator cannot be mistaken.
func (s sheet) csv() (string, error) {
	width := 0
	for _, cells := range s.rows {
		width = max(width, len(cells))
	}
	comments := map[int]string{}
	for _, c := range s.comments {
		comments[c.row] = strings.TrimSpace(comments[c.row] + " " + c.text)
	}
	var csv strings.Builder
	for y, cells := range s.rows {
		cells = slices.Concat(cells, make([]string, width-len(cells)))
		if s.comments != nil {
			cells = append(cells, comments[y])
		}
		for i, cell := range cells {
			cells[i] = `"` + strings.ReplaceAll(cell, `"`, `""`) + `"`
		}
		csv.WriteString(strings.Join(cells, ",") + "\n")
		if csv.Len() > document.MaxText {
			return "", errTooMuchText()
		}
	}
	return csv.String(), nil
}

func hasValues(cells []string) bool {
	return slices.ContainsFunc(cells, func(cell string) bool { return strings.TrimSpace(cell) != "" })
}

// workbook is one that is open.
type workbook struct {
	*excelize.File
	file    officeFile
	cells   cellReading
	members map[string]string // by the names of their sheets
	// standIns are what the formulas that were never worked out hold for a value.
	standIns []string
	looks    cellLooks
}

func openWorkbook(file officeFile, data []byte, cells cellReading) (workbook, error) {
	const main = "xl/workbook.xml"
	b := workbook{file: file, cells: cells, members: map[string]string{}, standIns: []string{""}}
	root, errRoot := file.xml(main)
	related, errRelated := file.relationsOf(main)
	if err := cmp.Or(errRoot, errRelated); err != nil {
		return b, err
	}
	for _, s := range root.find("sheet") {
		b.members[s.attribute("name")] = related.target(s.attribute("id"))
	}
	// XlsxWriter saves 0 as the value of every formula.
	if slices.ContainsFunc(root.find("calcPr"), func(e *element) bool { return isTrue(e.attribute("fullCalcOnLoad")) }) {
		b.standIns = append(b.standIns, "0")
	}
	var err error
	b.looks, err = looksOf(file)
	if err != nil {
		return b, err
	}
	// The two limits are the same, so that it writes no temporary files.
	options := excelize.Options{UnzipSizeLimit: document.MaxFile, UnzipXMLSizeLimit: document.MaxFile, ShortDatePattern: isoDate}
	b.File, err = excelize.OpenReader(bytes.NewReader(data), options)
	if err == nil && cells != asFormerly {
		err = showDatesAsISO(b.File)
	}
	if err != nil {
		return b, damagedOffice(err)
	}
	return b, nil
}

func (b workbook) visibleSheets() []string {
	return slices.DeleteFunc(b.GetSheetList(), func(name string) bool {
		visible, _ := b.GetSheetVisible(name)
		return !visible
	})
}

// read returns a sheet, which may have so many bytes of text.
func (b workbook) read(name string, room int) (s sheet, err error) {
	s.name = name
	plan, err := b.planOf(name)
	if err != nil {
		return s, err
	}
	s.rows, err = b.rowsOf(name, room)
	if err != nil {
		return s, err
	}
	if b.cells != asShown {
		stored, err := b.rowsOf(name, room, excelize.Options{RawCellValue: true})
		if err != nil {
			return s, err
		}
		restoreDigits(s.rows, stored)
	}
	if b.cells == asFormerly {
		err := b.calculate(s, plan.uncalculated)
		plan.emptyUnseenRows(s.rows)
		return s, err
	}
	if err := b.calculate(s, plan.uncalculated); err != nil {
		return s, err
	}
	applyMarks(s.rows, plan.marks, b.cells == asShown && !plan.hasColours)
	if err := plan.fillMerged(s.rows, room); err != nil {
		return s, err
	}
	s.hides = plan.hide(s.rows)
	s.comments, err = b.commentsOf(name, plan)
	return s, err
}

// rowsOf counts the cells as it reads, since a small file can name far cells, or one long text many times.
func (b workbook) rowsOf(name string, room int, options ...excelize.Options) (all [][]string, err error) {
	rows, err := b.Rows(name)
	if err != nil {
		return nil, damagedOffice(err)
	}
	defer rows.Close()
	filled := 0
	for rows.Next() {
		cells, err := rows.Columns(options...)
		if err != nil {
			return nil, damagedOffice(err)
		}
		for _, cell := range cells {
			room -= len(cell) + len(cellSeparator)
		}
		if room < 0 {
			return nil, errTooMuchText()
		}
		all = append(all, cells)
		if len(cells) > 0 {
			filled = len(all)
		}
	}
	return all[:filled], nil
}

// commentsOf returns those on a sheet's visible cells, by row. A thread of replies is also saved as one comment.
func (b workbook) commentsOf(name string, plan sheetPlan) (comments []comment, err error) {
	related, err := b.file.relationsOf(b.members[name])
	if err != nil {
		return nil, err
	}
	w := newWordWriter(b.file)
	for _, member := range related.targets("comments") {
		root, err := b.file.xml(member)
		if err != nil {
			return nil, err
		}
		for _, c := range root.find("comment") {
			place := c.attribute("ref")
			x, y, err := excelize.CellNameToCoordinates(place)
			if err == nil && !plan.hiddenRows[y] && !plan.hiddenColumns[x] {
				comments = append(comments, comment{y - 1, "Comment on " + place + ": " + oneLine(resolveMarks(w.content(c)))})
			}
		}
	}
	slices.SortStableFunc(comments, func(a, b comment) int { return a.row - b.row })
	return comments, nil
}
