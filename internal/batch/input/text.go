package input

import (
	"bytes"
	"errors"
	"io"
	"strings"

	"github.com/wlynxg/chardet/consts"
	"github.com/wlynxg/chardet/probe"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/japanese"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"
	"golang.org/x/text/transform"
)

// Basis is why a text was read as it was.
type Basis int

// The grounds for an encoding.
const (
	Evident   Basis = iota // the text is Unicode, or in the encoding that was named
	Guessed                // it is not Unicode and no encoding was named, so it was read as Windows-1252
	Overruled              // it is UTF-8 beyond ASCII, although another encoding was named
)

// decoding is how one file becomes text.
type decoding struct {
	encoding encoding.Encoding
	basis    Basis
	// failure is the fault of bytes that mean nothing in the encoding; nil if they pass as U+FFFD.
	failure error
}

// choose settles the encoding of a file. A byte-order mark, or being valid UTF-8,
// counts for more than the name, so that a folder may mix old files and new.
func (e Encoding) choose(file *io.SectionReader) (decoding, error) {
	head := make([]byte, 512)
	n, _ := file.ReadAt(head, 0) // an error comes again with the next read
	head = head[:n]
	has := func(prefix string) bool { return bytes.HasPrefix(head, []byte(prefix)) }
	switch {
	case has("%PDF-"):
		return decoding{}, unusable("a PDF, not text; convert it first, for example with pdftotext")
	case has("PK\x03\x04"), has("\xd0\xcf\x11\xe0"):
		return decoding{}, unusable("a binary Office file or archive, not text; save it in another format")
	case has("\x1f\x8b"), has("\x89PNG"), has("\xff\xd8\xff"), has("GIF89a"):
		return decoding{}, unusable("binary data (an image or a compressed file), not text; convert it to text first")
	case has("\xff\xfe\x00\x00"), has("\x00\x00\xfe\xff"):
		return decoding{encoding: utf32.UTF32(utf32.LittleEndian, utf32.UseBOM)}, nil
	case has("\xff\xfe"), has("\xfe\xff"):
		return decoding{encoding: unicode.UTF16(unicode.LittleEndian, unicode.UseBOM)}, nil
	}
	if wide := unmarkedUTF16(head); wide != nil {
		return decoding{encoding: wide, failure: unusable("binary data, or UTF-16 that is damaged; convert it to text first")}, nil
	}
	var seen content
	_, err := io.Copy(&seen, transform.NewReader(io.NewSectionReader(file, 0, file.Size()), encoding.UTF8Validator))
	isUTF8 := err == nil
	switch {
	case !isUTF8 && !errors.Is(err, encoding.ErrInvalidUTF8):
		return decoding{}, unusable("%v", cause(err))
	case !isUTF8 && e.named == nil:
		return decoding{charmap.Windows1252, Guessed,
			unusable("binary, or text that is not UTF-8, UTF-16 or Windows-1252; name its code page with --encoding, or save it as UTF-8")}, nil
	case isUTF8 && (e.named == nil || e.named == unicode.UTF8):
		return decoding{encoding: encoding.Nop}, nil
	case isUTF8 && seen.beyondASCII && !seen.zeros:
		return decoding{encoding: encoding.Nop, basis: Overruled}, nil
	case isUTF8 && !seen.zeros && e.named != japanese.ISO2022JP: // which uses only ASCII's bytes
		return decoding{encoding: encoding.Nop}, nil
	}
	return decoding{encoding: e.named, failure: unusable("binary, or text that is not %s; check --encoding", e.name)}, nil
}

// unmarkedUTF16 returns the encoding of UTF-16 that has no byte-order mark, or nil.
func unmarkedUTF16(head []byte) encoding.Encoding {
	detector := probe.NewUTF1632Probe()
	detector.MinCharsForDetection = 1
	detector.ExpectedRatio = 0.5
	detector.Feed(head)
	switch detector.CharSetName() {
	case consts.UTF16Le:
		return unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM)
	case consts.UTF16Be:
		return unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM)
	}
	return nil
}

// content notes what kinds of byte were written to it.
type content struct{ zeros, beyondASCII bool }

func (c *content) Write(p []byte) (int, error) {
	c.zeros = c.zeros || bytes.IndexByte(p, 0) >= 0
	c.beyondASCII = c.beyondASCII || bytes.ContainsFunc(p, func(r rune) bool { return r > '\x7f' })
	return len(p), nil
}

// text returns r as UTF-8 with LF line ends.
func (d decoding) text(r io.Reader) io.Reader {
	return transform.NewReader(d.encoding.NewDecoder().Reader(r), &lineCleaner{undecodable: d.failure})
}

// ReadText reads a text of up to MaxItem bytes as people save it, and returns
// UTF-8 with LF line ends and no space at the end. Its errors are an item's faults.
func (e Encoding) ReadText(r io.Reader) (string, Basis, error) {
	saved, err := io.ReadAll(io.LimitReader(r, mostSaved(MaxItem)+1))
	if err != nil {
		return "", Evident, unusable("%v", cause(err))
	}
	return e.decode(saved, MaxItem)
}

// mostSaved returns how many bytes a text of this size can have had. A line end in UTF-32 has eight.
func mostSaved(size int) int64 { return 8*int64(size) + 4 }

var errEmpty error = fault{ErrUnusable, "empty"}

// decode is ReadText with another limit than MaxItem.
func (e Encoding) decode(saved []byte, most int) (string, Basis, error) {
	d, err := e.choose(io.NewSectionReader(bytes.NewReader(saved), 0, int64(len(saved))))
	if err != nil {
		return "", Evident, err
	}
	data, err := io.ReadAll(io.LimitReader(d.text(bytes.NewReader(saved)), int64(most)+1))
	switch {
	case bytes.IndexByte(data, 0) >= 0:
		return "", Evident, unusable("binary data, not text; convert it to text first")
	case err != nil:
		return "", Evident, unusable("%v", err)
	case len(data) > most || int64(len(saved)) > mostSaved(most):
		return "", Evident, tooLong("the text", most)
	case len(bytes.TrimSpace(data)) == 0:
		return "", Evident, errEmpty
	}
	return strings.TrimRight(string(data), " \t\n"), d.basis, nil
}
