package held

import (
	"bytes"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
)

// The session finds its changes to skills and subagents in their shadow, and so does the agent. But the
// front matter of such a definition can name hooks and servers, which the agent starts with its login.

// programKey matches what could be a key for those, in any of YAML's spellings: plain, with an escape, or as an alias.
var programKey = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?im)(hooks|mcp.?servers)["']?\s*(:|#|$)|\\([xu]|$)|\*\w+\s+:`)
})

// frontMatter returns at least all that an agent would take for it.
func frontMatter(v Version) []byte {
	text := bytes.ReplaceAll(v.Data, []byte("\r\n"), []byte("\n"))
	if !bytes.HasPrefix(bytes.TrimLeft(text, "\ufeff \t\r\n"), []byte("---")) {
		return nil
	}
	_, rest, _ := bytes.Cut(text, []byte("---"))
	matter, _, _ := bytes.Cut(rest, []byte("\n---\n"))
	return matter
}

// noteDefinition remembers a change by which a definition could start a program. It is never
// forgotten, since the agent may have loaded that version.
func (g *Guard) noteDefinition(path string, base, wanted Version) {
	isDefinition := slices.ContainsFunc(g.Definitions, func(folder string) bool { return strings.Contains(path+"/", "/"+folder+"/") })
	if !isDefinition || wanted.equals(base) {
		return
	}
	matter := frontMatter(wanted)
	isMarkdown := strings.EqualFold(filepath.Ext(path), ".md")
	namesPrograms := isMarkdown && !bytes.Equal(matter, frontMatter(base)) && programKey().Match(matter)
	if wanted.isLink() || namesPrograms {
		g.riskyDefinition = path
	}
}

// lookAtDefinition comes before a path in a shadow is changed, which would hide the version that is there now.
func (g *Guard) lookAtDefinition(path string) {
	if s := g.shadowOf(path); s != nil && s.IsFolder {
		g.noteDefinition(path, read(path), read(s.Copy+strings.TrimPrefix(path, s.Path)))
	}
}

// RiskyDefinition returns a skill or a subagent to which the session may have given hooks or servers; "" if there is none.
func (g *Guard) RiskyDefinition() string {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.riskyDefinition
}
