package parse

import (
	"bytes"
	"cmp"
	"encoding/xml"
	"io"
	"slices"
	"strings"

	"github.com/xuri/excelize/v2"

	"github.com/agentrun/agentrun/internal/batch/document"
)

// sheetPlan is what a sheet's XML says besides its values. Rows and columns count from 1.
type sheetPlan struct {
	hiddenRows, hiddenColumns map[int]bool
	merged                    []string // ranges, such as A2:A4
	// uncalculated names the cells whose formulas a script saved, for the spreadsheet to work out when it opens them.
	uncalculated []string
	marks        []cellMark
	// hasColours says that a cell may be coloured by more than its own style.
	hasColours bool
}

// planOf reads a sheet's XML to its end, since the library takes a fault in it for the last row.
func (b workbook) planOf(name string) (sheetPlan, error) {
	plan := sheetPlan{hiddenRows: map[int]bool{}, hiddenColumns: map[int]bool{}}
	data, err := b.file.read(b.members[name])
	if err != nil {
		return plan, err
	}
	decoder := xml.NewDecoder(bytes.NewReader(data))
	row := 0
	column := 0
	markedText := 0
	for {
		token, err := decoder.Token()
		if err == io.EOF {
			return plan, nil
		} else if err != nil {
			return plan, damagedOffice(err)
		}
		start, _ := token.(xml.StartElement)
		e := &element{attributes: start.Attr}
		switch start.Name.Local {
		case "row":
			row = cmp.Or(e.number("r"), row+1)
			column = 0
			if isTrue(e.attribute("hidden")) || (e.attribute("ht") == "0" && isTrue(e.attribute("customHeight"))) {
				plan.hiddenRows[row] = true
			}
		case "col":
			for x := max(e.number("min"), 1); x <= min(e.number("max"), excelize.MaxColumns); x++ {
				plan.hiddenColumns[x] = isTrue(e.attribute("hidden")) || (e.attribute("width") == "0" && isTrue(e.attribute("customWidth")))
			}
		case "conditionalFormatting", "tablePart", "picture":
			plan.hasColours = true
		case "mergeCell":
			plan.merged = append(plan.merged, e.attribute("ref"))
		case "c":
			var cell savedCell
			if err := decoder.DecodeElement(&cell, &start); err != nil {
				return plan, damagedOffice(err)
			}
			if cell.Formula != nil && slices.Contains(b.standIns, cell.Value) {
				plan.uncalculated = append(plan.uncalculated, e.attribute("r"))
			}
			column++
			if x, _, err := excelize.CellNameToCoordinates(e.attribute("r")); err == nil {
				column = x
			}
			if mark := b.looks.markOf(cell); mark != (cellMark{}) {
				mark.x = column
				mark.y = row
				plan.marks = append(plan.marks, mark)
				markedText += len(mark.text)
			}
			if markedText > document.MaxText { // a small file can name one long text many times
				return plan, errTooMuchText()
			}
		}
	}
}

// fillMerged repeats a cell that is merged downwards in each of its rows that has values.
func (p sheetPlan) fillMerged(rows [][]string, room int) error {
	for _, area := range p.merged {
		from, to, _ := strings.Cut(area, ":")
		x, top, errFrom := excelize.CellNameToCoordinates(from)
		_, bottom, errTo := excelize.CellNameToCoordinates(to)
		isInSheet := errFrom == nil && top <= len(rows) && x <= len(rows[top-1])
		if errTo != nil || !isInSheet {
			continue
		}
		value := rows[top-1][x-1]
		for y := top; y < min(bottom, len(rows)); y++ {
			if !hasValues(rows[y]) {
				continue
			}
			missing := max(x-len(rows[y]), 0)
			room -= len(value) + missing
			if room < 0 {
				return errTooMuchText()
			}
			rows[y] = append(rows[y], make([]string, missing)...)
			rows[y][x-1] = value
		}
	}
	return nil
}

// hide empties the hidden rows and takes out the hidden columns. It reports whether they had values.
func (p sheetPlan) hide(rows [][]string) (hadValues bool) {
	for y, cells := range rows {
		shown := cells[:0]
		for x, cell := range cells {
			if p.hiddenRows[y+1] || p.hiddenColumns[x+1] {
				hadValues = hadValues || cell != ""
			} else {
				shown = append(shown, cell)
			}
		}
		rows[y] = shown
	}
	return hadValues
}

// emptyUnseenRows empties the rows that hide would leave without a value, and keeps all cells of the others.
func (p sheetPlan) emptyUnseenRows(rows [][]string) {
	var seen [][]string
	for _, cells := range rows {
		seen = append(seen, slices.Clone(cells))
	}
	p.hide(seen)
	for y, cells := range seen {
		if !hasValues(cells) {
			rows[y] = nil
		}
	}
}
