package schema

import (
	"regexp"
	"strings"
	"time"

	"github.com/dlclark/regexp2/v2"
)

// maxMatching is how long the patterns of a schema may backtrack over one answer.
const maxMatching = 2 * time.Second

// matcher reports whether a pattern matches within text. Its error means that time ran out.
type matcher func(text string) (bool, error)

// compilePattern prefers Go's engine, which takes time in proportion to the text.
// What that lacks, such as look-around, goes to one that backtracks: in
// JavaScript's dialect, or else in one that is near to Python's.
func compilePattern(pattern string) (matcher, error) {
	if linear, err := regexp.Compile(respellEscapes(pattern)); err == nil {
		return func(text string) (bool, error) { return linear.MatchString(text), nil }, nil
	}
	dialects := []regexp2.RegexOptions{regexp2.ECMAScript | regexp2.Unicode, regexp2.RE2, regexp2.ECMAScript}
	if strings.Contains(pattern, `\A`) || strings.Contains(pattern, `\Z`) || strings.Contains(pattern, `\z`) {
		dialects = dialects[1:] // JavaScript has no such anchors
	}
	var err error
	for _, dialect := range dialects {
		var backtracking *regexp2.Regexp
		backtracking, err = regexp2.Compile(pattern, dialect)
		if err == nil {
			backtracking.MatchTimeout = maxMatching
			return backtracking.MatchString, nil
		}
	}
	return nil, err
}

var escapes = regexp.MustCompile(`\\u[0-9a-fA-F]{4}|\\.`)

// respellEscapes turns the \uXXXX of JavaScript into Go's \x{XXXX}.
func respellEscapes(pattern string) string {
	return escapes.ReplaceAllStringFunc(pattern, func(escape string) string {
		if len(escape) == 6 && escape[1] == 'u' {
			return `\x{` + escape[2:] + `}`
		}
		return escape
	})
}

// The pieces of the patterns for dates and times.
const (
	leapYear = `(\d\d(0[48]|[2468][048]|[13579][26])|([02468][048]|[13579][26])00)`
	date     = `(\d{4}-((0[1-9]|1[0-2])-(0[1-9]|1\d|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)|` + leapYear + `-02-29)`
	clock    = `([01]\d|2[0-3]):[0-5]\d:([0-5]\d|60)(\.\d+)?([Zz]|[+-]([01]\d|2[0-3]):[0-5]\d)?`
)

// anyFormat is a format that every value has. [Compile] puts it beside each reference, where
// it counts the steps of a validation: a format is the one callback that the library always calls first.
const anyFormat = "any"

// formats has the pattern of each format that is checked. The library's own would refuse a time with no zone.
var formats = map[string]string{
	"date":      "^" + date + "$",
	"time":      "^" + clock + "$",
	"date-time": "^" + date + "[Tt ]" + clock + "$",
	"email":     `^[^@\s]+@[^@\s]+$`,
	"uuid":      `^[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}$`,
	anyFormat:   "",
}
