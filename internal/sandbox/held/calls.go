package held

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/agentrun/agentrun/internal/seccomp"
)

// The session's calls that would change a guarded path come here before the kernel sees them. The
// guard carries them out in its own way, so that nothing is ever at the real path but what may be there.

// noReplace is the one flag of renameat2 that is carried out.
const noReplace = 1

// Actions returns those of the calls that [Guard.Minds] must see.
func Actions() []seccomp.FileAction {
	return []seccomp.FileAction{seccomp.OpenToWrite, seccomp.Rename, seccomp.HardLink, seccomp.Symlink, seccomp.Remove}
}

// Minds is as in [seccomp.FileJudge].
func (g *Guard) Minds(c seccomp.FileCall) bool {
	names := g.namesAtStart.Load()
	if names == nil {
		return false
	}
	// A draft that has been closed is settled before its writer goes on.
	if g.hasDrafts.Load() && isWithinAny(names.Roots, c.To.Path) {
		return true
	}
	counts := func(path string) bool { return isWithinAny(names.Roots, path) && names.Guards(path) }
	movesFolder := c.From.IsFolder && isWithinAny(names.Roots, c.To.Path)
	return movesFolder || counts(c.To.Path) || counts(c.From.Path)
}

// Answer is as in [seccomp.FileJudge].
func (g *Guard) Answer(c seccomp.FileCall) (a seccomp.FileAnswer) {
	g.locked(func() {
		g.takeEvents()
		g.findFolderOf(c.To.Path)
		g.lookAtDefinition(c.To.Path)
		g.lookAtDefinition(c.From.Path)
		a = g.answer(c)
	})
	return a
}

// findFolderOf searches the new folders that lead to a path, where no event has told of them.
func (g *Guard) findFolderOf(path string) {
	if !g.isBlind {
		return
	}
	for dir := filepath.Dir(path); isWithinAny(g.Roots, dir) && !g.watched[dir]; dir = filepath.Dir(dir) {
		if g.watched[filepath.Dir(dir)] {
			g.visit(dir, true)
		}
	}
}

func (g *Guard) answer(c seccomp.FileCall) seccomp.FileAnswer {
	path := c.To.Path
	isLink := c.Action == seccomp.Symlink
	switch {
	case !g.isReal(c.To):
	case c.Action == seccomp.Rename:
		return g.rename(c)
	case c.Action == seccomp.HardLink && (g.counts(path) || g.counts(c.From.Path)):
		return failure(syscall.EXDEV) // on which programs make a copy
	case isLink && g.isWatched(path) && !g.exists(c.To):
		return g.put(c, Version{Exists: true, Mode: fs.ModeSymlink | 0o777, Data: []byte(c.Target)})
	case !g.counts(path):
	case c.Action == seccomp.OpenToWrite:
		return g.open(c)
	case c.Action == seccomp.Remove && g.exists(c.To):
		return g.remove(path)
	}
	return seccomp.FileAnswer{}
}

func failure(errno syscall.Errno) seccomp.FileAnswer { return seccomp.FileAnswer{Errno: errno} }

// isReal reports whether the caller has the project's own folder and file at a place, or our own copy, and may change them. A
// further sandbox inside may have mounted something else there, and the guard must not read or write what that has closed.
func (g *Guard) isReal(p seccomp.Place) bool {
	if !isWithinAny(g.Roots, p.Path) || p.IsFolderReadOnly || !isAt(filepath.Dir(p.Path), p.Folder) {
		return false
	}
	s := g.shadowOf(p.Path)
	switch {
	case s != nil && s.cover.IsReadOnly:
		return true
	case p.IsFileReadOnly:
		return false
	case s != nil && isAt(s.Copy, p.File), s != nil && isAt(s.Copy+linkSuffix, p.File):
		return true
	}
	if p.File == nil || isAt(p.Path, p.File) {
		return true
	}
	// The guard may have replaced a guarded file since the call was read.
	return g.counts(p.Path) && p.File.Mode().IsRegular()
}

