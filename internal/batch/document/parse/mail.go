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
	r.depth++
	defer func() { r.depth-- }()
	if r.depth > maxDepth {
		return document.TooLarge("it has messages within messages, more than %d deep", maxDepth)
	}
	// The library has one option against guessing the character set of a part that names one, and another for a part that does not.
	parser := enmime.NewParser(enmime.DisableCharacterDetection(true), enmime.MinCharsetDetectRunes(math.MaxInt), enmime.MaxMIMEParts(document.MaxPages))
	root, err := parser.ReadParts(bytes.NewReader(withoutPadding(document.WithoutMark(data))))
	if err != nil {
		return damagedMail(err)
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
	return r.mailPart(root, nil)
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

// mailPart reads a part and those within it. It leaves out the bodies in repeats, which say what another does.
func (r *reading) mailPart(part *enmime.Part, repeats []*enmime.Part) error {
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
	case strings.HasSuffix(kind, "pkcs7-signature"), kind == "application/pgp-signature", slices.Contains(repeats, part):
		return nil
	case strings.HasPrefix(kind, "multipart/") && part.FirstChild == nil:
		return damagedMail(errors.New("it has none of the parts that its header promises"))
	case kind == "multipart/alternative":
		repeats = append(repeats, repeatedBodies(part)...)
	case isBody(part):
		return r.body(part)
	case !strings.HasPrefix(kind, "multipart/"):
		return r.attachment(part)
	}
	for child := part.FirstChild; child != nil; child = child.NextSibling {
		if err := r.mailPart(child, repeats); err != nil {
			return err
		}
	}
	return nil
}

func (r *reading) body(part *enmime.Part) error {
	isUTF8 := utf8.Valid(part.Content)
	if part.Charset == "" && (!isUTF8 || bytes.ContainsRune(part.Content, 0)) {
		return r.addForeign("body.txt", part.Content) // the batch decodes it as it would a file, or refuses it
	}
	if !isUTF8 {
		r.note("some characters of the message are not in the character set that it names, %.40q, and were replaced", part.Charset)
	}
	if part.ContentType == "text/html" && bytes.Contains(part.Content, []byte(`src="data:`)) {
		r.note("left out the pictures that are written into the message's HTML")
	}
	return r.addText(bodyText(part))
}

func (r *reading) attachment(part *enmime.Part) error {
	name := cmp.Or(part.FileName, part.ContentType)
	if err := r.addText("Attachment: " + name); err != nil {
		return err
	}
	var err error
	switch {
	case len(part.Content) == 0:
		r.note("left out the attachment %.100q, which is empty", name)
	case isGarbledAsText(part):
		err = errors.New("its sender labelled it as text, and decoding it so has garbled it; save it from a mail program, and give it as a file")
	case part.ContentType == "message/rfc822":
		err = r.mail(part.Content)
	case part.ContentID != "" && part.Disposition != "attachment" && document.FormatOf(part.Content) == document.Image:
		err = r.image(part.Content, embedded)
	default:
		err = r.attached(name, part.Content)
	}
	if err != nil {
		return fmt.Errorf("the attachment %.100q: %w", name, err)
	}
	return nil
}

// isGarbledAsText reports whether the library has converted a binary file from the character set on its label.
func isGarbledAsText(part *enmime.Part) bool {
	wasConverted := strings.HasPrefix(part.ContentType, "text/") && part.Charset != "" && !strings.EqualFold(part.Charset, "utf-8")
	return wasConverted && slices.Contains([]document.Format{document.PDF, document.Office, document.Image}, document.FormatOf(part.Content))
}

func isBody(part *enmime.Part) bool {
	return slices.Contains([]string{"", "text/plain", "text/html"}, part.ContentType) && part.Disposition != "attachment" && part.FileName == ""
}

// bodyText returns the markup itself of HTML that is nested too deeply to parse.
func bodyText(part *enmime.Part) string {
	source := string(part.Content)
	if part.ContentType != "text/html" {
		return source
	}
	text, err := htmlText(source)
	if err != nil {
		return source
	}
	return text
}

// version is a message's bodies of one kind: its plain text, or its HTML.
type version struct {
	bodies []*enmime.Part
	text   string
}

func versionOf(alternatives *enmime.Part, isOfKind func(*enmime.Part) bool) version {
	var texts []string
	bodies := alternatives.DepthMatchAll(func(part *enmime.Part) bool { return isBody(part) && isOfKind(part) })
	for _, body := range bodies {
		texts = append(texts, bodyText(body))
	}
	return version{bodies, strings.TrimSpace(links.ReplaceAllString(strings.Join(texts, "\n"), ""))}
}

var (
	links   = regexp.MustCompile(`(https?|cid|mailto):\S+`)
	numbers = regexp.MustCompile(`\pN+`)
)

// hasNumbersOf reports whether each run of digits in other is in v too.
func (v version) hasNumbersOf(other version) bool {
	own := map[string]bool{}
	for _, number := range numbers.FindAllString(v.text, -1) {
		own[number] = true
	}
	return !slices.ContainsFunc(numbers.FindAllString(other.text, -1), func(number string) bool { return !own[number] })
}

// repeatedBodies returns those to leave out of a message that comes both as text and as HTML.
// That is the HTML, unless the text is only a stub that tells the reader to look at it.
// Senders do write the two apart, so neither is left out if it has a number that the other lacks.
func repeatedBodies(alternatives *enmime.Part) []*enmime.Part {
	plain := versionOf(alternatives, func(body *enmime.Part) bool { return body.ContentType != "text/html" })
	html := versionOf(alternatives, func(body *enmime.Part) bool { return body.ContentType == "text/html" })
	isStub := 3*len(plain.text) < 2*len(html.text)
	switch {
	case !isStub && plain.hasNumbersOf(html):
		return html.bodies
	case html.text != "" && html.hasNumbersOf(plain):
		return plain.bodies
	}
	return nil
}
