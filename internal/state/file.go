package state

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"syscall"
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
	dir := filepath.Dir(path)
	prefix := tempPrefix(path)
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
