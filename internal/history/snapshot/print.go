package snapshot

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// Format is a way to print changes, as options of git diff.
type Format string

// The formats.
const (
	Patch Format = "--patch --binary"
	Stat  Format = "--stat=100 --summary"
)

// Print writes the changes to files and links as git diff does: all of them, or those at or below paths. It returns
// those that it cannot show, and those that a patch shows only if their own path is given, since they may hold secrets.
func (s *Store) Print(ctx context.Context, w io.Writer, all *Changes, paths []string, format Format) (unshown []Left, err error) {
	r := s.newReader(ctx)
	defer r.close()
	secrets := findSecrets(r, all)
	var shown []Change
	for _, c := range all.Files {
		isAsked := paths == nil || c.isAmong(paths)
		hidesSecrets := format == Patch && !slices.Contains(paths, c.Path)
		switch before := c.Shown(); {
		case !c.IsOfFile() || c.IsGits() || !isAsked:
		case before.isLost() || c.After.isLost():
			unshown = append(unshown, Left{c.Path, "no snapshot holds it: " + cmp.Or(before.Why, c.After.Why)})
		case hidesSecrets && (before.Ignored || secrets.areIn(c)):
			unshown = append(unshown, Left{c.Path, "git ignores it, or the file that it came from; name it after -- to see it"})
		default:
			shown = append(shown, c)
		}
	}
	return unshown, s.printWithGit(ctx, w, shown, format)
}

// secrets are what the files that git ignores have in them, which a move or a copy can take to another path.
type secrets struct {
	reader *reader
	// files has their identities and their blobs, and values the end of each line of the small ones that are gone.
	files  map[any]bool
	values [][]byte
}

func findSecrets(r *reader, all *Changes) secrets {
	const (
		largestFile   = 64 << 10
		shortestValue = 6
		mostValues    = 2000
	)
	s := secrets{reader: r, files: map[any]bool{}}
	for _, e := range slices.Concat(all.first.Entries, all.last.Entries) {
		if e.Ignored && e.isContent() && e.Size > 0 {
			s.files[e.identity()] = true
			s.files[e.Blob] = true
		}
	}
	for _, c := range all.Files {
		isSmallAndGone := c.Before.Blob != "" && c.Before.Size <= largestFile && !c.After.exists()
		if !c.Before.Ignored || !isSmallAndGone || len(s.values) > mostValues {
			continue
		}
		data, _ := r.bytesOf(c.Before)
		for line := range bytes.Lines(data) {
			if value := bytes.TrimSpace(line[bytes.IndexAny(line, "=:")+1:]); len(value) >= shortestValue {
				s.values = append(s.values, value)
			}
		}
	}
	return s
}

// areIn reports whether what a change has made may hold any.
func (s secrets) areIn(c Change) bool {
	e := c.After
	isEditOfTracked := e.Tracked && c.Before.exists()
	if e.Ignored || !e.isContent() || isEditOfTracked {
		return e.Ignored
	}
	if s.files[e.identity()] || s.files[e.Blob] {
		return true
	}
	if c.Before.exists() || len(s.values) == 0 {
		return false
	}
	data, _ := s.reader.bytesOf(e)
	return slices.ContainsFunc(s.values, func(value []byte) bool { return bytes.Contains(data, value) })
}

// printWithGit has git compare the two sides, as two commits in a git directory that lasts only for that.
func (s *Store) printWithGit(ctx context.Context, w io.Writer, changes []Change, format Format) error {
	if len(changes) == 0 {
		return nil
	}
	if err := os.MkdirAll(s.path(scratchFolder), 0o700); err != nil {
		return err
	}
	dir, err := os.MkdirTemp(s.path(scratchFolder), "")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	if err := makeGitDir(dir, ""); err != nil {
		return err
	}
	isolated := []string{"GIT_CONFIG_GLOBAL=" + os.DevNull, "GIT_CONFIG_NOSYSTEM=1", "GIT_ATTR_NOSYSTEM=1", "XDG_CONFIG_HOME=" + dir}
	input, commands := io.Pipe()
	written := make(chan error, 1)
	go func() {
		written <- s.writeCommits(ctx, commands, changes)
		_ = commands.Close()
	}()
	// The objects are read once and then thrown away, so they stay in one plain pack that need not reach the disk.
	cmd := s.git.Command(dir, "-c", "pack.compression=0", "-c", "fastimport.unpackLimit=0", "-c", "core.fsync=none", "fast-import", "--quiet", "--depth=0")
	cmd.Env = append(cmd.Env, isolated...)
	_, err = s.git.Output(ctx, cmd, input)
	_ = input.Close()
	if err := cmp.Or(<-written, err); err != nil {
		return err
	}
	cmd = s.git.Command(dir, slices.Concat([]string{"diff-tree", "-r"}, strings.Fields(string(format)), []string{"refs/before", "refs/after"})...)
	cmd.Env = append(cmd.Env, isolated...)
	cmd.WaitDelay = TimeLimit // the reader of its output may be a pager
	cmd.Stdout = w
	err = s.git.Run(ctx, cmd)
	if cmd.ProcessState != nil && cmd.ProcessState.Sys().(syscall.WaitStatus).Signal() == syscall.SIGPIPE {
		return nil // the reader has seen enough, as head has
	}
	return err
}

// writeCommits writes the commands of git fast-import.
func (s *Store) writeCommits(ctx context.Context, w io.Writer, changes []Change) error {
	r := s.newReader(ctx)
	defer r.close()
	out := bufio.NewWriter(w)
	quote := strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`)
	for name, side := range map[string]func(Change) Entry{"before": Change.Shown, "after": func(c Change) Entry { return c.After }} {
		fmt.Fprintf(out, "commit refs/%s\ncommitter agentrun <> 0 +0000\ndata 0\n", name)
		for _, c := range changes {
			e := side(c)
			if !e.isContent() {
				continue
			}
			data, err := r.bytesOf(e)
			if err != nil {
				return errors.New(c.Path + ": " + err.Error())
			}
			fmt.Fprintf(out, "M %o inline \"%s\"\ndata %d\n%s\n", e.Mode.inGit(), quote.Replace(c.Path), len(data), data)
		}
	}
	return out.Flush()
}

// inGit returns the nearest mode that git can hold for a file or a link.
func (m Mode) inGit() Mode {
	switch {
	case m.isLink():
		return unix.S_IFLNK
	case m&unix.S_IXUSR != 0:
		return unix.S_IFREG | 0o755
	}
	return unix.S_IFREG | 0o644
}
