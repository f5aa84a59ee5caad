package snapshot

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"reflect"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/agentrun/agentrun/internal/disk"
)

var errChanging = errors.New("it changed while it was read")

// store makes a snapshot of what was found. It returns previous itself if nothing has changed.
func (s *Store) store(ctx context.Context, found *findings, previous *cache) (*cache, error) {
	changed, gone := differences(previous.Files, found.files)
	for _, f := range found.files {
		if mode := f.Stamp.Mode; mode.isFile() && mode != mode.inGit() {
			found.Modes[f.Path] = mode
		}
	}
	if previous.Commit != "" && len(changed)+len(gone) == 0 && reflect.DeepEqual(found.Extras, previous.Extras) {
		return previous, nil
	}
	next := &cache{Extras: found.Extras}
	commit, tree, err := s.git.commit(ctx, func(w io.Writer) error {
		out := bufio.NewWriterSize(w, 64<<10)
		if previous.Tree != "" {
			fmt.Fprintf(out, "M 040000 %s %s\n", previous.Tree, filesFolder)
		}
		for _, path := range gone {
			fmt.Fprintf(out, "D %s\n", importPath(path))
		}
		for _, f := range changed {
			s.importOrSkip(out, f, found)
		}
		next.setFiles(slices.DeleteFunc(found.files, func(f file) bool { return found.Skipped[f.Path] != "" }))
		extras, err := encode(found.Extras)
		if err != nil {
			return err
		}
		fmt.Fprintf(out, "M 100644 inline %s\ndata %d\n%s\n", extrasFile, len(extras), extras)
		return out.Flush()
	})
	next.Commit = commit
	next.Tree = tree
	return next, err
}

// differences returns the files that are new or have another stamp, and the paths that are no longer held.
// Both lists are in the order of a scan.
func differences(before, now []file) (changed []*file, gone []string) {
	for i := range now {
		f := &now[i]
		for len(before) > 0 && isScannedBefore(before[0].Path, f.Path) {
			gone = append(gone, before[0].Path)
			before = before[1:]
		}
		var earlier stamp
		if len(before) > 0 && before[0].Path == f.Path {
			earlier = before[0].Stamp
			before = before[1:]
		}
		if earlier != f.Stamp {
			changed = append(changed, f)
		}
	}
	for _, f := range before {
		gone = append(gone, f.Path)
	}
	return changed, gone
}

func isScannedBefore(a, b string) bool {
	return a != b && slices.Compare(strings.Split(a, "/"), strings.Split(b, "/")) < 0
}

// importOrSkip writes a file for git fast-import or, if it cannot be read, records why.
func (s *Store) importOrSkip(out *bufio.Writer, f *file, found *findings) {
	if err := s.importFile(out, *f); err != nil {
		fmt.Fprintf(out, "D %s\n", importPath(f.Path))
		found.Skipped[f.Path] = disk.Cause(err)
		delete(found.Modes, f.Path)
	}
	if !f.Stamp.isSettled(found.began) {
		f.Stamp = stamp{}
	}
}

func (s *Store) importFile(out *bufio.Writer, f file) error {
	dir, name, err := openParent(s.Workspace, f.Path)
	if err != nil {
		return err
	}
	defer dir.Close()
	header := fmt.Sprintf("M %o inline %s\ndata ", f.Stamp.Mode.inGit(), importPath(f.Path))
	if f.Stamp.Mode.isLink() {
		target := make([]byte, unix.PathMax)
		n, err := unix.Readlinkat(dir.fd(), name, target)
		if err == nil {
			fmt.Fprintf(out, "%s%d\n%s\n", header, n, target[:n])
		}
		return err
	}
	in, err := dir.open(name, unix.O_RDONLY)
	if err != nil {
		return err
	}
	defer in.Close()
	info, err := in.Stat()
	if err != nil || !info.Mode().IsRegular() || info.Size() > MaxFile {
		return errChanging
	}
	fmt.Fprintf(out, "%s%d\n", header, info.Size())
	copied, err := io.CopyN(out, in, info.Size())
	for range info.Size() - copied { // git has been promised that many
		_ = out.WriteByte(0)
	}
	_ = out.WriteByte('\n')
	if err == io.EOF {
		return errChanging
	}
	return err
}
