package samples

import (
	"bytes"
	"strconv"
	"time"

	"codeberg.org/go-pdf/fpdf"
)

// Page is one of a PDF. With neither field it is blank.
type Page struct {
	// Text is printed on the page, in the characters of Windows-1252. About 60 lines fit.
	Text string
	// Scan is drawn in a picture that fills the page, so it can be seen but not extracted.
	Scan string
}

// PDF returns one with a page for each text.
func PDF(texts ...string) []byte {
	var pages []Page
	for _, text := range texts {
		pages = append(pages, Page{Text: text})
	}
	return MixedPDF(pages...)
}

// ScannedPDF returns one with a picture of each text, and no text of its own.
func ScannedPDF(texts ...string) []byte {
	var pages []Page
	for _, text := range texts {
		pages = append(pages, Page{Scan: text})
	}
	return MixedPDF(pages...)
}

// MixedPDF returns one with these pages.
func MixedPDF(pages ...Page) []byte { return printPages(newPDF(), pages) }

// EncryptedPDF returns a page that needs a password. With the password "" it
// opens in any viewer, as do the statements that banks protect against changes.
func EncryptedPDF(password, text string) []byte {
	pdf := newPDF()
	pdf.SetProtection(fpdf.CnProtectPrint, password, "the owner's")
	return printPages(pdf, []Page{{Text: text}})
}

func newPDF() *fpdf.Fpdf {
	made := time.Date(2026, time.March, 2, 0, 0, 0, 0, time.UTC)
	pdf := fpdf.New("portrait", "pt", "A4", "")
	pdf.SetCreationDate(made)
	pdf.SetModificationDate(made)
	pdf.SetCatalogSort(true)
	pdf.SetAutoPageBreak(false, 0)
	pdf.SetFont("Helvetica", "", 10)
	return pdf
}

func printPages(pdf *fpdf.Fpdf, pages []Page) []byte {
	const lineHeight = 12
	toWindows1252 := pdf.UnicodeTranslatorFromDescriptor("")
	width, height := pdf.GetPageSize()
	for i, page := range pages {
		pdf.AddPage()
		if page.Scan != "" {
			name := strconv.Itoa(i)
			options := fpdf.ImageOptions{ImageType: "jpeg"}
			// The library stores pictures in the order of their widths, and of chance where those are equal.
			pdf.RegisterImageOptionsReader(name, options, bytes.NewReader(JPEG(Picture(420+i, 594, page.Scan))))
			pdf.ImageOptions(name, 0, 0, width, height, false, options, 0, "")
		}
		if page.Text != "" {
			pdf.MultiCell(0, lineHeight, toWindows1252(page.Text), "", "L", false)
		}
	}
	var out bytes.Buffer
	check(pdf.Output(&out))
	return out.Bytes()
}
