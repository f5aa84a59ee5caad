package snapshot

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/agentrun/agentrun/internal/disk"
)

// unfinishedName is that of a file that is being put back, until it is whole. No snapshot holds one.
const unfinishedName = ".agentrun-undo.tmp"

// Apply carries out the steps of a plan, and returns those that failed. Each file is
// replaced in one move, so at any moment it is either as it was or as it is to be.
func (s *Store) Apply(ctx context.Context, steps []Step) (failed []Left, err error) {
	hasFailed := map[string]bool{}
	note := func(step Step, err error) {
		if err != nil && !hasFailed[step.Path] {
			hasFailed[step.Path] = true
			failed = append(failed, Left{step.Path, explain(err)})
		}
	}
	if err := os.MkdirAll(s.Workspace, 0o777); err != nil {
		return nil, err
	}
	opened := newAccess(s.Workspace)
	defer opened.revoke()
	for _, step := range steps {
		dir, _ := split(step.Path)
		if step.Now.Mode.IsFolder() {
			dir = step.Path
		}
		opened.grantDownTo(dir)
	}
	// The steps are in the order of their paths, so a folder comes before what is in it.
	for _, step := range slices.Backward(steps) {
		isReplaced := step.Target.Mode != 0 && step.Now.Mode.IsFolder() == step.Target.Mode.IsFolder()
		if step.Now.Mode != 0 && !isReplaced {
			note(step, s.remove(step))
		}
	}
	err = s.eachBlob(ctx, steps, func(step Step, content *io.LimitedReader) { note(step, s.put(step, content)) })
	for _, step := range slices.Backward(steps) {
		if step.Target.Mode.IsFolder() {
			note(step, s.putFolder(step, opened))
		}
	}
	return failed, err
}

func explain(err error) string {
	switch {
	case errors.Is(err, unix.ELOOP), errors.Is(err, unix.ENOTDIR):
		return "a link or a file stands where a folder on its path should be"
	case errors.Is(err, unix.ENOTEMPTY), errors.Is(err, unix.EISDIR):
		return whyNotEmpty
	}
	return disk.Cause(err)
}

func (s *Store) remove(step Step) error {
	dir, name, err := openParent(s.Workspace, step.Path)
	if err != nil {
		return err
	}
	defer dir.Close()
	if step.Now.Mode.IsFolder() {
		return unix.Unlinkat(dir.fd(), name, unix.AT_REMOVEDIR)
	}
	return unix.Unlinkat(dir.fd(), name, 0)
}

// putFolder makes a folder if it is missing, and gives it its mode. One that is open for
// the time being gets that only when it is closed, so that those within it can be closed first.
func (s *Store) putFolder(step Step, opened *access) error {
	dir, err := openFolder(s.Workspace, step.Path, true)
	if err != nil {
		return err
	}
	defer dir.Close()
	if _, isOpened := opened.original[step.Path]; isOpened {
		opened.original[step.Path] = step.Target.Mode
		return nil
	}
	return unix.Fchmod(dir.fd(), step.Target.Mode.perm())
}

// eachBlob passes the content of each step's target, if it has any, to use.
func (s *Store) eachBlob(ctx context.Context, steps []Step, use func(Step, *io.LimitedReader)) error {
	steps = slices.DeleteFunc(slices.Clone(steps), func(step Step) bool { return !step.Target.isContent() })
	var wanted strings.Builder
	for _, step := range steps {
		wanted.WriteString(step.Target.Blob + "\n")
	}
	r, w := io.Pipe()
	cmd := s.git.command("cat-file", "--batch=%(objectsize)", "--buffer")
	cmd.Stdin = strings.NewReader(wanted.String())
	cmd.Stdout = w
	go func() {
		err := s.git.Run(ctx, cmd)
		_ = w.CloseWithError(err)
	}()
	defer r.Close()
	in := bufio.NewReader(r)
	for _, step := range steps {
		content := &io.LimitedReader{R: in}
		if _, err := fmt.Fscanln(in, &content.N); err != nil {
			return fmt.Errorf("cannot read %s from the snapshot: %w", step.Path, err)
		}
		use(step, content)
		_, _ = in.Discard(int(content.N) + len("\n"))
	}
	return nil
}

func (s *Store) put(step Step, content *io.LimitedReader) error {
	dirPath, name := split(step.Path)
	dir, err := openFolder(s.Workspace, dirPath, true)
	if err != nil {
		return err
	}
	defer dir.Close()
	_ = unix.Unlinkat(dir.fd(), unfinishedName, 0) // left by an undo that was killed
	if step.Target.Mode.isLink() {
		err = writeLink(dir, content)
	} else {
		err = writeFile(dir, step.Target.Mode, content)
	}
	if err == nil && content.N > 0 {
		err = io.ErrUnexpectedEOF
	}
	if err == nil {
		dir.takeOwnerOf(name, unfinishedName)
		err = unix.Renameat(dir.fd(), unfinishedName, dir.fd(), name)
	}
	if err != nil {
		_ = unix.Unlinkat(dir.fd(), unfinishedName, 0)
	}
	return err
}

func writeLink(dir folder, content io.Reader) error {
	target, err := io.ReadAll(content)
	if err != nil {
		return err
	}
	return unix.Symlinkat(string(target), dir.fd(), unfinishedName)
}

func writeFile(dir folder, mode Mode, content io.Reader) error {
	out, err := dir.open(unfinishedName, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL)
	if err != nil {
		return err
	}
	_, err = io.Copy(out, content)
	return errors.Join(err, unix.Fchmod(int(out.Fd()), mode.perm()), out.Close())
}
