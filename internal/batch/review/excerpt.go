package review

import (
	"cmp"
	"slices"

	"github.com/agentrun/agentrun/internal/batch/evidence"
)

// excerpt is what the page keeps of a source. All its numbers count characters.
type excerpt struct {
	Length int     `json:"length"` // of the whole text
	Kept   int     `json:"kept"`
	Unread bool    `json:"unread,omitempty"`
	Pieces []piece `json:"pieces,omitempty"`
}

// piece is a run of text inside which no quote or page begins or ends, or else a
// run that is left out. The page's script thus never has to count characters.
type piece struct {
	At      int    `json:"at"`
	Text    string `json:"text,omitempty"`
	Quoted  bool   `json:"quoted,omitempty"`
	Page    int    `json:"page,omitempty"`
	Omitted int    `json:"omitted,omitempty"`
}

// span is a range of characters, without end itself.
type span struct{ start, end int }

// maxContext is the most characters that are kept on each side of a quote in a text over the limit.
const maxContext = 1000

func excerptOf(source evidence.Source, set evidence.Set, limit int) excerpt {
	text := []rune(source.Text)
	quotes := quoteSpans(set, len(text))
	kept := choose(len(text), quotes, limit)
	pages := source.PagesInCharacters()

	// opened has, for each place at which a piece begins, the quotes that begin there less those that end.
	opened := map[int]int{}
	for _, quote := range quotes {
		opened[quote.start]++
		opened[quote.end]--
	}
	cuts := []int{0, len(text)}
	for at := range opened {
		cuts = append(cuts, at)
	}
	for _, page := range pages {
		cuts = append(cuts, min(page.Start, len(text)))
	}
	for at := 1; at < len(text); at++ {
		if kept[at] != kept[at-1] {
			cuts = append(cuts, at)
		}
	}
	slices.Sort(cuts)
	cuts = slices.Compact(cuts)

	e := excerpt{Length: len(text), Unread: source.Unread}
	openQuotes := 0
	pageNumber := 0
	for i, start := range cuts[:len(cuts)-1] {
		end := cuts[i+1]
		openQuotes += opened[start]
		for len(pages) > 0 && pages[0].Start <= start {
			pageNumber = pages[0].Number
			pages = pages[1:]
		}
		switch {
		case kept[start]:
			e.Pieces = append(e.Pieces, piece{At: start, Text: string(text[start:end]), Quoted: openQuotes > 0, Page: pageNumber})
			e.Kept += end - start
		case start > 0 && !kept[start-1]:
			e.Pieces[len(e.Pieces)-1].Omitted += end - start
		default:
			e.Pieces = append(e.Pieces, piece{At: start, Omitted: end - start})
		}
	}
	return e
}

// quoteSpans returns the places of the found quotes, in order. It leaves out those that
// do not lie in a text of this length, which has then changed since the row was made.
func quoteSpans(set evidence.Set, length int) []span {
	var quotes []span
	for _, entry := range set {
		if entry.Start == nil || entry.End == nil {
			continue
		}
		if 0 <= *entry.Start && *entry.Start < *entry.End && *entry.End <= length {
			quotes = append(quotes, span{*entry.Start, *entry.End})
		}
	}
	slices.SortFunc(quotes, func(a, b span) int { return cmp.Or(a.start-b.start, a.end-b.end) })
	return slices.Compact(quotes)
}

// choose says for each character of a text whether it is kept. It spends the limit first
// on the quotes, then on an equal context for each, and then on the start of the text.
func choose(length int, quotes []span, limit int) []bool {
	kept := make([]bool, length)
	keep := func(start, end int) {
		for at := max(start, 0); at < min(end, length) && limit > 0; at++ {
			if !kept[at] {
				kept[at] = true
				limit--
			}
		}
	}
	for _, quote := range quotes {
		keep(quote.start, quote.end)
	}
	context := min(maxContext, limit/(2*len(quotes)+1))
	for _, quote := range quotes {
		keep(quote.start-context, quote.end+context)
	}
	keep(0, length)
	return kept
}
