package snapshot

import (
	"bufio"
	"bytes"
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/agentrun/agentrun/internal/disk"
)

var errChanging = errors.New("it changed while it was read")

// store makes a snapshot of what was found. It returns previous itself if nothing has changed.
func (s *Store) store(ctx context.Context, found *findings, previous *cache) (*cache, error) {
	gone := make(map[string]stamp, len(previous.Files))
	for _, f := range previous.Files {
		gone[f.Path] = f.Stamp
	}
	var changed []*file
	for i := range found.files {
		f := &found.files[i]
		if gone[f.Path] != f.Stamp {
			changed = append(changed, f)
		}
		delete(gone, f.Path)
		if mode := f.Stamp.Mode; mode.isFile() && mode != mode.inGit() {
			found.Modes[f.Path] = mode
		}
	}
	if previous.Commit != "" && len(changed)+len(gone) == 0 && found.equal(previous.Extras) {
		return previous, nil
	}
	commit, tree, err := s.git.commit(ctx, func(w io.Writer) error {
		out := bufio.NewWriterSize(w, 64<<10)
		if previous.Tree != "" {
			fmt.Fprintf(out, "M 040000 %s %s\n", previous.Tree, filesFolder)
		}
		for path := range gone {
			fmt.Fprintf(out, "D %s\n", importPath(path))
		}
		for _, f := range changed {
			s.importOrSkip(out, f, found)
		}
		var extras bytes.Buffer
		if err := gob.NewEncoder(&extras).Encode(found.Extras); err != nil {
			return err
		}
		fmt.Fprintf(out, "M 100644 inline %s\ndata %d\n%s\n", extrasFile, extras.Len(), extras.Bytes())
		return out.Flush()
	})
	held := slices.DeleteFunc(found.files, func(f file) bool { return found.Skipped[f.Path] != "" })
	return &cache{Commit: commit, Tree: tree, Files: held, Extras: found.Extras}, err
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
