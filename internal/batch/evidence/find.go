package evidence

import (
	"iter"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
)

// maxPasses bounds the work on places that have a quote's letters and are then passed
// over, as a multiple of the text's length. Only a text that repeats itself with a
// period much shorter than the quote can reach it.
const maxPasses = 16

// places yields the indexes in f.letters at which quote stands, from the index from on, going round to the
// start. A piece of a word is no quote.
func (f folded) places(quote folded, from int) iter.Seq[int] {
	return func(yield func(int) bool) {
		if quote.letters == "" {
			// A dash may stand for "none". Any other quote without letters says nothing.
			at := slices.IndexFunc(f.gaps, func(g gap) bool { return g&gapHyphen != 0 })
			if at >= 0 && quote.gaps[0]&gapHyphen != 0 {
				yield(at)
			}
			return
		}
		size := len(quote.letters)
		isOneWord := !slices.ContainsFunc(quote.gaps[1:size], func(g gap) bool { return g&gapSpace != 0 })
		budget := maxPasses * len(f.letters)
		for _, stretch := range []struct{ start, end int }{{from, len(f.letters)}, {0, min(from+size-1, len(f.letters))}} {
			for next := stretch.start; budget > 0; budget -= size {
				distance := strings.Index(f.letters[next:stretch.end], quote.letters)
				if distance < 0 {
					break
				}
				place := next + distance
				next = place + 1
				isPiece := isOneWord && (f.cutsWord(place) || f.cutsWord(place+size))
				if isPiece || !f.hyphensAgree(quote, place) {
					continue
				}
				if !yield(place) {
					return
				}
			}
		}
	}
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

// cutsWord reports whether an index of f.letters is inside a word.
func (f folded) cutsWord(at int) bool {
	before, _ := utf8.DecodeLastRuneInString(f.letters[:at])
	after, _ := utf8.DecodeRuneInString(f.letters[at:])
	return f.gaps[at] == 0 && isSpacedLetter(before) && isSpacedLetter(after)
}

// isSpacedLetter reports whether r is a letter of a script that is known to put spaces between its words.
func isSpacedLetter(r rune) bool {
	return unicode.In(r, unicode.Latin, unicode.Greek, unicode.Cyrillic)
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

// folded is a text reduced to what matching compares.
type folded struct {
	// letters is the text in one case and one normal form, without white space or hyphens.
	letters string
	// origins has, for each byte of letters, the characters of the text that it came from.
	origins []span
	// gaps has what was left out before each byte of letters, and after the last.
	gaps []gap
	// hyphens has the place in the text of the hyphens in a gap, by the gap's index.
	hyphens map[int]span
}

// span is a range of characters, without end itself.
type span struct{ start, end int32 }

// gap is a set of things that folding left out between two letters.
type gap uint8

const (
	gapSpace gap = 1 << iota
	// gapHyphen is a hyphen that belongs to the text, as in "-5" or "re-sign".
	gapHyphen
	// gapBreak is a hyphen that splits a word at the end of a line. It may belong to the
	// word ("well-known") or not ("in-voice"), so a quote may have it or lack it.
	gapBreak
)

// folder builds a folded text.
type folder struct {
	folded
	out     []byte
	pending gap // what has been left out since the last letter
}

func fold(text string) folded {
	var f folder
	f.out = make([]byte, 0, len(text))
	f.origins = make([]span, 0, len(text))
	f.gaps = make([]gap, 0, len(text)+1)
	f.hyphens = map[int]span{}
	var origin span
	for text != "" {
		size := clusterSize(text)
		cluster := text[:size]
		text = text[size:]
		origin = span{origin.end, origin.end + int32(utf8.RuneCountInString(cluster))}
		if size > 1 {
			cluster = normalize(cluster)
		}
		for _, r := range cluster {
			f.add(r, origin, text)
		}
	}
	f.letters = string(f.out)
	f.gaps = append(f.gaps, f.pending)
	return f.folded
}

// clusterSize returns the bytes in the first character of text and in those that
// normalization may combine with it.
func clusterSize(text string) int {
	if len(text) == 1 || (text[0] < utf8.RuneSelf && text[1] < utf8.RuneSelf) {
		return 1
	}
	_, size := utf8.DecodeRuneInString(text)
	// Unicode's limit of 30 marks on a letter keeps normalization from taking quadratic time.
	const maxCluster = 31 * utf8.UTFMax
	for size < len(text) && size < maxCluster {
		r, next := utf8.DecodeRuneInString(text[size:])
		if r == utf8.RuneError || norm.NFKC.PropertiesString(text[size:]).BoundaryBefore() {
			break
		}
		size += next
	}
	return size
}

// normalize returns a cluster in lower case and in the form NFKC.
func normalize(cluster string) string {
	lower := strings.Map(foldCase, norm.NFKD.String(cluster))
	lower = strings.ReplaceAll(lower, "ß", "ss")
	lower = strings.ReplaceAll(lower, "i\u0307", "i") // from the Turkish capital İ
	return norm.NFC.String(lower)
}

// foldCase goes by way of upper case, which joins letters such as σ and ς.
func foldCase(r rune) rune { return unicode.ToLower(unicode.ToUpper(r)) }

// add takes in one character. rest is the text that follows it.
func (f *folder) add(r rune, origin span, rest string) {
	switch {
	case unicode.IsSpace(r), r == '|', r == '~', r == '^', r == '•': // these part cells, and mark what is struck out, raised or listed
		f.pending |= gapSpace
	case r == '\u00ad' || r == '\x02' || r == '\ufffe':
		// The soft hyphen, and the two marks that PDFium puts for a hyphen at the end of a line.
		f.addHyphen(gapBreak, origin)
	case r == '-', r == '\u2212', '\u2010' <= r && r <= '\u2015': // the hyphen, the minus and the dashes
		if f.inWord() && atLineEnd(rest) {
			f.addHyphen(gapBreak, origin)
		} else {
			f.addHyphen(gapHyphen, origin)
		}
	case unicode.IsControl(r) || (r >= utf8.RuneSelf && unicode.In(r, unicode.Cf, unicode.Variation_Selector)):
		// These cannot be seen, so a model does not copy them.
	case '‘' <= r && r <= '‛':
		f.addLetter('\'', origin)
	case '“' <= r && r <= '‟':
		f.addLetter('"', origin)
	default:
		f.addLetter(unicode.ToLower(r), origin)
	}
}

func (f *folder) addLetter(r rune, origin span) {
	f.out = utf8.AppendRune(f.out, r)
	for len(f.origins) < len(f.out) {
		f.origins = append(f.origins, origin)
		f.gaps = append(f.gaps, f.pending)
		f.pending = 0
	}
}

func (f *folder) addHyphen(kind gap, origin span) {
	if earlier, ok := f.hyphens[len(f.out)]; ok {
		origin.start = earlier.start
	}
	f.hyphens[len(f.out)] = origin
	f.pending |= kind
}

// inWord reports whether the last character was a letter. After a digit or a space,
// a hyphen is a range or a sign and not hyphenation.
func (f *folder) inWord() bool {
	last, _ := utf8.DecodeLastRune(f.out)
	return f.pending == 0 && (unicode.IsLetter(last) || unicode.IsMark(last))
}

func atLineEnd(rest string) bool {
	next, _ := utf8.DecodeRuneInString(strings.TrimLeft(rest, " \t\u00a0"))
	return strings.ContainsRune("\n\r\f\v\u0085\u2028\u2029", next)
}
