package results

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"syscall"
)

// lock opens the file at path, which it creates if need be, and locks it against other runs.
func lock(path string) (*os.File, error) {
	for {
		if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
			return nil, errIrregular
		}
		file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o666)
		if err != nil {
			return nil, err
		}
		if err := flock(file); err != nil {
			file.Close()
			return nil, err
		}
		// The last holder may have renamed a new file over the one just locked.
		held, err := file.Stat()
		if named, statErr := os.Stat(path); err == nil && statErr == nil && os.SameFile(held, named) {
			return file, nil
		}
		file.Close()
		if err != nil {
			return nil, err
		}
	}
}

func flock(file *os.File) error {
	err := syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
	if err == syscall.EWOULDBLOCK {
		return ErrBusy
	} else if err != nil {
		return fmt.Errorf("cannot be locked against other runs (%w); put --out on a file system that has locks", err)
	}
	return nil
}

// replace writes a new file and renames it to path, with the permissions of the file
// at like. It returns the file, which was locked before it got that name.
func replace(path, like string, fill func(io.Writer) error) (_ *os.File, err error) {
	// A fixed name, so that the next run clears what a killed one left.
	temp := filepath.Join(filepath.Dir(path), "."+filepath.Base(path)+".agentrun-tmp")
	file, err := lock(temp)
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			os.Remove(temp)
			file.Close()
		}
	}()
	if old, err := os.Stat(like); err == nil {
		_ = file.Chmod(old.Mode().Perm()) // some file systems have no modes
	}
	if err := file.Truncate(0); err != nil {
		return nil, err
	}
	buffered := bufio.NewWriterSize(file, 64<<10)
	if err := fill(buffered); err != nil {
		return nil, err
	}
	if err := buffered.Flush(); err != nil {
		return nil, err
	}
	if err := file.Sync(); err != nil {
		return nil, err
	}
	if err := os.Rename(temp, path); err != nil {
		return nil, err
	}
	syncDir(path)
	return file, nil
}

// syncDir makes the name of a file durable, where the file system can.
func syncDir(path string) {
	if dir, err := os.Open(filepath.Dir(path)); err == nil {
		_ = dir.Sync()
		dir.Close()
	}
}

// cause strips the operation and path from a file error.
func cause(err error) error {
	if p, ok := err.(*os.PathError); ok { //nolint:errorlint // a wrapped one has context worth keeping
		return p.Err
	}
	return err
}
