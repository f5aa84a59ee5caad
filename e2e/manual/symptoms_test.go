package manual

import (
	"io/fs"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/agentrun/agentrun/internal/testbed"
)

var (
	firstCell = regexp.MustCompile(`(?m)^\| ([^|]*) \|`)
	codeSpan  = regexp.MustCompile("`([^`]*)`")
)

// A reader searches the page for the words on their screen, so it must follow a message that is reworded.
func TestSymptomsQuoteTheProductsWords(t *testing.T) {
	source := productSource(t)
	cells := firstCell.FindAllStringSubmatch(proseOf(t, "docs/symptoms.md"), -1)
	if len(cells) == 0 {
		t.Fatal("the page has no symptoms")
	}
	for _, cell := range cells {
		for _, span := range codeSpan.FindAllStringSubmatch(cell[1], -1) {
			for piece := range strings.SplitSeq(span[1], "…") {
				if !strings.Contains(source, strings.TrimSpace(piece)) {
					t.Errorf("the page quotes %q, but the source does not have %q", span[1], piece)
				}
			}
		}
	}
}

// productSource returns the text of the Go files that make agentrun's messages.
func productSource(t *testing.T) string {
	t.Helper()
	var source strings.Builder
	collect := func(name string, _ fs.DirEntry, err error) error {
		if strings.HasSuffix(name, ".go") && !strings.HasSuffix(name, "_test.go") {
			source.WriteString(readPage(t, name))
		}
		return err
	}
	for _, folder := range []string{"envwhitelist", "internal", "preflight", "procwatch"} {
		if err := fs.WalkDir(os.DirFS(testbed.Root()), folder, collect); err != nil {
			t.Fatal(err)
		}
	}
	return source.String()
}
