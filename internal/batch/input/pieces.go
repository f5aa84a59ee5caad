package input

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/agentrun/agentrun/internal/batch/chunk"
	"github.com/agentrun/agentrun/internal/batch/document"
	"github.com/agentrun/agentrun/internal/batch/driver"
	"github.com/agentrun/agentrun/internal/batch/evidence"
)

const (
	// MaxChunks is the most chunks of one item.
	MaxChunks = 10_000
	// pictureSize is how many characters a scanned page or a picture counts as.
	pictureSize = 3000
	// However large a chunk may be, it has no more of these than a request has room for.
	picturesInChunk, pagesInChunk = 20, 100
)

// Piece is what one request has of an item: all of it, or a chunk.
type Piece struct {
	chunk.Chunk
	label  string    // for the model, if it is a chunk
	header string    // of the table in the middle of which it begins
	spans  []stretch // nil if the item is all text
}

// stretch is a page, a picture, or some of a part that is text.
type stretch struct {
	part int
	text string
}

// Pieces cuts the content for --chunk. Without that, or if it fits, there is one.
func (c *Content) Pieces() ([]Piece, error) {
	size := c.source.config.Chunk
	whole := c.text()
	hasPages := slices.ContainsFunc(c.parts, func(part document.Part) bool { return part.Kind != document.Text })
	var pieces []Piece
	switch {
	case !c.source.sendsContent:
		// The prompt has only the file's name, and the agent reads the file with its own tools.
		return []Piece{{Chunk: chunk.Chunk{Source: whole}}}, nil
	case size > 0 && utf8.RuneCountInString(whole.Text)/size > MaxChunks:
		return nil, tooManyChunks()
	case hasPages:
		pieces = c.atPages(whole, size)
	case size == 0:
		pieces = []Piece{{Chunk: chunk.Chunk{Source: whole}}}
	default:
		for _, part := range chunk.Text(whole, size) {
			pieces = append(pieces, Piece{Chunk: part})
		}
	}
	if len(pieces) > MaxChunks {
		return nil, tooManyChunks()
	}
	if len(pieces) == 1 {
		return pieces, nil
	}
	tables := chunk.FindTables(whole.Text)
	for i, piece := range pieces {
		pieces[i].label = fmt.Sprintf("[Part %d of %d]\n", i+1, len(pieces))
		pieces[i].header = tables.HeaderFor(piece.Chunk)
		if pieces[i].header != "" {
			pieces[i].label += "[The header of a table that began in an earlier part:]\n" + pieces[i].header + "\n[This part:]\n"
		}
	}
	return pieces, nil
}

func tooManyChunks() error {
	return document.TooLarge("it makes more than %d chunks; give a larger --chunk", MaxChunks)
}

// atPages cuts between pages and pictures, and within the texts among them. A size of 0 cuts nothing.
func (c *Content) atPages(whole evidence.Source, size int) (pieces []Piece) {
	spans, starts := c.stretches(whole, size)
	whole.Pages = starts
	ranges := []chunk.Range{{First: 1, Last: len(spans)}}
	if size > 0 {
		sizes := make([]int, len(spans))
		for i, span := range spans {
			sizes[i] = c.weight(span, size)
		}
		ranges = chunk.Pages(sizes, size)
	}
	for _, r := range ranges {
		piece := Piece{Chunk: r.Of(whole), spans: spans[r.First-1 : r.Last]}
		piece.Unread = slices.ContainsFunc(piece.spans, func(span stretch) bool { return c.parts[span.part].Pictured })
		for _, span := range piece.spans {
			piece.Crossed = append(piece.Crossed, c.parts[span.part].Crossed...)
		}
		pieces = append(pieces, piece)
	}
	return pieces
}

// stretches returns the content in the units that a chunk is made of, and where each starts in whole.
func (c *Content) stretches(whole evidence.Source, size int) (spans []stretch, starts []evidence.Page) {
	const stretchesInChunk = 5 // the last of which the next chunk repeats
	for i, part := range c.parts {
		texts := []chunk.Chunk{{Source: evidence.Source{Text: part.Text}}}
		if part.Kind == document.Text && size > 0 {
			texts = chunk.Text(texts[0].Source, size/stretchesInChunk)
		}
		start := whole.Pages[i]
		for _, text := range texts {
			own := text.Text[text.Shared:]
			spans = append(spans, stretch{i, own})
			starts = append(starts, start)
			start.Start += len(own)
		}
	}
	return spans, starts
}

