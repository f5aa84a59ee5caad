package input

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"iter"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/agentrun/agentrun/internal/batch/document"
	"github.com/agentrun/agentrun/internal/disk"
)

// saved is a file, or a message of a mailbox, as far as it can be read without a parser or a converter.
type saved struct {
	id    string
	route route
	text  string // on the route asText
	data  []byte // on the others, without any gzip round it
	fault error
}

// route is how a file becomes text.
type route int

const (
	asText route = iota
	byParser
	byConverter         // which gets the file itself
	byConverterUnpacked // which gets a copy of the data
)

// fileItems yields as many items for each path as it did the first time. So mail
// that arrives during a run does not move the items after its mailbox.
func (s *Source) fileItems(yield func(Item, error) bool) {
	emit := func(file saved) (goOn bool) {
		item, err := s.fileItem(file)
		return yield(item, err) && err == nil
	}
	for _, path := range s.paths {
		want, known := s.counts[path]
		n := 0
		for file := range s.savedIn(path) {
			if known && n == want {
				break
			}
			n++
			if !emit(file) {
				return
			}
		}
		for ; n < want; n++ {
			if !emit(saved{id: messageID(path, n+1), fault: unusable("no longer in its mailbox")}) {
				return
			}
		}
		s.counts[path] = n
	}
}

func messageID(path string, number int) string { return fmt.Sprintf("%s#%d", path, number) }

// savedIn yields a file, or each of its messages.
func (s *Source) savedIn(path string) iter.Seq[saved] {
	return func(yield func(saved) bool) {
		file, err := s.openFile(path)
		if err != nil {
			yield(saved{id: path, fault: err})
			return
		}
		defer file.Close()
		content, err := document.Unpack(file)
		switch {
		case err != nil:
			yield(saved{id: path, fault: err})
		case content.Format != document.Mailbox:
			yield(s.readSaved(path, content))
		default:
			number := 0
			for message, err := range content.Messages() {
				number++
				if !yield(saved{id: messageID(path, number), route: byParser, data: message, fault: disk.Reason(err)}) {
					return
				}
			}
		}
	}
}

func (s *Source) openFile(path string) (io.ReadCloser, error) {
	if s.piped != nil {
		return io.NopCloser(io.NewSectionReader(s.piped.file, 0, s.piped.size)), nil
	}
	// Without O_NONBLOCK, opening a FIFO would wait for a writer.
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, unusable("%v", disk.Reason(err))
	}
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() {
		file.Close()
		return nil, unusable("not a regular file")
	}
	return file, nil
}

// readSaved chooses a file's route.
func (s *Source) readSaved(path string, content document.Stream) saved {
	file := saved{id: path}
	data, err := content.All()
	if err != nil {
		file.fault = disk.Reason(err)
		return file
	}
	if isParsed(content.Format, data) {
		file.route = byParser
		file.data = data
		return file
	}
	file.text, file.fault = s.decode(data)
	switch {
	case !s.converts(path, file.text, file.fault):
		return file
	case content.Packed || s.piped != nil:
		return saved{id: path, route: byConverterUnpacked, data: data}
	}
	return saved{id: path, route: byConverter, data: data}
}

func isParsed(format document.Format, data []byte) bool {
	return slices.Contains([]document.Format{document.PDF, document.Image, document.Mail}, format) || (format == document.Office && document.IsOffice(data))
}

// decode reads what should be text.
func (s *Source) decode(data []byte) (string, error) {
	most := MaxItem
	if s.config.Chunk > 0 {
		most = document.MaxText
	}
	text, err := s.config.Encoding.decode(data, most)
	if isBinary(err) {
		err = fmt.Errorf("%w, or give --convert", err)
	}
	return text, err
}

// isBinary reports whether this fault of reading a file as text means that it is in another format.
func isBinary(fault error) bool {
	return errors.Is(fault, ErrUnusable) && !errors.Is(fault, errEmpty) && !errors.Is(fault, errEncoding)
}

// isUndecodedText reports whether a file with this fault is a text that the right --encoding would make readable.
func isUndecodedText(name string, fault error) bool {
	return errors.Is(fault, errEncoding) || (errors.Is(fault, errBinary) && isNamedAsText(name))
}

