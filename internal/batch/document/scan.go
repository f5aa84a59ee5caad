package document

import (
	"image"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/agentrun/agentrun/internal/batch/document/layout"
	"github.com/agentrun/agentrun/internal/batch/document/strike"
)

// scannedWord is one that tesseract has read.
type scannedWord struct {
	text       string
	area, line image.Rectangle
	confidence float64 // of 100
}

// scanOf reads tesseract's table for a picture.
func scanOf(table string, picture *image.Gray) Scan {
	const leastConfidence = 75
	words := wordsIn(table)
	scan := Scan{Sure: len(words) > 0}
	isDoubtful := isNoise(words)
	var placed []layout.Word
	var blocks strings.Builder
	for i, word := range words {
		scan.Sure = scan.Sure && word.confidence >= leastConfidence
		scan.Words = append(scan.Words, word.placedOn(picture.Rect))
		text := word.text
		switch {
		case isDoubtful && utf8.RuneCountInString(text) < shortestInNoise:
			text = "\ufffd"
		case strike.Through(picture, strike.Word{Text: text, Area: word.area, Sideways: word.runsSideways()}):
			text = "~~" + strings.ReplaceAll(text, "~", "") + "~~"
		}
		if i == 0 || word.line != words[i-1].line {
			blocks.WriteString("\n")
		}
		blocks.WriteString(text + " ")
		// A word has its line's height, since its own depends on its letters.
		placed = append(placed, layout.Word{
			Text: text, Left: float64(word.area.Min.X), Right: float64(word.area.Max.X), Top: float64(word.line.Min.Y), Bottom: float64(word.line.Max.Y),
		})
	}
	scan.Rows = layout.Rows(placed)
	scan.Blocks = blocks.String()
	return scan
}

// wordsIn returns those of a table, which has a row for each block, line and word.
func wordsIn(table string) (words []scannedWord) {
	const lineLevel, wordLevel = "4", "5"
	const level, left, top, width, height, confidence, text = 0, 6, 7, 8, 9, 10, 11 // its columns
	var line image.Rectangle
	for row := range strings.Lines(strings.ToValidUTF8(table, "")) {
		cells := strings.Split(strings.TrimRight(row, "\r\n"), "\t")
		if len(cells) <= text {
			continue
		}
		number := func(column int) float64 {
			n, _ := strconv.ParseFloat(cells[column], 64)
			return n
		}
		area := image.Rect(0, 0, int(number(width)), int(number(height))).Add(image.Pt(int(number(left)), int(number(top))))
		if cells[level] == lineLevel {
			line = area
		}
		if cells[level] == wordLevel && strings.TrimSpace(cells[text]) != "" {
			words = append(words, scannedWord{cells[text], area, line, number(confidence)})
		}
	}
	return words
}

// shortestInNoise is the fewest characters of a word that does not come about by chance.
const shortestInNoise = 4

// isNoise reports whether most words are made up, as when a page is read the wrong way up. Those hold every digit somewhere.
func isNoise(words []scannedWord) bool {
	const mostConfidence = 55 // on average
	total := 0.0
	for _, word := range words {
		total += word.confidence
	}
	return total < mostConfidence*float64(len(words))
}

// runsSideways reports whether a word's line runs up or down the page. A character or two alone are higher than wide either way.
func (w scannedWord) runsSideways() bool {
	hasMore := utf8.RuneCountInString(w.text) > 2 || w.line.Dy() > 2*w.area.Dy()
	return hasMore && w.line.Dy() > w.line.Dx()*6/5
}

// placedOn gives a word its place in shares of a page.
func (w scannedWord) placedOn(page image.Rectangle) Word {
	across := func(x int) float32 { return float32(x) / float32(page.Dx()) }
	down := func(y int) float32 { return float32(y) / float32(page.Dy()) }
	return Word{w.text, Box{across(w.area.Min.X), down(w.line.Min.Y), across(w.area.Max.X), down(w.line.Max.Y)}}
}
