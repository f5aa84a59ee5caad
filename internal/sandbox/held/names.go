// Package held keeps what a sandboxed session writes from running outside it. Some files say what
// runs: git's configuration and hooks, the agents' settings, and the like. A change to one is
// carried out if it is harmless, and otherwise held back until the user takes it.
//
// There are three ways to hold one back. What exists at the launch gets a shadow: a private copy, or
// a layer, that is mounted in its place. The session changes only that. A name that does not exist
// cannot be mounted on, and without namespaces nothing can. So the guard answers the system calls
// that would write there: see calls.go. Landlock refuses all other ways to write. The folders are also
// watched, for the user's own changes. Where the guard cannot be sure that it has seen every call, as at
// best effort, what appears under such a name is moved aside at once.
package held

import (
	"errors"
	"io/fs"
	"os"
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

// Names that git gives a meaning.
const (
	dotGit    = ".git"
	head      = "HEAD"
	commonDir = "commondir"
)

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

// isGitData reports whether a path lies among the refs, logs or objects of a .git folder. Nothing there runs, and a branch may have any name.
func (n *Names) isGitData(path string) bool {
	names := n.inGit(path)
	if len(names) < 2 {
		return false
	}
	folders := names[:len(names)-1]
	if !holdsGitDirs(folders[0]) {
		return folders[0] != "hooks"
	}
	for i := 1; i < len(folders); i++ {
		switch {
		case holdsGitDirs(folders[i-1]): // the name of a worktree or a submodule
		case folders[i] == "hooks":
			return false
		case slices.Contains([]string{"refs", "logs", "objects"}, folders[i]):
			return true
		}
	}
	return false
}

// isBare reports whether git could take a folder of any name for a repository, as it does when it is started there.
func (n *Names) isBare(dir string) bool {
	if !isWithinAny(n.Roots, dir) {
		return false
	}
	info, err := os.Lstat(dir + "/" + head)
	return errors.Is(err, fs.ErrPermission) || (err == nil && !info.IsDir())
}

// isInGitDir reports whether a path may be one of a git directory's own files.
func (n *Names) isInGitDir(path string) bool {
	if n.inGit(path) == nil {
		return n.isBare(filepath.Dir(path))
	}
	return !n.isGitData(path)
}

func (n *Names) isGitConfig(path string) bool {
	return slices.Contains(gitConfigs(), filepath.Base(path)) && n.isInGitDir(path) && !n.isGitHook(path)
}

func gitConfigs() []string { return []string{"config", "config.worktree"} }

func (n *Names) isGitHook(path string) bool {
	if !strings.Contains(path, "/hooks") {
		return false
	}
	names := n.inGit(path)
	for i, name := range names {
		if name == "hooks" && (i == 0 || !holdsGitDirs(names[i-1])) {
			return !n.isGitData(path)
		}
	}
	for at := path; names == nil && at != filepath.Dir(at); at = filepath.Dir(at) {
		if filepath.Base(at) == "hooks" && n.isBare(filepath.Dir(at)) {
			return true
		}
	}
	return false
}

// isGitPointer reports whether a file at the path would send git to another folder for its configuration.
func (n *Names) isGitPointer(path string) bool {
	name := filepath.Base(path)
	return name == dotGit || (name == commonDir && n.isInGitDir(path))
}

// isGits reports whether a guarded path is one of git's.
func (n *Names) isGits(path string) bool {
	isOwnFile := n.isGitPointer(path) || n.isGitConfig(path) || n.isGitHook(path)
	return isOwnFile || n.inGit(path) != nil
}

// isBareHead reports whether a file at the path makes its folder a repository.
func (n *Names) isBareHead(path string) bool {
	return filepath.Base(path) == head && n.inGit(path) == nil && !isWithinAny(n.Exempt, path)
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
	if isWithinAny(n.Exempt, path) || n.isGitData(path) {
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

// isBelowTop reports whether a path lies in a top folder, and is none of its own repository's.
func (n *Names) isBelowTop(path string) bool {
	return isWithinAny(n.Tops, path) && !slices.ContainsFunc(n.Tops, func(top string) bool { return isWithin(top+"/"+dotGit, path) })
}

func (n *Names) isSaved(path string) bool  { return n.isTopsOwn(n.Saved, path) }
func (n *Names) isLoaded(path string) bool { return n.isTopsOwn(n.Loaded, path) }

// isTopsOwn reports whether a path is one of the names in a top folder.
func (n *Names) isTopsOwn(names []string, path string) bool {
	return n.isAtTop(path) && slices.ContainsFunc(names, func(name string) bool { return strings.HasSuffix(path, "/"+name) })
}
