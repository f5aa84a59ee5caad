package parse

import (
	"bytes"
	"cmp"
	"errors"
	"image"
	"math"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/klippa-app/go-pdfium/enums"
	"github.com/klippa-app/go-pdfium/references"
	"github.com/klippa-app/go-pdfium/requests"

	"github.com/agentrun/agentrun/internal/batch/document/layout"
)

// A PDF has many ways to hide text: white on white, under a box or a scan, off the page, or drawn with no ink.
// One test finds them all: a word can be seen if the page looks different without it.

// visible returns the words that can be seen, and whether the page shows anything besides words.
func (t pdfText) visible(words []pdfWord) (seen []pdfWord, pictured bool, err error) {
	objects, err := t.FPDFPage_CountObjects(&requests.FPDFPage_CountObjects{Page: t.page})
	if err != nil {
		return nil, false, err
	}
	// This spares a scan with a layer of recognised text the time to draw it.
	if !slices.ContainsFunc(words, t.hasInk) {
		return nil, objects.Count > 0, nil
	}
	glance, err := t.newGlance()
	if err != nil {
		return nil, false, err
	}
	whole, err := glance.take()
	if err != nil {
		return nil, false, err
	}
	hidden, err := t.overwritten(glance, whole, words)
	if err != nil {
		return nil, false, err
	}
	lacksWords := len(hidden) > 0
	for i := range objects.Count {
		if got, err := t.FPDFPage_GetObject(&requests.FPDFPage_GetObject{Page: t.page, Index: i}); err == nil {
			t.erase(got.PageObject)
		}
	}
	bare, err := glance.take()
	if err != nil {
		return nil, false, err
	}
	lacksFonts := false
	for _, word := range words {
		if !differs(whole, bare, glance.areaOf(word)) {
			hidden[word.first] = true
			lacksFonts = lacksFonts || t.needsSystemFont(word)
		} else if glance.isTiny(word) || glance.hasBlankMiddle(word, whole, bare) || glance.hidesDigit(word, whole, bare) {
			hidden[word.first] = true
			lacksWords = true
		}
	}
	seen = slices.DeleteFunc(slices.Clone(words), func(word pdfWord) bool { return hidden[word.first] && !lacksFonts })
	glance.addMarks(seen, bare)
	return seen, lacksWords || !isBlank(bare), nil
}

// isTiny reports whether a word is a mere speck, on paper and in the page's picture.
func (g glance) isTiny(word pdfWord) bool {
	const tallest, linesOnPage = 1.3, 400 // points
	height := word.letterHeight()
	return word.quarters != askew && height < tallest && height*linesOnPage < float64(min(g.size.X, g.size.Y))
}

// hidesDigit reports whether a word that can be seen has a digit that cannot, which would make it another number.
func (g glance) hidesDigit(word pdfWord, whole, bare *image.Gray) bool {
	area := g.areaOf(word)
	isUpright := word.quarters == 0 && math.Abs(g.alongX[0]) > math.Abs(g.alongX[1])
	if !strings.ContainsFunc(word.Text, unicode.IsDigit) || word.quarters == askew {
		return false
	}
	// Asking for each character's place is slow, and needless where the word has no gap.
	hasGap := !isUpright
	for x := area.Min.X; !hasGap && x+area.Dy()/4 <= area.Max.X; x++ {
		hasGap = !differs(whole, bare, image.Rect(x, area.Min.Y, x+area.Dy()/4, area.Max.Y))
	}
	for i, r := range []rune(word.Text) {
		if !hasGap || !unicode.IsDigit(r) {
			continue
		}
		const narrowest = 5 // pixels, of which those at the edges may be a neighbour's
		if own := g.areaOf(g.boxOf(word, i)); min(own.Dx(), own.Dy()) >= narrowest && !differs(whole, bare, own.Inset(1)) {
			return true
		}
	}
	return false
}

