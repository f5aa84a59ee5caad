// Package evidence has a model give a quote for each value of its answer, looks
// those quotes up in the source text, and judges whether the values follow from them.
//
// The model is asked with [Instruction] and the result of [Schema]. [Split] takes its
// reply apart, and a [Checker] gives the evidence for a row or the fault for a retry.
package evidence

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"
)

// Source is the text in which quotes are looked up: a document, or a part of one.
type Source struct {
	Text string `json:"text,omitempty"`
	// Pages says where the pages begin, in order. It is empty if there are none.
	Pages []Page `json:"pages,omitempty"`
	// Unread is set if the model saw more than Text holds, such as a scanned page
	// or an attached picture. A quote that is not in Text may then still be true.
	Unread bool `json:"unread,omitempty"`
	// Crossed has words of Text that may be struck out, although they are not marked so.
	Crossed []string `json:"crossed,omitempty"`
	// Offset is how many characters of the document come before Text.
	Offset int `json:"offset,omitempty"`
	// Unplaced is set if Text is no stretch of the document's own, so that its quotes get no offsets.
	Unplaced bool `json:"unplaced,omitempty"`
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
	// Start and End are set if the quote was found in the document's text. They count characters (Unicode
	// code points, not bytes) from 0 in the whole document's text. End is exclusive.
	Start *int `json:"start,omitempty"`
	End   *int `json:"end,omitempty"`
	// Check is "" in the rows of releases that looked only for the quote.
	Check Check `json:"check,omitempty"`
	// Doubt says why a person must look at the value. It is "" if nobody need.
	Doubt string `json:"doubt,omitempty"`
}

// Check is how a value stands to its quote. Rows store it.
type Check string

// The results of checking.
const (
	Follows     Check = "follows"
	Derived     Check = "derived" // it is worked out or reworded
	Contradicts Check = "contradicts"
	Unchecked   Check = "unchecked"
)

// Missing reports whether the quote is known not to be in the source.
func (e Entry) Missing() bool { return e.Found != nil && !*e.Found }

// Picture is a page or a picture that the model saw, and that shows more than its text.
type Picture struct {
	File  int `json:"file"`            // among the request's attachments, from 0
	Index int `json:"index,omitempty"` // among that file's pages, from 0
	Page  int `json:"page,omitempty"`  // as [Page.Number]
}

// NoOCR is the doubt of a value whose quote may be in a picture, on a machine that cannot read those.
const NoOCR = "its quote may be from a picture, and tesseract is not installed to read that (the package is tesseract-ocr)"

// Reasons says, in words for a person, why values may be wrong. There are none if all have been checked.
func (s Set) Reasons() (reasons []string) {
	const mostNamed = 10
	byDoubt := map[string][]string{}
	for _, pointer := range slices.Sorted(maps.Keys(s)) {
		doubt := s[pointer].Doubt
		if s[pointer].Check == "" {
			doubt = "it has not been checked against its quote; the same command does that, at no cost"
		}
		if doubt != "" {
			byDoubt[doubt] = append(byDoubt[doubt], cmp.Or(strings.TrimPrefix(pointer, "/"), "the answer"))
		}
	}
	for doubt, names := range byDoubt {
		if more := len(names) - mostNamed; more > 0 {
			names = append(names[:mostNamed], fmt.Sprintf("and %d more", more))
		}
		reasons = append(reasons, strings.Join(names, ", ")+": "+doubt)
	}
	slices.Sort(reasons)
	return reasons
}

// IsStale reports whether checking anew may say more: an earlier release made the set, or a machine that could not read pictures.
func (s Set) IsStale(canReadPictures bool) bool {
	for _, entry := range s {
		if entry.Check == "" || (canReadPictures && entry.Doubt == NoOCR) {
			return true
		}
	}
	return false
}

// AnswerOf returns the answer that a row has stored.
func AnswerOf(output json.RawMessage, s Set) Answer {
	answer := Answer{Output: output, Quotes: map[string]string{}, Derived: map[string]bool{}}
	for pointer, entry := range s {
		answer.Quotes[pointer] = entry.Quote
		answer.Derived[pointer] = entry.Check == Derived && entry.Doubt != ""
	}
	return answer
}
