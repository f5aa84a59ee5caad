package evidence

import (
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// maxPasses bounds the work on places that have a quote's letters and are then passed
// over, as a multiple of the text's length. Only a text that repeats itself with a
// period much shorter than the quote can reach it.
const maxPasses = 16

// find returns the index in f.letters at which quote stands. Of several places it takes
// the first from the index from on, going round to the start. It passes over a place
// that cuts a word or a number, such as "10" in "2010", unless there is no other.
func (f folded) find(quote folded, from int) (at int, found bool) {
	if quote.letters == "" {
		// A dash may stand for "none". Any other quote without letters says nothing.
		at = slices.IndexFunc(f.gaps, func(g gap) bool { return g&gapHyphen != 0 })
		return at, at >= 0 && quote.gaps[0]&gapHyphen != 0
	}
	size := len(quote.letters)
	budget := maxPasses * len(f.letters)
	for _, stretch := range []struct{ start, end int }{{from, len(f.letters)}, {0, min(from+size-1, len(f.letters))}} {
		for next := stretch.start; budget > 0; budget -= size {
			distance := strings.Index(f.letters[next:stretch.end], quote.letters)
			if distance < 0 {
				break
			}
			place := next + distance
			next = place + 1
			if !f.hyphensAgree(quote, place) {
				continue
			}
			if !f.cutsWord(place) && !f.cutsWord(place+size) {
				return place, true
			}
			if !found {
				at = place
				found = true
			}
		}
	}
	return at, found
}

// hyphensAgree reports whether each hyphen that belongs to the quote is in the text
// at this place, and each that belongs to that part of the text is in the quote.
func (f folded) hyphensAgree(quote folded, at int) bool {
	const anyHyphen = gapHyphen | gapBreak
	for i, inQuote := range quote.gaps {
		inText := f.gaps[at+i]
		if inQuote&gapHyphen != 0 && inText&anyHyphen == 0 {
			return false
		}
		inner := 0 < i && i < len(quote.letters)
		if inner && inText&gapHyphen != 0 && inQuote&anyHyphen == 0 {
			return false
		}
	}
	return true
}

// cutsWord reports whether an index of f.letters is inside a word or a number.
func (f folded) cutsWord(at int) bool {
	before, _ := utf8.DecodeLastRuneInString(f.letters[:at])
	after, _ := utf8.DecodeRuneInString(f.letters[at:])
	return f.gaps[at] == 0 && partOfWord(before) && partOfWord(after)
}

// partOfWord reports whether r is a digit, or a letter of a script that is known to
// put spaces between its words.
func partOfWord(r rune) bool {
	return unicode.In(r, unicode.Digit, unicode.Latin, unicode.Greek, unicode.Cyrillic)
}

// originOf returns the characters of the text that a quote found at this index covers.
func (f folded) originOf(quote folded, at int) span {
	if quote.letters == "" {
		return f.hyphens[at]
	}
	size := len(quote.letters)
	origin := span{f.origins[at].start, f.origins[at+size-1].end}
	if quote.gaps[0]&gapHyphen != 0 {
		origin.start = f.hyphens[at].start
	}
	if quote.gaps[size]&gapHyphen != 0 {
		origin.end = f.hyphens[at+size].end
	}
	return origin
}
