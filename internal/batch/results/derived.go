package results

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

// CheckReplaceable returns an error unless a file that is made from the rows, such as a table, may be written
// to path. That must be new, empty, or one that isOurs knows. flag names the path, and kind is what it is to hold.
func CheckReplaceable(path, flag, kind string, isOurs func(*io.SectionReader) bool) error {
	info, err := os.Stat(path)
	if errors.Is(err, fs.ErrNotExist) {
		if _, err := os.Stat(filepath.Dir(path)); err != nil {
			return fmt.Errorf("%s: %w", path, cause(err))
		}
		return nil
	}
	if err != nil {
		return fmt.Errorf("%s: %w", path, cause(err))
	}
	if info.Mode().IsRegular() {
		file, err := os.Open(path)
		if err != nil {
			return fmt.Errorf("%s: %w", path, cause(err))
		}
		defer file.Close()
		if info.Size() == 0 || isOurs(io.NewSectionReader(file, 0, info.Size())) {
			return nil
		}
	}
	return fmt.Errorf("%s exists and is not the %s of a batch, so it is left as it is; choose another %s", path, kind, flag)
}

// Replace atomically replaces the file at path, or the one that it links to.
func Replace(path string, fill func(io.Writer) error) error {
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	file, err := replace(path, path, fill)
	if err != nil {
		return fmt.Errorf("%s: %w", path, cause(err))
	}
	return file.Close()
}
