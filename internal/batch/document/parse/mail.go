package parse

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/jhillyerd/enmime/v2"

	"github.com/agentrun/agentrun/internal/batch/document"
)

// mail reads a message: the header fields that a mail program shows, and then its texts and attachments in their order.
func (r *reading) mail(data []byte) error {
	// The library has one option against guessing the character set of a part that names one, and another for a part that does not.
	parser := enmime.NewParser(enmime.DisableCharacterDetection(true), enmime.MinCharsetDetectRunes(math.MaxInt), enmime.MaxMIMEParts(document.MaxPages))
	root, err := parser.ReadParts(bytes.NewReader(withoutPadding(document.WithoutMark(data))))
	if err != nil {
		return damagedMail(err)
	}
	for _, body := range bodiesIn(root) {
		joinFlowed(body)
	}
	var header []string
	for name := range strings.FieldsSeq("From To Cc Reply-To Date Subject Message-ID") {
		for _, value := range root.Header.Values(name) {
			header = append(header, name+": "+enmime.DecodeRFC2047(value))
		}
	}
	if err := r.addText(strings.Join(header, "\n")); err != nil {
		return err
	}
	return r.mailPart(root)
}

// withoutPadding drops the blanks that a gateway has put after the "=" with which quoted-printable
// continues a line. The standard says to ignore them; the library would keep the "=" as text.
func withoutPadding(message []byte) []byte {
	mended := make([]byte, 0, len(message))
	isQuoted := false
	for line := range bytes.Lines(message) {
		name, value, _ := bytes.Cut(line, []byte(":"))
		if bytes.EqualFold(name, []byte("Content-Transfer-Encoding")) {
			isQuoted = bytes.EqualFold(bytes.TrimSpace(value), []byte("quoted-printable"))
		}
		if text := bytes.TrimRight(line, " \t\r\n"); isQuoted && bytes.HasSuffix(text, []byte("=")) {
			line = slices.Concat(text, []byte("\r\n"))
		}
		mended = append(mended, line...)
	}
	return mended
}

func damagedMail(err error) error {
	return fmt.Errorf("the message is corrupt or cut short (%.200w); save it anew", err)
}

