package results

import (
	"archive/zip"
	"bytes"
	"encoding/json"
	"encoding/xml"
	"fmt"
	"io"
	"math"
	"strconv"
	"strings"
	"unicode/utf16"

	"github.com/agentrun/agentrun/internal/batch/driver"
)

// A workbook of one sheet is a few fixed parts round the cells, so it is written
// here: a library for it would more than double the time that agentrun takes to start.

// workbookMark is the comment of the archive, which a spreadsheet drops when it saves the file.
const workbookMark = "a table of agentrun batch"

// What a spreadsheet takes.
const (
	maxSheetRows  = 1 << 20
	maxCellLength = 32767 // in UTF-16 units
	maxDecimals   = 15
)

// The styles of cells, by their place in styles.xml. A number with n decimals has wholeStyle + n.
const (
	generalStyle = iota
	headerStyle
	textStyle
	wholeStyle
)

const (
	sheetSpace    = "http://schemas.openxmlformats.org/spreadsheetml/2006/main"
	packageSpace  = "http://schemas.openxmlformats.org/package/2006/"
	relationSpace = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
	mediaPrefix   = "application/vnd.openxmlformats-officedocument.spreadsheetml."
)

// OpenXLSX returns the file at path for WriteXLSX. It must be new,
// empty, or the table of an earlier run that nobody has saved since.
func OpenXLSX(path string) (*Derived, error) {
	return OpenDerived(path, "--xlsx", "table", func(file *io.SectionReader) bool {
		end := make([]byte, len(workbookMark))
		_, err := file.ReadAt(end, file.Size()-int64(len(end)))
		return err == nil && string(end) == workbookMark
	})
}

// WriteXLSX writes the table as a workbook, whose cells are text, numbers and
// booleans, and never formulas.
func (t *Table) WriteXLSX(to *Derived) error {
	return to.Replace(func(w io.Writer) error {
		archive := zip.NewWriter(w)
		_ = archive.SetComment(workbookMark) // it is short enough
		for _, fixed := range fixedParts() {
			part, err := archive.Create(fixed[0])
			if err != nil {
				return err
			}
			if _, err := io.WriteString(part, xml.Header+fixed[1]); err != nil {
				return err
			}
		}
		sheet, err := archive.Create("xl/worksheets/sheet1.xml")
		if err != nil {
			return err
		}
		if err := t.writeSheet(sheet, to.at.path); err != nil {
			return err
		}
		return archive.Close()
	})
}

// fixedParts returns the name and the content of each part but the sheet.
func fixedParts() [][2]string {
	relations := func(pairs ...[2]string) string {
		text := `<Relationships xmlns="` + packageSpace + `relationships">`
		for i, pair := range pairs {
			text += fmt.Sprintf(`<Relationship Id="rId%d" Type="%s/%s" Target="%s"/>`, i+1, relationSpace, pair[0], pair[1])
		}
		return text + `</Relationships>`
	}
	return [][2]string{
		{"[Content_Types].xml", `<Types xmlns="` + packageSpace + `content-types">` +
			`<Default Extension="rels" ContentType="application/vnd.openxmlformats-package.relationships+xml"/>` +
			`<Default Extension="xml" ContentType="application/xml"/>` +
			`<Override PartName="/xl/workbook.xml" ContentType="` + mediaPrefix + `sheet.main+xml"/>` +
			`<Override PartName="/xl/worksheets/sheet1.xml" ContentType="` + mediaPrefix + `worksheet+xml"/>` +
			`<Override PartName="/xl/styles.xml" ContentType="` + mediaPrefix + `styles+xml"/></Types>`},
		{"_rels/.rels", relations([2]string{"officeDocument", "xl/workbook.xml"})},
		{"xl/workbook.xml", `<workbook xmlns="` + sheetSpace + `" xmlns:r="` + relationSpace + `">` +
			`<sheets><sheet name="Results" sheetId="1" r:id="rId1"/></sheets></workbook>`},
		{"xl/_rels/workbook.xml.rels", relations([2]string{"worksheet", "worksheets/sheet1.xml"}, [2]string{"styles", "styles.xml"})},
		{"xl/styles.xml", styles()},
	}
}

