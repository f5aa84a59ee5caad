package parse

import (
	"archive/zip"
	"bytes"
	"encoding/xml"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/agentrun/agentrun/internal/batch/document"
)

// word reads a .docx as it would be printed with its tracked changes accepted. The pictures follow the text.
func (r *reading) word(archive *zip.Reader) error {
	var texts []string
	for name := range strings.FieldsSeq("header* document* footnotes endnotes footer*") {
		for _, member := range members(archive, "word/"+name+".xml") {
			data, err := readMember(member)
			if err != nil {
				return err
			}
			text, err := wordText(data)
			if err != nil {
				return damagedOffice(err)
			}
			// First, odd and even pages often have the same header.
			if text != "" && !slices.Contains(texts, text) {
				texts = append(texts, text)
			}
		}
	}
	if err := r.addText(strings.Join(texts, "\n\n")); err != nil {
		return err
	}
	for _, member := range members(archive, "word/media/*") {
		data, err := readMember(member)
		if err != nil {
			return err
		}
		if document.FormatOf(data) != document.Image {
			r.note("left out the drawing %.100q, which is not PNG, JPEG, WebP, GIF or TIFF", member.Name)
		} else if err := r.image(data, embedded); err != nil {
			return err
		}
	}
	return nil
}

// wordText returns the text of one XML member. An empty line parts paragraphs, and a table has a line for each row.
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
		top.text.WriteString(text)
		return err
	case "tab", "ptab":
		top.text.WriteString("\t")
	case "br", "cr":
		top.text.WriteString("\n")
	case "noBreakHyphen":
		top.text.WriteString("-")
	case "numPr":
		top.text.WriteString("- ")
	case "tr", "tc":
		w.open = append(w.open, &wordContainer{})
	case "gridSpan":
		top.span = min(max(numberIn(element)-1, 0), mostColumns)
	case "gridBefore":
		top.cells = make([]string, min(max(numberIn(element), 0), mostColumns))
	}
	return nil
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
