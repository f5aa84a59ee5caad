// Package voice is how agentrun speaks to people: errors, warnings and hints on
// stderr, one line each. Nothing that it prints can move the cursor.
package voice

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/hashicorp/go-multierror"

	"github.com/agentrun/agentrun/internal/diag"
	"github.com/agentrun/agentrun/internal/redact"
)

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

// Fail prints err, which may be many errors or none, and returns the exit code for it.
func Fail(err error) int {
	if err == nil {
		return 0
	}
	if all, ok := errors.AsType[*multierror.Error](err); ok {
		for _, one := range all.Errors {
			Fail(one)
		}
		return diag.ExitRefused
	}
	if code, ok := errors.AsType[diag.Exit](err); ok {
		return int(code)
	}
	for text := range strings.SplitSeq(err.Error(), "\n") { // as errors.Join parts them
		line(os.Stderr, "error", text)
	}
	problem, ok := errors.AsType[*diag.Problem](err)
	if !ok {
		return diag.ExitRefused
	}
	if problem.Fix != "" {
		Hint("%s", problem.Fix)
	}
	return cmp.Or(problem.Code, diag.ExitRefused)
}

// Tell prints a message at its level, and then its fix if it has one.
func Tell(level diag.Level, message, fix string) {
	line(os.Stderr, string(level), message)
	if fix != "" {
		Hint("%s", fix)
	}
}

// Confirm puts a question to the person at the terminal, and reports whether they said yes.
func Confirm(question string) bool {
	_, _ = io.WriteString(os.Stderr, question+" [y/N] ")
	// One unbuffered read takes one line, and leaves what was typed ahead to the agent.
	answer := make([]byte, 256)
	n, _ := os.Stdin.Read(answer)
	word := strings.ToLower(strings.TrimSpace(string(answer[:n])))
	return word == "y" || word == "yes"
}
