package parse

import (
	"image"
	"math"
	"math/cmplx"
	"slices"
	"strings"
	"unicode"
	"unicode/utf16"

	"github.com/klippa-app/go-pdfium/requests"

	"github.com/agentrun/agentrun/internal/batch/document/layout"
)

// This file spells out what only a page's looks say of a word: that a line strikes it out, or that its last digits are small, as cents are.

// addMarks changes the texts of such words, and notes those that some other line crosses. bare is the page without its text.
func (g glance) addMarks(words []pdfWord, bare *image.Gray) {
	areas := make([]image.Rectangle, len(words))
	for i, word := range words {
		areas[i] = g.areaOf(word)
	}
	mayHaveLines := !isBlank(bare)
	for i, word := range words {
		var line image.Rectangle
		if mayHaveLines {
			behind := g.backdropOf(word, bare)
			if word.quarters != askew {
				line = behind.strike(areas)
			}
			words[i].isCrossed = behind.isCrossedBeyond(line)
			if words[i].isCrossed {
				line = image.Rectangle{}
			}
		}
		if !line.Empty() || g.mixesDigitSizes(word) {
			words[i].Text = g.marked(word, line)
		}
	}
}

// boxOf returns that of a word's character at this index, or zero.
func (g glance) boxOf(word pdfWord, index int) pdfWord {
	index = len(utf16.Encode([]rune(word.Text)[:index]))
	got, err := g.FPDFText_GetLooseCharBox(&requests.FPDFText_GetLooseCharBox{TextPage: g.ref, Index: word.first + index})
	if err != nil {
		return pdfWord{}
	}
	box := got.Rect
	return pdfWord{quarters: word.quarters, Word: layout.Word{Left: float64(box.Left), Right: float64(box.Right), Top: -float64(box.Top), Bottom: -float64(box.Bottom)}}
}

// letterHeight is for a word that is not askew.
func (w pdfWord) letterHeight() float64 {
	if w.quarters%2 == 1 {
		return w.Right - w.Left
	}
	return w.Bottom - w.Top
}

func (w pdfWord) isSmallerThan(other pdfWord) bool {
	const most = 0.85
	return w.letterHeight() < most*other.letterHeight()
}

func (g glance) mixesDigitSizes(word pdfWord) bool {
	first := -1
	last := -1
	for i, r := range []rune(word.Text) {
		if unicode.IsDigit(r) {
			last = i
		}
		if first < 0 {
			first = last
		}
	}
	return word.quarters != askew && first < last && g.boxOf(word, last).isSmallerThan(g.boxOf(word, first))
}

// marked returns a word's text with its marks. line is what strikes it out, and may be empty.
func (g glance) marked(word pdfWord, line image.Rectangle) string {
	var text strings.Builder
	var before pdfWord
	for i, r := range []rune(word.Text) {
		box := g.boxOf(word, i)
		if box.isSmallerThan(before) {
			text.WriteString(raised)
		}
		before = box
		if pixelAt(middleOf(g.areaOf(box))).In(line) {
			text.WriteString(strike + string(r) + strike)
		} else {
			text.WriteRune(r)
		}
	}
	return resolveMarks(text.String())
}

// backdrop is what a page shows behind a word, turned so that the word is upright. Points
// of the page are complex numbers here, since multiplying by a direction turns them.
type backdrop struct {
	bare              *image.Gray
	middle, direction complex128
	length, height    int
}

func middleOf(area image.Rectangle) complex128 {
	return complex(float64(area.Min.X+area.Max.X)/2, float64(area.Min.Y+area.Max.Y)/2)
}

func pixelAt(point complex128) image.Point {
	return image.Pt(int(math.Floor(real(point))), int(math.Floor(imag(point))))
}

