package schema

import (
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/dlclark/regexp2/v2"
	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/agentrun/agentrun/internal/batch/jsontree"
)

// maxDepth is the most levels of arrays and objects. The library's faults take memory by the square of that.
const maxDepth = 1000

var errTooLarge = errors.New("is too large or too deep to check under this schema")

// budget is what is left of the work that the library may do on one answer. It has no bounds of its own.
type budget struct {
	steps    int           // references to follow, which nested unions can make exponential
	digits   int64         // of numbers that are long when written out, such as 1e999999, which the library does
	matching time.Duration // for patterns that backtrack
	// exceeded is set once a bound is reached. Every pattern and reference then fails at once.
	exceeded error
}

func budgetFor(text []byte) budget {
	return budget{steps: 200_000 + 4*len(text), digits: 1_000_000, matching: maxMatching}
}

// forLibrary returns a value as the maps and slices that the library takes.
func (b *budget) forLibrary(value *jsontree.Value, depth int) (_ any, err error) {
	switch value.Kind {
	case jsontree.Null:
		return nil, nil
	case jsontree.Boolean:
		return value.IsBool(true), nil
	case jsontree.String:
		return value.Text, nil
	case jsontree.Number:
		return json.Number(value.Text), b.spendDigits(value.Text)
	}
	if depth == maxDepth {
		return nil, errTooLarge
	}
	items := make([]any, len(value.Items))
	for i, item := range value.Items {
		items[i], err = b.forLibrary(item, depth+1)
		if err != nil {
			return nil, err
		}
	}
	if value.Kind == jsontree.Array {
		return items, nil
	}
	fields := make(map[string]any, len(items))
	for i, key := range value.Keys {
		fields[key] = items[i]
	}
	return fields, nil
}

func (b *budget) spendDigits(number string) error {
	const free = 400 // more than any float64 has
	digits := int64(len(number))
	if at := strings.IndexAny(number, "eE"); at >= 0 {
		exponent, _ := strconv.ParseInt(number[at+1:], 10, 32) // the nearest, if it is out of range
		digits = int64(at) + max(exponent, -exponent)
	}
	if digits > free {
		b.digits -= digits
	}
	if b.digits < 0 {
		return errTooLarge
	}
	return nil
}

// format returns the library's check for one of [formats]. Each use of it is a step.
func (b *budget) format(name string) *jsonschema.Format {
	shape := regexp.MustCompile(formats[name])
	errShape := errors.New("not " + name)
	return &jsonschema.Format{Name: name, Validate: func(value any) error {
		b.steps--
		if b.steps < 0 && b.exceeded == nil {
			b.exceeded = errTooLarge
		}
		if text, ok := value.(string); ok && !shape.MatchString(text) {
			return errShape
		}
		return b.exceeded
	}}
}

// timedPattern is a pattern that spends the time of a budget.
type timedPattern struct {
	source string
	match  matcher
	budget *budget
}

func (b *budget) pattern(source string) (jsonschema.Regexp, error) {
	match, err := compilePattern(source)
	return &timedPattern{source, match, b}, err
}

func (p *timedPattern) String() string { return p.source }

func (p *timedPattern) MatchString(text string) bool {
	if p.budget.exceeded != nil {
		return false
	}
	// A quick match is free, so that a long answer is not taken for a slow one.
	const free = 100 * time.Millisecond
	start := time.Now()
	matched, err := p.match(text)
	p.budget.matching -= max(0, time.Since(start)-free)
	if err != nil || p.budget.matching < 0 {
		p.budget.exceeded = fmt.Errorf("%.80q takes too long to match against the pattern %.300s", text, p.source)
	}
	return matched
}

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
