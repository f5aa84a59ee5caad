package snapshot

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/agentrun/agentrun/internal/disk"
	"github.com/agentrun/agentrun/internal/history/gitrepo"
)

// The names in a store.
const (
	// keptRefs has a folder for each owner, with a reference to each of its snapshots.
	keptRefs = "refs/kept"
	// latestRef keeps the snapshot that cacheFile describes.
	latestRef = "refs/latest"
	cacheFile = "cache"
	// importRef is the branch that git must be given to make a commit on.
	importRef = "refs/import"
)

// storeConfig is all the configuration that git reads. Each import makes one pack, which git flushes to disk.
const storeConfig = `[core]
	repositoryformatversion = 0
	bare = true
	compression = 1
	bigFileThreshold = 16m
	fsmonitor = false
	hooksPath = /dev/null
	attributesFile = /dev/null
	excludesFile = /dev/null
[fastimport]
	unpackLimit = 0
[repack]
	writeBitmaps = false
	updateServerInfo = false
`

const lockPause = 10 * time.Millisecond

// git runs the git program on one store.
type git struct {
	gitrepo.Git
	dir string
}

func newGit(dir, workspace string, env []string) git { return git{gitrepo.Find(env, workspace), dir} }

func (g git) path(name string) string { return filepath.Join(g.dir, name) }

// create makes the store, unless it is there.
func (g git) create() error {
	if disk.Exists(g.path("HEAD")) {
		return nil
	}
	return errors.Join(
		os.MkdirAll(g.path("objects/pack"), 0o700),
		os.MkdirAll(g.path(keptRefs), 0o700),
		disk.WriteFile(g.path("config"), []byte(storeConfig)),
		disk.WriteFile(g.path("HEAD"), []byte("ref: refs/heads/none\n")),
	)
}

// lock waits until nobody else is changing the store.
func (g git) lock(ctx context.Context) (unlock func(), err error) {
	f, err := os.Open(g.dir)
	if err != nil {
		return nil, err
	}
	for syscall.Flock(int(f.Fd()), syscall.LOCK_EX|syscall.LOCK_NB) == syscall.EWOULDBLOCK {
		select {
		case <-ctx.Done():
			_ = f.Close()
			return nil, context.Cause(ctx)
		case <-time.After(lockPause):
		}
	}
	return func() { _ = f.Close() }, nil
}

// setRef writes a reference as git does, which saves starting git for it.
func (g git) setRef(name string, id ID) error {
	if err := os.MkdirAll(filepath.Dir(g.path(name)), 0o700); err != nil {
		return err
	}
	return disk.WriteFile(g.path(name), []byte(id+"\n"))
}

// command returns one that reads no configuration but the store's.
func (g git) command(args ...string) *exec.Cmd {
	cmd := g.Command(g.dir, args...)
	cmd.Env = append(cmd.Env, "GIT_CONFIG_GLOBAL="+os.DevNull, "GIT_CONFIG_NOSYSTEM=1", "GIT_ATTR_NOSYSTEM=1")
	cmd.WaitDelay = TimeLimit // the reader of its output may be a pager
	return cmd
}

func (g git) output(ctx context.Context, in io.Reader, args ...string) ([]byte, error) {
	out, err := g.Output(ctx, g.command(args...), in)
	return []byte(out), err
}

// commit makes a commit with no parent. write gives its files as commands of git fast-import.
func (g git) commit(ctx context.Context, write func(io.Writer) error) (id ID, filesTree string, err error) {
	_ = os.Remove(g.path(importRef + ".lock")) // left by a git that was killed
	r, w := io.Pipe()
	written := make(chan error, 1)
	go func() {
		fmt.Fprintf(w, "commit %s\nmark :1\ncommitter agentrun <> %d +0000\ndata 0\n", importRef, time.Now().Unix())
		err := write(w)
		if err == nil {
			_, err = io.WriteString(w, "ls \""+filesFolder+"\"\n\nget-mark :1\ndone\n")
		}
		_ = w.Close()
		written <- err
	}()
	out, err := g.output(ctx, r, "fast-import", "--quiet", "--force", "--done", "--depth=0")
	_ = r.Close()
	if failure := <-written; err == nil {
		err = failure
	}
	// The answers are "040000 tree ID\tfiles" or "missing files", and then the commit's id.
	words := strings.Fields(string(out))
	if err != nil || len(words) < 3 {
		return "", "", cmp.Or(err, errors.New("git named no commit"))
	}
	if words[1] == "tree" {
		filesTree = words[2]
	}
	return ID(words[len(words)-1]), filesTree, nil
}

// importPath writes a path in the workspace as git fast-import reads it.
func importPath(path string) string {
	return `"` + filesFolder + "/" + strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`).Replace(path) + `"`
}
