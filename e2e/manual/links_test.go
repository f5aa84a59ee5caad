package manual

import (
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/agentrun/agentrun/internal/testbed"
)

var (
	fencedBlock = regexp.MustCompile("(?ms)^ *```.*?^ *```")
	link        = regexp.MustCompile(`\]\(([^)\s]+)\)`)
	heading     = regexp.MustCompile(`(?m)^#+ (.*)$`)
	// notInAnchor matches what GitHub drops from a heading to make its anchor.
	notInAnchor = regexp.MustCompile(`[^\pL\pN _-]`)
)

func TestLinksResolve(t *testing.T) {
	root := os.DirFS(testbed.Root())
	for _, page := range append(docsPages(t), "README.md") {
		for _, target := range linksIn(t, page) {
			file, anchor, _ := strings.Cut(target, "#")
			linked := page
			if file != "" {
				linked = path.Join(path.Dir(page), file)
			}
			if _, err := fs.Stat(root, linked); err != nil {
				t.Errorf("%s links to %s: %v", page, target, err)
				continue
			}
			if anchor != "" && !slices.Contains(anchorsIn(t, linked), anchor) {
				t.Errorf("%s links to %s, but %s has no such heading", page, target, linked)
			}
		}
	}
}

func TestTheReadmeLinksToEveryPage(t *testing.T) {
	links := linksIn(t, "README.md")
	for _, page := range docsPages(t) {
		if !slices.Contains(links, page) {
			t.Errorf("the README has no link to %s", page)
		}
	}
}

func docsPages(t *testing.T) []string {
	t.Helper()
	pages, err := fs.Glob(os.DirFS(testbed.Root()), "docs/*.md")
	if err != nil || len(pages) == 0 {
		t.Fatalf("%d pages: %v", len(pages), err)
	}
	return pages
}

// proseOf returns a page without its blocks of code.
func proseOf(t *testing.T, page string) string {
	t.Helper()
	return fencedBlock.ReplaceAllString(readPage(t, page), "")
}

// linksIn returns the targets of a page's relative links.
func linksIn(t *testing.T, page string) []string {
	t.Helper()
	var targets []string
	for _, match := range link.FindAllStringSubmatch(proseOf(t, page), -1) {
		if !strings.Contains(match[1], "://") {
			targets = append(targets, match[1])
		}
	}
	return targets
}

func anchorsIn(t *testing.T, page string) []string {
	t.Helper()
	var anchors []string
	for _, match := range heading.FindAllStringSubmatch(proseOf(t, page), -1) {
		words := notInAnchor.ReplaceAllString(strings.ToLower(match[1]), "")
		anchors = append(anchors, strings.ReplaceAll(words, " ", "-"))
	}
	return anchors
}
