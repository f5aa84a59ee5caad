package parse

import (
	"archive/zip"
	"bytes"
	"encoding/xml"
	"io"
	"regexp"
	"slices"

	"github.com/xuri/excelize/v2"
)

// uncalculated is the formulas that a script saved, for the spreadsheet to work out when it opens them.
type uncalculated struct {
	// places are the names of their cells, such as B2, in any of the sheets.
	places map[string]bool
	// standIns are what such cells hold for a value.
	standIns []string
}

var asksForCalculation = regexp.MustCompile(`fullCalcOnLoad="(1|true)"`)

// scanSheets reads the sheets' XML to its end, since the library takes a fault in it for the last row.
func scanSheets(archive *zip.Reader) (uncalculated, error) {
	found := uncalculated{places: map[string]bool{}, standIns: []string{""}}
	settings, err := readMember(members(archive, "xl/workbook.xml")[0])
	if err != nil {
		return found, err
	}
	// XlsxWriter saves 0 as the value of every formula.
	if asksForCalculation.Match(settings) {
		found.standIns = append(found.standIns, "0")
	}
	for _, member := range members(archive, "xl/worksheets/*.xml") {
		data, err := readMember(member)
		if err != nil {
			return found, err
		}
		if err := found.scan(data); err != nil {
			return found, damagedOffice(err)
		}
	}
	return found, nil
}

func (u uncalculated) scan(sheetXML []byte) error {
	decoder := xml.NewDecoder(bytes.NewReader(sheetXML))
	for {
		token, err := decoder.Token()
		if err == io.EOF {
			return nil
		} else if err != nil {
			return err
		}
		element, isStart := token.(xml.StartElement)
		if !isStart || element.Name.Local != "c" {
			continue
		}
		var cell struct {
			Place   string  `xml:"r,attr"`
			Formula *string `xml:"f"`
			Value   string  `xml:"v"`
		}
		if err := decoder.DecodeElement(&cell, &element); err != nil {
			return err
		}
		if cell.Formula != nil && slices.Contains(u.standIns, cell.Value) {
			u.places[cell.Place] = true
		}
	}
}

// calculate gives those cells of a sheet their values. One that the library cannot work out shows its formula.
func (u uncalculated) calculate(book *excelize.File, s sheet) error {
	for place := range u.places {
		x, y, err := excelize.CellNameToCoordinates(place)
		if err != nil || y > len(s.rows) || x > len(s.rows[y-1]) {
			continue
		}
		formula, err := book.GetCellFormula(s.name, place)
		if err != nil {
			return damagedOffice(err)
		}
		saved, err := book.GetCellValue(s.name, place, excelize.Options{RawCellValue: true})
		if err != nil {
			return damagedOffice(err)
		}
		// The place may be that of another sheet's formula.
		if formula == "" || !slices.Contains(u.standIns, saved) {
			continue
		}
		value, err := book.CalcCellValue(s.name, place)
		if err != nil {
			value = "=" + formula
		}
		s.rows[y-1][x-1] = value
	}
	return nil
}
