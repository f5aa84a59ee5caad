package document

import (
	"bufio"
	"bytes"
	"maps"
	"mime"
	"net/http"
	"net/textproto"
	"slices"
	"strings"
)

// Format is what a file's content shows it to be.
type Format int

// The formats.
const (
	Unknown Format = iota // plain text, or something for a converter
	PDF
	Image  // PNG, JPEG, WebP, GIF, BMP or TIFF
	Office // a container of the kind that Office saves; only the parser can tell what it holds
	Mail   // one message
	Mailbox
	Gzip
)

// HeadSize is how much of a file's start [FormatOf] looks at. It has room for a message's header.
const HeadSize = 256 << 10

// The first bytes of the two containers of Office: a ZIP archive, and the older compound file.
const (
	ZipMark      = "PK\x03\x04"
	CompoundMark = "\xd0\xcf\x11\xe0"
)

// FormatOf tells a file's format by its start.
func FormatOf(data []byte) Format {
	head := data[:min(len(data), HeadSize)]
	starts := func(mark string) bool { return bytes.HasPrefix(head, []byte(mark)) }
	switch {
	case starts("\x1f\x8b"):
		return Gzip
	case starts(ZipMark), starts(CompoundMark):
		return Office
	case starts("II*\x00"), starts("MM\x00*"), slices.Contains([]string{"image/png", "image/jpeg", "image/webp"}, http.DetectContentType(head)):
		return Image
	case (starts("GIF87a") || starts("GIF89a")) && bytes.IndexByte(head, 0) >= 0: // a text could start with those letters
		return Image
	case starts("BM") && len(head) > 18 && string(head[15:18]) == "\x00\x00\x00":
		return Image
	case startsMessage(WithoutMark(head)):
		return Mailbox
	case isEncoded(mailHeader(WithoutMark(head))):
		return Mail
	case PDFStart(head) >= 0:
		return PDF
	}
	return Unknown
}

// WithoutMark returns data without a UTF-8 byte-order mark and empty lines at its start.
func WithoutMark(data []byte) []byte {
	return bytes.TrimLeft(bytes.TrimPrefix(data, []byte("\ufeff")), "\r\n")
}

// PDFStart returns where the PDF in data starts, or -1. Viewers allow a kilobyte
// of anything before it, and downloads do leave things there.
func PDFStart(data []byte) int {
	at := bytes.Index(data[:min(len(data), 1024)], []byte("%PDF-"))
	if at <= 0 {
		return at
	}
	startsLine := len(WithoutMark(data[:at])) == 0 || strings.ContainsRune("\r\n", rune(data[at-1]))
	if startsLine && bytes.Contains(data[:min(len(data), HeadSize)], []byte("endobj")) {
		return at
	}
	return -1
}

// mailHeader returns the header of the message with which data starts, or nil if it starts with none.
func mailHeader(data []byte) textproto.MIMEHeader {
	fields := textproto.NewReader(bufio.NewReader(bytes.NewReader(data)))
	header, err := fields.ReadMIMEHeader()
	// Mail programs read on after a malformed line, and the fields that name an encoding may follow it.
	const mostMalformed = 5
	for malformed := 0; err != nil && len(header) > 0 && malformed < mostMalformed; malformed++ {
		var more textproto.MIMEHeader
		more, err = fields.ReadMIMEHeader()
		maps.Copy(header, more)
	}
	known := 0
	for name := range strings.FieldsSeq("From To Date Subject Message-Id Received Return-Path Delivered-To Mime-Version") {
		if header[name] != nil {
			known++
		}
	}
	if known < 2 {
		return nil
	}
	return header
}

// isEncoded reports whether a message has anything to decode. One that has not is plain text.
func isEncoded(header textproto.MIMEHeader) bool {
	plain := func(value string, choices ...string) bool {
		return value == "" || slices.Contains(choices, strings.ToLower(value))
	}
	kind, parameters, _ := mime.ParseMediaType(header.Get("Content-Type"))
	switch {
	case kind != "text/plain" && header.Get("Content-Type") != "":
		return true
	case IsFlowed(header.Get("Content-Type")):
		return true
	case !plain(parameters["charset"], "us-ascii", "utf-8"), !plain(header.Get("Content-Transfer-Encoding"), "7bit", "8bit"):
		return true
	}
	return slices.ContainsFunc([]string{"From", "To", "Cc", "Subject"}, func(name string) bool { return strings.Contains(header.Get(name), "=?") })
}

// IsFlowed reports whether a text of this content type has lines that its sender has broken anywhere, also within a word or a number.
func IsFlowed(contentType string) bool {
	_, parameters, _ := mime.ParseMediaType(contentType)
	return strings.EqualFold(parameters["format"], "flowed") && strings.EqualFold(parameters["delsp"], "yes")
}

// IsFlowedMail reports whether data is a message that is one such text.
func IsFlowedMail(data []byte) bool {
	return IsFlowed(mailHeader(WithoutMark(data)).Get("Content-Type"))
}

// IsMarkup reports whether a text is HTML, XML, RTF or PostScript.
func IsMarkup(text string) bool {
	kind, _, _ := strings.Cut(http.DetectContentType([]byte(text[:min(len(text), 512)])), ";")
	return slices.Contains([]string{"text/html", "text/xml", "application/postscript"}, kind) || strings.HasPrefix(text, `{\rtf`)
}

// IsOffice reports whether a container of the format [Office] looks like a .docx or an .xlsx,
// plain or encrypted. It goes by the names of members, which both containers store uncompressed.
func IsOffice(data []byte) bool {
	if bytes.HasPrefix(data, []byte(CompoundMark)) {
		return bytes.Contains(data, []byte("E\x00n\x00c\x00r\x00y\x00p\x00t\x00e\x00d\x00P\x00a\x00c\x00k\x00a\x00g\x00e"))
	}
	return bytes.Contains(data, []byte("word/document")) || bytes.Contains(data, []byte("xl/workbook.xml"))
}
