package state

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
)

// The errors of [ReadLimited], for use with [errors.Is].
var (
	ErrTooLarge   = errors.New("file is too large")
	ErrNotRegular = errors.New("not a regular file")
)

// TempPrefix starts the name of a file that [WriteFile] has not finished.
const TempPrefix = ".tmp-"

// Key turns any text, such as a workspace's path, into a short file name.
func Key(s string) string {
	sum := sha256.Sum256([]byte(s))
	return hex.EncodeToString(sum[:16])
}

// WriteFile replaces path with a file of mode 0600. A reader sees the old
// content or the new, never a part.
func WriteFile(path string, data []byte) error { return writeFile(path, data, false) }

// WriteFileDurable is [WriteFile] for a file that must outlast a power cut.
func WriteFileDurable(path string, data []byte) error {
	if err := writeFile(path, data, true); err != nil {
		return err
	}
	return SyncDir(filepath.Dir(path))
}

func writeFile(path string, data []byte, durable bool) error {
	f, err := os.CreateTemp(filepath.Dir(path), tempPrefix(path))
	if err != nil {
		return err
	}
	_, err = f.Write(data)
	if err == nil && durable {
		err = f.Sync()
	}
	if err = errors.Join(err, f.Close()); err == nil {
		err = os.Rename(f.Name(), path)
	}
	if err != nil {
		_ = os.Remove(f.Name())
	}
	return err
}

func tempPrefix(path string) string { return TempPrefix + Key(filepath.Base(path)) + "-" }

// RemoveAbandoned removes a file whose writer has died, with any new version
// of it that [WriteFile] had begun.
func RemoveAbandoned(path string) {
	dir, prefix := filepath.Dir(path), tempPrefix(path)
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), prefix) {
			_ = os.Remove(filepath.Join(dir, entry.Name()))
		}
	}
	_ = os.Remove(path)
}

// SyncDir makes the creation and removal of a folder's entries durable, on
// the file systems that can.
func SyncDir(path string) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	if err := f.Sync(); !errors.Is(err, syscall.EINVAL) && !errors.Is(err, errors.ErrUnsupported) {
		return err
	}
	return nil
}

// ReadLimited reads a regular file of at most limit bytes. It never waits on
// a FIFO or a device. Its errors are [*fs.PathError]s.
func ReadLimited(path string, limit int64) ([]byte, error) {
	// Merely opening a device or a FIFO has effects, so look first.
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	if err := checkFile(path, info, limit); err != nil {
		return nil, err
	}
	// The path may have been swapped since: open without waiting, and look again.
	f, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK|syscall.O_NOCTTY, 0)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	if info, err = f.Stat(); err != nil {
		return nil, err
	}
	if err := checkFile(path, info, limit); err != nil {
		return nil, err
	}
	buf := bytes.NewBuffer(make([]byte, 0, info.Size()+bytes.MinRead))
	// A file can grow, and those under /proc report no size.
	n, err := buf.ReadFrom(io.LimitReader(f, max(limit, limit+1)))
	if err != nil {
		return nil, err
	}
	if n > limit {
		return nil, tooLarge(path, limit)
	}
	return buf.Bytes(), nil
}

func checkFile(path string, info fs.FileInfo, limit int64) error {
	if !info.Mode().IsRegular() {
		return &fs.PathError{Op: "read", Path: path, Err: ErrNotRegular}
	}
	if info.Size() > limit {
		return tooLarge(path, limit)
	}
	return nil
}

func tooLarge(path string, limit int64) error {
	return &fs.PathError{Op: "read", Path: path, Err: fmt.Errorf("%w (the limit is %d bytes)", ErrTooLarge, limit)}
}
