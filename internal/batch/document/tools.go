package document

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/agentrun/agentrun/internal/batch/document/confine"
	"github.com/agentrun/agentrun/internal/disk"
	"github.com/agentrun/agentrun/internal/environ"
	"github.com/agentrun/agentrun/internal/stream"
)

// tool is one run of another program on a stranger's file.
type tool struct {
	reader  string // the path of agentrun-read, which confines it
	name    string // for messages
	timeout time.Duration
	scratch string // the one folder to which it may write
}

// inScratch calls run with the path of a copy of data, which has this file name, in a new scratch folder.
func (t *tool) inScratch(name string, data []byte, run func(path string) ([]byte, error)) ([]byte, error) {
	scratch, err := os.MkdirTemp("", "agentrun-convert-")
	if err != nil {
		return nil, fmt.Errorf("no temporary folder for %s (set TMPDIR): %w", t.name, err)
	}
	defer os.RemoveAll(scratch)
	// An absolute path cannot be taken for an option.
	t.scratch = disk.Physical(scratch)
	path := filepath.Join(t.scratch, name)
	if err := os.WriteFile(path, data, 0o600); err != nil {
		return nil, fmt.Errorf("no room for %s (set TMPDIR): %w", t.name, err)
	}
	return run(path)
}

// run returns what a command prints, and the end of what it says on standard error.
func (t *tool) run(ctx context.Context, argv ...string) (printed []byte, said string, err error) {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	if t.timeout > 0 {
		late := fmt.Errorf("%s took longer than --item-timeout %s", t.name, t.timeout)
		defer time.AfterFunc(t.timeout, func() { stop(late) }).Stop()
	}
	stdout := stream.Buffer{HeadSize: MaxText, OnOverflow: func() error {
		stop(TooLarge("%s printed more than %d MiB; split the file", t.name, MaxText>>20))
		return context.Cause(ctx)
	}}
	stderr := stream.Buffer{TailSize: 500}
	cmd := exec.Command(t.reader, append([]string{confine.Argument, t.scratch}, argv...)...)
	cmd.Stdout = &stdout
	cmd.Stderr = &stderr
	// Items run side by side already, and tesseract's threads would only wait for each other.
	cmd.Env = append(environment("PATH", "LANG", "LC_ALL", "LC_CTYPE", "TZ", "JAVA_HOME", "TESSDATA_PREFIX"),
		"HOME="+t.scratch, "TMPDIR="+t.scratch, "OMP_THREAD_LIMIT=1")
	err = runChild(ctx, cmd)
	said = strings.TrimSpace(strings.ToValidUTF8(string(stderr.Tail()), ""))
	switch {
	case ctx.Err() != nil:
		return nil, said, context.Cause(ctx)
	case err != nil:
		return nil, said, fmt.Errorf("%s failed (%w)%s", t.name, err, strings.TrimSuffix(": "+said, ": "))
	}
	return stdout.Head(), said, nil
}

// environment returns only these of the user's variables, for a program that works on strangers' files.
func environment(names ...string) []string {
	return slices.DeleteFunc(os.Environ(), func(pair string) bool { return !slices.Contains(names, environ.Name(pair)) })
}
