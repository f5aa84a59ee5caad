package results

import (
	"bytes"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"
)

// steers reports whether a terminal would act on r, or reorder the text round it.
func steers(r rune) bool {
	isControl := unicode.IsControl(r) && r != '\n' && r != '\t'
	overridesDirection := '\u202a' <= r && r <= '\u202e'
	isolatesDirection := '\u2066' <= r && r <= '\u2069'
	return isControl || overridesDirection || isolatesDirection
}

// PrintableJSON escapes what could steer a terminal in compact JSON, whose value stays
// the same. JSON itself lets the controls from U+007F on, and bytes that are not UTF-8, pass.
func PrintableJSON(data []byte) []byte {
	if utf8.Valid(data) && !bytes.ContainsFunc(data, steers) {
		return data
	}
	var out []byte
	for _, r := range string(data) {
		if steers(r) {
			out = fmt.Appendf(out, `\u%04x`, r)
		} else {
			out = utf8.AppendRune(out, r)
		}
	}
	return out
}

// spellControls writes what could steer a terminal as JSON would. Line ends and tabs stay.
func spellControls(text string) string {
	if !strings.ContainsFunc(text, steers) {
		return text
	}
	lines := strings.Split(text, "\r\n")
	for i, line := range lines {
		lines[i] = string(PrintableJSON([]byte(line)))
	}
	return strings.Join(lines, "\r\n")
}
