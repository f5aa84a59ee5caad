package parse_test

import (
	"bytes"
	"errors"
	"fmt"
	"image"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/agentrun/agentrun/internal/batch/document"
	"github.com/agentrun/agentrun/internal/batch/driver"
	"github.com/agentrun/agentrun/internal/testbed/samples"
)

// rawPDF returns a page that reads "Name:", with more entries in the catalogue's dictionary and the
// page's. More objects are numbered from 5. It has no table of offsets, which viewers work out anew.
func rawPDF(catalogue, page string, more ...string) []byte {
	objects := append([]string{
		"<</Type/Catalog/Pages 2 0 R" + catalogue + ">>",
		"<</Type/Pages/Kids[3 0 R]/Count 1/MediaBox[0 0 595 842]>>",
		"<</Type/Page/Parent 2 0 R/Contents 4 0 R" + fonts + page + ">>",
		pdfStream("", "BT /F 12 Tf 50 800 Td (Name:) Tj ET"),
	}, more...)
	file := []byte("%PDF-1.7\n")
	for i, object := range objects {
		file = fmt.Appendf(file, "%d 0 obj\n%s\nendobj\n", i+1, object)
	}
	return append(file, "trailer\n<</Root 1 0 R>>\n%%EOF\n"...)
}

const fonts = "/Resources<</Font<</F<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>>>>>"

func pdfStream(entries, content string) string {
	return fmt.Sprintf("<</Length %d%s>>\nstream\n%s\nendstream", len(content), entries, content)
}

func TestPDFText(t *testing.T) {
	r := newReader(t)
	r.expectText("pages", samples.PDF("Müller & Söhne\nTotal: 12,50 €", "Terms"), "Müller & Söhne\nTotal: 12,50 €\nTerms")
	r.expectText("hyphens", samples.PDF("A long hy-\nphen, No. 2026-\n001"), "A long hy-\nphen, No. 2026-\n001")
	r.expectText("after a BOM", slices.Concat([]byte("\ufeff\r\n"), samples.PDF("Total")), "Total")
	r.expectText("before padding", slices.Concat(samples.PDF("Total"), make([]byte, 2000)), "Total")

	const field = "<</Type/Annot/Subtype/Widget/FT/Tx/T(name)/V(Example Ltd)/F 4/Rect[50 700 250 720]"
	look := pdfStream("/Subtype/Form/BBox[0 0 200 20]"+fonts, "BT /F 12 Tf 2 5 Td (Example Ltd) Tj ET")
	r.expectText("a form", rawPDF("", "/Annots["+field+"/AP<</N 5 0 R>>>>]", look), "Name:\n\nExample Ltd")
	r.expectText("a form that a script filled", rawPDF("", "/Annots[null "+field+">>]"), "Name:\nname: Example Ltd")
	r.expectText("a comment", rawPDF("", "/Annots[<</Subtype/Text/Contents(Paid)/Rect[0 0 9 9]>><</Subtype/Link/Contents(x)/Rect[0 0 9 9]>>]"), "Name:\nComment: Paid")
	const strikeOut = "/Annots[<</Subtype/StrikeOut/C[1 0 0]/Rect[50 797 86 811]/QuadPoints[50 811 86 811 50 797 86 797]>>]"
	r.expectText("a stroke that a script added", rawPDF("", strikeOut), "~~Name:~~")
	r.expectText("an embedded file", rawPDF("/Names<</EmbeddedFiles<</Names[(a.xml)<</F(a.xml)/EF<</F 5 0 R>>>>]>>>>", "", pdfStream("", "<a/>")), "Name:\nAttachment: a.xml\n")
}

func TestPagesWithoutTextAreDrawn(t *testing.T) {
	r := newReader(t)
	mixed := samples.MixedPDF(samples.Page{Text: "Cover"}, samples.Page{Scan: "Total"}, samples.Page{}, samples.Page{Scan: "Total", Text: "Fax 4/4"})
	want := []document.Part{
		{Kind: document.PDFPage, Page: 1, Text: "Cover"},
		{Kind: document.PDFPage, Page: 2, Pictured: true},
		{Kind: document.PDFPage, Page: 3},
		{Kind: document.PDFPage, Page: 4, Pictured: true, Text: "Fax 4/4"},
	}
	if got := r.open(mixed).Parts; !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v", got)
	}
	renderings, err := r.Show(t.Context(), []int{0, 1}, document.AsPictures)
	if err != nil || len(renderings) != 2 {
		t.Fatalf("%d renderings, want one of each page: %v", len(renderings), err)
	}
	page, _, err := image.Decode(bytes.NewReader(renderings[1].Data))
	if err != nil || page.Bounds().Dx() < 1240 || !hasInk(page, image.Rect(0, 0, 200, 100)) || hasInk(page, image.Rect(0, 100, 200, 200)) {
		t.Errorf("want white paper at 150 dpi, with a word at its top: %v", err)
	}
}

