package gitrepo

import (
	"cmp"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agentrun/agentrun/internal/disk"
)

const (
	maxPackedRefs = 64 << 20
	maxConfigs    = 20
	branchPrefix  = "refs/heads/"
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

// Branch returns the branch that is checked out, or the id of the commit if none is.
func (r Repository) Branch() string {
	if r.Dir == "" {
		return ""
	}
	head, _ := disk.ReadLimited(filepath.Join(r.Dir, "HEAD"), maxGitFile)
	return strings.TrimPrefix(strings.TrimSpace(string(head)), "ref: "+branchPrefix)
}

// Branches has the commit of each branch, and under "HEAD" what [Repository.Branch] returns.
type Branches map[string]string

// Branches reads the branches from their files.
func (r Repository) Branches() Branches {
	branches := Branches{"HEAD": r.Branch()}
	packed, _ := disk.ReadLimited(filepath.Join(r.Common, "packed-refs"), maxPackedRefs)
	for line := range strings.Lines(string(packed)) {
		if id, name, isBranch := strings.Cut(strings.TrimSpace(line), " "+branchPrefix); isBranch {
			branches[name] = id
		}
	}
	heads := filepath.Join(r.Common, branchPrefix)
	_ = filepath.WalkDir(heads, func(path string, _ fs.DirEntry, _ error) error {
		if id, err := disk.ReadLimited(path, maxGitFile); err == nil && !strings.HasSuffix(path, ".lock") {
			branches[strings.TrimPrefix(path, heads+"/")] = strings.TrimSpace(string(id))
		}
		return nil
	})
	return branches
}

// MovesTo says how the branches came to be as they are in later, a line for each.
func (b Branches) MovesTo(later Branches) (lines []string) {
	all := maps.Clone(b)
	maps.Copy(all, later)
	for _, name := range slices.Sorted(maps.Keys(all)) {
		switch from, to := b[name], later[name]; {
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

// PathSetting returns the path that a key names in the last of the config files to set it,
// with their plain includes; "" if none does.
func PathSetting(key, home string, files []string) (path string) {
	expand := func(value string) string {
		if rest, inHome := strings.CutPrefix(value, "~/"); inHome {
			return filepath.Join(home, rest)
		}
		return value
	}
	for i := 0; i < min(len(files), maxConfigs); i++ {
		text, _ := disk.ReadLimited(files[i], maxGitFile)
		var includes []string
		for _, s := range Settings(string(text)) {
			switch s.Key {
			case key:
				path = expand(s.Value)
			case "include.path":
				includes = append(includes, disk.Absolute(filepath.Dir(files[i]), expand(s.Value)))
			}
		}
		files = slices.Concat(files[:i+1], includes, files[i+1:])
	}
	return path
}

// SharesWith reports whether two work trees belong to one repository.
func (r Repository) SharesWith(other Repository) bool {
	return r.Dir != "" && other.Dir != "" && disk.Physical(r.Common) == disk.Physical(other.Common)
}
