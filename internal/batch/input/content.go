package input

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/agentrun/agentrun/internal/batch/document"
	"github.com/agentrun/agentrun/internal/batch/evidence"
	"github.com/agentrun/agentrun/internal/batch/review"
)

// Content is an item that has been read in full. It can be used until the next one is read.
type Content struct {
	// Notes say what was left out.
	Notes []string

	source *Source
	item   Item
	parts  []document.Part // none is Foreign; the indexes are the parser's
}

// Read parses or converts an item, if it needs that. An error is the item's fault, unless ctx has ended.
func (s *Source) Read(ctx context.Context, item Item) (*Content, error) {
	c := &Content{source: s, item: item}
	file := item.file
	switch {
	case item.Fault != nil:
		return nil, item.Fault
	case file == nil:
		c.parts = []document.Part{{Text: item.text}}
		return c, nil
	case ctx.Err() != nil:
		return nil, context.Cause(ctx)
	case file.route != byParser:
		text, err := s.convert(ctx, file.id, file.route, file.data)
		c.parts = []document.Part{{Text: text}}
		return c, err
	}
	parsed, err := s.parser.Open(ctx, file.data)
	if err != nil {
		return nil, err
	}
	c.parts = parsed.Parts
	c.Notes = parsed.Notes
	for i, part := range c.parts {
		if part.Kind != document.Foreign {
			continue
		}
		text, err := c.foreignText(ctx, part)
		if err != nil {
			return nil, err
		}
		c.parts[i] = document.Part{Text: text}
	}
	return c, nil
}

// foreignText returns the text of a part that the parser has no format for. An attachment that
// has none is left out, and both the model and the row say so. The item fails if the part is the
// whole file, or is a text that only lacks its encoding.
func (c *Content) foreignText(ctx context.Context, part document.Part) (string, error) {
	s := c.source
	name := cmp.Or(part.Name, c.item.ID)
	text, err := s.decode(part.Data)
	if s.converts(name, text, err) {
		text, err = s.convert(ctx, name, byConverterUnpacked, part.Data)
	}
	switch {
	case err == nil:
		return text, nil
	case part.Name == "", ctx.Err() != nil, errors.Is(err, ErrTooLong):
		return "", err
	case isUndecodedText(name, err):
		return "", fmt.Errorf("the attachment %.100q: %w", name, err)
	}
	c.Notes = append(c.Notes, fmt.Sprintf("left out the attachment %.100q: %v", name, err))
	return "[This attachment could not be read, and is left out.]", nil
}

// partBreak follows the text of each part but the last.
const partBreak = "\n\n"

// text returns the texts of all parts as one, with an entry in Pages for each part.
func (c *Content) text() (whole evidence.Source) {
	var text strings.Builder
	for i, part := range c.parts {
		whole.Pages = append(whole.Pages, evidence.Page{Number: part.Page, Start: text.Len()})
		whole.Unread = whole.Unread || part.Sight == document.FullSight
		text.WriteString(part.Text)
		if part.Text != "" && i < len(c.parts)-1 {
			text.WriteString(partBreak)
		}
	}
	whole.Text = text.String()
	// In a file that has no text at all, even a logo may be what is quoted.
	whole.Unread = whole.Unread || (whole.Text == "" && c.item.file != nil)
	return whole
}

// Whole returns the text in which the offsets of evidence count.
func (c *Content) Whole() evidence.Source {
	whole := c.text()
	if c.item.otherFields != "" {
		whole.Text += partBreak + c.item.otherFields
	}
	return whole
}

// Sources returns where the quotes for a piece may be: in its own text, and in the other fields of a record.
func (c *Content) Sources(piece Piece) []evidence.Source {
	if c.item.otherFields == "" {
		return []evidence.Source{piece.Source}
	}
	others := evidence.Source{Text: c.item.otherFields, Offset: utf8.RuneCountInString(c.item.text + partBreak)}
	if strings.TrimSpace(piece.Text) == "" {
		return []evidence.Source{others}
	}
	return []evidence.Source{piece.Source, others}
}

// Thumbnails returns small pictures of the first parts that have to be seen, up to most. omitted counts the others.
func (c *Content) Thumbnails(ctx context.Context, most int) (pictures []review.Picture, omitted int, err error) {
	var seen []int
	for i, part := range c.parts {
		if part.Sight == document.FullSight {
			seen = append(seen, i)
		}
	}
	shown := seen[:min(len(seen), most)]
	if len(shown) == 0 {
		return nil, len(seen), nil
	}
	renderings, err := c.source.parser.Show(ctx, shown, document.AsThumbnails)
	if err != nil {
		return nil, len(seen), err
	}
	for _, rendering := range renderings {
		pictures = append(pictures, review.Picture{Page: c.parts[rendering.First].Page, JPEG: rendering.Data})
	}
	return pictures, len(seen) - len(shown), nil
}