// hasBlankMiddle reports whether what shows in a word's area is only the edge of a line above it or below it.
func (g glance) hasBlankMiddle(word pdfWord, whole, bare *image.Gray) bool {
	isBlankAcross := func(area image.Rectangle, y int) bool {
		return !differs(whole, bare, image.Rect(area.Min.X, y, area.Max.X, y+1))
	}
	area := g.areaOf(word)
	first, _ := utf8.DecodeRuneInString(word.Text)
	isWritten := unicode.IsDigit(first) || unicode.Is(unicode.Latin, first)
	if !isWritten || !isBlankAcross(area, area.Min.Y+area.Dy()*3/5) {
		return false
	}
	// Some fonts claim much more height than their letters have.
	got, err := g.FPDFText_GetCharBox(&requests.FPDFText_GetCharBox{TextPage: g.ref, Index: word.first})
	if err != nil {
		return false
	}
	letter := g.areaOf(pdfWord{Word: layout.Word{Left: got.Left, Right: got.Right, Top: -got.Top, Bottom: -got.Bottom}})
	middle := (letter.Min.Y + letter.Max.Y) / 2
	return isBlankAcross(letter, middle) && isBlankAcross(letter, middle-1)
}

func isBlank(page *image.Gray) bool {
	return bytes.Count(page.Pix, page.Pix[:1]) == len(page.Pix)
}

func (t pdfText) objectOf(word pdfWord) references.FPDF_PAGEOBJECT {
	got, err := t.FPDFText_GetTextObject(&requests.FPDFText_GetTextObject{TextPage: t.ref, Index: word.first})
	if err != nil {
		return "" // with which every call fails
	}
	return got.TextObject
}

func (t pdfText) hasInk(word pdfWord) bool {
	got, err := t.FPDFTextObj_GetTextRenderMode(&requests.FPDFTextObj_GetTextRenderMode{PageObject: t.objectOf(word)})
	return err != nil || got.TextRenderMode != enums.FPDF_TEXTRENDERMODE_INVISIBLE
}

// needsSystemFont reports whether a viewer would draw a word with one of its own fonts, of which PDFium has only Latin ones.
func (t pdfText) needsSystemFont(word pdfWord) bool {
	if !strings.ContainsFunc(word.Text, func(r rune) bool { return unicode.IsLetter(r) && !unicode.Is(unicode.Latin, r) }) {
		return false
	}
	font, err := t.FPDFTextObj_GetFont(&requests.FPDFTextObj_GetFont{PageObject: t.objectOf(word)})
	if err != nil {
		return false
	}
	got, err := t.FPDFFont_GetIsEmbedded(&requests.FPDFFont_GetIsEmbedded{Font: font.Font})
	return err == nil && !got.IsEmbedded
}

// erase takes the text of an object, or of a group of them, off the page until that is loaded again.
func (t pdfText) erase(object references.FPDF_PAGEOBJECT) {
	kind, err := t.FPDFPageObj_GetType(&requests.FPDFPageObj_GetType{PageObject: object})
	if err != nil {
		return
	}
	if kind.Type == enums.FPDF_PAGEOBJ_TEXT {
		_, _ = t.FPDFTextObj_SetTextRenderMode(&requests.FPDFTextObj_SetTextRenderMode{PageObject: object, TextRenderMode: enums.FPDF_TEXTRENDERMODE_INVISIBLE})
	}
	if kind.Type != enums.FPDF_PAGEOBJ_FORM {
		return
	}
	members, err := t.FPDFFormObj_CountObjects(&requests.FPDFFormObj_CountObjects{PageObject: object})
	for i := 0; err == nil && i < members.Count; i++ {
		if member, err := t.FPDFFormObj_GetObject(&requests.FPDFFormObj_GetObject{PageObject: object, Index: uint64(i)}); err == nil {
			t.erase(member.PageObject)
		}
	}
}

// overwritten finds, among words that are in the place of another, those that cannot be seen: an editor
// covers an amount, and writes a new one on top. It returns their first characters, and leaves the page as it was.
func (t pdfText) overwritten(g glance, whole *image.Gray, words []pdfWord) (map[int]bool, error) {
	const mostTried, neighbours = 20, 40
	hidden := map[int]bool{}
	byHeight := slices.SortedFunc(slices.Values(words), func(a, b pdfWord) int { return cmp.Compare(a.Top, b.Top) })
	tried := 0
	for i, word := range byHeight {
		near := byHeight[max(i-neighbours, 0):min(i+neighbours, len(byHeight))]
		if tried == mostTried || !slices.ContainsFunc(near, word.sharesPlace) {
			continue
		}
		tried++
		object := t.objectOf(word)
		mode, err := t.FPDFTextObj_GetTextRenderMode(&requests.FPDFTextObj_GetTextRenderMode{PageObject: object})
		if err != nil {
			continue
		}
		t.erase(object)
		without, errTake := g.take()
		_, errMode := t.FPDFTextObj_SetTextRenderMode(&requests.FPDFTextObj_SetTextRenderMode{PageObject: object, TextRenderMode: mode.TextRenderMode})
		if err := cmp.Or(errTake, errMode); err != nil {
			return nil, err
		}
		if differs(whole, without, g.areaOf(word)) {
			continue
		}
		hidden[word.first] = true
		// PDFium drops a character that stands on an equal one, so the new word may lack some. The picture has it.
		for _, other := range near {
			hidden[other.first] = hidden[other.first] || word.sharesPlace(other)
		}
	}
	return hidden, nil
}

