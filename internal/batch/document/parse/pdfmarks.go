package parse

import (
	"image"
	"math"
	"slices"
	"strings"
	"unicode"

	"github.com/klippa-app/go-pdfium/requests"

	"github.com/agentrun/agentrun/internal/batch/document/layout"
)

// This file spells out what only a page's looks say of a word: that a line strikes it out, or that its last digits are small, as cents are.

// addMarks changes the texts of such words. bare is the page without its text.
func (g glance) addMarks(words []pdfWord, bare *image.Gray) {
	areas := make([]image.Rectangle, len(words))
	for i, word := range words {
		areas[i] = g.areaOf(word)
	}
	isUpright := math.Abs(g.alongX[0]) > math.Abs(g.alongX[1])
	mayHaveLines := isUpright && !isBlank(bare)
	for i, word := range words {
		var line image.Rectangle
		if mayHaveLines && word.quarters == 0 {
			line = lineThrough(bare, areas[i], areas)
		}
		hasOwnIndexes := !strings.ContainsFunc(word.Text, func(r rune) bool { return r > math.MaxUint16 })
		if hasOwnIndexes && (!line.Empty() || g.mixesDigitSizes(word)) {
			words[i].Text = g.marked(word, line)
		}
	}
}

// boxOf returns that of a word's character at this index, or zero.
func (g glance) boxOf(word pdfWord, index int) pdfWord {
	got, err := g.FPDFText_GetLooseCharBox(&requests.FPDFText_GetLooseCharBox{TextPage: g.ref, Index: word.first + index})
	if err != nil {
		return pdfWord{}
	}
	box := got.Rect
	return pdfWord{Word: layout.Word{Left: float64(box.Left), Right: float64(box.Right), Top: -float64(box.Top), Bottom: -float64(box.Bottom)}}
}

func (w pdfWord) isSmallerThan(other pdfWord) bool {
	const most = 0.85
	return w.Bottom-w.Top < most*(other.Bottom-other.Top)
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
	return word.quarters == 0 && first < last && g.boxOf(word, last).isSmallerThan(g.boxOf(word, first))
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
		area := g.areaOf(box)
		if middle := (area.Min.X + area.Max.X) / 2; line.Min.X <= middle && middle < line.Max.X {
			text.WriteString(strike + string(r) + strike)
		} else {
			text.WriteRune(r)
		}
	}
	return resolveMarks(text.String())
}

// lineThrough returns a thin line that runs through the middle of a word's area, or nothing. It must
// begin and end at one of the areas of all words, which a table's rule or a form's line does not.
func lineThrough(bare *image.Gray, area image.Rectangle, all []image.Rectangle) image.Rectangle {
	const faintest = 30 // of 255
	area = area.Intersect(bare.Rect)
	height := area.Dy()
	clearance := max(2, height/6)
	isLine := func(x, y int) bool {
		around := min(bare.GrayAt(x, y-clearance).Y, bare.GrayAt(x, y+clearance).Y) // 0 beyond the page
		return int(around)-int(bare.GrayAt(x, y).Y) >= faintest
	}
	isAtWord := func(x, y int) bool {
		return slices.ContainsFunc(all, func(other image.Rectangle) bool { return image.Pt(x, y).In(other.Inset(-height / 3)) })
	}
	for y := area.Min.Y + height*2/5; y < area.Min.Y+height*2/3; y++ {
		for x := area.Min.X; x < area.Max.X; x++ {
			if !isLine(x, y) {
				continue
			}
			start := x
			for isLine(start-1, y) {
				start--
			}
			for isLine(x+1, y) {
				x++
			}
			isLongEnough := min(x, area.Max.X)-max(start, area.Min.X) >= max(height/3, 3)
			if isLongEnough && isAtWord(start, y) && isAtWord(x, y) {
				return image.Rect(start, y, x+1, y+1)
			}
		}
	}
	return image.Rectangle{}
}
