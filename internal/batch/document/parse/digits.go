package parse

import (
	"math"
	"regexp"
	"strconv"
	"strings"
)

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