// weight returns how much of a chunk's size a stretch takes.
func (c *Content) weight(span stretch, size int) int {
	part := c.parts[span.part]
	characters := utf8.RuneCountInString(span.text)
	switch {
	case part.Pictured && !part.Small && characters == 0:
		return max(pictureSize, size/picturesInChunk)
	case part.Kind != document.Text:
		return max(characters, size/pagesInChunk)
	}
	return characters
}

// Request is what is asked about a piece.
type Request struct {
	Prompt   string
	Attached []driver.Attachment
	Pictures []evidence.Picture // those of Attached that show more than the text has
}

// Request returns that for a piece.
func (c *Content) Request(ctx context.Context, piece Piece) (r Request, err error) {
	r = Request{Prompt: c.item.Prompt}
	if r.Prompt != "" {
		return r, nil
	}
	text := piece.Text
	if piece.spans != nil {
		renderings, err := c.renderings(ctx, piece.spans)
		if err != nil {
			return r, err
		}
		for file, rendering := range renderings {
			r.Attached = append(r.Attached, rendering.Attachment)
			for i, part := range c.parts[rendering.First : rendering.Last+1] {
				if part.Pictured {
					r.Pictures = append(r.Pictures, evidence.Picture{File: file, Index: i, Page: part.Page})
				}
			}
		}
		text = c.describe(piece.spans, renderings)
	}
	r.Prompt, err = c.item.render(piece.label + text)
	return r, err
}

// IsParsed reports whether the text comes from a parser or a converter, whose next version may cut it elsewhere.
func (c *Content) IsParsed() bool { return c.item.file != nil }

// Renderer returns the function that gives the item's prompt with another text in place of its own. It holds nothing of the content.
func (c *Content) Renderer() func(text string) (string, error) { return c.item.render }

func (c *Content) renderings(ctx context.Context, spans []stretch) ([]document.Rendering, error) {
	form := document.AsPictures
	if c.source.config.TakesPDF {
		form = document.AsPDF
	}
	var shown []int
	for _, span := range spans {
		part := c.parts[span.part]
		if part.Kind != document.Text {
			shown = append(shown, span.part)
		}
	}
	if len(shown) == 0 {
		return nil, nil
	}
	renderings, err := c.source.parser.Show(ctx, shown, form)
	if errors.Is(err, document.ErrTooLarge) && len(shown) > 1 {
		return nil, fault{ErrTooLong, strings.TrimSuffix(err.Error(), splitIt) + splitIt}
	}
	return renderings, err
}

// describe returns what stands for {{.text}}: the text, with a line for each page and for each attached file.
func (c *Content) describe(spans []stretch, renderings []document.Rendering) string {
	var text strings.Builder
	for i, span := range spans {
		if i > 0 && spans[i-1].part != span.part {
			text.WriteString(partBreak)
		}
		part := c.parts[span.part]
		shows := func(e document.Rendering) bool { return e.First <= span.part && span.part <= e.Last }
		first := slices.IndexFunc(renderings, shows)
		if first >= 0 && renderings[first].MediaType == driver.PDF {
			if e := renderings[first]; e.First == span.part {
				fmt.Fprintf(&text, "[Pages %d to %d: see attached file %d, a PDF]", part.Page, c.parts[e.Last].Page, first+1)
			}
			continue
		}
		var labels []string
		if part.Page > 0 {
			labels = append(labels, fmt.Sprintf("Page %d", part.Page))
		}
		if first >= 0 {
			labels = append(labels, pictureLabel(first+1, len(slices.DeleteFunc(slices.Clone(renderings), func(e document.Rendering) bool { return !shows(e) }))))
		}
		if labels != nil {
			fmt.Fprintf(&text, "[%s]\n", strings.Join(labels, ": "))
		}
		text.WriteString(span.text)
	}
	// The parts without text have left runs of empty lines.
	return driver.Paragraphs(strings.Split(text.String(), partBreak)...)
}

func pictureLabel(number, tiles int) string {
	if tiles == 1 {
		return fmt.Sprintf("see attached file %d, a picture", number)
	}
	return fmt.Sprintf("see attached files %d to %d, which are one long picture in overlapping tiles", number, number+tiles-1)
}
