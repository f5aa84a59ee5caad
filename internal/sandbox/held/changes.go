package held

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/agentrun/agentrun/internal/disk"
	"github.com/agentrun/agentrun/internal/state"
)

// This file decides whose a change to a real file is, and whether it is harmless, and holds back the others.

// learn takes what is at a path for the user's own.
func (g *Guard) learn(path string) {
	cover := g.Cover
	g.Cover = nil
	g.isLearning = true
	g.visit(path, read(path).Mode.IsDir())
	g.isLearning = false
	g.Cover = cover
}

// check deals with a guarded path that may have changed. A removal is undone only with
// isQuiet, since a program may be about to write the file anew.
func (g *Guard) check(path string, isQuiet bool) {
	delete(g.unsettled, path)
	if s := g.shadowOf(path); s != nil && g.followOutside(s) {
		return
	}
	now := read(path)
	was := g.accepted[path]
	switch {
	case now.Mode.IsDir():
		delete(g.accepted, path)
	case g.isLearning:
		g.takeAsUsers(path, now)
	case now.equals(was), now.isEmptyFile() && g.hasDraft(path):
	case g.isGitConfig(path) && now.hasSameText(was): // git init tries whether its mode can be changed
	case g.SeesAll && !g.wasPassed(path):
		delete(g.accepted, path)
		delete(g.wanted, path)
		g.takeAsUsers(path, now)
	case !now.Exists && !isQuiet:
	case !isQuiet && !was.Exists && isAboutToBeWritten(path, now):
		g.unsettled[path] = true
	case !now.Exists && g.mayBeRemoved(path):
		delete(g.accepted, path)
	case g.isHarmless(path, was, now):
		g.accepted[path] = now
	default:
		g.moveAside(path, was, now)
	}
}

// isAboutToBeWritten reports whether a file is empty, and has only just been made.
func isAboutToBeWritten(path string, v Version) bool {
	return v.isEmptyFile() && time.Since(disk.Changed(path, time.Now())) < emptyFor
}

func (g *Guard) wasPassed(path string) bool {
	for ; isWithinAny(g.Roots, path); path = filepath.Dir(path) {
		if g.passed[path] {
			return true
		}
	}
	return false
}

func (g *Guard) mayBeRemoved(path string) bool {
	return !g.wasThere[path] || !g.isAtTop(path) || !read(filepath.Dir(path)).Exists
}

func keyOf(path string, v Version) string {
	return state.Key(fmt.Sprint(filepath.Base(path), v.Mode.Type(), string(v.Data)))
}

// noteKnown makes a copy of one of the user's files harmless.
func (g *Guard) noteKnown(path string, v Version) {
	g.known[keyOf(path, v)] = true
	g.knownNames[filepath.Base(path)] = true
}

func (g *Guard) takeAsUsers(path string, v Version) {
	if !v.Exists {
		return
	}
	g.wasThere[path] = true
	g.noteKnown(path, v)
	if target, err := filepath.EvalSymlinks(path); v.isLink() && err == nil && !slices.Contains(g.Paths, target) {
		g.followLink(path, target)
	}
	// A worktree's own pointers must go when it is removed.
	isRemovable := g.isGitPointer(path) && !g.isAtTop(path)
	canBeCopied := v.isFile() && !v.isCut
	if !canBeCopied || isRemovable || !g.canShadow() {
		g.accepted[path] = v
		return
	}
	s, err := g.shadowFile(path, v)
	if err != nil {
		g.failures = append(g.failures, err)
		return
	}
	g.Layout.Covers = append(g.Layout.Covers, s.cover)
	g.pinFolderOf(path)
}

// followLink guards what a link of the user's stands for.
func (g *Guard) followLink(link, target string) {
	// One of the Paths can be neither moved nor removed, which is too strict for a link between two nested guarded files.
	isGuardedAlike := g.isGuardedTree(target) && !g.isAtTop(link) && !g.isGits(link)
	if (g.isGuardedTree(link) && !isGuardedAlike) || g.isGitConfig(link) {
		g.Paths = append(g.Paths, target)
	}
	for _, name := range g.Anywhere {
		if rest, ok := strings.CutPrefix(name, filepath.Base(link)+"/"); ok {
			g.Paths = append(g.Paths, filepath.Join(target, rest))
		}
	}
	if g.currentNames.Load() != nil {
		g.currentNames.Store(new(g.Names))
	}
}

