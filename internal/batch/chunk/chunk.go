// Package chunk cuts a long document into overlapping parts, and joins the answers
// for those parts into one.
//
// [Text] or [Pages] makes the chunks. The model is asked about each with [Instruction]
// and the result of [PartialSchema]. [Join] joins the answers, and where they disagree
// gives the one more request that settles it.
package chunk

import (
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/agentrun/agentrun/internal/batch/evidence"
)

// Chunk is one part of a document.
type Chunk struct {
	// Source is the chunk's own text. Quotes that are checked against it get their
	// pages and offsets in the whole document.
	evidence.Source
	// Overlaps is set if the chunk begins with something that the one before it ends with.
	Overlaps bool `json:"overlaps,omitempty"`
	// Shared is how many bytes of Text that is. It is 0 if they share only a page without text.
	Shared int `json:"shared,omitempty"`
}

// overlapDivisor makes the overlap at most a fifth of a chunk's size.
const overlapDivisor = 5

// Text cuts a source into chunks of at most size characters (Unicode code points).
// It cuts between paragraphs, and inside one that is too long between lines, then
// words, then characters. Neighbours share up to a fifth of size, and no text is
// in three chunks. A source that fits, even an empty one, gives one chunk.
func Text(source evidence.Source, size int) []Chunk {
	s := splitter{text: source.Text, size: max(size, 1)}
	var chunks []Chunk
	offset := source.Offset
	start := 0
	lastEnd := 0
	for {
		end := s.end(start, lastEnd)
		chunks = append(chunks, Chunk{
			Source: evidence.Source{
				Text:   s.text[start:end],
				Pages:  pagesWithin(source.Pages, start, end),
				Unread: source.Unread,
				Offset: offset,
			},
			Overlaps: start < lastEnd,
			Shared:   lastEnd - start,
		})
		if end == len(s.text) {
			return chunks
		}
		next := s.nextStart(max(lastEnd, s.forward(start, 1)), end)
		offset += utf8.RuneCountInString(s.text[start:next])
		start = next
		lastEnd = end
	}
}

// pagesWithin returns the pages that have text in a range of bytes, counted from its start.
func pagesWithin(pages []evidence.Page, start, end int) []evidence.Page {
	var within []evidence.Page
	for i, page := range pages {
		endsBefore := i+1 < len(pages) && pages[i+1].Start <= start
		if !endsBefore && page.Start < end {
			within = append(within, evidence.Page{Number: page.Number, Start: max(page.Start-start, 0)})
		}
	}
	return within
}

// boundary says how good a place is for a cut. A greater one is better.
type boundary int

const (
	betweenCharacters boundary = iota
	betweenWords
	betweenLines
	betweenParagraphs
)

// splitter finds the places at which to cut a text. They are all in bytes.
type splitter struct {
	text string
	size int // in characters
}

// end returns where to end the chunk that begins at start, which is after lastEnd,
// the end of the chunk before it.
func (s splitter) end(start, lastEnd int) int {
	limit := s.forward(start, s.size)
	if limit == len(s.text) {
		return limit
	}
	for kind := betweenParagraphs; kind > betweenCharacters; kind-- {
		at := limit
		for at > lastEnd && s.boundaryAt(at) < kind {
			at--
		}
		if at == lastEnd {
			continue
		}
		// A chunk that is less than half full is worth a request only if it saves a cut in what follows.
		_, nextFits := s.unitEnd(at, kind)
		if nextFits || at-start >= (limit-start)/2 {
			return at
		}
	}
	return limit
}

// nextStart returns where to begin the chunk after the one that ends at end. It is not before earliest.
func (s splitter) nextStart(earliest, end int) int {
	earliest = max(earliest, s.backward(end, s.size/overlapDivisor))
	// The overlap must leave room for the paragraph or the line that comes next.
	if unitEnd, fits := s.unitEnd(end, s.boundaryAt(end)); fits {
		earliest = max(earliest, s.backward(unitEnd, s.size))
	}
	best := earliest
	for at := earliest; at < end; at++ {
		if s.boundaryAt(at) > s.boundaryAt(best) {
			best = at
		}
	}
	return best
}

// unitEnd returns the end of the paragraph, line or word that begins at start, if it fits in a chunk.
func (s splitter) unitEnd(start int, kind boundary) (end int, fits bool) {
	limit := s.forward(start, s.size)
	for at := s.forward(start, 1); at <= limit; at++ {
		if at == len(s.text) || s.boundaryAt(at) >= kind {
			return at, true
		}
	}
	return 0, false
}

// boundaryAt rates the place before a byte. White space stays with the text that it follows.
func (s splitter) boundaryAt(at int) boundary {
	before := s.text[:at]
	last, _ := utf8.DecodeLastRuneInString(before)
	next, _ := utf8.DecodeRuneInString(s.text[at:])
	switch {
	case next == '\n' || next == '\r':
		return betweenCharacters
	case last == '\f' || (last == '\n' && strings.HasSuffix(strings.TrimRight(before[:at-1], " \t\r"), "\n")):
		return betweenParagraphs
	case last == '\n' || last == '\r':
		return betweenLines
	case unicode.IsSpace(last) || last == '。':
		return betweenWords
	}
	return betweenCharacters
}

// forward returns the place n characters after at, or the end of the text.
func (s splitter) forward(at, n int) int {
	for ; n > 0 && at < len(s.text); n-- {
		_, size := utf8.DecodeRuneInString(s.text[at:])
		at += size
	}
	return at
}

// backward returns the place n characters before at, or the start of the text.
func (s splitter) backward(at, n int) int {
	for ; n > 0 && at > 0; n-- {
		_, size := utf8.DecodeLastRuneInString(s.text[:at])
		at -= size
	}
	return at
}

// Range is a run of pages.
type Range struct {
	First, Last int // from 1, and both included
	// Overlaps is set if page First is also the last of the range before.
	Overlaps bool
}

// Pages groups pages, each of the given size, into ranges of at most size in all. A
// page that is larger than that gets a range to itself. A range begins with the last
// page of the one before, unless that was its only page or leaves no room for the next.
func Pages(sizes []int, size int) []Range {
	var ranges []Range
	for next := 0; next < len(sizes); {
		r := Range{First: next + 1}
		total := sizes[next]
		if len(ranges) > 0 && ranges[len(ranges)-1].First < next && sizes[next-1]+total <= size {
			r = Range{First: next, Overlaps: true}
			total += sizes[next-1]
		}
		next++
		for next < len(sizes) && total+sizes[next] <= size {
			total += sizes[next]
			next++
		}
		r.Last = next
		ranges = append(ranges, r)
	}
	return ranges
}

// Of returns the range as a chunk of a source whose Pages has one entry for each of the
// sizes given to [Pages]. The chunk is Unread if the source is; a caller who knows that
// each page of the range has text can clear that, so that a false quote is caught.
func (r Range) Of(source evidence.Source) Chunk {
	start := source.Pages[r.First-1].Start
	end := len(source.Text)
	if r.Last < len(source.Pages) {
		end = source.Pages[r.Last].Start
	}
	chunk := Chunk{Overlaps: r.Overlaps}
	chunk.Text = source.Text[start:end]
	chunk.Unread = source.Unread
	chunk.Offset = source.Offset + utf8.RuneCountInString(source.Text[:start])
	for _, page := range source.Pages[r.First-1 : r.Last] {
		chunk.Pages = append(chunk.Pages, evidence.Page{Number: page.Number, Start: page.Start - start})
	}
	if r.Overlaps {
		chunk.Shared = chunk.Pages[1].Start
	}
	return chunk
}
