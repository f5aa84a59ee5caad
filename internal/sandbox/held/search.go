package held

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/agentrun/agentrun/internal/disk"
)

// packages is the name of the folders that are never searched.
const packages = "node_modules"

// visit looks at one entry of a folder, and at all below it.
func (g *Guard) visit(path string, isFolder bool) {
	if !isFolder {
		if g.Guards(path) {
			g.check(path, false)
		}
		return
	}
	if g.mayEnter(path) {
		g.search(path)
	}
}

func (g *Guard) mayEnter(dir string) bool {
	if s := g.shadowOf(dir); s != nil && g.followOutside(s) {
		return false
	}
	if g.isGuardedTree(dir) {
		if g.canShadow() {
			g.shadowFolder(dir)
			g.pinFolderOf(dir)
		}
		return g.shadowOf(dir) == nil
	}
	name := filepath.Base(dir)
	if names := g.inGit(dir); names != nil {
		// Of a git directory's folders, only those with further git directories matter.
		if g.watched[dir] || holdsGitDirs(name) {
			return true
		}
		return len(names) > 1 && !read(filepath.Dir(dir)+"/"+head).Exists
	}
	g.skips = g.skips || name == packages
	return name != packages && !isWithinAny(g.Exempt, dir)
}

// isSkipped reports whether a folder is, or lies in, one that is left out for being a tool's own. Only git's files count there.
func (g *Guard) isSkipped(dir string) bool {
	for ; isWithinAny(g.Roots, dir) && !g.watched[dir]; dir = filepath.Dir(dir) {
		if g.skipped[dir] || filepath.Base(dir) == packages {
			return true
		}
	}
	return false
}

// watchLate begins to look after a folder that no search has entered.
func (g *Guard) watchLate(dir string) {
	if g.watched[dir] {
		return
	}
	g.watch(dir)
	for _, entry := range list(dir) {
		switch path := dir + "/" + entry.Name(); {
		case entry.IsDir():
		case disk.Changed(path, time.Now()).Before(g.began):
			g.learn(path)
		default:
			g.visit(path, false)
		}
	}
}

func (g *Guard) canShadow() bool {
	return g.isLearning && g.Cover != nil && len(g.shadows) < maxShadows
}

// search watches a folder and those below it, the nearest first, and looks at what is in them.
func (g *Guard) search(top string) {
	for queue := []string{top}; len(queue) > 0; queue = queue[1:] {
		dir := queue[0]
		folder, err := g.openToSearch(dir)
		if err != nil {
			delete(g.watched, dir)
			g.visit(dir, false) // it may have become a link
			continue
		}
		g.watch(dir)
		entries, _ := folder.ReadDir(-1) // it gives those before an error
		_ = folder.Close()
		isToolsOwn := g.isToolsOwn(dir, entries)
		for _, entry := range entries {
			switch path := dir + "/" + entry.Name(); {
			case entry.Type()&fs.ModeSocket != 0 && !g.Guards(path):
				g.noteSocket(path)
			case !entry.IsDir():
				g.visit(path, false)
			case isToolsOwn && !g.Guards(path):
				g.skips = true
				g.skipped[path] = true
			case g.mayEnter(path):
				queue = append(queue, path)
			}
		}
	}
}

// openToSearch leaves a folder closed that the session has closed, if no file can get there unseen.
func (g *Guard) openToSearch(dir string) (*os.File, error) {
	if g.SeesAll {
		return openToList(dir, asItIs)
	}
	return openToList(dir, toRead)
}

// isToolsOwn reports whether a folder holds a build's output or installed packages, where nobody starts a program.
func (g *Guard) isToolsOwn(dir string, entries []fs.DirEntry) bool {
	isMark := func(e fs.DirEntry) bool { return e.Name() == "CACHEDIR.TAG" || e.Name() == "pyvenv.cfg" }
	holdsTop := slices.ContainsFunc(g.Tops, func(top string) bool { return isWithin(dir, top) })
	matters := holdsTop || g.Guards(dir) || g.inGit(dir) != nil
	return !matters && slices.ContainsFunc(entries, isMark)
}

func (g *Guard) watch(dir string) {
	g.watched[dir] = true
	if g.watcher == nil || len(g.watched) > MaxFolders || errors.Is(g.watcher.add(dir), syscall.ENOSPC) {
		g.isBlind = true
	}
}
