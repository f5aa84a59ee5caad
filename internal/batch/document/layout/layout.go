// Package layout puts words that have places on a page into the order in which a person reads them.
package layout

import (
	"cmp"
	"math"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Word is one with its box. Y grows downwards.
type Word struct {
	Text                     string
	Left, Top, Right, Bottom float64
}

func (w Word) height() float64 { return w.Bottom - w.Top }
func (w Word) middle() float64 { return (w.Top + w.Bottom) / 2 }

// line is the cells that are printed side by side, from left to right. A cell is words with no wide gap among them.
type line []Word

// Rows returns the lines as they are printed, across the whole page. Cells keep their
// columns by spaces, with at least two between them, so that an empty one can be seen.
func Rows(words []Word) string { return format(linesOf(words)) }

// Text is [Rows], except that columns of prose come one after the other.
func Text(words []Word) string {
	const mostColumns = 6
	return inColumns(linesOf(words), mostColumns)
}

func linesOf(words []Word) (lines []line) {
	words = slices.Clone(words)
	slices.SortStableFunc(words, func(a, b Word) int { return cmp.Compare(a.middle(), b.middle()) })
	for len(words) > 0 {
		first := words[0]
		n := 1
		for n < len(words) && words[n].middle()-first.middle() <= min(first.height(), words[n].height())/2 {
			n++
		}
		lines = append(lines, cellsOf(words[:n]))
		words = words[n:]
	}
	return lines
}

func cellsOf(words []Word) (cells line) {
	const widestSpace = 0.75 // of a word's height
	slices.SortStableFunc(words, func(a, b Word) int { return cmp.Compare(a.Left, b.Left) })
	for len(words) > 0 {
		cell := words[0]
		texts := []string{cell.Text}
		for _, word := range words[1:] {
			if word.Left-cell.Right > widestSpace*max(word.height(), cell.height()) {
				break
			}
			// Text that is printed twice, slightly apart, is bold.
			isEcho := word.Text == texts[len(texts)-1] && word.Right-cell.Right < word.height()/10
			if isEcho {
				word.Text = ""
			}
			texts = append(texts, word.Text)
			cell.Right = max(cell.Right, word.Right)
		}
		words = words[len(texts):]
		cell.Text = strings.Join(inReadingOrder(slices.DeleteFunc(texts, func(text string) bool { return text == "" })), " ")
		cells = append(cells, cell)
	}
	return cells
}

func isRightToLeft(text string) bool {
	return strings.ContainsFunc(text, func(r rune) bool {
		return unicode.IsLetter(r) && unicode.In(r, unicode.Arabic, unicode.Hebrew, unicode.Syriac, unicode.Thaana)
	})
}

// inReadingOrder takes words from left to right. If any is written from right to
// left it turns them round, but for each run of words in another script.
func inReadingOrder(words []string) []string {
	if !slices.ContainsFunc(words, isRightToLeft) {
		return words
	}
	isLeftToRight := func(word string) bool { return strings.ContainsFunc(word, unicode.IsLetter) && !isRightToLeft(word) }
	slices.Reverse(words)
	for start := 0; start < len(words); {
		end := start
		for end < len(words) && isLeftToRight(words[end]) {
			end++
		}
		slices.Reverse(words[start:end])
		start = end + 1
	}
	return words
}

func format(lines []line) string {
	const widest = 300 // characters
	margin := math.Inf(1)
	width := 0.0
	characters := 0
	for _, l := range lines {
		for _, cell := range l {
			margin = min(margin, cell.Left)
			width += cell.Right - cell.Left
			characters += utf8.RuneCountInString(cell.Text)
		}
	}
	pitch := max(width/float64(max(characters, 1)), 0.1)
	var text strings.Builder
	for i, l := range lines {
		if i > 0 && l[0].Top-lines[i-1][0].Bottom > 1.2*l[0].height() {
			text.WriteString("\n")
		}
		column := 0
		for j, cell := range l.inReadingOrder() {
			gap := int(min((cell.Left-margin)/pitch+0.5, widest)) - column
			if j > 0 {
				gap = max(gap, 2)
			}
			text.WriteString(strings.Repeat(" ", max(gap, 0)) + cell.Text)
			column += gap + utf8.RuneCountInString(cell.Text)
		}
		text.WriteString("\n")
	}
	return strings.TrimRight(text.String(), "\n")
}

// inReadingOrder turns round a line whose rightmost cell is read from right to left. Its cells then keep no columns.
func (l line) inReadingOrder() line {
	if !isRightToLeft(l[len(l)-1].Text) {
		return l
	}
	var turned line
	for _, cell := range slices.Backward(l) {
		cell.Left = 0
		turned = append(turned, cell)
	}
	return turned
}

// proseLines is the fewest lines of prose that make a column.
const proseLines = 6

// isProse reports whether a cell is running text, which those of a table rarely are.
func isProse(cell Word) bool {
	const words = 5
	return strings.Count(cell.Text, " ")+1 >= words
}

// inColumns finds each run of lines with a gutter that has prose on both sides, and reads one side after the other.
func inColumns(lines []line, most int) string {
	var blocks []string
	done := 0
	for i := 0; i < len(lines) && most > 1; i++ {
		at := slices.IndexFunc(lines[i][1:], isProse)
		if at < 0 {
			continue
		}
		gutter := lines[i][at+1].Left - 1.5*lines[i][at+1].height()
		gutter = max(gutter, lines[i][at].Right)
		start, end := clearRun(lines, done, i, gutter)
		left, right := split(lines[start:end], gutter)
		if !isColumn(left) || !isColumn(right) {
			continue
		}
		columns := []string{inColumns(left, most-1), inColumns(right, most-1)}
		if isRightToLeft(right[0][0].Text) {
			slices.Reverse(columns)
		}
		blocks = append(append(blocks, format(lines[done:start])), columns...)
		done = end
		i = end - 1
	}
	blocks = append(blocks, format(lines[done:]))
	return strings.Join(slices.DeleteFunc(blocks, func(block string) bool { return block == "" }), "\n\n")
}

// clearRun returns the lines round the one at index, from earliest on, of which no cell crosses the gutter.
func clearRun(lines []line, earliest, index int, gutter float64) (start, end int) {
	crosses := func(cell Word) bool { return cell.Left < gutter && gutter+cell.height() < cell.Right }
	start = index
	for start > earliest && !slices.ContainsFunc(lines[start-1], crosses) {
		start--
	}
	end = index + 1
	for end < len(lines) && !slices.ContainsFunc(lines[end], crosses) {
		end++
	}
	return start, end
}

func split(lines []line, gutter float64) (left, right []line) {
	for _, l := range lines {
		at, _ := slices.BinarySearchFunc(l, gutter, func(cell Word, x float64) int { return cmp.Compare(cell.Left, x) })
		if at > 0 {
			left = append(left, l[:at])
		}
		if at < len(l) {
			right = append(right, l[at:])
		}
	}
	return left, right
}

func isColumn(lines []line) bool {
	prose := 0
	for _, l := range lines {
		if !slices.ContainsFunc(l, func(cell Word) bool { return !isProse(cell) }) {
			prose++
		}
	}
	return prose >= proseLines && 2*prose > len(lines)
}
