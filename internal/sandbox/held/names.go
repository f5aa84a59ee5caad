// Package held keeps what a sandboxed session writes from running outside it. Some files say what
// runs: git's configuration and hooks, the agents' settings, and the like. A change to one is
// carried out if it is harmless, and otherwise held back until the user takes it.
//
// There are three ways to hold one back. What exists at the launch gets a shadow: a private copy, or
// a layer, that is mounted in its place. The session changes only that. A name that does not exist
// cannot be mounted on, and without namespaces nothing can. So the guard answers the system calls
// that would write there: see calls.go. For what gets past that, the folders are also watched, and
// what appears under such a name is moved aside at once.
package held

import (
	"path/filepath"
	"slices"
	"strings"
)

// Names says which paths are guarded.
type Names struct {
	// Roots are the folders that are searched and watched.
	Roots []string
	// Tops are the folders in which the user starts programs. There, a guarded file cannot be removed
	// either, and a copy of another one is no excuse.
	Tops []string
	// Anywhere are the files and folders, by the end of their path, that count in any folder.
	Anywhere []string
	// Saved are those of them that the agent itself writes, and goes on reading.
	Saved []string
	// Loaded are those that the agent may load again while it runs, and Choices the keys in them that it saves itself.
	Loaded  []string
	Choices [][]string
	// Definitions name the agent's folders of skills, subagents and their like.
	Definitions []string
	// Paths count too, and Exempt ones do not, each with all below it.
	Paths, Exempt []string
}

const dotGit = ".git"

func isWithin(dir, path string) bool {
	return strings.HasPrefix(path, dir) && (len(path) == len(dir) || path[len(dir)] == '/')
}

func isWithinAny(dirs []string, path string) bool {
	return slices.ContainsFunc(dirs, func(dir string) bool { return isWithin(dir, path) })
}

// fromRoot returns a path from its root's own name on, where that is a git directory, and otherwise from below the root.
func (n *Names) fromRoot(path string) string {
	for _, root := range n.Roots {
		if isWithin(root, path) && isGitRoot(root) {
			return "/" + dotGit + path[len(root):]
		}
	}
	for _, root := range slices.Backward(n.Roots) {
		if isWithin(root, path) {
			return path[len(root):]
		}
	}
	return ""
}

// isGitRoot reports whether a root is a git directory, as that of a worktree's or a submodule's repository is.
func isGitRoot(root string) bool {
	return strings.HasSuffix(root, dotGit) || strings.Contains(root, "/"+dotGit+"/modules/")
}

// inGit returns the names that follow the last .git folder in a path; nil if there is none.
func (n *Names) inGit(path string) []string {
	inner := n.fromRoot(path)
	at := strings.LastIndex(inner, "/"+dotGit+"/")
	if at < 0 {
		return nil
	}
	return strings.Split(inner[at+len(dotGit)+2:], "/")
}

func holdsGitDirs(name string) bool { return name == "modules" || name == "worktrees" }

func (n *Names) isGitConfig(path string) bool {
	name := filepath.Base(path)
	isConfig := name == "config" || name == "config.worktree"
	return isConfig && n.inGit(path) != nil && !n.isGitHook(path)
}

func (n *Names) isGitHook(path string) bool {
	names := n.inGit(path)
	for i, name := range names {
		if name == "hooks" && (i == 0 || !holdsGitDirs(names[i-1])) {
			return true
		}
	}
	return false
}

// isGitPointer reports whether a file at the path would send git to another folder for its configuration.
func (n *Names) isGitPointer(path string) bool {
	name := filepath.Base(path)
	return name == dotGit || (name == "commondir" && n.inGit(path) != nil)
}

// isGuardedTree reports whether the path counts, whatever is there, and all below it.
func (n *Names) isGuardedTree(path string) bool {
	if isWithinAny(n.Exempt, path) {
		return false
	}
	if n.isGitHook(path) || isWithinAny(n.Paths, path) {
		return true
	}
	inner := n.fromRoot(path) + "/"
	return slices.ContainsFunc(n.Anywhere, func(name string) bool { return strings.Contains(inner, name) && strings.Contains(inner, "/"+name+"/") })
}

// Guards reports whether a file or a link at the path counts.
func (n *Names) Guards(path string) bool {
	if isWithinAny(n.Exempt, path) {
		return false
	}
	isGits := n.isGitConfig(path) || n.isGitPointer(path)
	return isGits || n.isGuardedTree(path) || n.leadsToGuarded(path)
}

// leadsToGuarded reports whether a guarded name begins with the path, so that a link there would stand for it.
func (n *Names) leadsToGuarded(path string) bool {
	if names := n.inGit(path); names != nil {
		return slices.ContainsFunc(names[max(len(names)-2, 0):], holdsGitDirs)
	}
	name := filepath.Base(path) + "/"
	return slices.ContainsFunc(n.Anywhere, func(guarded string) bool { return strings.HasPrefix(guarded, name) })
}

// isAtTop reports whether a guarded path is one of a top folder's own.
func (n *Names) isAtTop(path string) bool {
	for _, top := range n.Tops {
		inner, isBelow := strings.CutPrefix(path, top+"/")
		isOwn := func(name string) bool { return isWithin(name, inner) || isWithin(inner, name) }
		isGits := inner == dotGit+"/config" || isOwn(dotGit+"/hooks")
		if isBelow && (isGits || slices.ContainsFunc(n.Anywhere, isOwn)) {
			return true
		}
	}
	return isWithinAny(n.Paths, path)
}

func (n *Names) isSaved(path string) bool  { return n.isTopsOwn(n.Saved, path) }
func (n *Names) isLoaded(path string) bool { return n.isTopsOwn(n.Loaded, path) }

// isTopsOwn reports whether a path is one of the names in a top folder.
func (n *Names) isTopsOwn(names []string, path string) bool {
	return n.isAtTop(path) && slices.ContainsFunc(names, func(name string) bool { return strings.HasSuffix(path, "/"+name) })
}
