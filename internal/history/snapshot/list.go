package snapshot

import (
	"bytes"
	"cmp"
	"context"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/agentrun/agentrun/internal/disk"
	"github.com/agentrun/agentrun/internal/history/gitrepo"
)

const (
	maxNested   = 200
	maxExcludes = 1 << 20
	// submoduleMode begins the line of a submodule in the list of an index.
	submoduleMode = "160000 "
)

// listing is the paths that git tracks or does not ignore. Some may not exist.
type listing struct {
	paths []string
	// repositories are the workspace, as "", and those within it.
	repositories []string
	remarks      []string
}

// list adds the files of a folder, which is the workspace or a repository within it.
func (s *Store) list(ctx context.Context, l *listing, folder string) error {
	root := filepath.Join(s.Workspace, folder)
	index := s.git.path("no-index")
	repository := gitrepo.Open(root)
	if repository.Dir != "" {
		index = filepath.Join(repository.Dir, "index")
		l.repositories = append(l.repositories, folder)
	}
	files, err := s.listWith(ctx, root, index, repository)
	if err != nil && ctx.Err() == nil && repository.Dir != "" {
		l.remarks = append(l.remarks, "the index of "+root+" could not be read, so tracked files that match an ignore rule are left out")
		files, err = s.listWith(ctx, root, s.git.path("no-index"), repository)
	}
	if err != nil {
		return err
	}
	l.paths = slices.Grow(l.paths, len(files))
	for _, f := range files {
		path := join(folder, f.path)
		l.paths = append(l.paths, path)
		if f.mayBeRepository && len(l.repositories) <= maxNested && s.isRealFolder(path) {
			err = cmp.Or(err, s.list(ctx, l, path))
		}
	}
	return err
}

// listed is one path of git's list.
type listed struct {
	path            string
	mayBeRepository bool
}

// trackedFiles is the list of an index, for as long as that has this stamp.
type trackedFiles struct {
	index stamp
	files []listed
}

// parseListing reads the output of ls-files. A line is "? PATH" for an untracked file, and "H MODE ID STAGE\tPATH" for a tracked one.
func parseListing(out string) (tracked, untracked []listed) {
	for line := range strings.SplitSeq(out, "\x00") {
		tag, rest, _ := strings.Cut(line, " ")
		path := rest
		if tag != "?" {
			_, path, _ = strings.Cut(rest, "\t")
		}
		path, hasSlash := strings.CutSuffix(path, "/")
		switch {
		case !isHoldable(path):
		case tag == "?":
			untracked = append(untracked, listed{path, hasSlash})
		default:
			tracked = append(tracked, listed{path, hasSlash || strings.HasPrefix(rest, submoduleMode)})
		}
	}
	return tracked, untracked
}

func (s *Store) isRealFolder(path string) bool {
	f, err := openFolder(s.Workspace, path, false)
	if err == nil {
		_ = f.Close()
	}
	return err == nil
}

// listWith has git read the user's index and ignore rules, which are only data to it.
func (s *Store) listWith(ctx context.Context, root, index string, repository gitrepo.Repository) ([]listed, error) {
	var rules []byte
	for _, file := range s.git.ExcludeFiles(root, repository, s.git.Config(repository)) {
		text, _ := disk.ReadLimited(file, maxExcludes)
		rules = append(append(rules, text...), '\n')
	}
	if err := disk.WriteFile(s.git.path("excludes"), rules); err != nil {
		return nil, err
	}
	var out bytes.Buffer
	cmd := s.git.command("ls-files", "-z", "-t", "--others", "--exclude-from="+s.git.path("excludes"), "--exclude-per-directory=.gitignore")
	cmd.Env = append(cmd.Env, "GIT_WORK_TREE="+root, "GIT_INDEX_FILE="+index)
	cmd.Dir = root
	cmd.Stdout = &out
	now := time.Now()
	current := stampOf(index)
	known := s.tracked[index]
	isKnown := current != stamp{} && current == known.index
	if !isKnown {
		cmd.Args = append(cmd.Args, "--stage")
	}
	if err := s.git.Run(ctx, cmd); err != nil {
		return nil, err
	}
	tracked, untracked := parseListing(out.String())
	if isKnown && stampOf(index) != current { // a file that was added meanwhile is in neither list
		delete(s.tracked, index)
		return s.listWith(ctx, root, index, repository)
	}
	if isKnown {
		tracked = known.files
	} else if current.isSettled(now) {
		s.tracked[index] = trackedFiles{current, tracked}
	}
	return slices.Concat(untracked, tracked), nil
}

// isHoldable reports whether a path stays in the workspace and out of every .git. The
// agent can write the index, so this is not a given.
func isHoldable(path string) bool {
	for name := range strings.SplitSeq(path, "/") {
		if slices.Contains([]string{"", ".", "..", unfinishedName}, name) || strings.EqualFold(name, ".git") {
			return false
		}
	}
	return true
}

// isWithin reports whether path is folder, or lies below it.
func isWithin(path, folder string) bool {
	rest, found := strings.CutPrefix(path, folder)
	return found && (rest == "" || rest[0] == '/')
}
