package input

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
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

// Read parses or converts an item, if it needs that. An error is the item's fault, unless it is [ErrSlow] or ctx has ended.
func (s *Source) Read(ctx context.Context, item Item, patience Patience) (*Content, error) {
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
	case file.route == byConverter:
		text, err := s.convert(ctx, patience, file.converterName, file.data)
		c.parts = []document.Part{{Text: text}}
		return c, err
	}
	parsed, err := s.parse(ctx, patience, file)
	if err != nil {
		return nil, err
	}
	c.parts = parsed.Parts
	c.Notes = parsed.Notes
	for i, part := range c.parts {
		if part.Kind != document.Foreign {
			continue
		}
		text, err := c.foreignText(ctx, patience, part)
		if err != nil {
			return nil, err
		}
		c.parts[i] = document.Part{Text: text}
	}
	return c, nil
}

// parse has the parser open a file, and open it again with substitutes for the HTML and the legacy formats that it has met.
func (s *Source) parse(ctx context.Context, patience Patience, file *saved) (parsed document.Document, err error) {
	const mostRounds = 3 // since a substitute may have such a file inside it
	parsed.Parts = file.foreign
	if file.foreign == nil {
		parsed, err = s.parser.Open(ctx, file.data, nil)
	}
	substitutes := document.Substitutes{}
	for round := 0; err == nil && round < mostRounds; round++ {
		known := len(substitutes)
		for _, part := range parsed.Parts {
			if err := s.addSubstitute(ctx, patience, part, substitutes); err != nil && part.Name != "" {
				return parsed, fmt.Errorf("the attachment %.100q: %w", part.Name, err)
			} else if err != nil {
				return parsed, err
			}
		}
		if len(substitutes) == known {
			break
		}
		parsed, err = s.parser.Open(ctx, file.data, substitutes)
	}
	return parsed, err
}

// addSubstitute adds one for a part that needs it, unless the user's converter is to have the part.
func (s *Source) addSubstitute(ctx context.Context, patience Patience, part document.Part, to document.Substitutes) (err error) {
	var substitute document.Substitute
	switch {
	case part.Kind != document.Foreign, s.config.Converter != nil:
		return nil
	case part.Legacy != "":
		substitute.Data, err = s.modernize(ctx, patience, part.Legacy, part.Data)
	case part.Name == "" && document.FormatOf(part.Data) == document.Unknown, isHTML(part.Name, part.Data):
		var markup string
		markup, err = s.config.Encoding.asDeclared(part.Data).decode(part.Data, document.MaxText)
		substitute = document.Substitute{HTML: true, Data: []byte(markup)}
	default:
		return nil
	}
	to[document.DigestOf(part.Data)] = substitute
	return err
}

// foreignText returns the text of a part that the parser has no format for. An attachment that
// has none is left out, and both the model and the row say so. The item fails if the part is the
// whole file, or is a text that only lacks its encoding.
func (c *Content) foreignText(ctx context.Context, patience Patience, part document.Part) (string, error) {
	s := c.source
	name := cmp.Or(part.Name, c.item.ID)
	text, err := s.decode(part.Data)
	if s.converts(name, text, err) {
		text, err = s.convert(ctx, patience, nameForConverter(name), part.Data)
	}
	switch {
	case err == nil:
		return text, nil
	case part.Name == "", ctx.Err() != nil, errors.Is(err, ErrTooLong), errors.Is(err, ErrSlow):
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
		whole.Unread = whole.Unread || part.Pictured
		text.WriteString(part.Text)
		if part.Text != "" && i < len(c.parts)-1 {
			text.WriteString(partBreak)
		}
	}
	whole.Text = text.String()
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

// Sources returns where the quotes for a piece may be: in its own text, in its pages as they can also
// be read, in the header that it was given, and in the other fields of a record.
func (c *Content) Sources(piece Piece) []evidence.Source {
	sources := []evidence.Source{piece.Source}
	for _, span := range piece.spans {
		part := c.parts[span.part]
		for _, text := range part.OtherOrders {
			sources = append(sources, evidence.Source{Text: text, Pages: []evidence.Page{{Number: part.Page}}, Crossed: part.Crossed, Unplaced: true})
		}
	}
	if piece.header != "" {
		sources = append(sources, evidence.Source{Text: piece.header, Unplaced: true})
	}
	if c.item.otherFields != "" {
		sources = append(sources, evidence.Source{Text: c.item.otherFields, Offset: utf8.RuneCountInString(c.item.text + partBreak)})
	}
	return sources
}

// Thumbnails returns small pictures of the PDF pages and the photos, up to most. The pages
// that have quotes come before the others. omitted counts those that are left out.
// ocr, unless it is nil, finds the words of the scans and photos from which a quote may be.
func (c *Content) Thumbnails(ctx context.Context, quotes evidence.Set, most int, ocr *document.OCR) (pictures []review.Picture, omitted int, err error) {
	isQuoted := map[int]bool{}
	isQuotedAsPicture := map[int]bool{}
	for _, entry := range quotes {
		isQuoted[entry.Page] = true
		if entry.Start == nil && !entry.Missing() {
			isQuotedAsPicture[entry.Page] = true
		}
	}
	var seen, others []int
	for i, part := range c.parts {
		switch {
		case part.Kind == document.PDFPage && isQuoted[part.Page]:
			seen = append(seen, i)
		case part.Kind == document.PDFPage, part.Pictured && !part.Small:
			others = append(others, i)
		}
	}
	seen = append(seen, others...)
	shown := seen[:min(len(seen), most)]
	slices.Sort(shown)
	if len(shown) == 0 {
		return nil, len(seen), nil
	}
	renderings, err := c.source.parser.Show(ctx, shown, document.AsThumbnails)
	if err != nil {
		return nil, len(seen), err
	}
	for _, rendering := range renderings {
		part := c.parts[rendering.First]
		picture := review.Picture{Page: part.Page, JPEG: rendering.Data, Words: rendering.Words}
		if ocr != nil && part.Pictured && isQuotedAsPicture[part.Page] {
			picture.Scanned = c.scannedWords(ctx, ocr, rendering.First)
		}
		pictures = append(pictures, picture)
	}
	return pictures, len(seen) - len(shown), nil
}

// scannedWords returns those that tesseract finds in a part. Its picture is of use without them, so a fault gives none.
func (c *Content) scannedWords(ctx context.Context, ocr *document.OCR, part int) []document.Word {
	shown, err := c.source.parser.Show(ctx, []int{part}, document.ForOCR)
	if err != nil || len(shown) == 0 {
		return nil
	}
	for scan := range ocr.Read(ctx, shown[0].Attachment, 0) {
		return scan.Words // a later reading may have turned the picture
	}
	return nil
}
