// Package gitrepo finds a repository's files, which takes no process, and has the git program read them.
package gitrepo

import (
	"os"
	"path/filepath"
	"strings"

	"github.com/agentrun/agentrun/internal/disk"
)

const maxGitFile = 1 << 20

// Root returns the physical path of the git work tree that holds dir, or of dir
// itself when there is none. That is what agentrun calls a workspace. A linked
// worktree or a submodule is a workspace of its own.
func Root(dir string) string {
	dir = disk.Physical(dir)
	for at := dir; ; at = filepath.Dir(at) {
		if gitDir(at) != "" {
			return at
		}
		if at == filepath.Dir(at) {
			return dir
		}
	}
}

// gitDir returns the repository that root/.git is or points to. Like git, it
// passes over a .git folder that has no HEAD.
func gitDir(root string) string {
	path := filepath.Join(root, ".git")
	info, err := os.Stat(path)
	if err != nil {
		return ""
	}
	if !info.IsDir() {
		return pointer(path, "gitdir:")
	}
	if _, err := os.Lstat(filepath.Join(path, "HEAD")); os.IsNotExist(err) {
		return ""
	}
	return path
}

// pointer reads a file of git's that holds prefix and a path.
func pointer(file, prefix string) string {
	data, _ := disk.ReadLimited(file, maxGitFile)
	target, ok := strings.CutPrefix(string(data), prefix)
	target = strings.TrimSpace(target)
	if !ok || target == "" {
		return ""
	}
	if filepath.IsAbs(target) {
		return target
	}
	return filepath.Join(filepath.Dir(file), target)
}

// TreeAndMain returns the root of the work tree that holds dir and that of its
// main repository, which differ in a linked worktree. Outside git both are dir.
func TreeAndMain(dir string) (tree, main string) {
	for _, root := range disk.Upwards(dir) {
		if main, _, isLinked := strings.Cut(gitDir(root), "/.git/worktrees/"); isLinked {
			return root, main
		} else if disk.Exists(filepath.Join(root, ".git")) {
			return root, root
		}
	}
	return dir, dir
}
