// Package voice is how agentrun speaks to people: errors, warnings and hints on
// stderr, one line each. Nothing that it prints can move the cursor.
package voice

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/hashicorp/go-multierror"

	"github.com/agentrun/agentrun/internal/config"
	"github.com/agentrun/agentrun/internal/redact"
	"github.com/agentrun/agentrun/preflight"
)

// Usage is the exit code of every refusal, failure and usage error of agentrun's.
const Usage = 125

func line(w io.Writer, level, text string) {
	if level != "" {
		level += ": "
	}
	_, _ = io.WriteString(w, "agentrun: "+level+redact.Printable(text)+"\n")
}

// Say tells the user something that is neither a warning nor an error.
func Say(format string, args ...any) { line(os.Stderr, "", fmt.Sprintf(format, args...)) }

// Warn warns.
func Warn(format string, args ...any) { line(os.Stderr, "warning", fmt.Sprintf(format, args...)) }

// Hint says what to do about the line before.
func Hint(format string, args ...any) { line(os.Stderr, "hint", fmt.Sprintf(format, args...)) }

// hinted is an error that knows its fix.
type hinted struct {
	error
	hint string
}

func (h hinted) Unwrap() error { return h.error }

// Errorf returns an error that Fail prints with a hint.
func Errorf(hint, format string, args ...any) error { return hinted{fmt.Errorf(format, args...), hint} }

// Exit is an exit code that has nothing more to say.
type Exit int

func (e Exit) Error() string { return fmt.Sprint("exit status ", int(e)) }

// Fail prints err, which may be many errors or none, and returns the exit code for it.
func Fail(err error) int {
	if err == nil {
		return 0
	}
	if all, ok := errors.AsType[*multierror.Error](err); ok {
		for _, one := range all.Errors {
			Fail(one)
		}
		return Usage
	}
	if code, ok := errors.AsType[Exit](err); ok {
		return int(code)
	}
	if f, ok := errors.AsType[preflight.Finding](err); ok {
		Finding(os.Stderr, f)
		return Usage
	}
	for text := range strings.SplitSeq(err.Error(), "\n") { // as errors.Join parts them
		line(os.Stderr, "error", text)
	}
	if h, ok := errors.AsType[hinted](err); ok && h.hint != "" {
		Hint("%s", h.hint)
	} else if c, ok := errors.AsType[*config.Error](err); ok && c.Fix != "" {
		Hint("%s", c.Fix)
	}
	return Usage
}

// Finding prints one finding of preflight's, with its fix.
func Finding(w io.Writer, f preflight.Finding) {
	line(w, string(f.Level), f.Error())
	if f.Fix != "" {
		line(w, "hint", f.Fix)
	}
}

// Report prints what a launch must show: the errors and warnings, not the notes.
func Report(r preflight.Report) {
	for _, f := range r.Findings {
		if f.Level != preflight.Note {
			Finding(os.Stderr, f)
		}
	}
}

// PlaceOptions follows a report of a launch of the agent with this name. If a hint
// in it names an option of ours without the whole command, it says where that goes.
func PlaceOptions(name string, r preflight.Report) {
	for _, f := range r.Findings {
		if name == "" || f.Level == preflight.Note || strings.Contains(f.Fix, "agentrun --") {
			continue
		}
		for word := range strings.FieldsSeq(f.Fix) {
			flag, _, _ := strings.Cut(strings.TrimRight(word, ",;"), "=")
			if slices.ContainsFunc(config.Keys, func(k config.Key) bool { return "--"+k.Flag() == flag }) {
				Hint("%s is agentrun's option and goes before the name, so with an alias type it in full: agentrun %[1]s ... %s", flag, name)
				return
			}
		}
	}
}