func TestOnlyTextThatCanBeSeenIsRead(t *testing.T) {
	r := newReader(t)
	const old = "BT /F 12 Tf 50 700 Td (500) Tj ET "
	for drawing, want := range map[string]string{
		old + "1 g 40 690 90 30 re f 0 g BT /F 12 Tf 50 700 Td (450) Tj 0 -50 Td (due) Tj ET": "due",
		old + "BT 3 Tr /F 12 Tf 50 600 Td (9) Tj ET":                                          "500",
		old + "BT /F 12 Tf 5000 600 Td (9) Tj ET":                                             "500",
		"BT /F 12 Tf 50 700 Td (500450) Tj ET 0.5 w 50 703.5 m 70 703.5 l S":                  "~~500~~450",
		old + "0 703.5 m 300 703.5 l S 50 698 m 70 698 l S":                                   "500",
		old + "BT /F 7 Tf 70 705 Td (99) Tj ET":                                               "500^99",
		"40 690 90 30 re f 1 g 1 G " + old + "50 703.5 m 70 703.5 l S":                        "~~500~~",
		old + "BT /F 1 Tf 50 600 Td (999) Tj ET":                                              "500",
		old + "BT 0.98 g /F 12 Tf 50 600 Td (999) Tj ET":                                      "500",
		old + "BT 1 g /F 12 Tf 50 691 Td (999) Tj ET":                                         "500",
		old + "BT /F 12 Tf 50 600 Td 1 g (9) Tj 0 g (450) Tj ET":                              "500",
		old + "BT /F 12 Tf 3 Tc 50 686 Td (1,111) Tj ET":                                      "500\n1,111",
		"40 690 90 30 re f 1 g " + old:                                                        "500",
		"BT /F 12 Tf 0 1 -1 0 90 90 Tm (one two) Tj 0 -14 Td (three) Tj ET":                   "one two\nthree",
	} {
		r.expectText(drawing, drawnPDF("", drawing), want)
	}
}

// drawnPDF returns a page with this content, and more entries in its dictionary.
func drawnPDF(page, drawing string) []byte {
	return bytes.Replace(rawPDF("", page, pdfStream("", drawing)), []byte("/Contents 4"), []byte("/Contents 5"), 1)
}

func TestMarksAreFoundHoweverAPageIsTurned(t *testing.T) {
	r := newReader(t)
	const prices = "BT /F 12 Tf (500450 and 49) Tj /F 7 Tf (99) Tj ET 0.5 w 0 3.5 m 20 3.5 l S 20 -1.5 m 70 -1.5 l S"
	for _, rotate := range []string{"0", "90", "180", "270"} {
		for _, turn := range []string{"1 0 0 1", "0 1 -1 0", "-1 0 0 -1", "0 -1 1 0"} {
			// Upside down, PDFium itself parts the cents.
			got := textOf(r.open(drawnPDF("/Rotate "+rotate, turn+" 300 400 cm "+prices)))
			if got != "~~500~~450 and 49^99" && got != "~~500~~450 and 49 99" {
				t.Errorf("the page turned by %s and its text by %s: %q", rotate, turn, got)
			}
		}
	}
}

func TestOtherLinesThroughAWordAreNoted(t *testing.T) {
	r := newReader(t)
	for _, turn := range []string{"1 0 0 1", "0 1 -1 0", "0.996 0.087 -0.087 0.996", "0.8 0.6 -0.6 0.8"} {
		for line, want := range map[string]bool{
			"-4 0 m 24 8 l":          true,
			"-200 3.5 m 200 3.5 l":   true,
			"-3 2 m 5 8 15 0 24 6 c": true,
			"-200 -1.5 m 200 -1.5 l": false,
			"-2 -3 24 14 re":         false,
			"10 -100 m 10 100 l":     false,
			"-200 10.5 m 200 10.5 l": false,
		} {
			part := r.open(drawnPDF("", turn+" 300 400 cm BT /F 12 Tf (500) Tj ET "+line+" S")).Parts[0]
			if got := slices.Contains(part.Crossed, "500") || strings.Contains(part.Text, "~~"); got != want {
				t.Errorf("%s, turned by %s: %+v", line, turn, part)
			}
		}
	}
}

