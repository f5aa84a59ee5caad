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
}

// openDraft returns a new draft that begins as start. It returns nil where the watch must serve.
func (g *Guard) openDraft(c seccomp.FileCall, start Version) (*os.File, error) {
	path := c.To.Path
	// A program may read a harmless file back at once, as git does with those of a new worktree.
	mayBeReadBack := g.mayBeHarmless(path)
	canShow := g.Cover != nil && !g.HasFurtherMounts
	isGits := g.isGitPointer(path) || g.isGitConfig(path)
	if mayBeReadBack && isGits && !canShow {
		return nil, nil
	}
	name := "draft-" + rand.Text()
	d := &draft{change: change{path: path, source: filepath.Join(CopiesIn(g.Session), name), isAgents: c.IsAgents}}
	if g.watcher != nil {
		_ = g.watcher.add(CopiesIn(g.Session)) // or else it is settled before the next tool call
	}
	file, err := os.OpenFile(d.source, os.O_RDWR|os.O_CREATE|os.O_EXCL|c.Flags&os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	_, err = file.Write(start.Data)
	if _, rewound := file.Seek(0, 0); cmp.Or(err, rewound, file.Chmod(start.Mode.Perm())) != nil {
		_ = file.Close()
		return nil, os.ErrInvalid
	}
	// A sandbox of the agent's own makes empty files to mount on.
	if (mayBeReadBack || g.Nests) && !read(path).Exists {
		_ = write(path, Version{Exists: true, Mode: start.Mode}) // without it, only the reading back fails
	}
	d.isShown = mayBeReadBack && canShow && g.Cover(mounts.Cover{Path: path, With: Copies + "/" + name}) == nil
	g.drafts[d.source] = d
	g.hasDrafts.Store(true)
	return file, nil
}

// mayBeHarmless reports whether some contents would be carried out at a path.
func (g *Guard) mayBeHarmless(path string) bool {
	isRepositorysOwn := filepath.Base(path) == "commondir" && len(g.inGit(path)) == 1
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
	}
}
