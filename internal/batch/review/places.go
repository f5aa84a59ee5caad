package review

import (
	"bytes"
	"cmp"
	"image/jpeg"
	"maps"
	"slices"
	"strings"
	"unicode"

	"golang.org/x/text/unicode/norm"

	"github.com/agentrun/agentrun/internal/batch/document"
)

// markedPicture is a picture with the places of the quotes on it.
type markedPicture struct {
	Picture
	Width  int     `json:"width"`
	Height int     `json:"height"`
	Places []place `json:"places,omitempty"`
}

// place is a box round a word of a value's quote.
type place struct {
	Pointer string `json:"pointer"`
	document.Box
}

func markedPictures(row Row) (pictures []markedPicture) {
	for _, picture := range row.Pictures {
		size, _ := jpeg.DecodeConfig(bytes.NewReader(picture.JPEG)) // the browser shows a broken one as such
		marked := markedPicture{Picture: picture, Width: size.Width, Height: size.Height}
		drawn := indexOf(picture.Words)
		printed := indexOf(inPrintedOrder(picture.Words))
		scanned := indexOf(inPrintedOrder(picture.Scanned))
		for _, pointer := range slices.Sorted(maps.Keys(row.Evidence)) {
			entry := row.Evidence[pointer]
			if entry.Page != picture.Page || entry.Missing() {
				continue
			}
			words := drawn.find(entry.Quote)
			if words == nil {
				words = printed.find(entry.Quote)
			}
			if words == nil {
				words = scanned.find(entry.Quote)
			}
			for _, word := range words {
				marked.Places = append(marked.Places, place{pointer, word.Box})
			}
		}
		pictures = append(pictures, marked)
	}
	return pictures
}

// inPrintedOrder sorts words into lines, each from left to right.
func inPrintedOrder(words []document.Word) []document.Word {
	words = slices.Clone(words)
	slices.SortStableFunc(words, func(a, b document.Word) int { return cmp.Compare(a.Top+a.Bottom, b.Top+b.Bottom) })
	for rest := words; len(rest) > 0; {
		n := 1
		for n < len(rest) && (rest[n].Top+rest[n].Bottom)/2 < rest[0].Bottom {
			n++
		}
		slices.SortStableFunc(rest[:n], func(a, b document.Word) int { return cmp.Compare(a.Left, b.Left) })
		rest = rest[n:]
	}
	return words
}

// wordIndex is the letters and digits of some words, as one text.
type wordIndex struct {
	words  []document.Word
	text   string
	starts []int // of each word in text, and then its length
}

func indexOf(words []document.Word) (index wordIndex) {
	var text strings.Builder
	for _, word := range words {
		if letters := lettersOf(word.Text); letters != "" {
			index.words = append(index.words, word)
			index.starts = append(index.starts, text.Len())
			text.WriteString(letters)
		}
	}
	index.text = text.String()
	index.starts = append(index.starts, text.Len())
	return index
}

// lettersOf leaves out the spaces and marks, in which a quote may differ from the page. A point within a number stays.
func lettersOf(text string) string {
	var letters []rune
	runes := []rune(strings.ToLower(norm.NFKC.String(text)))
	for i, r := range runes {
		isInside := i > 0 && i+1 < len(runes)
		isInNumber := isInside && unicode.IsDigit(runes[i-1]) && unicode.IsDigit(runes[i+1])
		isKept := unicode.In(r, unicode.L, unicode.N, unicode.Sc)
		if isKept || (isInNumber && strings.ContainsRune(".,", r)) {
			letters = append(letters, r)
		}
	}
	return string(letters)
}

// find returns the words of the first place at which a quote stands as whole words, or else of the first at all.
func (x wordIndex) find(quote string) (found []document.Word) {
	quote = lettersOf(quote)
	for from := 0; quote != ""; {
		at := strings.Index(x.text[from:], quote)
		if at < 0 {
			break
		}
		from += at
		first, startsWord := slices.BinarySearch(x.starts, from)
		end, endsWord := slices.BinarySearch(x.starts, from+len(quote))
		if startsWord && endsWord {
			return x.words[first:end]
		}
		if !startsWord {
			first--
		}
		if found == nil {
			found = x.words[first:end]
		}
		from++
	}
	return found
}
