package config

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/hashicorp/go-multierror"
	"github.com/xrash/smetrics"

	"github.com/agentrun/agentrun/internal/diag"
	"github.com/agentrun/agentrun/internal/redact"
)

const maxErrors = 50

// mistake is the error for a bad value, before its place is known.
func mistake(message, fix string) error { return &diag.Problem{Message: message, Fix: fix} }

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
	e := &diag.Problem{Path: at.path, Message: redact.Printable(redact.Clip(message, 400)), Fix: redact.Printable(redact.Clip(fix, 400))}
	if at.before != nil {
		e.Line = 1 + bytes.Count(at.before, []byte("\n"))
		e.Col = 1 + utf8.RuneCount(at.before[bytes.LastIndexByte(at.before, '\n')+1:])
	}
	l.errs = append(l.errs, e)
}

// reject reports the error that a value of key gave.
func (l *loader) reject(at place, key string, err error) {
	message := err.Error()
	fix := ""
	if problem, ok := errors.AsType[*diag.Problem](err); ok {
		fix = problem.Fix
	}
	if at.before != nil {
		message = key + ": " + message
	}
	l.fail(at, message, fix)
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
func distance(a, b string) int { return smetrics.WagnerFischer(a, b, 1, 1, 1) }

// err returns the mistakes, with each file's in the order of its lines.
func (l *loader) err() error {
	first := map[string]int{}
	for i, e := range slices.Backward(l.errs) {
		first[e.Path] = i
	}
	slices.SortStableFunc(l.errs, func(a, b *diag.Problem) int {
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
