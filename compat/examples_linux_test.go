package compat

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// A recorded example is a whole program. If it stated its output, that follows
// this heading as a comment.
const outputHeading = "\n// Output:\n"

// checkExample compiles one of a release's Go examples against this tree and, if it
// stated its output, runs it. Each line must come again, in order; others may come between.
func checkExample(t *testing.T, file string) []string {
	b := plainBed(t)
	text := readFile(t, file)
	program := filepath.Join(b.Bin, "example")
	if err := build(program, b.Write("main.go", text)); err != nil {
		return []string{fmt.Sprintf("the example does not compile: %v", err)}
	}
	_, output, isRun := strings.Cut(text, outputHeading)
	if !isRun {
		return nil
	}
	result := b.Run(program)
	if result.Code != 0 {
		return []string{fmt.Sprintf("the example fails: %v", result)}
	}
	rest := slices.Collect(strings.Lines(result.Stdout))
	for comment := range strings.Lines(output) {
		line := strings.TrimPrefix(comment, "// ")
		at := slices.Index(rest, line)
		if at < 0 {
			return []string{fmt.Sprintf("the example no longer prints %q: %v", line, result)}
		}
		rest = rest[at+1:]
	}
	return nil
}
