package evidence

import (
	"cmp"
	"html"
	"regexp"
	"slices"
	"strings"
	"sync"
	"unicode"
	"unicode/utf8"
)

// search looks for the quotes of the claims whose values do not follow yet, in a source as it is, and then without its markup.
func search(source Source, claims []*claim, numbers map[string]bool) {
	isOpen := func(c *claim) bool { return c.entry.Quote != "" && c.verdict.check != Follows }
	pages := source.PagesInCharacters()
	for _, text := range slices.Compact([]string{source.Text, withoutMarkup(source.Text)}) {
		if !slices.ContainsFunc(claims, isOpen) {
			return
		}
		s := searcher{source: source, pages: pages, numbers: numbers, folded: fold(text), runes: []rune(text), resume: map[string]int{}}
		s.standing = s.runes
		if standing := withoutStruck(text, source.Crossed); standing != text {
			s.standing = []rune(standing)
		}
		s.habits = sync.OnceValue(func() habits { return habitsOf(text) })
		for _, c := range claims {
			for _, quote := range slices.Compact([]string{c.entry.Quote, withoutMarkup(c.entry.Quote)}) {
				if isOpen(c) {
					s.locate(c, fold(quote))
				}
			}
		}
	}
}

// filler takes the place of markup that parts nothing, and matching ignores it.
const filler = "\u200b"

var (
	markup    = regexp.MustCompile(`</?[A-Za-z][^<>]*>|&#?\w{1,30};`)
	inlineTag = regexp.MustCompile(`(?i)^</?(b|i|u|em|strong|span|font|a)[\s>]`)
)

// withoutMarkup decodes entities, and blanks tags and the addresses of links. Each other character keeps its place.
func withoutMarkup(text string) string {
	return markup.ReplaceAllStringFunc(text, func(match string) string {
		shown := "\t"
		if match[0] == '&' {
			shown = html.UnescapeString(match)
		} else if inlineTag.MatchString(match) {
			shown = ""
		}
		return shown + strings.Repeat(filler, utf8.RuneCountInString(match)-utf8.RuneCountInString(shown))
	})
}

// searcher finds the quotes of one answer in one text, in the order of their values.
type searcher struct {
	source   Source
	pages    []Page
	numbers  map[string]bool
	folded   folded
	runes    []rune
	standing []rune // runes, [withoutStruck]
	habits   func() habits
	// resume has, for each field of a list, where in folded its last quote ended. A line that
	// the document has twice is thus found once for each of the two elements that it gave.
	resume map[string]int
}

// locate gives a claim the first place of its quote from which its value follows, or else the one that speaks most for it.
func (s searcher) locate(c *claim, quote folded) {
	const mostPlaces = 200
	field := withoutIndexes(c.pointer)
	tried := 0
	for at := range s.folded.places(quote, s.resume[field]) {
		tried++
		if tried > mostPlaces {
			return
		}
		origin := s.folded.originOf(quote, at)
		p := s.passageAt(origin)
		if p.start == p.end || p.cutsNumber() {
			continue
		}
		v := p.judge(c.value, s.numbers)
		isOneLetter := utf8.RuneCountInString(quote.letters) == 1 && strings.ContainsFunc(quote.letters, isSpacedLetter)
		isNoBetter := !c.entry.Missing() && !v.outranks(c.verdict)
		if isNoBetter || (isOneLetter && v.check != Follows) {
			continue
		}
		s.resume[field] = at + len(quote.letters)
		start := s.source.Offset + int(origin.start)
		c.verdict = v
		c.entry = Entry{Quote: c.entry.Quote, Found: new(true), Page: s.pageAt(start)}
		if !s.source.Unplaced {
			c.entry.Start = &start
			c.entry.End = new(s.source.Offset + int(origin.end))
		}
		if v.check == Follows {
			return
		}
	}
}

func (s searcher) passageAt(origin span) passage {
	const reach = 80 // characters on either side
	visible := func(text []rune, start, end int) []rune {
		return slices.DeleteFunc(plainRunes(text[max(start, 0):min(end, len(text))]), func(r rune) bool { return unicode.Is(unicode.Cf, r) })
	}
	start := int(origin.start)
	end := int(origin.end)
	before := len(visible(s.runes, start-reach, start))
	return passage{
		text: visible(s.runes, start-reach, end+reach), standing: visible(s.standing, start-reach, end+reach),
		start: before, end: before + len(visible(s.runes, start, end)), habits: s.habits,
	}
}

// pageAt returns the number of the page that holds a character, or 0.
func (s searcher) pageAt(character int) int {
	next, _ := slices.BinarySearchFunc(s.pages, character+1, func(page Page, start int) int { return cmp.Compare(page.Start, start) })
	if next == 0 {
		return 0
	}
	return s.pages[next-1].Number
}

// withoutIndexes gives "/lines/0/price" and "/lines/1/price" the same name.
func withoutIndexes(pointer string) string {
	steps := strings.Split(pointer, "/")
	for i, step := range steps {
		if strings.Trim(step, "0123456789") == "" {
			steps[i] = ""
		}
	}
	return strings.Join(steps, "/")
}
