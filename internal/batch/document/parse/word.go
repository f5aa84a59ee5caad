package parse

import (
	"archive/zip"
	"bytes"
	"cmp"
	"encoding/xml"
	"errors"
	"io"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// word reads a .docx as it would be printed with its tracked changes accepted. The pictures follow the text.
func (r *reading) word(archive *zip.Reader) error {
	err := r.officeTexts(archive, "word/header*.xml", "word/document*.xml", "word/diagrams/data*.xml",
		"word/footnotes.xml", "word/endnotes.xml", "word/footer*.xml")
	if err != nil {
		return err
	}
	return r.officeMedia(archive, "word")
}

// wordText returns the text of one XML member of Word's, or of a drawing, whose elements have the same names.
// An empty line parts paragraphs, and a table has a line for each row.
func wordText(data []byte) (string, error) {
	decoder := xml.NewDecoder(bytes.NewReader(data))
	w := wordWriter{open: []*wordContainer{{}}}
	for {
		token, err := decoder.Token()
		if err == io.EOF {
			return strings.TrimSpace(w.open[0].text.String()), nil
		}
		switch element := token.(type) {
		case xml.StartElement:
			err = w.start(decoder, element)
		case xml.EndElement:
			w.end(element.Name.Local)
		}
		if err != nil {
			return "", err
		}
	}
}

// wordWriter follows the nesting of tables.
type wordWriter struct {
	open []*wordContainer // the body, and then each row and cell that has begun
	run  wordRun
}

// wordRun is the formatting of the stretch of text that has begun, where that changes what it says.
type wordRun struct {
	Hidden   *setting `xml:"vanish"`
	Position setting  `xml:"vertAlign"`
}

// write adds the text of a run. A raised or lowered digit is kept from joining the number before it.
func (w *wordWriter) write(text string) {
	if w.run.Hidden.isOn() {
		return
	}
	written := &w.top().text
	last, _ := utf8.DecodeLastRuneInString(written.String())
	next, _ := utf8.DecodeRuneInString(text)
	if unicode.IsDigit(last) && unicode.IsDigit(next) {
		written.WriteString(positionSigns[w.run.Position.Value])
	}
	written.WriteString(text)
}

var positionSigns = map[string]string{"superscript": "^", "subscript": "_"}

// formSigns are the boxes and ticks of Word's symbol fonts, by font and code.
var formSigns = map[string]string{
	"Wingdings F06F": "☐", "Wingdings F071": "☐", "Wingdings F072": "☐", "Wingdings F0A8": "☐", "Wingdings 2 F0A3": "☐",
	"Wingdings F078": "☒", "Wingdings F0FD": "☒", "Wingdings 2 F053": "☒", "Wingdings 2 F054": "☒",
	"Wingdings F0FE": "☑", "Wingdings 2 F052": "☑", "Wingdings F0FC": "✓", "Wingdings 2 F050": "✓", "Wingdings F0FB": "✗", "Wingdings 2 F04F": "✗",
}

// symbol returns the sign for a character of a symbol font, or the replacement character.
func symbol(decoder *xml.Decoder, element xml.StartElement) (string, error) {
	var sign struct {
		Font string `xml:"font,attr"`
		Code string `xml:"char,attr"`
	}
	err := decoder.DecodeElement(&sign, &element)
	return cmp.Or(formSigns[sign.Font+" "+strings.ToUpper(sign.Code)], "\ufffd"), err
}

// wordContainer is the body, a table's row, or a cell.
type wordContainer struct {
	text  strings.Builder
	cells []string // of a row
	span  int      // how many more columns than one a cell takes
}

func (w *wordWriter) top() *wordContainer { return w.open[len(w.open)-1] }

func (w *wordWriter) start(decoder *xml.Decoder, element xml.StartElement) error {
	const mostColumns = 63 // that Word allows
	top := w.top()
	switch element.Name.Local {
	// Text that was deleted or moved away, a second copy for old programs, tab stops, and earlier formatting.
	case "del", "moveFrom", "Fallback", "tabs", "pPrChange", "tcPrChange", "trPrChange":
		return decoder.Skip()
	case "t":
		var text string
		err := decoder.DecodeElement(&text, &element)
		w.write(text)
		return err
	case "r":
		w.run = wordRun{}
	case "rPr":
		return decoder.DecodeElement(&w.run, &element)
	case "sym":
		sign, err := symbol(decoder, element)
		w.write(sign)
		return err
	case "tab", "ptab":
		top.text.WriteString("\t")
	case "br", "cr":
		top.text.WriteString("\n")
	case "noBreakHyphen":
		top.text.WriteString("-")
	case "numPr":
		top.text.WriteString("• ") // a hyphen would make an amount look negative
	case "txbxContent":
		w.end("p") // a text box stands in the middle of a paragraph
	case "checkBox":
		box, err := checkBox(decoder, element)
		top.text.WriteString(box)
		return err
	case "ddList":
		choice, err := dropDown(decoder, element)
		top.text.WriteString(choice)
		return err
	case "altChunk":
		return errInsertedFile
	case "tr", "tc":
		w.open = append(w.open, &wordContainer{})
	case "gridSpan":
		top.span = min(max(numberIn(element)-1, 0), mostColumns)
	case "gridBefore":
		top.cells = make([]string, min(max(numberIn(element), 0), mostColumns))
	}
	return nil
}

// errInsertedFile is for what converters from HTML write: text that only Word itself merges into the document.
var errInsertedFile = errors.New("the Word file has text in another format inside it; open it in Word, and save it anew")

// setting is an element that has its value in an attribute.
type setting struct {
	Value string `xml:"val,attr"`
}

func (s *setting) isOn() bool {
	return s != nil && !slices.Contains([]string{"0", "false", "off"}, s.Value)
}

// checkBox returns the sign for a form's field of that kind.
func checkBox(decoder *xml.Decoder, element xml.StartElement) (string, error) {
	var field struct {
		Checked *setting `xml:"checked"`
		Default *setting `xml:"default"`
	}
	err := decoder.DecodeElement(&field, &element)
	if !cmp.Or(field.Checked, field.Default).isOn() {
		return "☐", err
	}
	return "☒", err
}

// dropDown returns what is chosen in a form's field of that kind.
func dropDown(decoder *xml.Decoder, element xml.StartElement) (string, error) {
	var field struct {
		Result  setting   `xml:"result"`
		Default setting   `xml:"default"`
		Entries []setting `xml:"listEntry"`
	}
	err := decoder.DecodeElement(&field, &element)
	chosen, _ := strconv.Atoi(cmp.Or(field.Result.Value, field.Default.Value)) // with neither, it is the first
	if chosen < 0 || chosen >= len(field.Entries) {
		return "", err
	}
	return field.Entries[chosen].Value, err
}

func numberIn(element xml.StartElement) (n int) {
	for _, attribute := range element.Attr {
		if attribute.Name.Local == "val" {
			n, _ = strconv.Atoi(attribute.Value)
		}
	}
	return n
}

func (w *wordWriter) end(name string) {
	ended := w.top()
	switch name {
	case "p":
		if text := ended.text.String(); text != "" && !strings.HasSuffix(text, "\n\n") {
			ended.text.WriteString("\n\n")
		}
	case "tbl":
		ended.text.WriteString("\n")
	case "tc":
		w.open = w.open[:len(w.open)-1]
		row := w.top()
		row.cells = append(row.cells, strings.Join(strings.Fields(ended.text.String()), " "))
		row.cells = append(row.cells, make([]string, ended.span)...)
	case "tr":
		w.open = w.open[:len(w.open)-1]
		w.top().text.WriteString(strings.Join(ended.cells, cellSeparator) + "\n")
	}
}
