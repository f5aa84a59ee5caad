package snapshot

import (
	"bufio"
	"bytes"
	"context"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/restic/chunker"
)

// A blob is a file in the store that is named by git's id for its bytes. One larger than maxPart is
// cut where its bytes say, so that an edit anywhere leaves most parts as they were. Each part is a
// blob, and a file whose name ends in partsSuffix has the size of the whole and their ids.
const (
	minPart, maxPart = 64 << 10, 1 << 20
	averagePartBits  = 16
	polynomial       = chunker.Pol(0x3DA3358B4DC173)
	partsSuffix      = ".parts"
)

// blobTime is when each blob seems to have been modified. A write to one shows by another time.
var blobTime = time.Unix(1e9, 0)

var errDamaged = errors.New("its copy in the store is damaged")

// blobHash returns the hash that gives git's id, of this length, for the bytes that are written to it.
func blobHash(size int64, idLength int) hash.Hash {
	sum := sha1.New()
	if idLength == 2*sha256.Size {
		sum = sha256.New()
	}
	fmt.Fprintf(sum, "blob %d\x00", size)
	return sum
}

func idOf(sum hash.Hash) string { return hex.EncodeToString(sum.Sum(nil)) }

func blobName(id string) string { return blobsFolder + "/" + id[:1] + "/" + id }

// putBlob stores size bytes from r, and returns their id.
func (s *Store) putBlob(ctx context.Context, r io.Reader, size int64, idLength int) (string, error) {
	sum := blobHash(size, idLength)
	rest := &io.LimitedReader{R: io.TeeReader(r, sum), N: size}
	if size <= maxPart {
		data := make([]byte, size)
		if _, err := io.ReadFull(rest, data); err != nil {
			return "", errChanging
		}
		id := idOf(sum)
		return id, s.putFile(blobName(id), data)
	}
	parts := fmt.Appendln(nil, size)
	buffer := make([]byte, maxPart)
	cutter := chunker.New(rest, polynomial, chunker.WithBoundaries(minPart, maxPart), chunker.WithAverageBits(averagePartBits))
	for part, err := cutter.Next(buffer); err == nil; part, err = cutter.Next(buffer) {
		id, err := s.putBlob(ctx, bytes.NewReader(part.Data), int64(part.Length), 2*sha1.Size)
		if err := errors.Join(err, context.Cause(ctx)); err != nil {
			return "", err
		}
		parts = fmt.Appendln(parts, id)
	}
	if rest.N > 0 {
		return "", errChanging
	}
	id := idOf(sum)
	return id, s.putFile(blobName(id)+partsSuffix, parts)
}

// putFile writes a file in the store, unless that is there and whole.
func (s *Store) putFile(name string, data []byte) error {
	if s.sizeOfWhole(name) == int64(len(data)) {
		return nil
	}
	s.bytesCopied.Add(int64(len(data)))
	return s.putFrom(name, bytes.NewReader(data))
}

func (s *Store) putFrom(name string, r io.Reader) error {
	f, err := os.CreateTemp(s.path(scratchFolder), "")
	if err != nil {
		return err
	}
	_, err = io.Copy(f, r)
	err = errors.Join(err, f.Close(), os.Chtimes(f.Name(), blobTime, blobTime), os.MkdirAll(filepath.Dir(s.path(name)), 0o700))
	if err == nil {
		err = os.Rename(f.Name(), s.path(name))
	}
	if err != nil {
		_ = os.Remove(f.Name())
	}
	return err
}

// sizeOfWhole returns -1 for a file that is missing, or has been written to since it was stored.
func (s *Store) sizeOfWhole(name string) int64 {
	info, err := os.Lstat(s.path(name))
	if err != nil || !info.ModTime().Equal(blobTime) {
		return -1
	}
	return info.Size()
}

// partsOf returns the size of a blob and the names of the files that have its bytes. The size is 0 if it has none.
func (s *Store) partsOf(id string) (size int64, names []string) {
	if info, err := os.Lstat(s.path(blobName(id))); err == nil {
		return info.Size(), []string{blobName(id)}
	}
	text, _ := os.ReadFile(s.path(blobName(id) + partsSuffix))
	sizeText, ids, _ := strings.Cut(string(text), "\n")
	_, _ = fmt.Sscan(sizeText, &size)
	for part := range strings.FieldsSeq(ids) {
		names = append(names, blobName(filepath.Base(part)))
	}
	return size, names
}

