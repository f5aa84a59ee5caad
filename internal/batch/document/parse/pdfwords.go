package parse

import (
	"cmp"
	"math"
	"slices"
	"strings"
	"unicode"
	"unicode/utf16"

	"github.com/klippa-app/go-pdfium/references"
	"github.com/klippa-app/go-pdfium/requests"
	"github.com/klippa-app/go-pdfium/responses"

	"github.com/agentrun/agentrun/internal/batch/document/layout"
	"github.com/agentrun/agentrun/internal/batch/driver"
)

// pdfText is the text of a page that PDFium has open.
type pdfText struct {
	*pdfFile
	page requests.Page
	ref  references.FPDF_TEXTPAGE
}

// pdfWord is a word in the page's own coordinates, but with Y turned to grow downwards.
type pdfWord struct {
	layout.Word
	first    int    // the index of its first character
	ending   string // the space or line end that follows it as it is drawn
	quarters int    // by which it is turned clockwise, or askew
	// isCrossed says that a line runs through it, which is not sure to strike it out.
	isCrossed bool
}

// askew is for a word that runs along no edge of the page, or whose letters stand below each other.
const askew = 4

// words returns them in the order in which the page draws them.
func (t pdfText) words() (words []pdfWord, err error) {
	characters, err := t.FPDFText_CountChars(&requests.FPDFText_CountChars{TextPage: t.ref})
	if err != nil {
		return nil, err
	}
	var units []uint16
	for i := 0; i <= characters.Count; i++ {
		c := '\n'
		if i < characters.Count {
			got, err := t.FPDFText_GetUnicode(&requests.FPDFText_GetUnicode{TextPage: t.ref, Index: i})
			if err != nil {
				return nil, err
			}
			c = rune(got.Unicode)
		}
		// PDFium puts one of these in place of a hyphen and the line end after it.
		isHyphen := c == '\x02' || c == '\ufffe'
		last := i - 1
		switch {
		case isHyphen:
			units = append(units, '-')
			last = i
		case utf16.IsSurrogate(c):
			units = append(units, uint16(c))
			continue
		case !strings.ContainsRune(" \t\r\n", c):
			units = utf16.AppendRune(units, c)
			continue
		}
		if len(units) == 0 {
			continue
		}
		first := max(last+1-len(units), 0)
		t.mendLigatures(units, first)
		word, err := t.place(string(utf16.Decode(units)), first, last)
		if err != nil {
			return nil, err
		}
		word.ending = "\n"
		if c == ' ' {
			word.ending = " "
		}
		words = append(words, word)
		units = units[:0]
	}
	return words, nil
}

// mendLigatures is for a word of Arabic, which PDFium turns round letter by letter, and so also within a
// ligature. The letters of one have the same box. first is the index of the word's first character.
func (t pdfText) mendLigatures(units []uint16, first int) {
	if !unicode.Is(unicode.Arabic, rune(units[0])) {
		return
	}
	boxOf := func(i int) (box responses.FPDFText_GetCharBox) {
		if got, err := t.FPDFText_GetCharBox(&requests.FPDFText_GetCharBox{TextPage: t.ref, Index: first + i}); err == nil {
			box = *got
		}
		box.Index = 0
		return box
	}
	for start := 0; start < len(units); {
		end := start + 1
		for end < len(units) && unicode.IsLetter(rune(units[end])) && boxOf(end) == boxOf(start) {
			end++
		}
		slices.Reverse(units[start:end])
		start = end
	}
}

// place finds the box and the direction of the word that has the characters from first to last.
func (t pdfText) place(text string, first, last int) (pdfWord, error) {
	start, errStart := t.FPDFText_GetLooseCharBox(&requests.FPDFText_GetLooseCharBox{TextPage: t.ref, Index: first})
	end, errEnd := t.FPDFText_GetLooseCharBox(&requests.FPDFText_GetLooseCharBox{TextPage: t.ref, Index: last})
	angle, errAngle := t.FPDFText_GetCharAngle(&requests.FPDFText_GetCharAngle{TextPage: t.ref, Index: first})
	if err := cmp.Or(errStart, errEnd, errAngle); err != nil {
		return pdfWord{}, err
	}
	a := start.Rect
	b := end.Rect
	word := pdfWord{first: first, Word: layout.Word{
		Text: text,
		Left: float64(min(a.Left, b.Left)), Right: float64(max(a.Right, b.Right)),
		Top: -float64(max(a.Top, b.Top)), Bottom: -float64(min(a.Bottom, b.Bottom)),
	}}
	const mostSlant = 0.25 // of a quarter turn, since slanted letters count as turned
	turn := float64(angle.CharAngle) / (math.Pi / 2)
	word.quarters = int(math.Round(turn)) & 3
	isColumn := word.quarters == 0 && word.Bottom-word.Top > 2.5*float64(max(a.Top-a.Bottom, b.Top-b.Bottom))
	if isColumn || math.Abs(turn-math.Round(turn)) > mostSlant {
		word.quarters = askew
	}
	return word, nil
}

func inDrawnOrder(words []pdfWord) string {
	var text strings.Builder
	for _, word := range words {
		text.WriteString(word.Text + word.ending)
	}
	return strings.TrimSpace(text.String())
}

// arranged lays out the words of each direction by themselves, the commonest direction first.
func arranged(words []pdfWord, lay func([]layout.Word) string) string {
	var upright [askew][]layout.Word
	var others []pdfWord
	for _, word := range words {
		if word.quarters == askew {
			others = append(others, word)
			continue
		}
		box := word.Word
		for range word.quarters {
			box = layout.Word{Text: box.Text, Left: box.Top, Right: box.Bottom, Top: -box.Right, Bottom: -box.Left}
		}
		upright[word.quarters] = append(upright[word.quarters], box)
	}
	slices.SortStableFunc(upright[:], func(a, b []layout.Word) int { return len(b) - len(a) })
	var texts []string
	for _, group := range upright {
		texts = append(texts, lay(group))
	}
	return driver.Paragraphs(append(texts, inDrawnOrder(others))...)
}
