package parse

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

// This file spells in plain text what a reader sees as formatting, alike for all formats.

// cellSeparator stands between the cells of a table's row.
const cellSeparator = " | "

// bullet begins an item of a list that has no numbers. A hyphen would make an amount look negative.
const bullet = "•"

// struck marks text that is struck out, line by line.
func struck(text string) string {
	lines := strings.Split(strings.ReplaceAll(text, "~~", ""), "\n")
	for i, line := range lines {
		if words := strings.TrimSpace(line); words != "" {
			lines[i] = strings.Replace(line, words, "~~"+words+"~~", 1)
		}
	}
	return strings.Join(lines, "\n")
}

// These stand in the text until it is whole. XML can hold none of them, and a browser shows none.
const (
	raised  = "\x01"
	lowered = "\x02"
	apart   = "\x03" // what is on either side is not one number
	strike  = "\x04" // begins and ends text that is struck out
)

var (
	markBetweenDigits = regexp.MustCompile(`\d[\x01-\x03]+[-−]?\d`)
	emptyLines        = regexp.MustCompile(`\n{3,}`)
)

// resolveMarks keeps a raised or lowered digit from joining the number beside it, and joins neighbours that are struck out.
func resolveMarks(text string) string {
	// Word may cut one raised number into several runs.
	text = strings.NewReplacer(apart+raised+apart, "", apart+lowered+apart, "", strike+strike, "").Replace(text)
	for range 2 { // since two matches can share a digit
		text = markBetweenDigits.ReplaceAllStringFunc(text, func(match string) string {
			sign := " "
			if strings.Contains(match, raised) {
				sign = "^"
			} else if strings.Contains(match, lowered) {
				sign = "_"
			}
			return match[:1] + sign + strings.TrimLeft(match[1:], raised+lowered+apart)
		})
	}
	pieces := strings.Split(strings.NewReplacer(raised, "", lowered, "", apart, "").Replace(text), strike)
	for i := 1; i < len(pieces); i += 2 {
		pieces[i] = struck(pieces[i])
	}
	return emptyLines.ReplaceAllString(strings.Join(pieces, ""), "\n\n")
}

// linked puts a link's address after its text, unless it says nothing more.
func linked(text, address string) string {
	address = strings.TrimSpace(address)
	scheme, rest, _ := strings.Cut(address, ":")
	isInternal := address == "" || address[0] == '#' || slices.Contains([]string{"javascript", "data", "cid"}, strings.ToLower(scheme))
	isSpelledOut := strings.Contains(text, strings.Trim(cmp.Or(rest, address), "/"))
	if isInternal || isSpelledOut || strings.TrimSpace(text) == "" {
		return text
	}
	words := strings.TrimRight(text, " \n")
	return words + " <" + address + ">" + text[len(words):]
}

// grouped puts brackets round a part of an equation, unless it is one number or name.
func grouped(term string) string {
	term = strings.TrimSpace(term)
	if strings.ContainsFunc(term, func(r rune) bool { return r != '.' && !unicode.In(r, unicode.Letter, unicode.Digit) }) {
		return "(" + term + ")"
	}
	return term
}

var breakBetweenDigits = regexp.MustCompile(`(\d)[ \t\r]*\n\s*(\d)`)

// oneLine joins the lines of a cell. Numbers that stand below each other stay two.
func oneLine(text string) string {
	for range 2 { // since two matches can share a digit
		if strings.Contains(text, "\n") {
			text = breakBetweenDigits.ReplaceAllString(text, "$1; $2")
		}
	}
	return strings.Join(strings.Fields(text), " ")
}

// numberStyle is how a list counts.
type numberStyle int

const (
	decimal numberStyle = iota
	twoDigits
	lowerLetter
	upperLetter
	lowerRoman
	upperRoman
)

func (s numberStyle) spell(n int) string {
	const mostSpelled = 4000
	switch {
	case s == twoDigits:
		return fmt.Sprintf("%02d", n)
	case s == decimal, n < 1, n >= mostSpelled:
		return strconv.Itoa(n)
	case s == lowerLetter:
		return strings.Repeat(string(rune('a'+(n-1)%26)), 1+(n-1)/26)
	case s == upperLetter:
		return strings.ToUpper(lowerLetter.spell(n))
	case s == lowerRoman:
		return strings.ToLower(upperRoman.spell(n))
	}
	roman := ""
	signs := strings.Fields("M CM D CD C XC L XL X IX V IV I")
	for i, worth := range []int{1000, 900, 500, 400, 100, 90, 50, 40, 10, 9, 5, 4, 1} {
		roman += strings.Repeat(signs[i], n/worth)
		n %= worth
	}
	return roman
}