// hasBlob reports whether a blob seems whole, without reading it. A power cut can leave a file empty.
func (s *Store) hasBlob(id string) bool {
	if size := s.sizeOfWhole(blobName(id)); size >= 0 {
		return size > 0 || id == idOf(blobHash(0, len(id)))
	}
	missing, names := s.partsOf(id)
	for _, name := range names {
		missing -= s.sizeOfWhole(name)
	}
	return len(names) > 0 && missing == 0
}

// copyBlob writes a blob's bytes to w, and fails if they turn out not to be the right ones.
func (s *Store) copyBlob(w io.Writer, id string) error {
	size, names := s.partsOf(id)
	sum := blobHash(size, len(id))
	for _, name := range names {
		data, _ := os.ReadFile(s.path(name))
		if _, err := io.MultiWriter(w, sum).Write(data); err != nil {
			return err
		}
	}
	if idOf(sum) == id {
		return nil
	}
	for _, name := range names {
		_ = os.Chtimes(s.path(name), time.Time{}, time.Now()) // so that the next snapshot stores it anew
	}
	return errDamaged
}

// reader gets the bytes of entries from wherever the store has them. It must be closed.
type reader struct {
	*Store
	ctx context.Context
	// gits has a running git for each of the store's git directories that has been needed.
	gits map[string]*objectReader
}

type objectReader struct {
	requests *io.PipeWriter
	output   *io.PipeReader
	answers  *bufio.Reader
}

func (s *Store) newReader(ctx context.Context) *reader {
	return &reader{Store: s, ctx: ctx, gits: map[string]*objectReader{}}
}

func (r *reader) close() {
	for _, git := range r.gits {
		_ = git.requests.Close()
		_ = git.output.Close()
	}
	clear(r.gits)
}

func (r *reader) copy(w io.Writer, e Entry) error {
	switch e.Held {
	case notHeld:
		return errors.New(e.Why)
	case inGit:
		err := r.copyFromGit(w, e.Blob)
		if err != nil {
			r.close()                         // git may be in the middle of an answer
			_ = os.Remove(r.path(latestFile)) // the next snapshot must not build on this one
		}
		return err
	case gitObject:
		f, err := os.Open(r.path(e.Blob))
		if err != nil || !r.has(e) {
			return errDamaged
		}
		defer f.Close()
		_, err = io.Copy(w, f)
		return err
	}
	return r.copyBlob(w, e.Blob)
}

func (r *reader) bytesOf(e Entry) ([]byte, error) {
	var data bytes.Buffer
	err := r.copy(&data, e)
	return data.Bytes(), err
}

func (r *reader) copyFromGit(w io.Writer, id string) error {
	dir := r.path(gitDirFor(len(id)))
	if r.gits[dir] == nil {
		r.gits[dir] = r.startGit(dir)
	}
	git := r.gits[dir]
	fmt.Fprintln(git.requests, id)
	var size int64
	if _, err := fmt.Fscanln(git.answers, &size); err != nil {
		return errDamaged
	}
	sum := blobHash(size, len(id))
	if _, err := io.CopyN(io.MultiWriter(w, sum), git.answers, size); err != nil {
		return err
	}
	if _, err := git.answers.Discard(len("\n")); err != nil || idOf(sum) != id {
		return errDamaged
	}
	return nil
}

func (r *reader) startGit(dir string) *objectReader {
	stdin, requests := io.Pipe()
	output, stdout := io.Pipe()
	cmd := r.git.Command(dir, "cat-file", "--batch=%(objectsize)")
	cmd.Stdin = stdin
	cmd.Stdout = stdout
	go func() {
		_ = r.git.Run(r.ctx, cmd) // a failure shows as the lack of an answer
		_ = stdin.Close()
		_ = stdout.Close()
	}()
	return &objectReader{requests, output, bufio.NewReader(output)}
}
