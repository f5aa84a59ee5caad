package input

import (
	"math"
	"regexp"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// This file tells the rows of a table that are no records: its units, and its totals.

var (
	totalLabel = regexp.MustCompile(`(?i)^(grand |sub-? ?)?(totals?|sum|summe|gesamt(summe|betrag)?|zwischensumme|insgesamt|ergebnis|gesamtergebnis|` +
		`(sous-)?total( général| general| geral)?|totale|totaal|totalt|summa|suma|razem|celkem|összesen|yhteensä|i alt|toplam|σύνολο|итого?|всего|разом|` +
		`合计|合計|总计|總計|総計|小计|小計|計|합계|총계|المجموع|الإجمالي|รวม)\s*[:：]?$`)
	// allLabel is one that only the sums beside it show to be that of totals.
	allLabel = regexp.MustCompile(`(?i)^(all|overall|combined|alle|tous|σ|∑)$`)
	// noValue is what a record has in place of a number.
	noValue = regexp.MustCompile(`(?i)^(n[/.]?a\.?|nan|null|nil|none|unknown|missing|pending|tb[acd]|k\.a\.|[-–?.x]+)$`)
	unit    = regexp.MustCompile(`(?i)^([(\[].{1,20}[)\]]|(in )?(\p{Sc}|%|°[CF]?|[kmcµ]?(g|m|l|s|w|wh|v|a|pa|hz|b)[23²³]?|t|h|min|lbs?|oz|ft|pcs?|stk|stück|each|` +
		`days|hours|years|eur|usd|gbp|chf|jpy|cny|inr|cad|aud|sek|nok|dkk|pln|czk|rub|brl|円|元|個|人)\.?(/\pL{1,6})?|[dmy]{2,4}([-./][dmy]{2,4})+)$`)
	unitsLabel = regexp.MustCompile(`(?i)^(units?|einheit(en)?|unités?|unidad(es)?|単位|单位|text|-):?$`)
	amount     = regexp.MustCompile(`^(?:[A-Z]{3}|[A-Z]{0,2}\p{Sc})? ?([-−(]?)\p{Sc}?(\d[\d.,'\pZ]*?)\)?\pZ?(?:\pL{1,12}\.?|\p{Sc}|%)?$`)
	duration   = regexp.MustCompile(`^(\d+):([0-5]\d)(?::([0-5]\d))?$`)
	sumFormula = regexp.MustCompile(`(?i)^=(sum|summe|somme|subtotal)\(`)
)

// isUnits reports whether the first row below a header has only units, over the numbers of the
// next row. Any short word counts as one where the row also lacks the texts that the next has.
func isUnits(cells, next []string) bool {
	const longest = 12 // characters
	known := 0
	unknown := 0
	lacksText := false
	for i, cell := range cells {
		hasNext := i < len(next) && next[i] != ""
		overNumber := hasNext && startsAsNumber(next[i])
		switch {
		case cell == "", unitsLabel.MatchString(cell):
			lacksText = lacksText || (hasNext && !overNumber)
		case startsAsNumber(cell):
			return false
		case overNumber && unit.MatchString(cell):
			known++
		case overNumber && utf8.RuneCountInString(cell) <= longest && !noValue.MatchString(cell):
			unknown++
		case !unit.MatchString(cell), !strings.ContainsAny(cell[:1], "(["):
			return false
		}
	}
	if unknown > 0 {
		return lacksText || known > unknown
	}
	return known > 0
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
	if match := duration.FindStringSubmatch(cell); match != nil {
		for _, part := range match[1:] {
			n, _ := strconv.ParseFloat("0"+part, 64) // the pattern admits only digits
			r[0] = 60*r[0] + n
		}
		return readings{r[0], r[0]}, true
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
	roundedSums := 0
	lacksText := false // that every record has
	for i, cell := range cells[:min(len(cells), len(s.columns))] {
		r, isNumber := readingsOf(cell)
		switch {
		case isNumber:
			numbers++
			if s.columns[i].is(r, 0) {
				sums++
			}
			if s.records > 1 && s.columns[i].is(r, mostRounding) {
				roundedSums++
			}
		case sumFormula.MatchString(cell):
			numbers++
			sums++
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
	case totalLabel.MatchString(labels[0]), totalLabel.MatchString(strings.Join(strings.Fields(labels[0]), "")):
		return sums > 0 || roundedSums > 0 || lacksText
	case allLabel.MatchString(labels[0]):
		return sums == numbers && s.records > 1
	}
	// That of a subtotal says more, as in "Leeds total" or "Total (EUR)".
	words := strings.Fields(labels[0])
	return sums > 0 && (totalLabel.MatchString(words[0]) || totalLabel.MatchString(words[len(words)-1]))
}

// mostRounding is the share by which a total may differ from the sum of its rounded parts.
const mostRounding = 0.005

func (c columnSum) is(r readings, tolerance float64) bool {
	near := func(sum, number float64) bool {
		return number != 0 && math.Abs(sum-number) <= 0.011+math.Abs(number)*(tolerance+1e-9)
	}
	for mark, number := range r {
		if near(c.all[mark], number) || near(c.group[mark], number) {
			return true
		}
	}
	return false
}