func (g *Guard) isHarmless(path string, was, now Version) bool {
	switch {
	case g.Store.wasJustTaken(path, now):
		return true
	case !now.Exists:
		return false
	case g.Nests && now.isEmptyFile() && !was.Exists:
		return true
	case g.isGitPointer(path):
		// An empty one is being written, and git takes it for no repository.
		isUnwritten := now.isEmptyFile() && !was.Exists
		return isUnwritten || (!g.isAtTop(path) && g.pointsAtGuarded(path, now))
	case g.isGitHook(path):
		return now.isFile() && strings.HasSuffix(path, ".sample")
	case !g.isGuardedTree(path) && !g.isGitConfig(path):
		return now.isFile() // only a link could stand for a folder
	case g.isAtTop(path) || g.isGitConfig(path):
		return false
	}
	return g.known[keyOf(path, now)] || slices.ContainsFunc(g.originalsOf(path), now.equals)
}

// originalsOf returns the files in the user's folders with a shadow of which a path could be a copy, as in a new worktree.
func (g *Guard) originalsOf(path string) (originals []Version) {
	for _, s := range g.shadows {
		_, inner, isBelow := strings.Cut(path, "/"+filepath.Base(s.Path)+"/")
		if !s.IsFolder || s.file == nil || !isBelow {
			continue
		}
		if v := read(filepath.Join(s.Path, inner)); v.Exists {
			originals = append(originals, v)
		}
	}
	return originals
}

// moveAside holds back a change that has reached the real file.
func (g *Guard) moveAside(path string, was, now Version) {
	// Where the guard sees no calls, it cannot tell who has written a file.
	err := g.holdBack(change{path: path, wanted: now, source: path, isAgents: len(g.Loaded) == 0}, was)
	if err != nil {
		g.giveUp(path, err)
	}
}

// giveUp ends the session, unless the failure was that the path has gone.
func (g *Guard) giveUp(path string, err error) {
	if !errors.Is(err, fs.ErrNotExist) {
		g.Abort(fmt.Sprintf("the session has changed %s, which could run outside the sandbox, and that cannot be held back: %v", path, err))
	}
}

// holdBack holds a change back, and has the real file be what is harmless of it.
func (g *Guard) holdBack(c change, was Version) error {
	path := c.path
	kept := was
	if g.isGitConfig(path) && c.wanted.isFile() && !c.wanted.isCut {
		carried, isWhole := applyGitChanges(g.git, was.Data, c.wanted.Data, was.Data, g.harmlessGit(path), g.Session)
		kept = Version{Exists: true, Mode: c.wanted.Mode, Data: carried}
		if isWhole {
			g.accepted[path] = c.wanted
			if c.source == path { // it may have a later version by now
				return nil
			}
			return writeIfOther(path, c.wanted)
		}
	}
	isSavedAnew := !was.Exists && c.isAgents && g.isSaved(path)
	wasWholeFile := was.isFile() && !was.isCut
	isRemade := wasWholeFile && g.wasThere[path] && !g.isGitPointer(path)
	deservesShadow := isSavedAnew || isRemade
	if deservesShadow && g.Cover != nil && g.mayShow(c, was) {
		return g.shadowLater(path, was, c.wanted)
	}
	g.accepted[path] = kept
	g.wanted[path] = c.wanted
	if err := g.hold(path+keyOf(path, c.wanted), path, c.source, kept, c.wanted); err != nil {
		return err
	}
	return writeIfOther(path, kept)
}

// hold keeps a change. source is the file that now has it.
func (g *Guard) hold(id, path, source string, base, wanted Version) error {
	c, err := g.Store.Hold(id, path, base, wanted)
	if err == nil && wanted.isCut {
		err = copyOut(source, c.Kept())
	}
	if err != nil {
		g.failures = append(g.failures, fmt.Errorf("%s: %w", path, err))
		return err
	}
	_, isOld := g.held[id]
	g.held[id] = c
	if !isOld && g.Held != nil {
		g.Held(c)
	}
	return nil
}

// release forgets a change that the session has taken back.
func (g *Guard) release(id string) {
	if c, isHeld := g.held[id]; isHeld {
		_ = os.RemoveAll(c.folder)
		delete(g.held, id)
	}
}
