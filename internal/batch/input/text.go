package input

import (
	"bufio"
	"bytes"
	"io"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"
	"golang.org/x/text/transform"
)

// ReadText reads a text of up to MaxItem bytes as people save it, and returns
// UTF-8 with LF line ends and no space at the end. Its errors are an item's faults.
func ReadText(r io.Reader) (string, error) {
	decoded, err := decode(r)
	if err != nil {
		return "", err
	}
	data, err := io.ReadAll(io.LimitReader(decoded, MaxItem+1))
	switch {
	case bytes.IndexByte(data, 0) >= 0:
		return "", unusable("binary data, not text; convert it to text first")
	case err != nil:
		return "", unusable("%v", err)
	case len(data) > MaxItem:
		return "", tooLong("the text")
	case len(bytes.TrimSpace(data)) == 0:
		return "", unusable("empty")
	}
	return strings.TrimRight(string(data), " \t\n"), nil
}

// decode returns r as UTF-8 with LF line ends and no byte-order mark.
func decode(r io.Reader) (io.Reader, error) {
	b := bufio.NewReader(r)
	head, _ := b.Peek(512) // a read error comes again with the first Read
	has := func(prefix string) bool { return bytes.HasPrefix(head, []byte(prefix)) }
	r = b
	switch even, odd := zeros(head); {
	case has("%PDF-"):
		return nil, unusable("a PDF, not text; convert it first, for example with pdftotext")
	case has("PK\x03\x04"), has("\xd0\xcf\x11\xe0"):
		return nil, unusable("a binary Office file or archive, not text; save it as text or CSV")
	case has("\x1f\x8b"), has("\x89PNG"), has("\xff\xd8\xff"), has("GIF89a"):
		return nil, unusable("binary data (an image or a compressed file), not text; convert it to text first")
	case has("\xff\xfe\x00\x00"), has("\x00\x00\xfe\xff"):
		r = utf32.UTF32(utf32.LittleEndian, utf32.UseBOM).NewDecoder().Reader(b)
	case has("\xff\xfe"), has("\xfe\xff"), odd*4 > len(head) && even*10 < odd:
		r = unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewDecoder().Reader(b)
	case even*4 > len(head) && odd*10 < even:
		r = unicode.UTF16(unicode.BigEndian, unicode.UseBOM).NewDecoder().Reader(b)
	}
	return transform.NewReader(r, &cleaner{}), nil
}

// zeros counts the zero bytes at even and at odd offsets. Latin text in UTF-16
// has many on one side only.
func zeros(data []byte) (even, odd int) {
	for i, c := range data {
		if c == 0 && i%2 == 0 {
			even++
		} else if c == 0 {
			odd++
		}
	}
	return even, odd
}

// cleaner reads each byte that is not UTF-8 as Windows-1252, which also suits
// a file that was put together from both, and turns CRLF and CR into LF. It
// drops a byte-order mark or DOS end mark that starts a line, as cat leaves them.
type cleaner struct {
	transform.NopResetter
	afterCR, midLine bool
	legacy           int // bytes in a row that were not UTF-8
}

// maxLegacyRun is more accented letters in a row than western words have.
// Cyrillic, Greek and Asian code pages pass it at once.
const maxLegacyRun = 4

func (c *cleaner) Transform(dst, src []byte, atEOF bool) (nDst, nSrc int, err error) {
	for nSrc < len(src) {
		// Printable ASCII, which is most of any text, needs no look at each character.
		plain := src[nSrc:min(len(src), nSrc+len(dst)-nDst)]
		n := 0
		for n < len(plain) && plain[n]-' ' < utf8.RuneSelf-' ' {
			n++
		}
		if n > 0 {
			nSrc, nDst = nSrc+n, nDst+copy(dst[nDst:], plain[:n])
			c.legacy, c.afterCR, c.midLine = 0, false, true
			continue
		}
		if len(dst)-nDst < utf8.UTFMax {
			return nDst, nSrc, transform.ErrShortDst
		}
		r, size, legacy := rune(src[nSrc]), 1, 0
		if r >= utf8.RuneSelf {
			if !atEOF && !utf8.FullRune(src[nSrc:]) {
				return nDst, nSrc, transform.ErrShortSrc
			}
			r, size = utf8.DecodeRune(src[nSrc:])
			if size == 1 {
				r, legacy = charmap.Windows1252.DecodeByte(src[nSrc]), c.legacy
				if src[nSrc] >= 0xc0 {
					legacy++
				}
				if r == utf8.RuneError || legacy > maxLegacyRun {
					return nDst, nSrc, unusable("binary, or text that is not UTF-8, UTF-16 or Windows-1252; save it as UTF-8")
				}
			}
		}
		nSrc += size
		skip := r == '\n' && c.afterCR || !c.midLine && (r == '\ufeff' || r == '\x1a')
		c.legacy, c.afterCR = legacy, r == '\r'
		if skip {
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
