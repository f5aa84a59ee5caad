package gitrepo

import (
	"cmp"
	"path/filepath"
	"strings"

	"github.com/agentrun/agentrun/internal/disk"
)

// Repository says where a work tree's git files are. Both paths are "" if it has none.
type Repository struct {
	// Dir has the work tree's own HEAD and index.
	Dir string
	// Common has the configuration, hooks and branches. It differs from Dir in a linked worktree.
	Common string
}

// Open returns the repository of the work tree whose root this is.
func Open(root string) Repository {
	dir := gitDir(root)
	if dir == "" {
		return Repository{}
	}
	return Repository{Dir: dir, Common: cmp.Or(pointer(filepath.Join(dir, "commondir"), ""), dir)}
}

// Branch returns the branch that is checked out in the work tree at root, or the id of the commit if none is.
func Branch(env []string, root string) string {
	dir := gitDir(root)
	if dir == "" {
		return ""
	}
	return strings.TrimPrefix(Find(env, root).head(dir), SymbolicPrefix+BranchPrefix)
}

// head returns the value of HEAD. Every launch asks, so git is started only where the file is a mere stub, as it is with reftable.
func (g Git) head(gitDir string) string {
	text, _ := disk.ReadLimited(filepath.Join(gitDir, Head), maxGitFile)
	if value := strings.TrimSpace(string(text)); value != SymbolicPrefix+BranchPrefix+".invalid" {
		return value
	}
	if name := strings.TrimSpace(g.ask(gitDir, nil, "symbolic-ref", Head)); name != "" {
		return SymbolicPrefix + name
	}
	return strings.TrimSpace(g.ask(gitDir, nil, "rev-parse", "--verify", Head))
}

// SharesWith reports whether two work trees belong to one repository.
func (r Repository) SharesWith(other Repository) bool {
	return r.Dir != "" && other.Dir != "" && disk.Physical(r.Common) == disk.Physical(other.Common)
}
