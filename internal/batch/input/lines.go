package input

import (
	"unicode/utf8"

	"golang.org/x/text/transform"
)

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
