package evidence

import (
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
)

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

func (f folded) blank() bool { return f.letters == "" && len(f.hyphens) == 0 }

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
	case unicode.IsSpace(r):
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
