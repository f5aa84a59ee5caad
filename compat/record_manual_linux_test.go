//go:build record

package compat

import (
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// recordExamples keeps the Go examples of the public packages. Those of launcher/hook are examples/launcher-hook.go.txt.
func recordExamples(t *testing.T, folder string) {
	for name, text := range readTree(t, *releaseSource) {
		if filepath.Base(name) == "example_test.go" && !strings.Contains(name, "internal/") {
			writeFile(t, filepath.Join(folder, "examples", strings.ReplaceAll(filepath.Dir(name), "/", "-")+".go.txt"), text)
		}
	}
}

// manual is the text of a release's README and of its pages for users, with continued lines joined.
type manual string

func readManual(t *testing.T) manual {
	text := readFile(t, filepath.Join(*releaseSource, "README.md"))
	for _, page := range glob(t, filepath.Join(*releaseSource, "docs", "*.md")) {
		if filepath.Base(page) != "architecture.md" {
			text += readFile(t, page)
		}
	}
	return manual(strings.ReplaceAll(text, "\\\n", " "))
}

// shows reports whether the manual has these words in this order, in one line or one piece of code within a line.
func (m manual) shows(words ...string) bool {
	const between = "( [^`\n]*)? "
	var quoted []string
	for _, word := range words {
		quoted = append(quoted, regexp.QuoteMeta(word))
	}
	return regexp.MustCompile(`[^\w-]` + strings.Join(quoted, between) + `[^\w-]`).MatchString(string(m))
}
