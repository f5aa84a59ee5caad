package parse

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
)

// wordLists counts the items of a Word file's lists, whose numbers the file does not store.
type wordLists struct {
	lists    map[string]*element // by the id that paragraphs name
	patterns map[string]*element // which lists share, and count on together
	counts   map[*element]*levelCounts
	begun    map[*element]bool // the lists' own starting numbers that have been used
}

// levelCounts has the number of the last item at each level of a list, or nil if it is to start anew.
type levelCounts [9]*int

func newWordLists(root *element) *wordLists {
	l := &wordLists{lists: map[string]*element{}, patterns: map[string]*element{}, counts: map[*element]*levelCounts{}, begun: map[*element]bool{}}
	for _, list := range root.find("num") {
		l.lists[list.attribute("numId")] = list
	}
	definedFor := map[string]*element{} // by the style of lists
	for _, pattern := range root.find("abstractNum") {
		definedFor[pattern.child("styleLink").value()] = pattern
	}
	for _, pattern := range root.find("abstractNum") {
		l.patterns[pattern.attribute("abstractNumId")] = pattern
		if style := pattern.child("numStyleLink").value(); style != "" {
			l.patterns[pattern.attribute("abstractNumId")] = definedFor[style]
		}
	}
	return l
}

func atLevel(elements []*element, level int) *element {
	if at := slices.IndexFunc(elements, func(e *element) bool { return e.number("ilvl") == level }); at >= 0 {
		return elements[at]
	}
	return nil
}

var wordNumberStyles = map[string]numberStyle{
	"decimalZero": twoDigits, "lowerLetter": lowerLetter, "upperLetter": upperLetter, "lowerRoman": lowerRoman, "upperRoman": upperRoman,
}

// next counts an item, and returns what is printed before it.
func (l *wordLists) next(id string, level int) string {
	list := l.lists[id]
	pattern := l.patterns[list.child("abstractNumId").value()]
	if pattern == nil || level < 0 || level >= len(levelCounts{}) {
		return bullet
	}
	definition := func(level int) *element {
		return cmp.Or(atLevel(list.all("lvlOverride"), level).child("lvl"), atLevel(pattern.all("lvl"), level))
	}
	if l.counts[pattern] == nil {
		l.counts[pattern] = new(levelCounts)
	}
	counts := l.counts[pattern]
	restart := atLevel(list.all("lvlOverride"), level).child("startOverride")
	switch {
	case restart != nil && !l.begun[restart]:
		l.begun[restart] = true
		counts[level] = new(restart.number("val"))
	case counts[level] == nil:
		counts[level] = new(definition(level).child("start").number("val"))
	default:
		*counts[level]++
	}
	for lower := level + 1; lower < len(counts); lower++ {
		if definition(lower).child("lvlRestart").value() != "0" {
			counts[lower] = nil
		}
	}
	if definition(level).child("numFmt").value() == "bullet" {
		return bullet
	}
	label := definition(level).child("lvlText").value()
	for upper := range level + 1 {
		if counts[upper] == nil {
			counts[upper] = new(definition(upper).child("start").number("val"))
		}
		style := wordNumberStyles[definition(upper).child("numFmt").value()]
		if definition(level).child("isLgl").isOn() {
			style = decimal
		}
		label = strings.ReplaceAll(label, "%"+strconv.Itoa(upper+1), style.spell(*counts[upper]))
	}
	return label
}

// slideNumber returns what is printed before the nth item, from 0, of a numbered list on a slide.
func slideNumber(numbering *element, n int) string {
	kind := numbering.attribute("type") // such as "alphaLcParenR"
	style := map[string]numberStyle{"alphaLc": lowerLetter, "alphaUc": upperLetter, "romanLc": lowerRoman, "romanUc": upperRoman}[kind[:min(len(kind), 7)]]
	number := style.spell(max(numbering.number("startAt"), 1) + n)
	if strings.Contains(kind, "Paren") {
		return number + ")"
	}
	return number + "."
}
