package held

import (
	"cmp"
	"crypto/rand"
	"os"
	"path/filepath"

	"github.com/agentrun/agentrun/internal/sandbox/mounts"
	"github.com/agentrun/agentrun/internal/seccomp"
)

// draft is a private file that the session gets when it opens a guarded one to write. What it wanted is known when it closes that.
type draft struct {
	change
	// isShown says that it is mounted on the real file, which may be an empty one that is there only for that.
	isShown bool
	// definition is the file in a layer that gets what is written; nil unless that is a skill's or a subagent's.
	definition *os.File
}

// HasDrafts reports whether the session may have closed a file whose contents are not in place yet.
func (g *Guard) HasDrafts() bool { return g.hasDrafts.Load() }

// SettleClosedDrafts puts those in place.
func (g *Guard) SettleClosedDrafts() { g.locked(g.takeEvents) }

// newDraft returns a draft that begins as start, and the file for the caller.
func (g *Guard) newDraft(c seccomp.FileCall, start Version) (*draft, *os.File, error) {
	d := &draft{change: change{path: c.To.Path, source: filepath.Join(CopiesIn(g.Session), "draft-"+rand.Text()), isAgents: c.IsAgents}}
	if g.watcher != nil {
		_ = g.watcher.add(CopiesIn(g.Session)) // or else it is settled before the next tool call
	}
	file, err := os.OpenFile(d.source, os.O_RDWR|os.O_CREATE|os.O_EXCL|c.Flags&os.O_APPEND, 0o600)
	if err != nil {
		return nil, nil, err
	}
	_, err = file.Write(start.Data)
	if _, rewound := file.Seek(0, 0); cmp.Or(err, rewound, file.Chmod(start.Mode.Perm())) != nil {
		_ = file.Close()
		return nil, nil, os.ErrInvalid
	}
	g.drafts[d.source] = d
	g.hasDrafts.Store(true)
	return d, file, nil
}

// openDraft returns the file of a new draft for a guarded path.
func (g *Guard) openDraft(c seccomp.FileCall, start Version) (*os.File, error) {
	d, file, err := g.newDraft(c, start)
	if err != nil {
		return nil, err
	}
	// A program may read a harmless file back at once, and a sandbox of the agent's own makes empty files to mount on.
	mayBeReadBack := g.mayBeHarmless(d.path)
	if (mayBeReadBack || g.Nests) && !read(d.path).Exists {
		_ = write(d.path, g.likelyVersion(d.path, start)) // without it, only the reading back fails
	}
	canShow := g.Cover != nil && !g.HasFurtherMounts
	d.isShown = mayBeReadBack && canShow && g.Cover(mounts.Cover{Path: d.path, With: Copies + "/" + filepath.Base(d.source)}) == nil
	return file, nil
}

// likelyVersion returns what stands at a path while its draft is written. That is an empty file, but
// git reads a new worktree's commondir back with no other call in between, and always writes the same.
func (g *Guard) likelyVersion(path string, start Version) Version {
	usual := Version{Exists: true, Mode: start.Mode, Data: []byte("../..\n")}
	if filepath.Base(path) == commonDir && g.isHarmless(path, Version{}, usual) {
		g.accepted[path] = usual
		return usual
	}
	return Version{Exists: true, Mode: start.Mode}
}

// mayBeHarmless reports whether some contents would be carried out at a path.
func (g *Guard) mayBeHarmless(path string) bool {
	isRepositorysOwn := filepath.Base(path) == commonDir && len(g.inGit(path)) <= 1
	isAlwaysHeld := g.isAtTop(path) || g.isGitHook(path) || isRepositorysOwn
	if isAlwaysHeld || g.shadowOf(path) != nil {
		return false
	}
	hasOriginal := g.knownNames[filepath.Base(path)] || len(g.originalsOf(path)) > 0
	return g.isGitPointer(path) || g.isGitConfig(path) || hasOriginal
}

func (g *Guard) hasDraft(path string) bool {
	for _, d := range g.drafts {
		if d.path == path {
			return true
		}
	}
	return false
}

// settleDraftsOf comes before a path is renamed, replaced or removed.
func (g *Guard) settleDraftsOf(path string) {
	for _, d := range g.drafts {
		if d.path == path {
			g.settleDraft(d)
		}
	}
}

// settleDraft decides on what has been written so far, unless that has been done.
func (g *Guard) settleDraft(d *draft) {
	written := read(d.source)
	if !written.isFile() || written.equals(d.wanted) {
		return
	}
	d.wanted = written
	if d.definition != nil {
		g.settleDefinition(d)
		return
	}
	if d.isShown { // a new file in its place drops the mount
		d.isShown = false
		_ = write(d.path, read(d.path))
	}
	if err := g.decide(d.change); err != nil {
		g.giveUp(d.path, err)
	}
}

// closeDraft comes when the last writer has closed a file in the folder of the copies.
func (g *Guard) closeDraft(source string) {
	if d := g.drafts[source]; d != nil {
		g.settleDraft(d)
		delete(g.drafts, source)
		g.hasDrafts.Store(len(g.drafts) > 0)
		_ = os.Remove(source)
		_ = d.definition.Close()
	}
}
