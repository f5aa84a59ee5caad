// Package evidence has a model give a quote for each value of its answer, and
// looks those quotes up in the source text.
//
// The model is asked with [Instruction] and the result of [Schema]. [Split] takes its
// reply apart, and [Check] gives the evidence for a row or the fault for a retry.
// A quote that is found proves that the source has that passage, not that the
// value follows from it.
package evidence

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/agentrun/agentrun/internal/batch/jsontree"
)

// Source is the text in which quotes are looked up: a document, or a part of one.
type Source struct {
	Text string `json:"text,omitempty"`
	// Pages says where the pages begin, in order. It is empty if there are none.
	Pages []Page `json:"pages,omitempty"`
	// Unread is set if the model saw more than Text holds, such as a scanned page
	// or an attached picture. A quote that is not in Text may then still be true.
	Unread bool `json:"unread,omitempty"`
	// Offset is how many characters of the document come before Text.
	Offset int `json:"offset,omitempty"`
}

// Page is where a page begins. It lasts until the next one does.
type Page struct {
	Number int `json:"number"` // from 1; 0 for text that is on no page, such as the body of a mail
	Start  int `json:"start"`  // in bytes from the start of [Source.Text]
}

// PagesInCharacters returns Pages with each Start counted as [Entry.Start] is.
func (s Source) PagesInCharacters() []Page {
	pages := make([]Page, len(s.Pages))
	bytesBefore := 0
	charactersBefore := s.Offset
	for i, page := range s.Pages {
		start := min(max(page.Start, bytesBefore), len(s.Text))
		charactersBefore += utf8.RuneCountInString(s.Text[bytesBefore:start])
		bytesBefore = start
		pages[i] = Page{Number: page.Number, Start: charactersBefore}
	}
	return pages
}

// Set is the evidence for an answer, by the JSON pointer of each value.
type Set map[string]Entry

// Entry is the evidence for one value.
type Entry struct {
	Quote string `json:"quote"`
	// Found is nil if the quote may come from something that has no text to check.
	Found *bool `json:"found"`
	// Page is that on which a found quote begins, if the source has pages.
	Page int `json:"page,omitempty"`
	// Start and End are set if the quote was found. They count characters (Unicode
	// code points, not bytes) from 0 in the whole document's text. End is exclusive.
	Start *int `json:"start,omitempty"`
	End   *int `json:"end,omitempty"`
}

// Missing reports whether the quote is known not to be in the source.
func (e Entry) Missing() bool { return e.Found != nil && !*e.Found }

// Check looks up the quotes of an answer in all of its sources. If a value has no quote, or
// one that is known not to be there, the error has a line for each such value, worded
// for the model's next attempt. The evidence is returned in that case too.
//
// Matching ignores white space, invisible characters, case, hyphenation at the end
// of a line, the style of quotation marks and dashes, and the differences that Unicode's
// form NFKC removes, such as ligatures. No quote costs more than a few passes over the text.
func Check(answer Answer, sources ...Source) (Set, error) {
	output, err := jsontree.ParseStored(answer.Output)
	if err != nil {
		return nil, err
	}
	var locators []locator
	for _, source := range sources {
		locators = append(locators, newLocator(source))
	}
	set := Set{}
	var faults []string
	for pointer, value := range output.All() {
		if !value.Stated() {
			continue
		}
		place := cmp.Or(pointer, `the output (pointer "")`)
		quote := answer.Quotes[pointer]
		if quote == "" {
			faults = append(faults, fmt.Sprintf(`%.300s: has no quote in "evidence"`, place))
			continue
		}
		set[pointer] = locateInAny(locators, pointer, quote)
		if set[pointer].Missing() {
			faults = append(faults, fmt.Sprintf("%.300s: the quote %.200q is not in the document; copy one unbroken passage exactly", place, quote))
		}
	}
	return set, report(faults)
}

// maxFaults is the most faults that are spelled out for a retry. The rest are counted.
const maxFaults = 40

func report(faults []string) error {
	if len(faults) == 0 {
		return nil
	}
	if more := len(faults) - maxFaults; more > 0 {
		faults = append(faults[:maxFaults], fmt.Sprintf("and %d more faults", more))
	}
	return errors.New(strings.Join(faults, "\n"))
}

// locator finds the quotes of one answer, in the order of their values.
type locator struct {
	source Source
	text   folded
	pages  []Page
	// resume has, for each field of a list, where in text its last quote ended. A line that
	// the document has twice is thus found once for each of the two elements that it gave.
	resume map[string]int
}

func newLocator(source Source) locator {
	return locator{source: source, text: fold(source.Text), pages: source.PagesInCharacters(), resume: map[string]int{}}
}

// locateInAny prefers the first source that has the quote, and then one that may have it.
func locateInAny(locators []locator, pointer, quote string) Entry {
	best := Entry{Quote: quote, Found: new(false)}
	for _, l := range locators {
		entry := l.locate(pointer, quote)
		if best.Start == nil && !entry.Missing() {
			best = entry
		}
	}
	return best
}

func (l locator) locate(pointer, quote string) Entry {
	field := withoutIndexes(pointer)
	wanted := fold(quote)
	at, found := l.text.find(wanted, l.resume[field])
	if !found && (l.source.Unread || l.text.blank()) {
		return Entry{Quote: quote}
	}
	if !found {
		return Entry{Quote: quote, Found: new(false)}
	}
	l.resume[field] = at + len(wanted.letters)
	origin := l.text.originOf(wanted, at)
	start := l.source.Offset + int(origin.start)
	end := l.source.Offset + int(origin.end)
	return Entry{Quote: quote, Found: new(true), Page: l.pageAt(start), Start: &start, End: &end}
}

// pageAt returns the number of the page that holds a character, or 0.
func (l locator) pageAt(character int) int {
	next, _ := slices.BinarySearchFunc(l.pages, character+1, func(page Page, start int) int { return cmp.Compare(page.Start, start) })
	if next == 0 {
		return 0
	}
	return l.pages[next-1].Number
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
