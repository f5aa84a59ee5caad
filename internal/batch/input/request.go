package input

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/agentrun/agentrun/internal/batch/document"
	"github.com/agentrun/agentrun/internal/batch/driver"
)

// Request returns the prompt for a piece, and the files that go with it.
func (c *Content) Request(ctx context.Context, piece Piece) (prompt string, attached []driver.Attachment, err error) {
	if c.item.Prompt != "" {
		return c.item.Prompt, nil, nil
	}
	text := piece.Text
	if piece.spans != nil {
		renderings, err := c.renderings(ctx, piece.spans)
		if err != nil {
			return "", nil, err
		}
		for _, rendering := range renderings {
			attached = append(attached, rendering.Attachment)
		}
		text = c.describe(piece.spans, renderings)
	}
	prompt, err = c.item.render(piece.label + text)
	return prompt, attached, err
}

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
		if part.Sight != document.NoSight || (part.Kind == document.PDFPage && form == document.AsPDF) {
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