// mailbox reads one that is attached to a message.
func (r *reading) mailbox(data []byte) error {
	content, err := document.Unpack(bytes.NewReader(data))
	if err != nil {
		return err
	}
	for message, err := range content.Messages() {
		if err == nil {
			err = r.mail(message)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// mailPart reads a part and those within it.
func (r *reading) mailPart(part *enmime.Part) error {
	for _, fault := range part.Errors {
		if fault.Severe || fault.Name == enmime.ErrorContentEncoding {
			return damagedMail(fault)
		}
		if fault.Name == enmime.ErrorMissingBoundary {
			r.note("the message lacks its end, and may have been cut short")
		}
	}
	switch kind := part.ContentType; {
	case kind == "multipart/encrypted", strings.HasSuffix(kind, "pkcs7-mime"):
		return errors.New("the message is encrypted, or sealed with its signature; save a decrypted copy")
	case strings.HasSuffix(kind, "pkcs7-signature"), kind == "application/pgp-signature":
		return nil
	case strings.HasPrefix(kind, "multipart/") && part.FirstChild == nil:
		return damagedMail(errors.New("it has none of the parts that its header promises"))
	case kind == "multipart/alternative":
		dropRepeats(part)
	case isBody(part):
		return r.body(part)
	case !strings.HasPrefix(kind, "multipart/"):
		return r.mailAttachment(part)
	}
	for child := part.FirstChild; child != nil; child = child.NextSibling {
		if err := r.mailPart(child); err != nil {
			return err
		}
	}
	return nil
}

func (r *reading) body(part *enmime.Part) error {
	isHTML := part.ContentType == "text/html"
	if !isDecoded(part) { // the batch decodes it as it would a file, or refuses it
		if isHTML {
			return r.content(document.Unknown, "body.html", part.Content)
		}
		return r.addForeign("body.txt", part.Content, "")
	}
	if !utf8.Valid(part.Content) {
		r.note("some characters of the message are not in the character set that it names, %.40q, and were replaced", part.Charset)
	}
	if isHTML {
		return r.html(string(part.Content))
	}
	return r.addText(string(part.Content))
}

// joinFlowed joins the lines of a text that [document.IsFlowed]. By RFC 3676, a line that ends in
// a space goes on in the next one that is quoted as deeply, and a space after the quoting is padding.
func joinFlowed(part *enmime.Part) {
	if !document.IsFlowed(part.Header.Get("Content-Type")) {
		return
	}
	var joined strings.Builder
	openDepth := -1 // of the line before, if that goes on
	for line := range strings.Lines(string(part.Content)) {
		line = strings.TrimRight(line, "\r\n")
		text := strings.TrimLeft(line, ">")
		depth := len(line) - len(text)
		text = strings.TrimPrefix(text, " ")
		startsSignature := text == "-- "
		if depth != openDepth || startsSignature {
			joined.WriteString("\n" + strings.Repeat("> ", depth))
		}
		text, goesOn := strings.CutSuffix(text, " ")
		joined.WriteString(text)
		openDepth = -1
		if goesOn && !startsSignature {
			openDepth = depth
		}
	}
	part.Content = []byte(joined.String())
}

func isDecoded(body *enmime.Part) bool {
	return body.Charset != "" || (utf8.Valid(body.Content) && !bytes.ContainsRune(body.Content, 0))
}

func (r *reading) mailAttachment(part *enmime.Part) error {
	name := cmp.Or(part.FileName, part.ContentType)
	switch {
	case isGarbledAsText(part):
		return fmt.Errorf("the attachment %.100q: its sender labelled it as text, and decoding it so has garbled it; "+
			"save it from a mail program, and give it as a file", name)
	case part.ContentType == "message/rfc822" && len(part.Content) > 0:
		return r.within(name, func() error { return r.mail(part.Content) })
	}
	return r.attachment(name, part.Content)
}

// isGarbledAsText reports whether the library has converted a binary file from the character set on its label.
func isGarbledAsText(part *enmime.Part) bool {
	wasConverted := strings.HasPrefix(part.ContentType, "text/") && part.Charset != "" && !strings.EqualFold(part.Charset, "utf-8")
	return wasConverted && slices.Contains([]document.Format{document.PDF, document.Office, document.Image}, document.FormatOf(part.Content))
}

func isBody(part *enmime.Part) bool {
	return slices.Contains([]string{"", "text/plain", "text/html"}, part.ContentType) && part.Disposition != "attachment" && part.FileName == ""
}

// bodiesIn returns those in a part, itself included.
func bodiesIn(part *enmime.Part) (bodies []*enmime.Part) {
	if part.FirstChild == nil && isBody(part) {
		return []*enmime.Part{part}
	}
	for child := part.FirstChild; child != nil; child = child.NextSibling {
		bodies = append(bodies, bodiesIn(child)...)
	}
	return bodies
}

// dropRepeats is for a message that comes both as text and as HTML. Mail programs show the
// HTML. Senders do write the two apart, so the text keeps its lines that say something else.
func dropRepeats(alternatives *enmime.Part) {
	bodies := slices.DeleteFunc(bodiesIn(alternatives), func(body *enmime.Part) bool { return !isDecoded(body) })
	markup := ""
	for _, body := range bodies {
		if body.ContentType == "text/html" {
			markup += string(body.Content)
		}
	}
	for _, body := range bodies {
		if body.ContentType != "text/html" {
			body.Content = []byte(notInHTML(string(body.Content), markup))
		}
	}
}

var (
	wordOrAmount = regexp.MustCompile(`\pN+(?:[.,]\pN+)*|\pL+`)
	address      = regexp.MustCompile(`(https?|cid|mailto):\S+`)
)

// notInHTML returns the lines of a text that have a word which the markup lacks. It is the whole text if the markup shows none.
func notInHTML(text, markup string) string {
	page, err := readHTML(markup)
	if err != nil || page.text == "" {
		return text
	}
	known := map[string]bool{}
	for _, word := range wordOrAmount.FindAllString(strings.ToLower(page.text+" "+page.hidden), -1) {
		known[word] = true
	}
	var kept strings.Builder
	for line := range strings.Lines(text) {
		words := wordOrAmount.FindAllString(strings.ToLower(address.ReplaceAllString(line, "")), -1)
		if slices.ContainsFunc(words, func(word string) bool { return !known[word] }) {
			kept.WriteString(line)
		}
	}
	if kept.Len() == 0 {
		return ""
	}
	return "Only in the plain-text version:\n" + kept.String()
}
