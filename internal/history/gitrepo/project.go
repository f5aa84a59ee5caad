package gitrepo

import (
	"path/filepath"

	"github.com/agentrun/agentrun/internal/disk"
)

// Project returns the root of the main work tree of the repository that has a work tree at root,
// or else root itself. Any folder can claim to be a work tree, so the repository must name it too.
func Project(root string) string {
	_, main := TreeAndMain(root)
	if main == root || disk.Physical(pointer(filepath.Join(gitDir(root), "gitdir"), "")) != filepath.Join(root, ".git") {
		return root
	}
	return main
}
