package gitrepo

import (
	"cmp"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agentrun/agentrun/internal/disk"
)

const branchPrefix = "refs/heads/"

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
// Every launch asks, so git is started only where the file HEAD is a mere stub, as it is with reftable.
func Branch(env []string, root string) string {
	dir := gitDir(root)
	if dir == "" {
		return ""
	}
	head, _ := disk.ReadLimited(filepath.Join(dir, "HEAD"), maxGitFile)
	name := strings.TrimPrefix(strings.TrimSpace(string(head)), "ref: "+branchPrefix)
	if name != ".invalid" {
		return name
	}
	return Find(env, root).head(dir)
}

func (g Git) head(gitDir string) string {
	name := g.ask(gitDir, nil, "symbolic-ref", "HEAD")
	if name == "" {
		name = g.ask(gitDir, nil, "rev-parse", "--verify", "HEAD")
	}
	return strings.TrimPrefix(strings.TrimSpace(name), branchPrefix)
}

// Branches has the commit of each branch, and under "HEAD" what [Branch] returns.
type Branches map[string]string

// Branches returns those of a repository.
func (g Git) Branches(r Repository) Branches {
	branches := Branches{"HEAD": g.head(r.Dir)}
	for line := range strings.Lines(g.ask(r.Dir, nil, "for-each-ref", "--format=%(objectname) %(refname)", branchPrefix)) {
		id, name, _ := strings.Cut(strings.TrimSpace(line), " "+branchPrefix)
		branches[name] = id
	}
	return branches
}

// MovesTo says how the branches came to be as they are in later, a line for each.
func (b Branches) MovesTo(later Branches) (lines []string) {
	all := maps.Clone(b)
	maps.Copy(all, later)
	for _, name := range slices.Sorted(maps.Keys(all)) {
		from := b[name]
		to := later[name]
		switch {
		case from == to:
		case name == "HEAD":
			lines = append(lines, "HEAD went from "+from+" to "+to)
		case from == "":
			lines = append(lines, fmt.Sprintf("the branch %s was made, at %.12s", name, to))
		case to == "":
			lines = append(lines, fmt.Sprintf("the branch %s was deleted; it was at %.12s", name, from))
		default:
			lines = append(lines, fmt.Sprintf("the branch %s moved from %.12s to %.12s", name, from, to))
		}
	}
	return lines
}

// SharesWith reports whether two work trees belong to one repository.
func (r Repository) SharesWith(other Repository) bool {
	return r.Dir != "" && other.Dir != "" && disk.Physical(r.Common) == disk.Physical(other.Common)
}
