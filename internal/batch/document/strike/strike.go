// Package strike tells whether a word of a scan or a photo is struck out. tesseract reads such a word as any other, if it can.
package strike

import (
	"image"
	"iter"
	"math"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Word is one that has been read on a page.
type Word struct {
	Text string
	Area image.Rectangle // round its ink
	// Sideways says that it runs up or down the page.
	Sideways bool
}

// These were set on made-up scans, faxes and photos in many fonts, so that doubt counts as a line.
const (
	faintest = 0.2 // the ink of a line, as a share of that of print
	// A line runs through so many characters, or through this share of a shorter word.
	leastCharacters, leastOfWord = 3.5, 0.85
	leastBare                    = 0.11 // the share of its length that shows between the letters
	leastOnSide                  = 0.25 // the share of the letters' ink that is above it, and that below
	mostUneven                   = 1.4  // by which its ink varies there
)

// Through reports whether a line runs through the letters of a word. That is a stretch of ink, straight or nearly
// so, that is longer than any letter has, shows between the letters, and has a good part of them on either
// side. An underline or a table's rule has letters on one side only, and a dash has none.
func Through(page *image.Gray, word Word) bool {
	const smallest = 6 // pixels
	p := patchOf(page, word)
	if !strings.ContainsFunc(word.Text, isWritten) || min(p.width, p.height) < smallest {
		return false
	}
	characters := utf8.RuneCountInString(word.Text)
	least := int(float64(p.width) * min(leastCharacters/float64(characters), leastOfWord))
	least = max(min(least, 3*p.height), smallest) // tesseract's box may hold the next words too
	size := min(p.height, 2*p.width/characters)   // of its letters; a word that is askew has a higher patch
	isLone := characters == 1 || p.width < p.height
	steepest := 1.2 * min(float64(p.height)/float64(least), 1)
	// Each slope ends two pixels from the last one, over the shortest line that counts.
	for slope := -steepest; slope <= steepest; slope += 2 / float64(least) {
		for l := range p.lines(slope, least) {
			if (!isLone || p.sticksOut(l, word.Text)) && p.partsLetters(l, size) && p.showsBetweenLetters(l, size) {
				return true
			}
		}
	}
	// An amount may be struck out with the new one right beside it, as a change is tracked.
	for slope := -0.06; slope < 0.07 && characters > 2; slope += 0.03 {
		for l := range p.lines(slope, max(2*p.width/characters, size*3/2, smallest)) {
			isAtEnd := l.start == 0 || l.end == p.width
			if isAtEnd && p.faintestOn(l) >= printed && p.partsLetters(l, size) && p.showsBetweenLetters(l, size) {
				return true
			}
		}
	}
	return false
}

func isWritten(r rune) bool { return unicode.IsLetter(r) || unicode.IsDigit(r) }

// line is a straight one in a patch, over the columns from start to end.
type line struct {
	start, end int
	offset     int // its row at the first column of the patch
	slope      float64
}

func (l line) rowAt(x int) int { return l.offset + int(math.Floor(l.slope*float64(x))) }

// lines yields those of this slope that have ink all along, and are at least so long.
func (p patch) lines(slope float64, least int) iter.Seq[line] {
	return func(yield func(line) bool) {
		rise := int(slope * float64(p.width))
		for offset := min(-rise, 0); offset < p.height+max(-rise, 0); offset++ {
			l := line{offset: offset, slope: slope}
			for l.start+least <= p.width {
				// Going backwards from the nearest end that would do, a blank is soon met.
				blank := l.start + least - 1
				for blank >= l.start && p.inkOn(l, blank) >= faintest {
					blank--
				}
				if blank >= l.start {
					l.start = blank + 1
					continue
				}
				l.end = l.start + least
				for l.end < p.width && p.inkOn(l, l.end) >= faintest {
					l.end++
				}
				if !yield(l) {
					return
				}
				l.start = l.end
			}
		}
	}
}

// inkOn allows for the steps of a slanted line, and for a pen's waver.
func (p patch) inkOn(l line, x int) float64 {
	y := l.rowAt(x)
	return max(p.at(x, y), p.at(x, y+1))
}

// faintestOn returns a line's own ink, where no letter adds to it. It passes over a few specks.
func (p patch) faintestOn(l line) float64 {
	var shades []float64
	for x := l.start; x < l.end; x++ {
		shades = append(shades, p.inkOn(l, x))
	}
	slices.Sort(shades)
	return shades[len(shades)/30]
}

// showsBetweenLetters reports whether a line has stretches of its own even shade, with paper on both sides. Letters that blur into each other have not.
func (p patch) showsBetweenLetters(l line, size int) bool {
	own := p.faintestOn(l)
	reach := 2 + size/6
	bare := 0
	offCentre := 0
	for x := l.start; x < l.end; x++ {
		shade := p.inkOn(l, x)
		toPaper := func(side int) (distance int) {
			for distance <= reach && p.at(x, l.rowAt(x)+side*distance) >= min(shade-faintest, shade/2) {
				distance++
			}
			return distance
		}
		up := toPaper(-1)
		down := toPaper(1)
		if isEven := shade < own*mostUneven || own >= printed; isEven && max(up, down) <= reach {
			bare++
			offCentre += down - up
		}
	}
	// Along the edge of a thick stroke, such as the bar of a 4, the rest of that stroke would pass for letters.
	isCentred := max(offCentre, -offCentre) <= bare*3/2
	return isCentred && float64(bare) >= leastBare*float64(l.end-l.start)
}

// partsLetters reports whether a good share of the letters' ink is on either side of a line.
func (p patch) partsLetters(l line, size int) bool {
	length := l.end - l.start
	inkOnSide := func(side int) (total float64) {
		for distance := 1 + size/10; distance < size; distance++ {
			count := 0
			for x := l.start; x < l.end; x++ {
				if p.at(x, l.rowAt(x)+side*distance) >= printed {
					count++
				}
			}
			if count == 0 {
				break
			}
			if isRule := count > length*4/5; !isRule {
				total += float64(count)
			}
		}
		return total
	}
	above := inkOnSide(-1)
	below := inkOnSide(1)
	return min(above, below) > max(leastOnSide*(above+below), 0.03*float64(length*size))
}

// sticksOut is for a lone character, which may have a stroke of its own like a line. One
// that strikes it out runs through its middle, and is all the ink at both ends.
func (p patch) sticksOut(l line, character string) bool {
	for _, x := range []int{0, p.width - 1} {
		for y := range p.height {
			if distance := y - l.rowAt(x); max(distance, -distance) > 1+p.height/5 && p.at(x, y) >= p.inkOn(l, x)*2/3 {
				return false
			}
		}
	}
	middle := float64(l.rowAt(p.width/2)) / float64(p.height)
	if l.end-l.start < p.width || math.Abs(middle-0.5) >= 0.15 {
		return false
	}
	// A line that is slanted, or where a 4 has its bar, shows only by making the character wider than digits are.
	mayBeOwn := math.Abs(l.slope) >= 0.2 || character == "4"
	return !mayBeOwn || p.width > p.height*9/10
}
