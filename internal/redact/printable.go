package redact

import (
	"fmt"
	"strconv"
	"strings"
	"unicode/utf8"
)

// Clip shortens s to at most limit bytes by cutting out its middle, on
// character boundaries: the kill in a long script is as likely to be at its
// end. Mask secrets first, since half a secret is not recognised.
func Clip(s string, limit int) string {
	if len(s) <= limit {
		return s
	}
	const gap = " […] "
	room := limit - len(gap)
	if room < 0 {
		return ""
	}
	head := room - room/2
	tail := len(s) - room/2
	for head > 0 && !utf8.RuneStart(s[head]) {
		head--
	}
	for tail < len(s) && !utf8.RuneStart(s[tail]) {
		tail++
	}
	return s[:head] + gap + s[tail:]
}

// Printable returns s as one line that is safe to show on a terminal: control
// characters, invisible ones and invalid bytes are spelled out as escapes.
func Printable(s string) string {
	var b strings.Builder
	for len(s) > 0 {
		r, n := utf8.DecodeRuneInString(s)
		switch {
		case r == utf8.RuneError && n == 1:
			fmt.Fprintf(&b, `\x%02x`, s[0])
		case strconv.IsGraphic(r):
			b.WriteString(s[:n])
		default:
			b.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
		s = s[n:]
	}
	return b.String()
}
