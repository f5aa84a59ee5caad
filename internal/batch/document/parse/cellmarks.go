package parse

import (
	"bytes"
	"cmp"
	"strconv"
	"strings"
)

// This file keeps what a cell says by its looks alone: that it is struck out, raised, negative by its colour, or white on white.

// cellLooks is those of a workbook's formats that say something.
type cellLooks struct {
	struck, white map[int]bool     // by a cell's style; a white one has no fill
	texts         map[int]*element // the shared texts that have several runs, if any run is struck out or raised
}

func looksOf(file officeFile) (cellLooks, error) {
	s := cellLooks{struck: map[int]bool{}, white: map[int]bool{}, texts: map[int]*element{}}
	styles, errStyles := file.xml("xl/styles.xml")
	shared, errShared := file.read("xl/sharedStrings.xml")
	if err := cmp.Or(errStyles, errShared); err != nil {
		return s, err
	}
	fonts := styles.child("styleSheet", "fonts").all("font")
	for i, style := range styles.child("styleSheet", "cellXfs").all("xf") {
		id := style.number("fontId")
		if id < 0 || id >= len(fonts) {
			continue
		}
		if fonts[id].child("strike").isOn() {
			s.struck[i] = true
		}
		// The first fill is always none.
		if style.number("fillId") == 0 && isWhite(fonts[id].child("color")) {
			s.white[i] = true
		}
	}
	if len(s.struck)+len(s.white) == 0 && !bytes.Contains(shared, []byte("strike")) && !bytes.Contains(shared, []byte("vertAlign")) {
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

func isWhite(colour *element) bool {
	const paperOfTheme = "0"
	isPaper := colour.attribute("theme") == paperOfTheme && colour.attribute("tint") == ""
	return isPaper || strings.HasSuffix(strings.ToUpper(colour.attribute("rgb")), "FFFFFF")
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
	x, y                          int
	isNegative, isStruck, isWhite bool
	text                          string // in place of the cell's, if a part of that is struck out or raised
}

// markOf returns the mark of a cell, without its place. It is zero if there is none.
func (s cellLooks) markOf(cell savedCell) (mark cellMark) {
	var rich *element
	if index, err := strconv.Atoi(cell.Value); err == nil && cell.Type == "s" {
		rich = s.texts[index]
	} else if bytes.Contains(cell.Inline.XML, []byte("rPr")) {
		rich, _ = parseXML(cell.Inline.XML) // the sheet's decoder has read it
	}
	runs := rich.all("r")
	if runs == nil {
		isNumber := cell.Type == "" || cell.Type == "n"
		return cellMark{isNegative: isNumber && strings.HasPrefix(cell.Value, "-"), isStruck: s.struck[cell.Style], isWhite: s.white[cell.Style]}
	}
	var text strings.Builder
	for _, run := range runs {
		words := cmp.Or(run.child("t"), new(element)).text
		if mark := map[string]string{"superscript": raised, "subscript": lowered}[run.child("rPr", "vertAlign").value()]; mark != "" {
			words = mark + apart + words + apart
		}
		// A run with no formatting of its own has the cell's.
		if run.child("rPr", "strike").isOn() || (run.child("rPr") == nil && s.struck[cell.Style]) {
			words = strike + words + strike
		}
		text.WriteString(words)
	}
	if strings.ContainsAny(text.String(), strike+apart) {
		mark.text = resolveMarks(text.String())
	}
	return mark
}

// applyMarks completes the texts of the marked cells. onPaper empties the white ones.
func applyMarks(rows [][]string, marks []cellMark, onPaper bool) {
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
		if mark.isWhite && onPaper {
			*cell = ""
		}
	}
}
