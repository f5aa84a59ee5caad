package gitrepo

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"
	"os/exec"
	"slices"
	"sort"
	"strconv"
	"strings"
	"sync"

	"github.com/agentrun/agentrun/internal/disk"
)

// The names and prefixes of references.
const (
	Head         = "HEAD"
	StashRef     = "refs/stash"
	BranchPrefix = "refs/heads/"
	RemotePrefix = "refs/remotes/"
	// SymbolicPrefix begins the value of a reference that names another.
	SymbolicPrefix = "ref: "
)

// References are those that one work tree sees.
type References struct {
	// Values has the id, or the symbolic value, of HEAD and of each reference but the stash.
	Values map[string]string
	// CheckedOut has the other work tree in which a branch is checked out.
	CheckedOut map[string]string
	// Stash has the oldest first.
	Stash []Stashed
}

// Stashed is one entry of the stash.
type Stashed struct{ ID, Date, Message string }

// IsID reports whether text is the whole id of an object.
func IsID(text string) bool {
	return (len(text) == 40 || len(text) == 64) && strings.Trim(text, "0123456789abcdef") == ""
}

// IsGitDir reports whether a folder has what git asks of a repository's.
func IsGitDir(dir string) bool {
	return disk.Exists(dir+"/HEAD") && disk.Exists(dir+"/objects") && disk.Exists(dir+"/refs")
}

// References fails on a repository that git cannot read.
func (g Git) References(ctx context.Context, r Repository) (References, error) {
	listing, err := g.Output(ctx, g.Command(r.Dir, "for-each-ref", "--format=%(refname) %(objectname) %(symref) %(worktreepath)%00"), nil)
	if err != nil {
		return References{}, err
	}
	head := g.head(r.Dir)
	refs := References{Values: map[string]string{Head: head}}
	for line := range strings.SplitSeq(listing, "\x00\n") {
		fields := strings.SplitN(line, " ", 4)
		if len(fields) < 4 {
			continue
		}
		switch name := fields[0]; {
		case name == StashRef:
			refs.Stash, err = g.stash(ctx, r)
		case fields[2] != "":
			refs.Values[name] = SymbolicPrefix + fields[2]
		default:
			refs.Values[name] = fields[1]
		}
		if fields[3] != "" && head != SymbolicPrefix+fields[0] {
			if refs.CheckedOut == nil {
				refs.CheckedOut = map[string]string{}
			}
			refs.CheckedOut[fields[0]] = fields[3]
		}
	}
	return refs, err
}

func (g Git) stash(ctx context.Context, r Repository) (stash []Stashed, err error) {
	cmd := g.Command(r.Dir, "log", "--walk-reflogs", "--no-show-signature", "--date=raw", "--format=%H %gd%gs", StashRef, "--")
	listing, err := g.Output(ctx, cmd, nil)
	// A line is "ID stash@{DATE}MESSAGE".
	for line := range strings.Lines(listing) {
		id, rest, _ := strings.Cut(strings.TrimSuffix(line, "\n"), " ")
		_, rest, _ = strings.Cut(rest, "{")
		date, message, _ := strings.Cut(rest, "}")
		stash = append(stash, Stashed{id, date, message})
	}
	slices.Reverse(stash)
	return stash, err
}

// Index is what is staged in a work tree.
type Index struct {
	// Files are sorted by path.
	Files []Staged
	// Digest sums up the modes, ids and paths; "" if nothing is staged.
	Digest string
}

// Staged is one file of an index.
type Staged struct {
	Path, ID string
	// details is what git noted of the file on disk. It is "" if the blob may have other bytes than that file had.
	details string
}

// InTree returns a command that has a work tree, and takes its pathspecs with their magic.
func (g Git) InTree(gitDir, tree string, args ...string) *exec.Cmd {
	cmd := g.Command(gitDir, args...)
	cmd.Dir = tree
	cmd.Env = append(cmd.Env, "GIT_WORK_TREE="+tree, "GIT_FLUSH=0")
	return cmd
}

