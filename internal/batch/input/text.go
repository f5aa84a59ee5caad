package input

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/encoding/ianaindex"
	"golang.org/x/text/encoding/japanese"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"
	"golang.org/x/text/transform"

	"github.com/agentrun/agentrun/internal/disk"
)

// Encoding is what the user has named for text that is not UTF-8 and has no
// byte-order mark. With the zero Encoding, such text is refused.
type Encoding struct {
	name  string
	named encoding.Encoding
}

// ParseEncoding takes a name that browsers know, or one that IANA lists.
func ParseEncoding(name string) (Encoding, error) {
	named, err := htmlindex.Get(name)
	if err != nil {
		named, _ = ianaindex.IANA.Encoding(name) // which has the code pages of DOS
	}
	if named == nil {
		return Encoding{}, fmt.Errorf("--encoding %.100s: no such encoding; use a name such as windows-1252, iso-8859-2, shift_jis, gbk or utf-16le", name)
	}
	return Encoding{name, named}, nil
}

var declaredCharset = regexp.MustCompile(`(?i)(?:^\s*<\?xml[^>]*\bencoding|<meta\b[^>]*\bcharset)\s*=\s*["']?([\w.:-]+)`)

// asDeclared returns the encoding that HTML or XML names for itself, or else e. A text in UTF-8 or UTF-16 shows that by its bytes.
func (e Encoding) asDeclared(data []byte) Encoding {
	start := bytes.TrimSpace(data[:min(len(data), 8<<10)])
	if !bytes.HasPrefix(start, []byte("<")) {
		return e
	}
	match := declaredCharset.FindSubmatch(start)
	if match == nil || bytes.HasPrefix(bytes.ToLower(match[1]), []byte("utf")) {
		return e
	}
	if declared, err := ParseEncoding(string(match[1])); err == nil {
		return declared
	}
	return e
}

// The faults of a file that is not usable as text. Each is an [ErrUnusable].
var (
	errEmpty    error = fault{ErrUnusable, "empty"}
	errEncoding error = fault{ErrUnusable, "text in an encoding that was not named"}
	errBinary   error = fault{ErrUnusable, "binary data, or UTF-16 with no byte-order mark; convert it to text first, or name its encoding with --encoding"}
)

// decoding is how one file becomes text.
type decoding struct {
	encoding encoding.Encoding
	// failure is the fault of bytes that mean nothing in the encoding; nil if they pass as U+FFFD.
	failure error
}

// choose applies the rule that a file has a byte-order mark, or is UTF-8, or is in the
// named encoding. The name comes last, so that a folder may mix old files and new.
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
	_, err := io.Copy(io.Discard, transform.NewReader(file, encoding.UTF8Validator))
	isUTF8 := err == nil
	if !isUTF8 && !errors.Is(err, encoding.ErrInvalidUTF8) {
		return decoding{}, unusable("%v", disk.Reason(err))
	}
	// Two encodings make files that are valid as UTF-8 too: UTF-16, with its zeros, and ISO-2022-JP, which uses only ASCII.
	hasZeros := bytes.ContainsRune(head, 0)
	if isUTF8 && e.named == japanese.ISO2022JP {
		_, err := io.Copy(io.Discard, decoding{e.named, errEncoding}.text(io.NewSectionReader(file, 0, file.Size())))
		isUTF8 = err != nil
	}
	switch {
	case isUTF8 && !hasZeros:
		return decoding{encoding: encoding.Nop}, nil
	case has("\ufeff") && !hasZeros:
		return decoding{}, fault{errEncoding, "marked as UTF-8, but has bytes that are not, which --encoding cannot mend; save it anew as UTF-8"}
	case e.named != nil:
		return decoding{e.named, fault{errEncoding, "neither UTF-8 nor " + e.name + "; check --encoding"}}, nil
	case hasZeros:
		return decoding{}, errBinary
	}
	return decoding{}, fault{errEncoding, "not UTF-8; name its encoding with --encoding, such as windows-1252 or shift_jis, or save it as UTF-8"}
}

// text returns r as UTF-8 with LF line ends.
func (d decoding) text(r io.Reader) io.Reader {
	return transform.NewReader(d.encoding.NewDecoder().Reader(r), &lineCleaner{undecodable: d.failure})
}

// ReadText reads a text of up to MaxItem bytes as people save it, and returns
// UTF-8 with LF line ends and no space at the end. Its errors are an item's faults.
func (e Encoding) ReadText(r io.Reader) (string, error) {
	const mostSaved = 8*MaxItem + 4 // a line end in UTF-32 has eight bytes
	saved, err := io.ReadAll(io.LimitReader(r, mostSaved+1))
	switch {
	case err != nil:
		return "", unusable("%v", disk.Reason(err))
	case len(saved) > mostSaved:
		return "", tooLong("the text", MaxItem)
	}
	return e.decode(saved, MaxItem)
}

// decode is ReadText with another limit than MaxItem.
func (e Encoding) decode(saved []byte, most int) (string, error) {
	d, err := e.choose(io.NewSectionReader(bytes.NewReader(saved), 0, int64(len(saved))))
	if err != nil {
		return "", err
	}
	data, err := io.ReadAll(io.LimitReader(d.text(bytes.NewReader(saved)), int64(most)+1))
	switch {
	case bytes.ContainsRune(data, 0):
		return "", errBinary
	case err != nil:
		return "", err
	case len(data) > most:
		return "", tooLong("the text", most)
	case len(bytes.TrimSpace(data)) == 0:
		return "", errEmpty
	}
	return strings.TrimRight(string(data), " \t\n"), nil
}

// lineCleaner turns the CRLF and CR of UTF-8 text into LF. It drops a byte-order
// mark or DOS end mark that starts a line, which is also where cat leaves them.
type lineCleaner struct {
	transform.NopResetter
	// undecodable, if set, is the error at a U+FFFD, which a decoder writes for bytes that it does not know.
	undecodable      error
	afterCR, midLine bool
}

func (c *lineCleaner) Transform(dst, src []byte, atEOF bool) (nDst, nSrc int, err error) {
	for nSrc < len(src) {
		// Printable ASCII, which is most of any text, needs no look at each character.
		plain := src[nSrc:min(len(src), nSrc+len(dst)-nDst)]
		n := 0
		for n < len(plain) && plain[n]-' ' < utf8.RuneSelf-' ' {
			n++
		}
		if n > 0 {
			nDst += copy(dst[nDst:], plain[:n])
			nSrc += n
			c.afterCR = false
			c.midLine = true
			continue
		}
		if len(dst)-nDst < utf8.UTFMax {
			return nDst, nSrc, transform.ErrShortDst
		}
		if !atEOF && !utf8.FullRune(src[nSrc:]) {
			return nDst, nSrc, transform.ErrShortSrc
		}
		r, size := utf8.DecodeRune(src[nSrc:])
		if r == utf8.RuneError && c.undecodable != nil {
			return nDst, nSrc, c.undecodable
		}
		nSrc += size
		endsCRLF := r == '\n' && c.afterCR
		isLeadingMark := !c.midLine && (r == '\ufeff' || r == '\x1a')
		c.afterCR = r == '\r'
		if endsCRLF || isLeadingMark {
			continue
		}
		if r == '\r' {
			r = '\n'
		}
		c.midLine = r != '\n'
		nDst += utf8.EncodeRune(dst[nDst:], r)
	}
	return nDst, nSrc, nil
}