// sharesPlace reports whether another word covers most of this one's height, and of the shorter one's length.
func (w pdfWord) sharesPlace(other pdfWord) bool {
	across := min(w.Right, other.Right) - max(w.Left, other.Left)
	down := min(w.Bottom, other.Bottom) - max(w.Top, other.Top)
	isRival := other.Text != w.Text && other.quarters == w.quarters
	return isRival && across > min(w.Right-w.Left, other.Right-other.Left)/2 && down > (w.Bottom-w.Top)/2
}

// glance draws a page small and grey.
type glance struct {
	pdfText
	size image.Point
	// origin is where the page's own origin is in the picture, and alongX and alongY how far one of its units goes.
	origin, alongX, alongY [2]float64
}

func (t pdfText) newGlance() (glance, error) {
	const mostSide, fineness, unit = 4000, 100, 1000
	size, err := t.GetPageSize(&requests.GetPageSize{Page: t.page})
	if err != nil {
		return glance{}, err
	}
	scale := min(1, mostSide/max(size.Width, size.Height))
	g := glance{pdfText: t, size: image.Pt(int(math.Ceil(size.Width*scale)), int(math.Ceil(size.Height*scale)))}
	var places [3][2]float64
	for i, point := range []image.Point{{0, 0}, {unit, 0}, {0, -unit}} {
		got, err := t.FPDF_PageToDevice(&requests.FPDF_PageToDevice{
			Page: t.page, SizeX: g.size.X * fineness, SizeY: g.size.Y * fineness, PageX: float64(point.X), PageY: float64(point.Y),
		})
		if err != nil {
			return g, err
		}
		places[i] = [2]float64{float64(int32(got.DeviceX)) / fineness, float64(int32(got.DeviceY)) / fineness}
	}
	g.origin = places[0]
	for axis := range g.origin {
		g.alongX[axis] = (places[1][axis] - g.origin[axis]) / unit
		g.alongY[axis] = (places[2][axis] - g.origin[axis]) / unit
	}
	return g, nil
}

func (g glance) take() (*image.Gray, error) {
	drawn, err := g.RenderPageInPixels(&requests.RenderPageInPixels{Page: g.page, Width: g.size.X, Height: g.size.Y, ImageFormat: requests.RenderImageFormatGrayscale})
	if err != nil {
		return nil, err
	}
	defer drawn.Cleanup()
	theirs, isGrey := drawn.Result.RenderedImage.(*image.Gray)
	if !isGrey || theirs.Rect.Empty() {
		return nil, errors.New("it cannot be drawn")
	}
	ours := image.NewGray(theirs.Rect)
	for y := range ours.Rect.Dy() {
		copy(ours.Pix[y*ours.Stride:][:ours.Stride], theirs.Pix[y*theirs.Stride:])
	}
	return ours, nil
}

func (g glance) areaOf(word pdfWord) image.Rectangle {
	corner := func(x, y float64) image.Point {
		return image.Pt(int(g.origin[0]+x*g.alongX[0]+y*g.alongY[0]), int(g.origin[1]+x*g.alongX[1]+y*g.alongY[1]))
	}
	area := image.Rectangle{corner(word.Left, word.Top), corner(word.Right, word.Bottom)}.Canon()
	area.Max = area.Max.Add(image.Pt(1, 1))
	return area
}

func differs(a, b *image.Gray, area image.Rectangle) bool {
	const faintest = 8 // of 255
	area = area.Intersect(a.Rect)
	for y := area.Min.Y; y < area.Max.Y; y++ {
		for x := area.Min.X; x < area.Max.X; x++ {
			if change := int(a.GrayAt(x, y).Y) - int(b.GrayAt(x, y).Y); max(change, -change) >= faintest {
				return true
			}
		}
	}
	return false
}
