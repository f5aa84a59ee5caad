package config

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/hashicorp/go-multierror"

	"github.com/agentrun/agentrun/internal/redact"
)

const maxErrors = 50

// Error is one mistake in the configuration. Message and Fix are safe to print.
type Error struct {
	Path      string // a file, a --flag or a variable
	Line, Col int    // from 1; 0 when there is none
	Message   string
	Fix       string
}

func (e *Error) Error() string {
	if e.Line == 0 {
		return redact.Printable(e.Path) + ": " + e.Message
	}
	return fmt.Sprintf("%s:%d:%d: %s", redact.Printable(e.Path), e.Line, e.Col, e.Message)
}

// mistake is a bad value, before its place is known.
type mistake struct{ message, fix string }

func (m mistake) Error() string { return m.message + "; " + m.fix }

// place is where a value was given.
type place struct {
	path   string
	dir    string // what a relative path is relative to
	before []byte // the file's text up to the value; nil outside a file
}

func (l *loader) fail(at place, message, fix string) {
	if len(l.errs) == maxErrors {
		return
	}
	e := &Error{Path: at.path, Message: redact.Printable(redact.Clip(message, 400)), Fix: redact.Printable(redact.Clip(fix, 400))}
	if at.before != nil {
		e.Line = 1 + bytes.Count(at.before, []byte("\n"))
		e.Col = 1 + utf8.RuneCount(at.before[bytes.LastIndexByte(at.before, '\n')+1:])
	}
	l.errs = append(l.errs, e)
}

func (l *loader) reject(at place, key string, err error) {
	m := mistake{message: err.Error()}
	errors.As(err, &m)
	if at.before != nil {
		m.message = key + ": " + m.message
	}
	l.fail(at, m.message, m.fix)
}

func (l *loader) unknown(at place, name, table string, known []string) {
	if len(l.errs) == maxErrors {
		return
	}
	message := fmt.Sprintf("unknown key %q", name)
	if table != "" {
		message += " in [[" + table + "]]"
		if slices.Contains(topLevelNames(), name) {
			l.fail(at, message, "move the line above the file's first [[table]]")
			return
		}
	}
	name = strings.ToLower(name[:min(len(name), 64)])
	nearest := slices.MinFunc(known, func(a, b string) int { return distance(name, a) - distance(name, b) })
	l.fail(at, fmt.Sprintf("%s; the nearest known key is %q", message, nearest), fmt.Sprintf("write %s, or remove it", nearest))
}

// distance is the number of one-byte edits between a and b.
func distance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0]++
		for j := range len(b) {
			if a[i] != b[j] {
				diagonal++
			}
			diagonal, row[j+1] = row[j+1], min(diagonal, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}

// err returns the mistakes, with each file's in the order of its lines.
func (l *loader) err() error {
	first := map[string]int{}
	for i, e := range slices.Backward(l.errs) {
		first[e.Path] = i
	}
	slices.SortStableFunc(l.errs, func(a, b *Error) int {
		if a.Path != b.Path {
			return first[a.Path] - first[b.Path]
		}
		return a.Line - b.Line
	})
	all := &multierror.Error{ErrorFormat: func(errs []error) string { return errors.Join(errs...).Error() }}
	for _, e := range l.errs {
		all.Errors = append(all.Errors, e)
	}
	return all
}
