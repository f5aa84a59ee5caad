package state

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
)

// First reports whether this is the first time that topic has come up for
// subject. Where that cannot be recorded, every time is the first.
func (d Dir) First(topic, subject string) bool {
	folder, err := d.Ensure("told")
	if err != nil {
		return true
	}
	f, err := os.OpenFile(filepath.Join(folder, topic+"-"+Key(subject)), os.O_CREATE|os.O_EXCL|os.O_WRONLY, 0o600)
	if err == nil {
		_ = f.Close()
	}
	return !errors.Is(err, fs.ErrExist)
}