func isAt(path string, file fs.FileInfo) bool {
	there, err := os.Lstat(path)
	return err == nil && os.SameFile(there, file)
}

// isWatched reports whether a path is guarded, in a folder that is searched.
func (g *Guard) isWatched(path string) bool {
	s := g.shadowOf(path)
	inLayer := s != nil && s.IsFolder
	return g.watched[filepath.Dir(path)] && g.Guards(path) && !inLayer
}

// counts reports whether the contents of a file at a path matter.
func (g *Guard) counts(path string) bool {
	isSample := g.isGitHook(path) && strings.HasSuffix(path, ".sample")
	mayRun := g.isGuardedTree(path) || g.isGitConfig(path) || g.isGitPointer(path)
	return g.isWatched(path) && mayRun && !isSample
}

// exists reports whether the session must take something to be at a place.
func (g *Guard) exists(p seccomp.Place) bool { return read(p.Path).Exists && !g.removed[p.Path] }

// inside returns what the session finds at a path.
func (g *Guard) inside(path string) Version {
	if s := g.shadowOf(path); s != nil {
		return read(s.Copy)
	}
	return read(path)
}

func (g *Guard) open(c seccomp.FileCall) seccomp.FileAnswer {
	path := c.To.Path
	s := g.shadowOf(path)
	exists := g.exists(c.To)
	start := g.inside(path)
	creates := c.Flags&os.O_CREATE != 0
	switch {
	case start.Exists && !start.isFile(), start.isCut, !exists && !creates:
		return seccomp.FileAnswer{}
	case exists && creates && c.Flags&os.O_EXCL != 0:
		return failure(syscall.EEXIST)
	case exists && s != nil && !s.cover.IsReadOnly:
		return seccomp.FileAnswer{}
	case !exists:
		start = Version{Exists: true, Mode: c.Mode}
	}
	if earlier := g.wanted[path]; earlier.isFile() && !g.removed[path] && c.Flags&os.O_APPEND != 0 {
		start = earlier
	}
	if c.Flags&os.O_TRUNC != 0 {
		start.Data = nil
	}
	delete(g.removed, path)
	file, err := g.openForSession(c, s, start)
	if err != nil {
		return failure(syscall.EIO)
	}
	return seccomp.FileAnswer{File: file}
}

// openForSession returns the file that the session writes in the place of the real one; nil for the real one.
func (g *Guard) openForSession(c seccomp.FileCall, s *Shadow, start Version) (*os.File, error) {
	if s == nil || s.cover.IsReadOnly {
		return g.openDraft(c, start)
	}
	if err := s.rewrite(start); err != nil {
		return nil, err
	}
	return os.OpenFile(s.Copy, os.O_RDWR|syscall.O_NOFOLLOW|syscall.O_NONBLOCK|c.Flags&os.O_APPEND, 0)
}

func (g *Guard) rename(c seccomp.FileCall) seccomp.FileAnswer {
	from := c.From.Path
	to := c.To.Path
	if c.From.IsFolder {
		return g.renameFolder(c)
	}
	g.settleDraftsOf(from)
	moved := g.inside(from)
	switch {
	case !g.isWatched(to) && !g.counts(from), c.From.File == nil, c.To.IsFolder, from == to:
		return seccomp.FileAnswer{}
	case c.Flags&^noReplace != 0:
		return failure(syscall.EINVAL)
	case c.Flags == noReplace && g.exists(c.To):
		return failure(syscall.EEXIST)
	case !g.isReal(c.From), moved.isCut, !moved.isFile() && !moved.isLink():
		return failure(syscall.EXDEV)
	}
	a := g.put(c, moved)
	if a.IsDone && !g.remove(from).IsDone {
		_ = write(from, Version{}) // it has been copied
	}
	return a
}

