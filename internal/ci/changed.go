package ci

import (
	"context"
	"errors"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/agentrun/agentrun/internal/stream"
)

const (
	gitTimeout   = 30 * time.Second
	maxGitOutput = 16 << 20
)

// changedFiles lists, relative to the workspace, the files that differ from the
// merge base with trunk and the untracked ones. An error means "unknown".
func (r Runner) changedFiles(ctx context.Context) ([]string, error) {
	ctx, cancel := context.WithTimeout(ctx, gitTimeout)
	defer cancel()
	var trunk string
	var err error
	for _, ref := range []string{"refs/remotes/origin/HEAD", "refs/heads/main", "refs/heads/master"} {
		if trunk, err = r.git(ctx, "rev-parse", "--verify", "--quiet", ref); err == nil {
			break
		}
	}
	if err != nil {
		return nil, err
	}
	base, err := r.git(ctx, "merge-base", "HEAD", strings.TrimSpace(trunk))
	if err != nil {
		return nil, err
	}
	// Without rename detection, both of a renamed file's names are listed.
	tracked, err := r.git(ctx, "diff", "--name-only", "-z", "--no-renames", "--relative", "--ignore-submodules=none", strings.TrimSpace(base), "--")
	if err != nil {
		return nil, err
	}
	untracked, err := r.git(ctx, "ls-files", "-z", "--others", "--exclude-standard")
	if err != nil {
		return nil, err
	}
	files := strings.FieldsFunc(tracked+untracked, func(r rune) bool { return r == 0 })
	for _, file := range files {
		if _, err := os.Lstat(filepath.Join(r.Workspace, file, ".git")); err == nil {
			return nil, errors.New("git does not list the changes inside " + file)
		}
	}
	if r.AlsoChanged == nil {
		return files, nil
	}
	more, err := r.AlsoChanged()
	return append(files, more...), err
}

func (r Runner) git(ctx context.Context, args ...string) (string, error) {
	out := stream.Buffer{HeadSize: maxGitOutput}
	pipe, err := stream.Capture(&out)
	if err != nil {
		return "", err
	}
	// The agent may be using the index at the same time.
	argv := append([]string{"git", "--no-optional-locks", "-c", "core.fsmonitor=false"}, args...)
	if r.Shell != "" { // a repository can have git run a program
		argv = append([]string{r.Shell, "-c", `exec "$@"`, Shell}, argv...)
	}
	cmd := r.command(argv[0], argv[1:]...)
	cmd.Stdout = pipe.Child
	tree, err := r.Wrap.Start(cmd)
	if err == nil {
		err = tree.Wait(ctx, 0)
	}
	pipe.Close()
	if err == nil && out.Overflowed() {
		err = errors.New("too many changed files")
	}
	return string(out.Head()), err
}

// patterns splits a glob at the commas that are outside braces.
func patterns(glob string) []string {
	var list []string
	depth := 0
	start := 0
	for i := 0; i < len(glob); i++ {
		switch c := glob[i]; {
		case c == '\\':
			i++
		case c == '{':
			depth++
		case c == '}':
			depth--
		case c == ',' && depth == 0:
			list = append(list, strings.TrimSpace(glob[start:i]))
			start = i + 1
		}
	}
	list = append(list, strings.TrimSpace(glob[start:]))
	return slices.DeleteFunc(list, func(pattern string) bool { return pattern == "" })
}

// touches reports whether glob matches one of files. A malformed pattern does,
// so that a typo cannot switch a check off.
func touches(glob string, files []string) bool {
	for _, pattern := range patterns(glob) {
		if !doublestar.ValidatePattern(pattern) {
			return true
		}
		anyDepth := !strings.Contains(pattern, "/")
		if strings.HasSuffix(pattern, "/") {
			pattern += "**"
		}
		pattern = strings.TrimPrefix(strings.TrimPrefix(pattern, "./"), "/")
		for _, file := range files {
			if doublestar.MatchUnvalidated(pattern, file) || (anyDepth && doublestar.MatchUnvalidated(pattern, path.Base(file))) {
				return true
			}
		}
	}
	return false
}
