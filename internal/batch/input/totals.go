package input

import (
	"math"
	"regexp"
	"strconv"
	"strings"
	"unicode"
)

// This file tells the rows of a table that are no records: its units, and its totals.

var (
	totalLabel = regexp.MustCompile(`(?i)^(grand |sub-? ?)?(totals?|sum|summe|gesamt(summe|betrag)?|zwischensumme|insgesamt|ergebnis|gesamtergebnis|` +
		`(sous-)?total( général| general| geral)?|totale|totaal|totalt|summa|suma|razem|celkem|összesen|yhteensä|i alt|toplam|σύνολο|итого|всего|разом|` +
		`合计|合計|总计|總計|総計|小计|小計|計|합계|총계|المجموع|الإجمالي|รวม)\s*[:：]?$`)
	// groupLabel is that of a subtotal, as in "Leeds total" or "Total (EUR)".
	groupLabel = regexp.MustCompile(`(?i)^((sub)?total|summe|итого)\s|\s(total|ergebnis|итог)$`)
	unit       = regexp.MustCompile(`(?i)^([(\[].{1,20}[)\]]|(in )?(\p{Sc}|%|°[CF]?|[kmcµ]?(g|m|l|s|w|wh|v|a|pa|hz|b)[23²³]?|t|h|min|lbs?|oz|ft|pcs?|stk|stück|each|` +
		`days|hours|years|eur|usd|gbp|chf|jpy|cny|inr|cad|aud|sek|nok|dkk|pln|czk|rub|brl|円|元|個|人)\.?(/\pL{1,6})?|[dmy]{2,4}([-./][dmy]{2,4})+)$`)
	unitsLabel = regexp.MustCompile(`(?i)^(units?|einheit(en)?|unités?|unidad(es)?|単位|单位|-):?$`)
	amount     = regexp.MustCompile(`^(?:[A-Z]{3}|\p{Sc})? ?([-−(]?)\p{Sc}?(\d[\d.,'\pZ]*?)\)?\pZ?(?:[A-Z]{3}|\p{Sc}|%)?$`)
)

// isUnits reports whether the first row below a header has only units, over the numbers of the next row.
func isUnits(cells, next []string) bool {
	units := 0
	for i, cell := range cells {
		overNumber := i < len(next) && startsAsNumber(next[i])
		switch {
		case cell == "", unitsLabel.MatchString(cell):
		case !unit.MatchString(cell), amount.MatchString(cell):
			return false
		case overNumber:
			units++
		case !strings.ContainsAny(cell[:1], "(["):
			return false
		}
	}
	return units > 0
}

func startsAsNumber(cell string) bool {
	return strings.IndexFunc(cell, unicode.IsDigit) == 0 || amount.MatchString(cell)
}

// readings is a number with a point for its decimal mark, and with a comma.
type readings [2]float64

func readingsOf(cell string) (r readings, isNumber bool) {
	const longest = 30
	if len(cell) > longest || !strings.ContainsAny(cell, "0123456789") {
		return r, false
	}
	match := amount.FindStringSubmatch(cell)
	if match == nil {
		return r, false
	}
	for i, mark := range ".," {
		r[i], _ = strconv.ParseFloat(strings.Map(func(c rune) rune {
			if c == mark {
				return '.'
			} else if !unicode.IsDigit(c) {
				return -1
			}
			return c
		}, match[2]), 64)
		if match[1] != "" {
			r[i] = -r[i]
		}
	}
	return r, true
}

// columnSums adds up the records so far.
type columnSums struct {
	records int
	columns []columnSum
}

type columnSum struct {
	all, group readings // the second is since the last totals
	texts      int      // the cells that hold something else than a number
}

func (s *columnSums) add(cells []string) {
	s.records++
	s.columns = append(s.columns, make([]columnSum, max(len(cells)-len(s.columns), 0))...)
	for i, cell := range cells {
		r, isNumber := readingsOf(cell)
		if !isNumber && cell != "" {
			s.columns[i].texts++
		}
		for mark := range r {
			s.columns[i].all[mark] += r[mark]
			s.columns[i].group[mark] += r[mark]
		}
	}
}

func (s *columnSums) endGroup() {
	for i := range s.columns {
		s.columns[i].group = readings{}
	}
}

// areIn reports whether a row is one of totals. Its label does not show that by itself, since a firm may be called Total.
func (s *columnSums) areIn(cells []string) bool {
	var labels []string
	numbers := 0
	sums := 0
	lacksText := false // that every record has
	for i, cell := range cells[:min(len(cells), len(s.columns))] {
		r, isNumber := readingsOf(cell)
		switch {
		case isNumber:
			numbers++
			if s.columns[i].is(r) {
				sums++
			}
		case cell == "":
			lacksText = lacksText || s.columns[i].texts == s.records
		case !unit.MatchString(cell):
			labels = append(labels, cell)
		}
	}
	switch {
	case numbers == 0, len(labels) > 1:
		return false
	case len(labels) == 0:
		return lacksText && sums == numbers && s.records > 1
	case totalLabel.MatchString(labels[0]):
		return sums > 0 || lacksText
	}
	return sums > 0 && groupLabel.MatchString(labels[0])
}

func (c columnSum) is(r readings) bool {
	near := func(sum, number float64) bool {
		return number != 0 && math.Abs(sum-number) <= 0.011+math.Abs(number)*1e-9
	}
	for mark, number := range r {
		if near(c.all[mark], number) || near(c.group[mark], number) {
			return true
		}
	}
	return false
}
