package parse

import (
	"bytes"
	"errors"
	"fmt"
	"strings"
	"unicode"

	"github.com/agentrun/agentrun/internal/batch/document"
)

// maxDepth is how deep files may be within files.
const maxDepth = 10

// reading gathers the parts of one file, and of all that is attached to it.
type reading struct {
	document.Document
	engine      *pdfEngine
	views       []view // one for each part
	substitutes document.Substitutes

	// These count towards the limits.
	textSize, unpackedSize, pages, depth int
}

// view is what a part is shown from. It is zero for text.
type view struct {
	pdf *pdfFile
	// hidesText says that the page has text that cannot be seen, which a service would take from the PDF.
	hidesText bool
	picture   *picture
}

// file reads a whole file, which the batch has found to be of a known format.
func (r *reading) file(data []byte) error {
	format := document.FormatOf(data)
	// A message of a mailbox is mail even if it has nothing to decode.
	_, isSubstituted := r.substitutes[document.DigestOf(data)]
	if format == document.Unknown && !isSubstituted {
		format = document.Mail
	}
	if err := r.content(format, "", data); err != nil {
		return err
	}
	if len(r.Parts) == 0 {
		return errors.New(strings.Join(append([]string{"empty: it has neither text nor pictures"}, r.Notes...), "; "))
	}
	return nil
}

// attachment reads a file that is inside another, after a line with its name.
func (r *reading) attachment(name string, data []byte) error {
	return r.within(name, func() error {
		if len(data) == 0 {
			r.note("left out the attachment %.100q, which is empty", name)
			return nil
		}
		return r.attached(name, data)
	})
}

// within names an attachment, and has read add its parts.
func (r *reading) within(name string, read func() error) error {
	r.depth++
	defer func() { r.depth-- }()
	if r.depth >= maxDepth {
		return document.TooLarge("it has files within files, more than %d deep", maxDepth)
	}
	if err := r.addText("Attachment: " + name); err != nil {
		return err
	}
	if err := read(); err != nil {
		return fmt.Errorf("the attachment %.100q: %w", name, err)
	}
	return nil
}

func (r *reading) attached(name string, data []byte) error {
	content, err := document.Unpack(bytes.NewReader(data))
	if err != nil {
		return err
	}
	if content.Packed {
		data, err = content.All()
		if err != nil {
			return err
		}
		if err := r.unpacked(uint64(len(data))); err != nil {
			return err
		}
	}
	return r.content(content.Format, name, data)
}

func (r *reading) content(format document.Format, name string, data []byte) error {
	if substitute, has := r.substitutes[document.DigestOf(data)]; has && substitute.HTML {
		return r.html(string(substitute.Data))
	} else if has {
		data = substitute.Data
		format = document.FormatOf(data)
	}
	switch {
	case format == document.PDF:
		return r.pdf(data)
	case format == document.Image:
		return r.image(data)
	case format == document.Office:
		return r.container(name, data)
	case document.LegacyOfText(data) != "":
		return r.addForeign(name, data, document.LegacyOfText(data))
	case format == document.Mail:
		return r.mail(data)
	case format == document.Mailbox:
		return r.mailbox(data)
	}
	return r.addForeign(name, data, "")
}

func (r *reading) add(part document.Part, v view) error {
	r.textSize += len(part.Text)
	if r.textSize > document.MaxText {
		return errTooMuchText()
	}
	r.Parts = append(r.Parts, part)
	r.views = append(r.views, v)
	return nil
}

func errTooMuchText() error {
	return document.TooLarge("it has more than %d MiB of text; split it", document.MaxText>>20)
}

func (r *reading) addText(text string) error {
	text = cleanText(text)
	if text == "" {
		return nil
	}
	return r.add(document.Part{Kind: document.Text, Text: text}, view{})
}

func (r *reading) addForeign(name string, data []byte, legacy document.Legacy) error {
	return r.add(document.Part{Kind: document.Foreign, Name: name, Data: data, Legacy: legacy}, view{})
}

func (r *reading) note(format string, args ...any) {
	r.Notes = append(r.Notes, fmt.Sprintf(format, args...))
}

// countPages is called before the pages are read, so that too many fail at once.
func (r *reading) countPages(n int) error {
	r.pages += n
	if r.pages > document.MaxPages {
		return document.TooLarge("it has more than the limit of %d pages; split the file", document.MaxPages)
	}
	return nil
}

// unpacked counts bytes that have come, or are about to come, out of an archive.
func (r *reading) unpacked(size uint64) error {
	r.unpackedSize += int(min(size, document.MaxFile+1))
	if r.unpackedSize > document.MaxFile {
		return document.TooLarge("it unpacks to more than %d MiB; split it", document.MaxFile>>20)
	}
	return nil
}

// cleanText gives a text LF line ends, no other control characters but tabs, and no space round it.
func cleanText(text string) string {
	return strings.TrimSpace(strings.Map(func(c rune) rune {
		switch {
		case c == '\r', c == '\f', c == '\v':
			return '\n'
		case c == '\ufeff', unicode.IsControl(c) && c != '\n' && c != '\t':
			return -1
		}
		return c
	}, strings.ReplaceAll(text, "\r\n", "\n")))
}
