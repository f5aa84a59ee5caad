package ci

import (
	"html"
	"regexp"
	"strings"
	"sync"
	"unicode"
	"unicode/utf8"
)

const tag = "untrusted_ci_output"

// A sequence that is never finished ends with its line, so it cannot hide the rest.
var escapes = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?:\x1b\[|\x{9b})[0-?]*[ -/]*[@-~]?` + // colours and cursor
		`|(?:\x1b[\]PX^_]|[\x{90}\x{98}\x{9d}-\x{9f}])[^\x07\x1b\x{9c}\n]*` + // titles and links
		`|\x1b[ -/]*[0-~]`)
})

var tagStart = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?i)<([\s\pZ\\/]*` + tag + `)`)
})

// clean makes output plain text that cannot open or close the wrapper. The tags
// are looked for last, since each removal may bring one together.
func clean(raw string) string {
	if strings.Contains(raw, "\x1b") || strings.Contains(raw, "\xc2") {
		raw = escapes().ReplaceAllString(raw, "")
	}
	text := strings.ReplaceAll(raw, "\r\n", "\n")
	text = strings.Map(func(r rune) rune {
		switch {
		case r == '\n', r == '\r', r == '\u2028', r == '\u2029':
			return '\n'
		case r == '\t', ' ' <= r && r <= '~':
			return r
		case unicode.In(r, unicode.Cc, unicode.Cf):
			return -1
		}
		return r
	}, text)
	return tagStart().ReplaceAllString(text, "&lt;$1")
}

// line is clean for a short text that must stay on one line.
func line(text string) string {
	const most = 400
	text = clean(strings.Join(strings.Fields(text), " "))
	if len(text) > most {
		return text[:boundary(text, most)] + "…"
	}
	return text
}

// label is line for a text from the project's file, fit for an attribute too.
func label(text string) string { return html.EscapeString(line(text)) }

// boundary moves i back to the start of a character.
func boundary(text string, i int) int {
	for back := 0; back < utf8.UTFMax && i-back >= 0; back++ {
		if i-back == len(text) || utf8.RuneStart(text[i-back]) {
			return i - back
		}
	}
	return i
}

// cost is the size of clean text inside a JSON string, which is how the agents
// hand it to the model.
func cost(text string) int {
	n := len(text)
	for _, escaped := range []string{"\n", "\t", `"`, `\`} {
		n += strings.Count(text, escaped)
	}
	return n
}
