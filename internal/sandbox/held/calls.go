package held

import (
	"errors"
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

// Actions returns those of the calls that [Guard.Minds] must see.
func Actions() []seccomp.FileAction {
	return []seccomp.FileAction{seccomp.OpenToWrite, seccomp.Rename, seccomp.HardLink, seccomp.Symlink, seccomp.Remove, seccomp.MakeNode}
}

// Minds is as in [seccomp.FileJudge].
func (g *Guard) Minds(c seccomp.FileCall) bool {
	names := g.currentNames.Load()
	if names == nil {
		return false
	}
	counts := func(path string) bool { return isWithinAny(names.Roots, path) && names.Guards(path) }
	if !isWithinAny(names.Roots, c.To.Path) {
		return counts(c.From.Path)
	}
	switch {
	case c.Action == seccomp.RemoveFolder:
		return names.isGuardedTree(c.To.Path)
	case g.HasDrafts(): // one that has been closed is settled before its writer goes on
		return true
	case c.Action == seccomp.Rename && (c.From.IsFolder || c.To.IsFolder):
		return true
	}
	return counts(c.To.Path) || counts(c.From.Path) || names.isBareHead(c.To.Path)
}

// Answer is as in [seccomp.FileJudge].
func (g *Guard) Answer(c seccomp.FileCall) (a seccomp.FileAnswer) {
	isOpen := g.locked(func() {
		g.takeEvents()
		if c.Action == seccomp.RemoveFolder {
			a = g.removeLayer(c.To)
			return
		}
		for _, path := range []string{c.To.Path, c.From.Path} {
			if g.isWatched(path) {
				g.watchLate(filepath.Dir(path))
			}
			g.lookAtDefinition(path)
		}
		a = g.answer(c)
		if a == (seccomp.FileAnswer{}) && g.counts(c.To.Path) && !c.To.IsFolder {
			g.passed[c.To.Path] = true
		}
	})
	if !isOpen {
		return failure(syscall.EROFS)
	}
	return a
}

// SetAttributes is Answer for a call with that action. A mode can put a hook in force, or a setting out of it.
func (g *Guard) SetAttributes(c seccomp.FileCall) (a seccomp.FileAnswer) {
	g.locked(func() {
		g.takeEvents()
		if c.Attribute == seccomp.OwnerOrTimes || !g.counts(c.To.Path) {
			return
		}
		now := read(c.To.Path)
		switch {
		case !now.isFile():
		case c.Attribute == seccomp.Extended: // one of which stands for the mode
			a = failure(syscall.ENOTSUP)
		case now.isCut:
			a = failure(syscall.EPERM)
		default:
			now.Mode = c.Mode
			a = g.put(c, now)
		}
	})
	return a
}

// answer gives a call that must fail its error itself. If that were left to the kernel, the
// session could take the cause away in between, by a chmod, which the guard does not see.
func (g *Guard) answer(c seccomp.FileCall) seccomp.FileAnswer {
	path := c.To.Path
	isWatched := g.isWatched(path)
	isRename := c.Action == seccomp.Rename
	changesName := c.Action != seccomp.OpenToWrite || c.To.File == nil
	switch {
	case c.Action == seccomp.HardLink && g.isDefinition(c.From.Path):
		return failure(syscall.EXDEV)
	case g.isDefinition(path):
		return g.changeDefinition(c)
	case isWatched && c.To.IsFolder && !c.From.IsFolder:
		return failure(errorOnFolder(c.Action))
	case !g.isReal(c.To):
	case g.makesRepository(c) && !g.admitRepository(filepath.Dir(path)):
		return failure(syscall.EPERM)
	case isWatched && changesName && c.To.IsFolderClosed:
		return failure(syscall.EACCES)
	case isRename && c.Flags&seccomp.RenameExchange != 0:
		return g.exchange(c)
	case isRename && c.From.IsFolder:
		return g.renameFolder(c.From.Path, path)
	case isRename:
		return g.rename(c)
	case c.Action == seccomp.HardLink && (isWatched || g.counts(c.From.Path)):
		return failure(syscall.EXDEV) // on which programs make a copy
	case !isWatched:
	case c.Action == seccomp.MakeNode:
		return failure(syscall.EPERM)
	case c.Action == seccomp.Symlink && g.exists(c.To):
		return failure(syscall.EEXIST)
	case c.Action == seccomp.Symlink:
		return g.put(c, g.versionOfLink(c.Target))
	case !g.counts(path):
	case c.Action == seccomp.OpenToWrite:
		return g.open(c)
	case !g.exists(c.To):
		return failure(syscall.ENOENT)
	default:
		return g.remove(path)
	}
	return seccomp.FileAnswer{}
}

func failure(errno syscall.Errno) seccomp.FileAnswer { return seccomp.FileAnswer{Errno: errno} }

// errorOnFolder returns what a call that is meant for a file gets from a folder.
func errorOnFolder(action seccomp.FileAction) syscall.Errno {
	if slices.Contains([]seccomp.FileAction{seccomp.OpenToWrite, seccomp.Rename, seccomp.Remove}, action) {
		return syscall.EISDIR
	}
	return syscall.EEXIST
}

// makesRepository reports whether a call may give a folder its first HEAD.
func (g *Guard) makesRepository(c seccomp.FileCall) bool {
	hasNoFile := c.To.File == nil || c.To.IsFolder
	return hasNoFile && c.Action != seccomp.Remove && g.isBareHead(c.To.Path)
}

// isReal reports whether the caller has the project's own folder and file at a place, or our own copy, and may change them. A
// further sandbox inside may have mounted something else there, and the guard must not read or write what that has closed.
func (g *Guard) isReal(p seccomp.Place) bool {
	if !isWithinAny(g.Roots, p.Path) || p.IsFolderReadOnly || !mayBeAt(filepath.Dir(p.Path), p.Folder) {
		return false
	}
	s := g.shadowOf(p.Path)
	switch {
	case s != nil && s.cover.IsReadOnly:
		return true
	case p.IsFileReadOnly:
		return false
	case s != nil && mayBeAt(s.Copy, p.File), s != nil && mayBeAt(s.Copy+linkSuffix, p.File):
		return true
	}
	if p.File == nil || mayBeAt(p.Path, p.File) {
		return true
	}
	// The guard may have replaced a guarded file since the call was read.
	return g.counts(p.Path) && p.File.Mode().IsRegular()
}

// mayBeAt reports whether a file is at a path, or the session has closed the way there.
func mayBeAt(path string, file fs.FileInfo) bool {
	there, err := os.Lstat(path)
	return errors.Is(err, fs.ErrPermission) || (err == nil && os.SameFile(there, file))
}

// isWatched reports whether a path is guarded, and neither in a layer nor in a tool's own folder.
func (g *Guard) isWatched(path string) bool {
	if !isWithinAny(g.Roots, path) || !g.Guards(path) || g.isInLayer(path) {
		return false
	}
	return g.isGits(path) || !g.isSkipped(filepath.Dir(path))
}

func (g *Guard) isInLayer(path string) bool {
	s := g.shadowOf(path)
	return s != nil && s.IsFolder
}

// counts reports whether the contents of a file at a path matter.
func (g *Guard) counts(path string) bool {
	isSample := g.isGitHook(path) && strings.HasSuffix(path, ".sample")
	mayRun := g.isGuardedTree(path) || g.isGitConfig(path) || g.isGitPointer(path)
	return g.isWatched(path) && mayRun && !isSample
}

// exists reports whether the session must take something to be at a place.
func (g *Guard) exists(p seccomp.Place) bool { return !isAbsent(p.Path) && !g.removed[p.Path] }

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
	hasWritableCopy := s != nil && !s.cover.IsReadOnly && mayBeAt(s.Copy, c.To.File)
	switch {
	case !exists && !creates:
		return failure(syscall.ENOENT)
	case exists && creates && c.Flags&os.O_EXCL != 0:
		return failure(syscall.EEXIST)
	case exists && hasWritableCopy:
		return seccomp.FileAnswer{}
	case exists && (!start.isFile() || start.isCut):
		return failure(syscall.EACCES)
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

// openForSession returns the file that the session writes in the place of the real one.
func (g *Guard) openForSession(c seccomp.FileCall, s *Shadow, start Version) (*os.File, error) {
	if s == nil || s.cover.IsReadOnly {
		return g.openDraft(c, start)
	}
	if err := s.rewrite(start); err != nil {
		return nil, err
	}
	return os.OpenFile(s.Copy, os.O_RDWR|syscall.O_NOFOLLOW|syscall.O_NONBLOCK|c.Flags&os.O_APPEND, 0)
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
	if !g.counts(path) {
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
	if write(path, Version{}) != nil {
		return failure(syscall.EIO)
	}
	return seccomp.FileAnswer{IsDone: true}
}

// removeLayer removes a nested folder that has a layer, once the session has emptied it. The kernel would refuse, since that is a mount.
func (g *Guard) removeLayer(p seccomp.Place) seccomp.FileAnswer {
	s := g.shadowOf(p.Path)
	isLayer := s != nil && s.IsFolder && s.Path == p.Path
	if !isLayer || g.isAtTop(p.Path) || !g.isBelowTop(p.Path) {
		return seccomp.FileAnswer{}
	}
	inView := g.View() + p.Path
	isOurs := !p.IsFolderReadOnly && !p.IsFileReadOnly && !p.IsFolderClosed && mayBeAt(inView, p.File)
	if !isOurs || !mayBeAt(filepath.Dir(p.Path), p.Folder) {
		return seccomp.FileAnswer{}
	}
	if entries, err := os.ReadDir(inView); err != nil || len(entries) > 0 {
		return failure(syscall.ENOTEMPTY)
	}
	// mv has made copies of its files, which are still the user's own.
	eachFile(p.Path, "", func(inner string) { g.noteKnown(inner, read(filepath.Join(p.Path, inner))) })
	if removeTree(p.Path) != nil {
		return failure(syscall.EIO)
	}
	s.file = nil
	_ = removeTree(s.Copy) // it has only the marks of removals
	g.releaseLayer(s)
	return seccomp.FileAnswer{IsDone: true}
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
		if g.isGitPointer(c.path) { // git writes a submodule's twice, and first before its folder is there
			g.release(c.path + keyOf(c.path, g.wanted[c.path]))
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