// renameFolder refuses a rename by which a file would come to count. mv then copies file by file.
func (g *Guard) renameFolder(c seccomp.FileCall) (a seccomp.FileAnswer) {
	from := c.From.Path
	to := c.To.Path
	if !g.watched[filepath.Dir(to)] || filepath.Base(to) == "node_modules" {
		return a
	}
	eachFile(from, "", func(inner string) {
		was := filepath.Join(from, inner)
		path := filepath.Join(to, inner)
		if !g.Guards(path) || slices.Contains(strings.Split(inner, "/"), "node_modules") {
			return
		}
		countedAsMuch := g.isWatched(was) && !g.isAtTop(path)
		if !countedAsMuch && !g.isHarmless(path, Version{}, read(was)) {
			a = failure(syscall.EXDEV)
		}
	})
	return a
}

// put carries out a call that gives a path a whole new version.
func (g *Guard) put(c seccomp.FileCall, wanted Version) seccomp.FileAnswer {
	path := c.To.Path
	g.settleDraftsOf(path)
	delete(g.removed, path)
	var err error
	if g.isWatched(path) {
		err = g.decide(change{path: path, wanted: wanted, isAgents: c.IsAgents})
	} else {
		err = write(path, wanted)
	}
	if err != nil {
		return failure(syscall.EIO)
	}
	return seccomp.FileAnswer{IsDone: true}
}

// remove deals with the removal of a path. Where that is held back, the file stays, and the session can make it anew, as a checkout does.
func (g *Guard) remove(path string) seccomp.FileAnswer {
	if !g.counts(path) || read(path).Mode.IsDir() {
		return seccomp.FileAnswer{}
	}
	g.settleDraftsOf(path)
	s := g.shadowOf(path)
	if !g.mayBeRemoved(path) || (s != nil && s.IsStub) {
		g.removed[path] = true
		return seccomp.FileAnswer{IsDone: true}
	}
	if s != nil {
		g.lookInto(s)
		g.accepted[path] = s.Base
		s.file = nil
	}
	return seccomp.FileAnswer{IsDone: write(path, Version{}) == nil}
}

// holdRemovals holds back the removal of each file that has not been made anew.
func (g *Guard) holdRemovals() {
	for path := range g.removed {
		_ = g.hold(g.Session+" removes "+path, path, "", read(path), Version{}) // Close reports a failure
	}
	for id, c := range g.held {
		if id == g.Session+" removes "+c.Path && !g.removed[c.Path] {
			g.release(id)
		}
	}
}

// change is a version that the session wants at a guarded path.
type change struct {
	path   string
	wanted Version
	// source is the file that has it, if it is too large to be read whole.
	source string
	// isAgents says that the agent's own process has written it.
	isAgents bool
}

// decide puts a change into the shadow or, if it is harmless, into the real file. Otherwise it holds it back.
func (g *Guard) decide(c change) error {
	s := g.shadowOf(c.path)
	was := g.accepted[c.path]
	switch {
	case s != nil && g.mayShow(c, read(s.Copy)):
		return s.rewrite(c.wanted)
	case s != nil:
		g.wanted[c.path] = c.wanted
		return g.hold(c.path+keyOf(c.path, c.wanted), c.path, c.source, s.Base, c.wanted)
	case !c.wanted.isCut && (c.wanted.equals(was) || g.isHarmless(c.path, was, c.wanted)):
		g.accepted[c.path] = c.wanted
		if c.wanted.equals(was) {
			g.release(g.Session + " " + c.path) // what its shadow had, before it was removed
		}
		return writeIfOther(c.path, c.wanted)
	}
	return g.holdBack(c, was)
}

// mayShow reports whether the session may find a change in its shadow, which has the version now. What
// the agent loads while it runs would get the agent's login, so there only the agent's own choices pass.
func (g *Guard) mayShow(c change, now Version) bool {
	if !c.wanted.isFile() || c.wanted.isCut {
		return false
	}
	if !g.isLoaded(c.path) || c.wanted.equals(now) {
		return true
	}
	return c.isAgents && onlyPreferencesDiffer(c.path, now, c.wanted, g.Choices)
}