func extensionOf(name string) string {
	return filepath.Ext(strings.TrimSuffix(strings.ToLower(name), ".gz"))
}

func isNamedAsText(name string) bool {
	return slices.Contains(strings.Fields(".txt .text .md .log .csv .tsv .json .jsonl .eml"), extensionOf(name))
}

// converts reports whether a file of no format that the parser knows goes to the converter,
// given what came of reading it as text. Binary files and markup do. Other text could be prose
// or a format such as LaTeX, which its content does not tell, so there the name decides.
func (s *Source) converts(name, text string, fault error) bool {
	if s.config.Converter == nil || errors.Is(fault, errEmpty) {
		return false
	}
	isPlain := extensionOf(name) == "" || isNamedAsText(name)
	return !isPlain || isBinary(fault) || document.IsMarkup(text)
}

// SendsID reports whether the prompt holds an item's id.
func (s *Source) SendsID() bool { return s.prompt.names("id") }

// Renamed returns the item that a file would be under another path.
func (s *Source) Renamed(item Item, path string) (Item, error) {
	file := saved{text: item.text}
	if item.file != nil {
		file = *item.file
	}
	file.id = path
	return s.fileItem(file)
}

// fileItem makes a file's item. Only one that is text is read in full, and has its prompt.
func (s *Source) fileItem(file saved) (Item, error) {
	id := file.id
	item := Item{ID: id, Where: id, Fault: file.fault}
	fields := object{"id": id, "text": file.text}
	for _, name := range s.config.Copy {
		if fields.find(name) == nil {
			return item, missing(id, "--copy-fields", name, fields)
		}
	}
	if item.Fault == nil && file.route == byParser {
		item.Fault = s.parser.Check()
	}
	item.Copied = fields.copied(s.config.Copy)
	if item.Fault != nil {
		return item, nil
	}
	item.render = func(text string) (string, error) {
		return s.prompt.fill(id, object{"id": id, "text": text}, text)
	}
	if file.route == asText {
		item.text = file.text
		return s.withPrompt(item)
	}
	if err := s.prompt.checkFields(id, fields); err != nil {
		return item, err
	}
	item.file = &file
	s.hasDocuments = true
	if file.route == byParser {
		item.Identity = s.identity(id, file.data)
	} else {
		item.Identity = s.identity(id, file.data, fmt.Appendf(nil, "%q", s.config.Converter.Argv))
	}
	if slices.ContainsFunc(s.config.Copy, func(name string) bool { return strings.EqualFold(name, "text") }) {
		// A fault shows when the item is read for its request.
		if content, err := s.Read(context.Background(), item); err == nil {
			fields["text"] = content.Whole().Text
			item.Copied = fields.copied(s.config.Copy)
		}
	}
	return item, nil
}

// identity stands for the prompt of an item that is not sent as one text: it is a digest of what that
// prompt is made from. No prompt has a NUL, so the two cannot be confused. Rows store keys that are made from it.
func (s *Source) identity(id string, content ...[]byte) string {
	sum := sha256.New()
	if !s.prompt.whole && !s.prompt.names("id") {
		id = ""
	}
	for _, part := range append([][]byte{[]byte(s.prompt.text), []byte(id)}, content...) {
		fmt.Fprintf(sum, "%d:", len(part))
		sum.Write(part)
	}
	return fmt.Sprintf("\x00%x", sum.Sum(nil))
}

// convert returns the converter's text for data. It runs the converter once for the same data, which may be slow or cost money.
func (s *Source) convert(ctx context.Context, name string, how route, data []byte) (string, error) {
	digest := fmt.Sprintf("%x", sha256.Sum256(data))
	printed, err := s.converted.Get(digest)
	if printed == nil {
		if how == byConverter {
			printed, err = s.config.Converter.File(ctx, name)
		} else {
			printed, err = s.config.Converter.Data(ctx, name, data)
		}
		if err == nil {
			err = s.converted.Put(digest, printed)
		}
	}
	if err != nil {
		return "", err
	}
	text, err := s.config.Encoding.decode(bytes.TrimLeft(printed, "\n"), document.MaxText)
	if err != nil {
		err = fmt.Errorf("what --convert printed is %w", err)
	}
	return text, err
}
