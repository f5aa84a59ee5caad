package parse

import (
	"archive/zip"
	"bytes"
	"encoding/xml"
	"io"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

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

// precision is which digits a workbook's numbers are read with.
type precision int

const (
	asShown  precision = iota
	asStored           // where the cell's format rounds the number
)

// shownNumber matches a number between signs such as those of a currency.
var shownNumber = regexp.MustCompile(`^\D*?([\d,]*\.?\d+(?:E[+-]\d+)?)[^\d%]*$`)

// restoreDigits replaces each cell of shown that is a rounded number by the number in stored.
func restoreDigits(shown, stored [][]string) {
	for y := range min(len(shown), len(stored)) {
		for x := range min(len(shown[y]), len(stored[y])) {
			shown[y][x] = unrounded(shown[y][x], stored[y][x])
		}
	}
}

func unrounded(shown, stored string) string {
	value, err := strconv.ParseFloat(stored, 64)
	match := shownNumber.FindStringSubmatch(shown)
	if err != nil || match == nil || shown == stored {
		return shown
	}
	digits := strings.ReplaceAll(match[1], ",", "")
	rounded, _ := strconv.ParseFloat(digits, 64) // the pattern admits only numbers
	isScientific := strings.Contains(digits, "E")
	mostRounding := max(0.5, rounded*1e-14) // of the units, or of the 15th digit
	if !isScientific && math.Abs(rounded-math.Abs(value)) > mostRounding {
		return shown // a part of a date, or a number in thousands
	}
	// A spreadsheet has 15 digits. Those after them in a fraction are the noise of binary arithmetic.
	if strings.ContainsAny(stored, ".eE") {
		value, _ = strconv.ParseFloat(strconv.FormatFloat(value, 'g', 15, 64), 64)
		stored = strconv.FormatFloat(value, 'f', -1, 64)
	}
	const exactBelow = 1e15
	if !isScientific && rounded == math.Abs(value) && rounded < exactBelow {
		return shown
	}
	return stored
}
