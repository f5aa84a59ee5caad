package input

import (
	"archive/zip"
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"iter"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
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
	// foreign is what the parser would find, for a file that it could not tell from a message: HTML, RTF or flat OpenDocument.
	foreign       []document.Part
	converterName string // the file's own, as far as a converter gets it
}

// route is how a file becomes text.
type route int

const (
	asText route = iota
	byParser
	byConverter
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
			if !emit(saved{id: messageID(path, n+1), fault: unusable("no longer in its mailbox or archive")}) {
				return
			}
		}
		s.counts[path] = n
	}
}

func messageID(path string, number int) string { return fmt.Sprintf("%s#%d", path, number) }

// savedIn yields a file, or each of its messages or members.
func (s *Source) savedIn(path string) iter.Seq[saved] {
	return func(yield func(saved) bool) {
		file, err := s.openFile(path)
		if err != nil {
			yield(saved{id: path, fault: err})
			return
		}
		defer file.Close()
		u := unpacker{source: s, yield: yield, room: document.MaxUnpackedStream}
		u.file(path, file, 0)
	}
}

// unpacker yields what is in one file. Its methods report whether to go on.
type unpacker struct {
	source *Source
	yield  func(saved) bool
	room   int64 // for the members of archives
}

// file takes one that lies within so many archives.
func (u *unpacker) file(id string, from io.Reader, depth int) bool {
	const deepest = 3 // beyond which an archive is one item
	s := u.source
	content, err := document.Unpack(from)
	if err == nil && content.Format == document.Mailbox {
		return u.mailbox(id, content)
	}
	var data []byte
	if err == nil {
		data, err = content.All()
	}
	if err != nil {
		return u.yield(saved{id: id, fault: disk.Reason(err)})
	}
	if content.Format == document.Office && s.config.Converter == nil && depth < deepest {
		if archive := document.OpenArchive(data); archive != nil {
			return u.archive(id, archive, depth)
		}
	}
	file := s.route(id, content.Format, data)
	file.converterName = filepath.Base(id)
	if content.Packed || s.piped != nil {
		file.converterName = nameForConverter(id)
	}
	return u.yield(file)
}

func (u *unpacker) mailbox(id string, content document.Stream) bool {
	number := 0
	for message, err := range content.Messages() {
		number++
		if !u.yield(saved{id: messageID(id, number), route: byParser, data: message, fault: disk.Reason(err)}) {
			return false
		}
	}
	return true
}

func (u *unpacker) archive(id string, archive *zip.Reader, depth int) bool {
	isEmpty := true
	for name, member := range document.Members(archive) {
		isEmpty = false
		memberID := id + "#" + strings.ToValidUTF8(name[:min(len(name), MaxID)], "")
		u.room -= int64(min(member.UncompressedSize64, document.MaxFile))
		if u.room < 0 {
			u.yield(saved{id: memberID, fault: document.TooLarge("from here on, the archive unpacks to more than %d GiB; unpack it first", document.MaxUnpackedStream>>30)})
			return false
		}
		if !u.member(memberID, member, depth+1) {
			return false
		}
	}
	if isEmpty {
		return u.yield(saved{id: id, fault: errEmpty})
	}
	return true
}

func (u *unpacker) member(id string, member *zip.File, depth int) bool {
	data, err := document.ReadMember(member)
	if err != nil {
		return u.yield(saved{id: id, fault: err})
	}
	return u.file(id, bytes.NewReader(data), depth)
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

// route chooses a file's. The user's converter comes before the parser, but for PDFs, pictures, mail, .docx and .xlsx.
func (s *Source) route(id string, format document.Format, data []byte) saved {
	hasConverter := s.config.Converter != nil
	isParsedOffice := format == document.Office && (!hasConverter || document.IsOffice(data))
	if format == document.Mail && document.IsFlowedMail(data) {
		text, _ := s.decode(data) // only for the key that it had as plain text
		return saved{id: id, route: byParser, data: data, text: text}
	}
	if isParsedOffice || slices.Contains([]document.Format{document.PDF, document.Image, document.Mail}, format) {
		return saved{id: id, route: byParser, data: data}
	}
	text, fault := s.decode(data)
	switch {
	case s.converts(id, text, fault):
		return saved{id: id, route: byConverter, data: data}
	case hasConverter, errors.Is(fault, errEmpty):
	case document.LegacyOfText(data) != "":
		return saved{id: id, route: byParser, data: data, text: text, foreign: []document.Part{{Kind: document.Foreign, Data: data, Legacy: document.LegacyOfText(data)}}}
	case isHTML(id, data) && !errors.Is(fault, ErrUnusable):
		return saved{id: id, route: byParser, data: data, text: text, foreign: []document.Part{{Kind: document.Foreign, Data: data}}}
	}
	return saved{id: id, text: text, fault: fault}
}

var htmlStart = regexp.MustCompile(`(?is)^\s*(<\?xml[^>]*>\s*)?(<!--.*?-->\s*)*<(!doctype\s+html|html)\b`)

// isHTML goes by a file's start. Markdown and XML can start with a tag of HTML too, so there the name decides.
func isHTML(name string, data []byte) bool {
	start := bytes.TrimLeft(bytes.ReplaceAll(data[:min(len(data), 4096)], []byte{0}, nil), "\ufeff\xff\xfe")
	switch extension := extensionOf(name); {
	case htmlStart.Match(start), slices.Contains([]string{".html", ".htm", ".xhtml"}, extension):
		return true
	case isNamedAsText(name), extension == ".xml":
		return false
	}
	return strings.HasPrefix(http.DetectContentType(start), "text/html")
}

// decode reads what should be text.
func (s *Source) decode(data []byte) (string, error) {
	most := MaxItem
	if s.config.Chunk > 0 {
		most = document.MaxText
	}
	text, err := s.config.Encoding.asDeclared(data).decode(data, most)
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
	if file.text != "" {
		// Releases up to 0.2.0 sent the file as it is, and their rows have its key.
		asMarkup := item
		asMarkup.text = file.text
		asMarkup, _ = s.withPrompt(asMarkup) // its fields have been checked
		item.FormerIdentity = asMarkup.Identity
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
		if content, err := s.Read(context.Background(), item, Forever); err == nil {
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
