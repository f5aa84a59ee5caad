package held

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/agentrun/agentrun/internal/seccomp"
)

// noReplace is a flag of renameat2.
const noReplace = 1

// rename answers the rename of what is no folder.
func (g *Guard) rename(c seccomp.FileCall) seccomp.FileAnswer {
	from := c.From.Path
	to := c.To.Path
	g.settleDraftsOf(from)
	moved := g.inside(from)
	switch {
	case !g.isWatched(to) && !g.counts(from), from == to:
		return seccomp.FileAnswer{}
	case c.From.File == nil:
		return failure(syscall.ENOENT)
	case c.To.IsFolder:
		return failure(syscall.EISDIR)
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

// exchange lets two names swap their files only where nothing comes to count by that.
func (g *Guard) exchange(c seccomp.FileCall) seccomp.FileAnswer {
	isHarmless := func(from, to seccomp.Place) bool {
		if g.isWatched(to.Path) || g.isBareHead(to.Path) {
			return false
		}
		return !from.IsFolder || g.renameFolder(from.Path, to.Path).Errno == 0
	}
	if isHarmless(c.From, c.To) && isHarmless(c.To, c.From) {
		return seccomp.FileAnswer{}
	}
	return failure(syscall.EINVAL) // as from a file system that cannot swap
}

// renameFolder refuses a rename by which a file would come to count. mv then copies file by file.
func (g *Guard) renameFolder(from, to string) seccomp.FileAnswer {
	if g.holdsTopsOwn(from) {
		return failure(syscall.EBUSY) // as where it is a mount
	}
	if g.isSkipped(to) && !g.isGits(to) {
		return seccomp.FileAnswer{}
	}
	isHarmless := true
	isListed := eachFile(from, "", func(inner string) { isHarmless = isHarmless && g.mayMove(from, to, inner) })
	if !isHarmless || !isListed {
		return failure(syscall.EXDEV)
	}
	return seccomp.FileAnswer{}
}

// holdsTopsOwn reports whether a folder has a file that cannot be removed.
func (g *Guard) holdsTopsOwn(dir string) bool {
	if !g.isAtTop(dir) {
		return false
	}
	for path := range g.wasThere {
		if isWithin(dir, path) && !g.mayBeRemoved(path) {
			return true
		}
	}
	return false
}

// mayMove reports whether a file can go along with its folder, and then means no more than it did.
func (g *Guard) mayMove(from, to, inner string) bool {
	was := filepath.Join(from, inner)
	path := filepath.Join(to, inner)
	if g.isBareHead(path) && g.isGitData(was) {
		return g.admitRepository(filepath.Dir(was))
	}
	if !g.isWatched(path) {
		return true
	}
	if s := g.shadowOf(was); s != nil && s.IsFolder {
		return g.mayMoveLayer(s, from, to)
	}
	g.passed[path] = true
	v := read(was)
	if v.isFile() && !g.counts(path) {
		return true
	}
	countedAlike := g.isGitConfig(was) == g.isGitConfig(path) && g.isGitHook(was) == g.isGitHook(path)
	switch {
	case !g.counts(was) || g.isAtTop(path) || !countedAlike:
		return false
	case v.isLink(): // it must lead to the same file
		target := string(v.Data)
		return filepath.IsAbs(target) || filepath.IsLocal(filepath.Join(filepath.Dir(inner), target))
	case filepath.Base(path) == dotGit: // wherever it now leads is guarded
		return bytes.Contains(v.Data, []byte(dotGit+"/"))
	case g.isGitPointer(path):
		return slices.Equal(g.inGit(was), g.inGit(path))
	}
	return v.isFile()
}

// mayMoveLayer reports whether a layer can go along with a folder above it, and stays as much a nested one as it was.
func (g *Guard) mayMoveLayer(s *Shadow, from, to string) bool {
	inner, isBelow := strings.CutPrefix(s.Path, from+"/")
	path := filepath.Join(to, inner)
	isNested := func(path string) bool { return g.isGuardedTree(path) && !g.isAtTop(path) && !g.isGits(path) }
	if !isBelow || !isNested(s.Path) || !isNested(path) {
		return false
	}
	s.movesTo = path
	return true
}

// followMoves gives each layer that has been moved its new path, under which its changes are then held.
func (g *Guard) followMoves() {
	for _, s := range g.shadows {
		if s.movesTo == "" || s.file == nil {
			continue
		}
		if there, err := os.Lstat(s.movesTo); err != nil || !os.SameFile(there, s.file) {
			continue
		}
		g.releaseLayer(s)
		s.Path = s.movesTo
		s.movesTo = ""
		g.noteMounted(s)
		g.saveManifest()
	}
}

// releaseLayer forgets the changes that are held for a layer.
func (g *Guard) releaseLayer(s *Shadow) {
	for inner := range s.seen {
		g.release(g.Session + " " + s.Path + strings.TrimPrefix(inner, s.Copy))
	}
	clear(s.seen)
}
