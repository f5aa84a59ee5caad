package parse

import (
	"bytes"
	"image"
	"os"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/agentrun/agentrun/internal/batch/document"
	"github.com/agentrun/agentrun/internal/testbed/samples"
)

// readInProcess checks what holds for any file that is read. Unlike the server, it lets a panic through.
func readInProcess(t *testing.T, data []byte) {
	if bytes.Contains(data, []byte("%PDF-")) {
		t.Skip("PDFium takes seconds to compile, and is not ours")
	}
	r := reading{engine: &pdfEngine{}}
	if r.file(data) != nil {
		return
	}
	if len(r.Parts) == 0 || len(r.views) != len(r.Parts) {
		t.Errorf("%d parts and %d views", len(r.Parts), len(r.views))
	}
	for _, part := range r.Parts {
		if !utf8.ValidString(part.Text) || strings.ContainsAny(part.Text, "\x00\r\x1b") {
			t.Errorf("unclean text: %q", part.Text)
		}
	}
}

func FuzzMail(f *testing.F) {
	f.Add(samples.Mail("Müller", "Total", samples.Attachment{Name: "a.eml", Data: samples.Mail("Inner", "x")}))
	f.Add([]byte("Content-Type: multipart/alternative; boundary=b\n\n--b\n\n1\n--b\nContent-Type: text/html\n\n<p>2\n--b--\n"))
	f.Fuzz(readInProcess)
}

func FuzzWord(f *testing.F) {
	f.Add(`<w:tbl><w:tr><w:gridBefore w:val="1"/><w:tc><w:gridSpan w:val="2"/>` + samples.WordParagraph("x") + `</w:tc></w:tr></w:tbl>`)
	f.Add(`<w:p><w:pPr><w:numPr><w:ilvl w:val="1"/></w:numPr></w:pPr><m:f><m:num><w:r><w:rPr><w:strike/></w:rPr><w:t>1</w:t></w:r></m:num></m:f></w:p>`)
	f.Add(`<w:p><w:del/><w:checkBox><w:checked/></w:checkBox><w:ddList><w:result w:val="0"/><w:listEntry w:val="a"/></w:ddList></w:p>`)
	f.Fuzz(func(t *testing.T, body string) {
		readInProcess(t, samples.Zip(samples.WordMembers(body)))
	})
}

func FuzzSheet(f *testing.F) {
	members := samples.Unzip(samples.Xlsx([]any{"text"}))
	f.Add(`<row r="1"><c r="A1" t="s"><v>0</v></c><c r="C1"><f>LEN(A1)</f></c></row>`)
	f.Fuzz(func(t *testing.T, rows string) {
		members["xl/worksheets/sheet1.xml"] = samples.SheetXML(rows)
		readInProcess(t, samples.Zip(members))
	})
}

func FuzzHTML(f *testing.F) {
	f.Add(`<style>.a{display:none}</style><table><tr><td rowspan=2 class=a><p>1</p><td><ol start=2><li><s>2</s></ol></table>`)
	f.Fuzz(func(t *testing.T, markup string) {
		r := reading{}
		if r.html(markup) == nil && len(r.views) != len(r.Parts) {
			t.Errorf("%d parts and %d views", len(r.Parts), len(r.views))
		}
	})
}

func FuzzContainer(f *testing.F) {
	for _, name := range []string{"format-msg.msg", "format-pptx.pptx", "format-xls.xls", "xlsx-comment.xlsx"} {
		data, err := os.ReadFile("../../testdata/documents/" + name)
		if err != nil {
			f.Fatal(err)
		}
		f.Add(bytes.ReplaceAll(data, []byte("%PDF-"), []byte("%XYZ-")))
	}
	f.Fuzz(readInProcess)
}

func FuzzTIFF(f *testing.F) {
	page := samples.Picture(2, 3, "")
	f.Add(samples.TurnedTIFF(6, page, page))
	f.Fuzz(func(t *testing.T, data []byte) {
		pages, err := picturePages(data)
		if err != nil {
			return
		}
		if len(pages) == 0 || len(pages) > document.MaxPages+1 {
			t.Fatalf("%d pages", len(pages))
		}
		for _, page := range pages {
			config, _, err := page.config()
			if err != nil || checkPixels(config.Width, config.Height) != nil || config.Width*config.Height > 1<<16 {
				continue
			}
			pixels, err := page.decode()
			if err == nil && pixels.Bounds().Dx()*pixels.Bounds().Dy() > config.Width*config.Height {
				t.Errorf("%v is larger than the size that was checked, %+v", pixels.Bounds(), config)
			}
		}
	})
}

// Tiles have the whole length, and each seam lies whole in both of its tiles.
func FuzzTiles(f *testing.F) {
	const twoTiles = 2*tileLength - tileOverlap
	f.Add(uint8(3), uint16(twoTiles-maxSide))
	f.Add(uint8(3), uint16(twoTiles-maxSide+1))
	f.Fuzz(func(t *testing.T, width uint8, more uint16) {
		whole := image.Rect(0, 0, int(width%8)+1, maxSide+int(more))
		pieces := cutAcross(image.NewGray(whole))
		length := -tileOverlap * (len(pieces) - 1)
		for _, piece := range pieces {
			size := piece.Bounds().Size()
			length += size.Y
			if size.X != whole.Dx() || size.Y <= tileOverlap || size.Y > maxSide {
				t.Errorf("a tile of %v", size)
			}
		}
		if length != whole.Dy() {
			t.Errorf("the tiles have %d of %d rows", length, whole.Dy())
		}
	})
}
