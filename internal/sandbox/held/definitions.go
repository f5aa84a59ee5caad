package held

import (
	"bytes"
	"cmp"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"

	"github.com/agentrun/agentrun/internal/seccomp"
)

// The session finds its changes to skills and subagents in their shadow, and so does the agent. But the
// front matter of such a definition can name hooks and servers, to which the agent can be made to send its key.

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
	if !g.isAmongDefinitions(path) || wanted.equals(base) {
		return
	}
	matter := frontMatter(wanted)
	namesPrograms := isMarkdown(path) && !bytes.Equal(matter, frontMatter(base)) && programKey().Match(matter)
	if wanted.isLink() || namesPrograms {
		g.riskyDefinition = path
	}
}

func (g *Guard) isAmongDefinitions(path string) bool {
	return slices.ContainsFunc(g.Definitions, func(folder string) bool { return strings.Contains(path+"/", "/"+folder+"/") })
}

func isMarkdown(path string) bool { return strings.EqualFold(filepath.Ext(path), ".md") }

// isDefinition reports whether the agent would load what the session writes at a path.
func (g *Guard) isDefinition(path string) bool {
	return isMarkdown(path) && g.isAmongDefinitions(path) && g.isInLayer(path)
}

// changeDefinition sees to it that the guard has read each version before the agent can. So no tool gets to hold such a file open.
func (g *Guard) changeDefinition(c seccomp.FileCall) seccomp.FileAnswer {
	switch {
	case c.IsAgents, c.To.IsFolderReadOnly, c.To.IsFileReadOnly:
	case c.Action == seccomp.OpenToWrite:
		return g.openDefinition(c)
	case c.Action == seccomp.HardLink, c.Action == seccomp.MakeNode:
		return failure(syscall.EXDEV)
	case c.Action == seccomp.Rename && c.From.File != nil && !c.From.IsFolder:
		g.settleDraftsOf(c.From.Path)
		if mayStillChange(g.View(), c.From.Path) {
			g.riskyDefinition = c.To.Path
		}
	}
	return seccomp.FileAnswer{}
}

func (g *Guard) openDefinition(c seccomp.FileCall) seccomp.FileAnswer {
	definition, errno := openInView(g.View(), c.To.Path, os.O_RDWR|c.Flags&(os.O_CREATE|os.O_EXCL), c.Mode)
	if errno != 0 {
		return failure(errno)
	}
	start := Version{Exists: true, Mode: c.Mode | 0o600}
	if c.Flags&os.O_TRUNC == 0 {
		start.Data, _ = io.ReadAll(io.LimitReader(definition, MaxFile))
	}
	d, file, err := g.newDraft(c, start)
	if err != nil {
		_ = definition.Close()
		return failure(syscall.EIO)
	}
	d.definition = definition
	return seccomp.FileAnswer{File: file}
}

func (g *Guard) settleDefinition(d *draft) {
	g.noteDefinition(d.path, read(d.path), d.wanted)
	_, err := d.definition.WriteAt(d.wanted.Data, 0)
	if err = cmp.Or(err, d.definition.Truncate(int64(len(d.wanted.Data)))); err != nil {
		g.giveUp(d.path, err)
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