func TestPDFIsShownAsItselfOrAsAnExcerpt(t *testing.T) {
	r := newReader(t)
	pdf := samples.PDF("One", "Two", "Three", "Four")
	whole := r.show(pdf, document.AsPDF)
	if len(whole) != 1 || whole[0].MediaType != driver.PDF || !bytes.Equal(whole[0].Data, pdf) {
		t.Errorf("%d renderings, want the file itself", len(whole))
	}
	excerpt, err := r.Show(t.Context(), []int{1, 2}, document.AsPDF)
	if err != nil || len(excerpt) != 1 {
		t.Fatalf("%d renderings: %v", len(excerpt), err)
	}
	r.expectText("the excerpt", excerpt[0].Data, "Two\nThree")

	unlocked := r.show(samples.EncryptedPDF("", "Statement"), document.AsPDF)[0].Data
	if bytes.Contains(unlocked, []byte("/Encrypt")) {
		t.Error("a PDF that needs no password is sent encrypted")
	}
	r.expectText("the unlocked copy", unlocked, "Statement")

	r.open(slices.Concat(pdf, make([]byte, document.MaxAttached)))
	if _, err := r.Show(t.Context(), []int{0, 1, 2, 3}, document.AsPDF); !errors.Is(err, document.ErrTooLarge) {
		t.Errorf("a file that is too large for one request: %v", err)
	}
}

func TestBadPDFFailsAloneWithTheCause(t *testing.T) {
	r := newReader(t)
	r.expectBad("encrypted", samples.EncryptedPDF("secret", "x"), "is encrypted")
	r.expectBad("cut short", samples.CutShort(samples.PDF("One", "Two")), "lacks its end")
	r.expectBad("no objects", []byte("%PDF-1.7\nnothing\n%%EOF\n"), "is corrupt")
	r.expectBad("blank", samples.PDF("", ""), "all its pages are blank")
	r.expectBad("a missing page", bytes.Replace(rawPDF("", ""), []byte("[3 0 R]/Count 1"), []byte("[3 0 R 9 0 R]/Count 2"), 1), "page 2 of the PDF is corrupt")
	r.expectBad("XFA", rawPDF("/NeedsRendering true/AcroForm<</XFA 5 0 R>>", "", pdfStream("", "<xdp/>")), "XFA form")
	r.expectTooLarge("pages", samples.PDF(make([]string, document.MaxPages+1)...), "limit of 2000 pages")
	r.expectTooLarge("pixels", bytes.Replace(rawPDF("", "/MediaBox[0 0 300 900000]"), []byte("(Name:) Tj ET"), []byte("ET 0 0 9 9 re f"), 1), "over the limit of 100 million")
	r.expectText("the next file", samples.PDF("Total"), "Total")
}

func TestExamplesAreRead(t *testing.T) {
	r := newReader(t)
	example := func(name string) []byte {
		data, err := os.ReadFile(filepath.Join("../../../../examples/batch/inbox", name))
		if err != nil {
			t.Fatal(err)
		}
		return data
	}
	for name, want := range map[string]string{
		"paper.pdf":        "Total due: 79.96 EUR",
		"hosting.eml":      "Total due: 227.55 USD",
		"translation.docx": "Proofreading | 2,000 | 0.02 | 40.00",
		"catering.xlsx":    "Total due: | | | 412.50 EUR",
	} {
		if got := r.open(example(name)); !strings.Contains(textOf(got), want) || got.Notes != nil {
			t.Errorf("%s: got %+v", name, got)
		}
	}
	for name, want := range map[string]int{"plumbing.pdf": 1, "hardware.jpg": 2} {
		if got := r.show(example(name), document.AsPictures); len(got) != want {
			t.Errorf("%s makes %d pictures, want %d", name, len(got), want)
		}
	}
}
