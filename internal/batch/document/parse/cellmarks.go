package parse

import (
	"bytes"
	"cmp"
	"strconv"
	"strings"
)

// This file keeps what a cell says by its looks alone: that it is struck out, or negative by its colour.

// strikes is what a workbook has struck out.
type strikes struct {
	styles map[int]bool     // by a cell's style
	texts  map[int]*element // the shared texts that have several runs, if any run is struck out
}

func strikesOf(file officeFile) (strikes, error) {
	s := strikes{styles: map[int]bool{}, texts: map[int]*element{}}
	styles, errStyles := file.xml("xl/styles.xml")
	shared, errShared := file.read("xl/sharedStrings.xml")
	if err := cmp.Or(errStyles, errShared); err != nil {
		return s, err
	}
	fonts := styles.child("styleSheet", "fonts").all("font")
	for i, style := range styles.child("styleSheet", "cellXfs").all("xf") {
		if font := style.number("fontId"); font >= 0 && font < len(fonts) && fonts[font].child("strike").isOn() {
			s.styles[i] = true
		}
	}
	if len(s.styles) == 0 && !bytes.Contains(shared, []byte("strike")) {
		return s, nil
	}
	texts, err := parseXML(shared)
	for i, text := range texts.find("si") {
		if text.child("r") != nil {
			s.texts[i] = text
		}
	}
	return s, err
}

// savedCell is a cell as a sheet's XML has it.
type savedCell struct {
	Style   int     `xml:"s,attr"`
	Type    string  `xml:"t,attr"`
	Formula *string `xml:"f"`
	Value   string  `xml:"v"`
	Inline  struct {
		XML []byte `xml:",innerxml"`
	} `xml:"is"`
}

// cellMark is what the text of one cell lacks. Its column and row count from 1.
type cellMark struct {
	x, y                 int
	isNegative, isStruck bool
	text                 string // in place of the cell's, if a part of that is struck out
}

// markOf returns the mark of a cell, without its place. It is zero if there is none.
func (s strikes) markOf(cell savedCell) (mark cellMark) {
	var rich *element
	if index, err := strconv.Atoi(cell.Value); err == nil && cell.Type == "s" {
		rich = s.texts[index]
	} else if bytes.Contains(cell.Inline.XML, []byte("rPr")) {
		rich, _ = parseXML(cell.Inline.XML) // the sheet's decoder has read it
	}
	runs := rich.all("r")
	if runs == nil {
		isNumber := cell.Type == "" || cell.Type == "n"
		return cellMark{isNegative: isNumber && strings.HasPrefix(cell.Value, "-"), isStruck: s.styles[cell.Style]}
	}
	var text strings.Builder
	for _, run := range runs {
		words := cmp.Or(run.child("t"), new(element)).text
		// A run with no formatting of its own has the cell's.
		if run.child("rPr", "strike").isOn() || (run.child("rPr") == nil && s.styles[cell.Style]) {
			words = strike + words + strike
		}
		text.WriteString(words)
	}
	if strings.Contains(text.String(), strike) {
		mark.text = resolveMarks(text.String())
	}
	return mark
}

// applyMarks completes the texts of the marked cells.
func applyMarks(rows [][]string, marks []cellMark) {
	for _, mark := range marks {
		if mark.y < 1 || mark.y > len(rows) || mark.x > len(rows[mark.y-1]) {
			continue
		}
		cell := &rows[mark.y-1][mark.x-1]
		showsSign := strings.ContainsAny(*cell, "-−(▲△")
		if mark.isNegative && !showsSign && strings.ContainsAny(*cell, "123456789") {
			*cell = "-" + strings.TrimSpace(*cell)
		}
		if mark.isStruck {
			*cell = struck(*cell)
		}
		*cell = cmp.Or(mark.text, *cell)
	}
}
