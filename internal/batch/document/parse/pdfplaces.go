package parse

import (
	"cmp"

	"github.com/klippa-app/go-pdfium/requests"

	"github.com/agentrun/agentrun/internal/batch/document"
)

// wordsOn returns the words of a page, each with its place on the page as that is drawn: cropped and turned.
func (f *pdfFile) wordsOn(number int) ([]document.Word, error) {
	ref, _, err := f.loadFlat(number)
	if err != nil {
		return nil, err
	}
	defer f.closePage(ref)
	page := requests.Page{ByReference: &ref}
	loaded, err := f.FPDFText_LoadPage(&requests.FPDFText_LoadPage{Page: page})
	if err != nil {
		return nil, err
	}
	defer f.FPDFText_ClosePage(&requests.FPDFText_ClosePage{TextPage: loaded.TextPage}) //nolint:errcheck // it only frees memory
	words, err := pdfText{pdfFile: f, page: page, ref: loaded.TextPage}.words()
	if err != nil {
		return nil, err
	}
	const steps = 10_000 // across the page, since PDFium answers in whole pixels
	var placed []document.Word
	for _, word := range words {
		a, errA := f.FPDF_PageToDevice(&requests.FPDF_PageToDevice{Page: page, SizeX: steps, SizeY: steps, PageX: word.Left, PageY: -word.Top})
		b, errB := f.FPDF_PageToDevice(&requests.FPDF_PageToDevice{Page: page, SizeX: steps, SizeY: steps, PageX: word.Right, PageY: -word.Bottom})
		if err := cmp.Or(errA, errB); err != nil {
			return nil, err
		}
		placed = append(placed, document.Word{Text: word.Text, Box: document.Box{
			Left: float32(min(a.DeviceX, b.DeviceX)) / steps, Right: float32(max(a.DeviceX, b.DeviceX)) / steps,
			Top: float32(min(a.DeviceY, b.DeviceY)) / steps, Bottom: float32(max(a.DeviceY, b.DeviceY)) / steps,
		}})
	}
	return placed, nil
}
