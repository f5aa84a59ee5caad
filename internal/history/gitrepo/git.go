package gitrepo

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/agentrun/agentrun/internal/disk"
	"github.com/agentrun/agentrun/internal/environ"
	"github.com/agentrun/agentrun/internal/proc"
	"github.com/agentrun/agentrun/internal/stream"
)

// questionLimit bounds a question to git, which would wait for ever on a FIFO in the place of one of its files.
const questionLimit = 10 * time.Second

// Variables are those of the user's that git gets: they say where it and its configuration are.
var Variables = []string{"PATH", "HOME", "XDG_CONFIG_HOME", "GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM", "GIT_CONFIG_NOSYSTEM"}

// ErrNoGit is the error of every command on a machine without git.
var ErrNoGit = errors.New("the git program is not on PATH")

// Git runs the git program. A repository is a stranger's text, so git is kept from running what one
// configures: hooks, a monitor, a pager, or a fetch. A caller must use no command that applies filters.
type Git struct {
	program string // "" if there is none
	env     []string
	asked   map[Repository]func() Config // see [Git.AskConfig]
}

// Find returns the user's git, since an older one may not know their repository's format. It passes over
// one that an agent could have put there: one in the workspace, or one that is newer than this process.
func Find(env []string, workspace string) Git {
	g := Git{env: slices.DeleteFunc(slices.Clone(env), func(pair string) bool { return !slices.Contains(Variables, environ.Name(pair)) })}
	for _, folder := range append(filepath.SplitList(environ.Get(env, "PATH")), "/usr/bin") {
		program, err := exec.LookPath(filepath.Join(folder, "git"))
		if err != nil || !filepath.IsAbs(program) {
			continue
		}
		actual := disk.Physical(program)
		isInWorkspace := strings.HasPrefix(disk.Physical(folder)+"/", workspace+"/") || strings.HasPrefix(actual, workspace+"/")
		if !isInWorkspace && isOlderThanProcess(program) && isOlderThanProcess(actual) {
			g.program = program
			break
		}
	}
	return g
}

var processStart = time.Now()

func isOlderThanProcess(path string) bool {
	var st unix.Stat_t
	return unix.Lstat(path, &st) == nil && time.Unix(st.Ctim.Unix()).Before(processStart)
}

// readingTakes is how long git's output is still read after its end. The usual limit could cut that short on a busy machine, with no error.
const readingTakes = 30 * time.Second

// Command returns a command on the repository in gitDir, for [Git.Run].
func (g Git) Command(gitDir string, args ...string) *exec.Cmd {
	harmless := []string{"--no-pager", "-c", "core.fsmonitor=false", "-c", "core.hooksPath=/dev/null"}
	if args[0] == "config" { // it runs nothing, and would list those settings
		harmless = harmless[:1]
	}
	cmd := exec.Command(g.program, append(harmless, args...)...)
	cmd.Dir = "/"
	cmd.WaitDelay = readingTakes
	cmd.Env = append(slices.Clone(g.env), "GIT_DIR="+gitDir, "LC_ALL=C", "GIT_OPTIONAL_LOCKS=0",
		"GIT_NO_LAZY_FETCH=1", "GIT_ALLOW_PROTOCOL=none", "GIT_NO_REPLACE_OBJECTS=1")
	return cmd
}

// Run runs a command, and puts what git said into the error.
func (g Git) Run(ctx context.Context, cmd *exec.Cmd) error {
	if g.program == "" {
		return ErrNoGit
	}
	stderr := stream.Buffer{HeadSize: 512}
	cmd.Stderr = &stderr
	err := proc.Run(ctx, cmd, 0)
	if err != nil && ctx.Err() == nil {
		said, _, _ := strings.Cut(string(stderr.Head()), "\n")
		return fmt.Errorf("git failed (%w): %s", err, said)
	}
	return err
}

// Output runs a command on this input, which may be nil, and returns what it prints.
func (g Git) Output(ctx context.Context, cmd *exec.Cmd, in io.Reader) (string, error) {
	var out strings.Builder
	cmd.Stdin = in
	cmd.Stdout = &out
	err := g.Run(ctx, cmd)
	return out.String(), err
}

// ask returns what a quick command prints, which is nothing if git cannot answer.
func (g Git) ask(gitDir string, in io.Reader, args ...string) string {
	ctx, cancel := context.WithTimeout(context.Background(), questionLimit)
	defer cancel()
	out, _ := g.Output(ctx, g.Command(gitDir, args...), in)
	return out
}