// Index lists a work tree's. One that git cannot read has a Digest of its own.
func (g Git) Index(ctx context.Context, r Repository, tree string) (index Index) {
	var filtered string
	var errFiltered error
	var asking sync.WaitGroup
	asking.Go(func() {
		filtered, errFiltered = g.Output(ctx, g.InTree(r.Dir, tree, "ls-files", "-z", "--", ":(exclude,attr:!filter !working-tree-encoding)"), nil)
	})
	listing, err := g.Output(ctx, g.InTree(r.Dir, tree, "ls-files", "-z", "--stage", "--debug"), nil)
	asking.Wait()
	if errors.Join(err, errFiltered) != nil {
		return Index{Digest: "unreadable"}
	}
	sum := sha256.New()
	// A file is "MODE ID STAGE\tPATH\x00", and then lines that each begin with a space.
	for listing != "" {
		line, rest, _ := strings.Cut(listing, "\x00")
		end := 0
		for end < len(rest) && rest[end] == ' ' {
			end += max(1, strings.IndexByte(rest[end:], '\n')+1)
		}
		head, path, _ := strings.Cut(line, "\t")
		_, id, _ := strings.Cut(head, " ")
		id, _, _ = strings.Cut(id, " ")
		index.Files = append(index.Files, Staged{Path: path, ID: id, details: rest[:end]})
		_, _ = io.WriteString(sum, line)
		listing = rest[end:]
	}
	for path := range strings.SplitSeq(filtered, "\x00") {
		if staged := index.Find(path); staged != nil {
			staged.details = ""
		}
	}
	if len(index.Files) > 0 {
		index.Digest = hex.EncodeToString(sum.Sum(nil))
	}
	return index
}

func (x Index) from(path string) []Staged {
	return x.Files[sort.Search(len(x.Files), func(i int) bool { return x.Files[i].Path >= path }):]
}

// Find returns nil for a path that is not tracked.
func (x Index) Find(path string) *Staged {
	if files := x.from(path); len(files) > 0 && files[0].Path == path {
		return &files[0]
	}
	return nil
}

// HasBelow reports whether anything in a folder is tracked.
func (x Index) HasBelow(folder string) bool {
	files := x.from(folder + "/")
	return len(files) > 0 && strings.HasPrefix(files[0].Path, folder+"/")
}

// Describes reports whether the file that git read for this entry had this inode and these
// times, in nanoseconds. The details are lines such as "  ctime: 1700000000:5".
func (s *Staged) Describes(inode uint64, modified, changed int64) bool {
	want := make([]byte, 0, 96)
	appendTime := func(label string, t int64) {
		want = strconv.AppendInt(append(want, label...), t/1e9, 10)
		want = strconv.AppendInt(append(want, ':'), t%1e9, 10)
	}
	appendTime("  ctime: ", changed)
	appendTime("\n  mtime: ", modified)
	want = append(want, '\n')
	_, rest, _ := strings.Cut(s.details, "\tino: ")
	number, _, _ := strings.Cut(rest, "\n")
	listed, _ := strconv.ParseUint(number, 10, 32)
	isDistrusted := strings.Contains(rest, "size: 0\t") // which is how git marks a file that changed as it was read
	return strings.HasPrefix(s.details, string(want)) && listed == uint64(uint32(inode)) && !isDistrusted
}

// Sizes returns the size of each object, or -1 for one that the repository lacks. It returns none if git fails.
func (g Git) Sizes(ctx context.Context, gitDir string, ids []string) (sizes []int64) {
	if len(ids) == 0 {
		return nil
	}
	out, err := g.Output(ctx, g.Command(gitDir, "cat-file", "--batch-check=%(objectsize)", "--buffer"), strings.NewReader(strings.Join(ids, "\n")+"\n"))
	for line := range strings.Lines(out) {
		size, err := strconv.ParseInt(strings.TrimSuffix(line, "\n"), 10, 64)
		if err != nil {
			size = -1
		}
		sizes = append(sizes, size)
	}
	if err != nil || len(sizes) != len(ids) {
		return nil
	}
	return sizes
}

// Ignores reports of each path in a work tree whether a rule ignores it.
func (g Git) Ignores(ctx context.Context, gitDir, tree string, paths []string) []bool {
	ignored := make([]bool, len(paths))
	if len(paths) == 0 {
		return ignored
	}
	input := "./" + strings.Join(paths, "\x00./") + "\x00" // so that no name is taken for magic
	// It prints those that are ignored, in order, and fails if there are none.
	out, _ := g.Output(ctx, g.InTree(gitDir, tree, "check-ignore", "--no-index", "-z", "--stdin"), strings.NewReader(input))
	for i, path := range paths {
		out, ignored[i] = strings.CutPrefix(out, "./"+path+"\x00")
	}
	return ignored
}