func (g glance) backdropOf(word pdfWord, bare *image.Gray) backdrop {
	area := g.areaOf(word).Intersect(bare.Rect)
	b := backdrop{bare: bare, middle: middleOf(area), length: area.Dx(), height: area.Dy()}
	if word.quarters == askew {
		first := g.areaOf(g.boxOf(word, 0)).Intersect(bare.Rect)
		last := g.areaOf(g.boxOf(word, len([]rune(word.Text))-1)).Intersect(bare.Rect)
		length, angle := cmplx.Polar(middleOf(last) - middleOf(first))
		b.direction = cmplx.Rect(1, angle)
		b.height = min(first.Dx(), first.Dy())
		b.length = int(length) + b.height/2
		return b
	}
	pageTurn := complex(g.alongX[0], g.alongX[1])
	b.direction = pageTurn / complex(cmplx.Abs(pageTurn), 0) * [askew]complex128{1, 1i, -1, -1i}[word.quarters]
	if isSideways := math.Abs(imag(b.direction)) > math.Abs(real(b.direction)); isSideways {
		b.length = area.Dy()
		b.height = area.Dx()
	}
	return b
}

// pixel returns the page's for a place that counts from the word's top left.
func (b backdrop) pixel(x, y int) image.Point {
	return pixelAt(b.middle + b.direction*complex(float64(2*x+1-b.length)/2, float64(2*y+1-b.height)/2))
}

// isLine reports whether a place is darker than what is a little above it and below it, or lighter than both.
func (b backdrop) isLine(x, y int) bool {
	const faintest = 30 // of 255
	clearance := max(2, b.height/6)
	var shades [3]int
	for i := range shades {
		at := b.pixel(x, y+(i-1)*clearance)
		if !at.In(b.bare.Rect) {
			return false
		}
		shades[i] = int(b.bare.GrayAt(at.X, at.Y).Y)
	}
	own := shades[1]
	isDarker := own+faintest <= min(shades[0], shades[2])
	// Paper between two rules is no line, so a light one must be on a dark ground.
	ground := b.pixel(x, 0)
	isLighter := own-faintest >= max(shades[0], shades[2], int(b.bare.GrayAt(ground.X, ground.Y).Y))
	return isDarker || isLighter
}

// strike returns the part of the page that a straight line through the word's middle strikes out, or nothing. The
// line must begin and end at one of the areas of all words, which a table's rule or a form's line does not.
func (b backdrop) strike(all []image.Rectangle) image.Rectangle {
	isAtWord := func(x, y int) bool {
		return slices.ContainsFunc(all, func(other image.Rectangle) bool { return b.pixel(x, y).In(other.Inset(-b.height / 3)) })
	}
	for y := b.height * 2 / 5; y < b.height*2/3; y++ {
		for x := 0; x < b.length; x++ {
			if !b.isLine(x, y) {
				continue
			}
			start := x
			for b.isLine(start-1, y) {
				start--
			}
			for b.isLine(x+1, y) {
				x++
			}
			isLongEnough := min(x, b.length)-max(start, 0) >= max(b.height/3, 3)
			if isLongEnough && isAtWord(start, y) && isAtWord(x, y) {
				struck := image.Rectangle{b.pixel(start, 0), b.pixel(x, b.height)}.Canon()
				struck.Max = struck.Max.Add(image.Pt(1, 1))
				return struck
			}
		}
	}
	return image.Rectangle{}
}

// isCrossedBeyond reports whether a line of any shape runs through most of the word, and through
// more than this part of the page, which may be empty. It may be a pen's, or only a chart's.
func (b backdrop) isCrossedBeyond(struck image.Rectangle) bool {
	crossed := 0
	beyond := 0
	for x := range b.length {
		for y := b.height * 3 / 10; y < b.height*7/10; y++ {
			if !b.isLine(x, y) {
				continue
			}
			crossed++
			if !b.pixel(x, y).In(struck) {
				beyond++
			}
			break
		}
	}
	return crossed > b.length*3/5 && (struck.Empty() || beyond > b.height/6)
}
