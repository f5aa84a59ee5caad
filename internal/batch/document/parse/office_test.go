package parse_test

import (
	"archive/zip"
	"bytes"
	"maps"
	"strings"
	"testing"
	"time"

	"github.com/xuri/excelize/v2"

	"github.com/agentrun/agentrun/internal/batch/document"
	"github.com/agentrun/agentrun/internal/testbed/samples"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// word returns a .docx with this body, and more members.
func word(body string, more map[string]string) []byte {
	members := samples.WordMembers(body)
	maps.Copy(members, more)
	return samples.Zip(members)
}

func TestWordText(t *testing.T) {
	r := newReader(t)
	r.expectText("a table", samples.Docx("Invoice <1>\nMüller", []string{"Item", "Note", "Price"}, []string{"Paper", "", "19.99"}),
		"Invoice <1>\n\nMüller\n\nItem | Note | Price\nPaper |  | 19.99")
	cell := func(text string) string { return "<w:tc>" + samples.WordParagraph(text) + "</w:tc>" }
	for body, want := range map[string]string{
		`<w:p><w:r><w:t>12</w:t></w:r><w:r><w:t>.50</w:t><w:tab/><w:t>EUR</w:t><w:br/><w:t>net</w:t></w:r></w:p>`:               "12.50\tEUR\nnet",
		`<w:p><w:del><w:r><w:delText>10</w:delText></w:r></w:del><w:ins><w:r><w:t>20</w:t></w:r></w:ins></w:p>`:                 "20",
		`<w:p><w:r><w:t>100</w:t></w:r><w:r><w:rPr><w:vanish/></w:rPr><w:t>999</w:t></w:r><w:r><w:t>.50</w:t></w:r></w:p>`:      "100.50",
		`<w:p><w:pPr><w:rPr><w:vanish/></w:rPr></w:pPr><w:r><w:rPr><w:vanish w:val="0"/></w:rPr><w:t>1</w:t></w:r></w:p>`:       "1",
		`<w:p><w:r><w:t>10</w:t></w:r><w:r><w:rPr><w:vertAlign w:val="superscript"/></w:rPr><w:t>3</w:t></w:r></w:p>`:           "10^3",
		`<w:p><w:r><w:sym w:font="Wingdings" w:char="F0FE"/><w:sym w:font="Other" w:char="F0FE"/></w:r></w:p>`:                  "☑\ufffd",
		`<w:p><w:pPr><w:numPr/></w:pPr><w:r><w:t>5.00</w:t></w:r></w:p>`:                                                        "• 5.00",
		`<w:p><w:r><w:instrText>DATE</w:instrText><w:t>2026</w:t></w:r></w:p>`:                                                  "2026",
		`<w:p><w:t>1</w:t><w:txbxContent><w:p><w:t>2</w:t></w:p></w:txbxContent><Fallback><w:t>2</w:t></Fallback></w:p>`:        "1\n\n2",
		`<w:p><w:checkBox><w:default w:val="0"/><w:checked/></w:checkBox><w:checkBox><w:default w:val="0"/></w:checkBox></w:p>`: "☒☐",
		`<w:p><w:ddList><w:result w:val="1"/><w:listEntry w:val="EUR"/><w:listEntry w:val="USD"/></w:ddList></w:p>`:             "USD",
		`<w:tbl><w:tr><w:tc><w:tcPr><w:gridSpan w:val="2"/></w:tcPr><w:t>Total</w:t></w:tc>` + cell("9") + `</w:tr></w:tbl>`:    "Total |  | 9",
		`<w:tbl><w:tr>` + cell("a") + `<w:tc><w:tbl><w:tr>` + cell("b") + cell("c") + `</w:tr></w:tbl></w:tc></w:tr></w:tbl>`:   "a | b | c",
	} {
		r.expectText(body, word(body, nil), want)
	}
	run := func(format, text string) string {
		return "<w:r><w:rPr>" + format + "</w:rPr><w:t>" + text + "</w:t></w:r>"
	}
	field := func(instruction, result string) string {
		return `<w:r><w:fldChar w:fldCharType="begin"/></w:r>` + instruction + `<w:r><w:fldChar w:fldCharType="separate"/></w:r>` + result + `<w:r><w:fldChar w:fldCharType="end"/></w:r>`
	}
	for content, want := range map[string]string{
		run("", "49") + run(`<w:position w:val="8"/>`, "99"): "49^99",
		run("", "5 ") + run(`<w:rFonts w:ascii="Symbol"/>`, "m") + run("", "g") + `<w:sym w:font="Symbol" w:char="F0B1"/><w:sym w:font="Symbol" w:char="F0E5"/>`: "5 μg±∑",
		run(`<w:rFonts w:ascii="Wingdings"/>`, "þ"):                                          "☑",
		run("", "1") + field(`<w:instrText>EQ \f(1,2)</w:instrText>`, ""):                    "1 1/2",
		field("<w:instrText>IF</w:instrText>"+field("", run("", "unseen")), run("", "seen")): "seen",
	} {
		r.expectText(content, word("<w:p>"+content+"</w:p>", nil), want)
	}
	filled := func(fill, text string) string {
		return `<w:tc><w:tcPr><w:shd w:val="clear" w:fill="` + fill + `"/></w:tcPr><w:p>` + run(`<w:color w:val="FFFFFF"/>`, text) + run("", ".") + "</w:p></w:tc>"
	}
	const logo = `<w:p><w:anchor behindDoc="0"/></w:p>`
	r.expectText("white text in cells", word(logo+"<w:tbl><w:tr>"+filled("000080", "Head")+filled("auto", "unseen")+"</w:tr></w:tbl>", nil), "Head. | .")
	r.expectText("what is round the body", word(samples.WordParagraph("Body"), map[string]string{
		"word/header1.xml": samples.WordParagraph("Head"), "word/header2.xml": samples.WordParagraph("Head"),
		"word/diagrams/data1.xml": "<a:p><a:t>Diagram</a:t></a:p>", "word/footnotes.xml": samples.WordParagraph("Note"),
		"word/footer1.xml": samples.WordParagraph("Foot"), "word/comments.xml": "<w:comments/>",
	}), "Head\nBody\nNote\nFoot\nDiagram")
}

func TestOfficePicturesAreShownAndTheRestIsNamed(t *testing.T) {
	r := newReader(t)
	logo := samples.PNG(samples.Picture(80, 40, "Logo"))
	scan := samples.PNG(samples.Picture(600, 800, "Total"))
	docx := word(samples.WordParagraph("Body"), map[string]string{
		"word/media/image1.png": string(logo), "word/media/image2.png": string(scan), "word/media/image3.emf": "drawing",
		"word/charts/chart1.xml": "<c/>", "word/embeddings/object1.bin": "x", "word/comments.xml": samples.WordParagraph("Wrong"),
	})
	r.expectNotes(docx, "a chart", "image3.emf")
	if got := r.show(docx, document.AsPictures); len(got) != 2 || !strings.Contains(textOf(r.open(docx)), "Wrong") {
		t.Errorf("%d renderings, want a logo and a scan, and the comment", len(got))
	}

	book := samples.Workbook([]any{"Expenses"})
	check(t, book.AddPictureFromBytes("Sheet1", "A2", &excelize.Picture{Extension: ".png", File: scan, Format: &excelize.GraphicOptions{}}))
	check(t, book.AddShape("Sheet1", &excelize.Shape{Cell: "D1", Type: "rect", Paragraph: []excelize.RichTextRun{{Text: "Paid"}}}))
	check(t, book.AddComment("Sheet1", excelize.Comment{Cell: "A1", Text: "Wrong"}))
	_, err := book.NewSheet("Hidden")
	check(t, err)
	check(t, book.AddPictureFromBytes("Hidden", "A2", &excelize.Picture{Extension: ".png", File: logo, Format: &excelize.GraphicOptions{}}))
	check(t, book.AddShape("Hidden", &excelize.Shape{Cell: "D1", Type: "rect", Paragraph: []excelize.RichTextRun{{Text: "Draft"}}}))
	check(t, book.SetSheetVisible("Hidden", false))
	xlsx := samples.Save(book)
	r.expectNotes(xlsx)
	if got := textOf(r.open(xlsx)); !strings.Contains(got, "Paid") || strings.Contains(got, "Draft") {
		t.Errorf("want only the visible sheet's text box in %q", got)
	}
	if got := r.show(xlsx, document.AsPictures); len(got) != 1 || !bytes.Equal(got[0].Data, scan) {
		t.Errorf("%d renderings, want the scan", len(got))
	}
}

func TestWorkbookIsReadAsItIsShown(t *testing.T) {
	r := newReader(t)
	book := samples.Workbook([]any{"01234", nil, 1234567890123, time.Date(2026, time.March, 4, 0, 0, 0, 0, time.UTC)}, nil, []any{"two\nlines", true})
	shortDate, err := book.NewStyle(&excelize.Style{NumFmt: 14})
	check(t, err)
	check(t, book.SetCellStyle("Sheet1", "D1", "D1", shortDate))
	for _, name := range []string{"Empty", "Rates"} {
		_, err := book.NewSheet(name)
		check(t, err)
	}
	check(t, book.SetCellValue("Rates", "A1", 0.19))
	r.expectText("values", samples.Save(book), "Sheet: Sheet1\n01234 | | 1234567890123 | 2026-03-04\ntwo lines | TRUE\nSheet: Rates\n0.19")
}

func TestCellsKeepWhatOnlyTheirLooksSay(t *testing.T) {
	book := samples.Workbook([]any{500, nil, -40})
	struck := &excelize.Font{Strike: true}
	for place, look := range map[string]*excelize.Style{"A1": {Font: struck}, "C1": {CustomNumFmt: new("0.00;[Red]0.00")}} {
		style, err := book.NewStyle(look)
		check(t, err)
		check(t, book.SetCellStyle("Sheet1", place, place, style))
	}
	check(t, book.SetCellRichText("Sheet1", "B1", []excelize.RichTextRun{{Text: "500", Font: struck}, {Text: "450"}}))
	r := newReader(t)
	r.expectText("a document", samples.Save(book), "Sheet: Sheet1\n~~500~~ | ~~500~~450 | -40.00")
	if got, err := r.Table(t.Context(), samples.Save(book), ""); err != nil || textOf(got) != `"~~500~~","~~500~~450","-40.00"` {
		t.Errorf("as records: got %s: %v", textOf(got), err)
	}
}

func TestCellsThatAreWhiteOrRaised(t *testing.T) {
	book := samples.Workbook([]any{"Head", 999})
	white := &excelize.Font{Color: "FFFFFF"}
	for place, look := range map[string]*excelize.Style{"A1": {Font: white, Fill: excelize.Fill{Type: "pattern", Pattern: 1, Color: []string{"000080"}}}, "B1": {Font: white}} {
		style, err := book.NewStyle(look)
		check(t, err)
		check(t, book.SetCellStyle("Sheet1", place, place, style))
	}
	check(t, book.SetCellRichText("Sheet1", "C1", []excelize.RichTextRun{{Text: "49"}, {Text: "99", Font: &excelize.Font{VertAlign: "superscript"}}}))
	newReader(t).expectText("a document", samples.Save(book), "Sheet: Sheet1\nHead | | 49^99")
}

func TestFormulasThatAScriptSavedAreWorkedOut(t *testing.T) {
	r := newReader(t)
	for _, c := range []struct{ cell, settings, want string }{
		{"<f>A1*2</f>", "", "42"},
		{"<f>A1*2</f><v></v>", "", "42"},
		{"<f>A1*2</f><v>0</v>", `<calcPr fullCalcOnLoad="1"/>`, "42"},
		{"<f>A1*2</f><v>0</v>", "", "0"},
		{"<f>A1*2</f><v>41</v>", `<calcPr fullCalcOnLoad="1"/>`, "41"},
		{"<f>UNHEARD(A1)</f>", "", "=UNHEARD(A1)"},
	} {
		members := samples.Unzip(samples.Xlsx([]any{21}))
		members["xl/worksheets/sheet1.xml"] = samples.SheetXML(`<row r="1"><c r="A1"><v>21</v></c><c r="B1">` + c.cell + `</c></row>`)
		members["xl/workbook.xml"] = strings.Replace(members["xl/workbook.xml"], "</workbook>", c.settings+"</workbook>", 1)
		r.expectText(c.cell+c.settings, samples.Zip(members), "Sheet: Sheet1\n21 | "+c.want)
	}
}

func TestRecordsAreThoseOfTheNamedSheet(t *testing.T) {
	r := newReader(t)
	book := samples.Workbook([]any{"id", "text", "note"}, []any{"007", "say \"a;b\",\nthen"})
	for _, name := range []string{"Hidden", "More"} {
		_, err := book.NewSheet(name)
		check(t, err)
		check(t, book.SetCellValue(name, "A1", "x"))
	}
	check(t, book.SetSheetVisible("Hidden", false))
	got, err := r.Table(t.Context(), samples.Save(book), "sheet1")
	const want = "\"id\",\"text\",\"note\"\n\"007\",\"say \"\"a;b\"\",\nthen\",\"\""
	if err != nil || textOf(got) != want {
		t.Errorf("got %q: %v", textOf(got), err)
	}
	if _, err := r.Table(t.Context(), samples.Docx("x"), ""); err == nil || !strings.Contains(err.Error(), "not a workbook") {
		t.Errorf("a Word file: %v", err)
	}
}

func TestRecordsKeepTheDigitsThatAFormatHides(t *testing.T) {
	r := newReader(t)
	for _, c := range []struct {
		value        any
		format, want string
	}{
		{340434161094042557, "General", "340434161094042557"},
		{1234567890123456, "0", "1234567890123456"},
		{12.5, "0", "12.5"},
		{-1234.567, `#,##0.00 "EUR"`, "-1234.567"},
		{12.5, "0.00", "12.50"},
		{1234, "00000", "01234"},
		{0.30000000000000004, "General", "0.3"},
		{0.25, "0%", "25%"},
		{46085, "mmm-yy", "2026-03-04"},
		{"1e5", "General", "1e5"},
	} {
		book := samples.Workbook([]any{c.value})
		style, err := book.NewStyle(&excelize.Style{CustomNumFmt: &c.format})
		check(t, err)
		check(t, book.SetCellStyle("Sheet1", "A1", "A1", style))
		if got, err := r.Table(t.Context(), samples.Save(book), ""); err != nil || textOf(got) != `"`+c.want+`"` {
			t.Errorf("%v as %s: got %s, want %s: %v", c.value, c.format, textOf(got), c.want, err)
		}
	}
}

func TestBadOfficeFileFailsWithTheCause(t *testing.T) {
	r := newReader(t)
	docx := samples.Docx("Total")
	r.expectBad("encrypted", samples.EncryptedXlsx(), "is encrypted")
	r.expectBad("cut short", docx[:len(docx)-30], "corrupt or cut short")
	r.expectBad("broken XML", word("<w:p>", nil), "corrupt or cut short")
	r.expectBad("empty", samples.Docx(""), "neither text nor pictures")
	r.expectBad("only a drawing", word("", map[string]string{"word/media/image1.emf": "x"}), "image1.emf")
	r.expectBad("inserted HTML", word(samples.WordParagraph("Head")+"<w:altChunk/>", nil), "open it in Word")

	members := samples.Unzip(samples.Xlsx([]any{1}, []any{2}))
	members["xl/worksheets/sheet1.xml"], _, _ = strings.Cut(members["xl/worksheets/sheet1.xml"], `<row r="2"`)
	r.expectBad("a sheet that lacks its end", samples.Zip(members), "corrupt or cut short")

	var bomb bytes.Buffer
	archive := zip.NewWriter(&bomb)
	_, err := archive.CreateRaw(&zip.FileHeader{Name: "word/document.xml", Method: zip.Deflate, UncompressedSize64: document.MaxFile + 1})
	check(t, err)
	check(t, archive.Close())
	r.expectTooLarge("unpacked size", bomb.Bytes(), "unpacks to more than 256 MiB")

	// A workbook stores a text once, however many cells have it.
	members = samples.Unzip(samples.Xlsx([]any{strings.Repeat("x", 30_000)}))
	members["xl/worksheets/sheet1.xml"] = samples.SheetXML(strings.Repeat(`<row><c t="s"><v>0</v></c></row>`, 2500))
	r.expectTooLarge("text", samples.Zip(members), "more than 64 MiB of text")
}
