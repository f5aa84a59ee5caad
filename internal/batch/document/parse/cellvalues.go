package parse

import (
	"math"
	"regexp"
	"strconv"
	"strings"

	"github.com/xuri/excelize/v2"
)

// calculate gives these cells of a sheet their values. One that the library cannot work out shows its formula.
func (b workbook) calculate(s sheet, places []string) error {
	for _, place := range places {
		x, y, err := excelize.CellNameToCoordinates(place)
		if err != nil || y > len(s.rows) || x > len(s.rows[y-1]) {
			continue
		}
		formula, err := b.GetCellFormula(s.name, place)
		if err != nil {
			return damagedOffice(err)
		}
		value, err := b.CalcCellValue(s.name, place)
		if err != nil {
			value = "=" + formula
		}
		s.rows[y-1][x-1] = value
	}
	return nil
}

const isoDate, isoTime, isoDateAndTime = "yyyy-mm-dd", "hh:mm:ss", `yyyy-mm-dd"T"hh:mm:ss`

// showDatesAsISO changes the format of every date. The built-in formats follow the reader's country, and 01-02-26 could be any of three days.
func showDatesAsISO(book *excelize.File) error {
	if book.Styles == nil || book.Styles.CellXfs == nil {
		return nil
	}
	custom := map[int]string{}
	if book.Styles.NumFmts != nil {
		for _, format := range book.Styles.NumFmts.NumFmt {
			custom[format.NumFmtID] = format.FormatCode
		}
	}
	for i, style := range book.Styles.CellXfs.Xf {
		if style.NumFmtID == nil {
			continue
		}
		code := isoFormatFor(*style.NumFmtID, custom[*style.NumFmtID])
		if code == "" {
			continue
		}
		iso, err := book.NewStyle(&excelize.Style{CustomNumFmt: &code})
		if err != nil {
			return err
		}
		book.Styles.CellXfs.Xf[i].NumFmtID = book.Styles.CellXfs.Xf[iso].NumFmtID
	}
	return nil
}

// formatLiterals matches what a number's format prints as it is, and its colours, conditions and keywords.
var formatLiterals = regexp.MustCompile(`(?i)"[^"]*"|[\\_*].|\[[^]]*]|general|standard|am/pm|e[+-]`)

// isoFormatFor returns what takes the place of a format, or "" if it is to stay. code is "" for a built-in one.
func isoFormatFor(id int, code string) string {
	within := func(first, last int) bool { return first <= id && id <= last }
	code = strings.ToLower(formatLiterals.ReplaceAllString(code, ""))
	// e is the year of an era.
	hasDigits := strings.ContainsAny(strings.ReplaceAll(code, "ss.0", ""), "#?") || strings.HasPrefix(code, "0")
	isDate := !hasDigits && (strings.ContainsAny(code, "yde") || strings.Contains(code, "mmm"))
	switch {
	case isDate && strings.Contains(code, "h"):
		return isoDateAndTime
	case isDate:
		return isoDate
	case code != "":
		return ""
	case id == 22, id == 77:
		return isoDateAndTime
	case within(32, 33), within(75, 76):
		return isoTime
	// After the Western dates come those of China, Japan and Korea, and then the Thai ones.
	case within(14, 17), within(27, 36), within(50, 58), within(71, 74), id == 81:
		return isoDate
	}
	return ""
}

// cellReading is how a workbook's cells are read.
type cellReading int

const (
	asShown    cellReading = iota
	asStored               // with all its digits, where the cell's format rounds a number
	asFormerly             // the same, but with dates in their own formats, merged cells unfilled, and hidden columns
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
