package chunk

import (
	"unicode/utf8"

	"github.com/agentrun/agentrun/internal/batch/evidence"
)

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