func styles() string {
	const general, text, firstCustom = 0, 49, 164 // ids of number formats
	style := func(format, font int) string {
		return fmt.Sprintf(`<xf numFmtId="%d" fontId="%d" fillId="0" borderId="0" xfId="0" applyNumberFormat="1" applyFont="1"/>`, format, font)
	}
	formats, cells := "", style(general, 0)+style(text, 1)+style(text, 0)
	for decimals := range maxDecimals + 1 {
		code := strings.TrimSuffix("0."+strings.Repeat("0", decimals), ".")
		formats += fmt.Sprintf(`<numFmt numFmtId="%d" formatCode="%s"/>`, firstCustom+decimals, code)
		cells += style(firstCustom+decimals, 0)
	}
	return fmt.Sprintf(`<styleSheet xmlns="%s"><numFmts count="%d">%s</numFmts>`, sheetSpace, maxDecimals+1, formats) +
		`<fonts count="2"><font><sz val="11"/><name val="Calibri"/></font><font><b/><sz val="11"/><name val="Calibri"/></font></fonts>` +
		`<fills count="2"><fill><patternFill patternType="none"/></fill><fill><patternFill patternType="gray125"/></fill></fills>` +
		`<borders count="1"><border><left/><right/><top/><bottom/><diagonal/></border></borders>` +
		`<cellStyleXfs count="1"><xf numFmtId="0" fontId="0" fillId="0" borderId="0"/></cellStyleXfs>` +
		fmt.Sprintf(`<cellXfs count="%d">%s</cellXfs>`, wholeStyle+maxDecimals+1, cells) +
		`<cellStyles count="1"><cellStyle name="Normal" xfId="0" builtinId="0"/></cellStyles></styleSheet>`
}

func (t *Table) writeSheet(w io.Writer, path string) error {
	var out bytes.Buffer
	out.WriteString(xml.Header + `<worksheet xmlns="` + sheetSpace + `"><sheetViews><sheetView workbookViewId="0">` +
		`<pane ySplit="1" topLeftCell="A2" activePane="bottomLeft" state="frozen"/></sheetView></sheetViews>` +
		`<sheetFormatPr defaultColWidth="22" defaultRowHeight="15"/><sheetData>`)
	number := 0
	cut := 0
	for line, err := range t.lines() {
		if err != nil {
			return err
		}
		number++
		if number > maxSheetRows {
			return fmt.Errorf("a sheet takes %d rows, and the table has more; use --csv", maxSheetRows)
		}
		style := textStyle
		if number == 1 {
			style = headerStyle
		}
		fmt.Fprintf(&out, `<row r="%d">`, number)
		for column, cell := range line {
			if !writeCell(&out, columnLetters(column)+strconv.Itoa(number), cell, style) {
				cut++
			}
		}
		out.WriteString("</row>")
		if _, err := out.WriteTo(w); err != nil {
			return err
		}
	}
	if cut > 0 {
		t.Warnings = append(t.Warnings, fmt.Sprintf("%s: %d cells are cut at the %d characters that a spreadsheet takes; the rows have all of them", path, cut, maxCellLength))
	}
	_, err := io.WriteString(w, "</sheetData></worksheet>")
	return err
}

func columnLetters(index int) string {
	if index < 26 {
		return string(rune('A' + index))
	}
	return columnLetters(index/26-1) + columnLetters(index%26)
}

// writeCell reports whether the whole value fits. style is for text.
func writeCell(out *bytes.Buffer, place string, cell json.RawMessage, style int) (whole bool) {
	text, isText := cellText(cell)
	switch {
	case text == "":
		return true
	case !isText && text == "true":
		fmt.Fprintf(out, `<c r="%s" t="b"><v>1</v></c>`, place)
		return true
	case !isText && text == "false":
		fmt.Fprintf(out, `<c r="%s" t="b"><v>0</v></c>`, place)
		return true
	case !isText && survives(cell):
		fmt.Fprintf(out, `<c r="%s" s="%d"><v>%s</v></c>`, place, numberStyle(text), text)
		return true
	}
	units := utf16.Encode([]rune(text))
	if len(units) > maxCellLength {
		text = string(utf16.Decode(units[:maxCellLength-1])) + "…"
	}
	fmt.Fprintf(out, `<c r="%s" s="%d" t="inlineStr"><is><t xml:space="preserve">`, place, style)
	_ = xml.EscapeText(out, []byte(escapeCodes(text))) // a Buffer takes all
	out.WriteString("</t></is></c>")
	return len(units) <= maxCellLength
}

// escapeCodes keeps text such as _x0041_ from being read as the code of a character.
func escapeCodes(text string) string {
	pieces := strings.Split(text, "_")
	for i := 1; i < len(pieces)-1; i++ {
		if code := pieces[i]; len(code) == 5 && code[0] == 'x' && strings.Trim(code[1:], "0123456789abcdefABCDEF") == "" {
			pieces[i] = "x005F_" + code
		}
	}
	return strings.Join(pieces, "_")
}

// survives reports whether a spreadsheet keeps every digit of a number.
func survives(number json.RawMessage) bool {
	mantissa, _, _ := strings.Cut(strings.ToLower(string(number)), "e")
	value, err := strconv.ParseFloat(string(number), 64)
	inRange := (math.Abs(value) > 1e-300 && math.Abs(value) < 1e300) || strings.Trim(mantissa, "-0.") == ""
	return err == nil && inRange && !driver.HasLongNumber(number)
}

// numberStyle shows a number with the decimals that it was written with.
func numberStyle(number string) int {
	_, fraction, _ := strings.Cut(number, ".")
	if strings.ContainsAny(number, "eE") || len(fraction) > maxDecimals {
		return generalStyle
	}
	return wholeStyle + len(fraction)
}
