package disk

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"
)

// TempMark is in the name of each file that [Folder.Replace] has not finished.
const TempMark = ".agentrun-tmp"

// WriteFile replaces path with a file of mode 0600, as [Folder.Replace] does.
func WriteFile(path string, data []byte) error { return writeFile(path, data, Folder.Write) }

// WriteFileDurable is [WriteFile] for a file that must outlast a power cut.
func WriteFileDurable(path string, data []byte) error {
	return writeFile(path, data, Folder.WriteDurable)
}

func writeFile(path string, data []byte, write func(Folder, string, []byte, fs.FileMode) error) error {
	dir, err := OpenFolder(filepath.Dir(path))
	if err == nil {
		defer dir.Close()
		err = write(dir, filepath.Base(path), data, 0o600)
	}
	if err != nil {
		return &fs.PathError{Op: "write", Path: path, Err: Reason(err)}
	}
	return nil
}

// Write is [Folder.Replace] for content that is at hand.
func (d Folder) Write(name string, data []byte, perm fs.FileMode) error {
	return d.write(name, data, perm, func(*os.File) error { return nil })
}

// WriteDurable is [Folder.Write] for a file that must outlast a power cut.
func (d Folder) WriteDurable(name string, data []byte, perm fs.FileMode) error {
	return cmp.Or(d.write(name, data, perm, (*os.File).Sync), d.Sync())
}

func (d Folder) write(name string, data []byte, perm fs.FileMode, finish func(*os.File) error) error {
	file, err := d.Replace(name, perm, func(file *os.File) error {
		_, err := file.Write(data)
		return cmp.Or(err, finish(file))
	})
	if err != nil {
		return err
	}
	return file.Close()
}

// Replace has fill write a new file, and renames that to name. A reader sees the old
// content or the new, never a part. Nothing that was in the folder before is written to,
// so a link at name is replaced and not followed. The caller closes the returned
// file, which has had the lock of [TryLock] since before it got its name.
func (d Folder) Replace(name string, perm fs.FileMode, fill func(*os.File) error) (*os.File, error) {
	file, temp, err := d.createTemp(name, perm)
	if err != nil {
		return nil, err
	}
	err = fill(file)
	if err == nil {
		err = reportDelayedWrites(file)
	}
	if !d.Holds(temp, file) {
		file.Close()
		return nil, errors.New("another program removed " + temp + " while it was being written")
	}
	if err == nil {
		err = d.Rename(temp, name)
	}
	if err != nil {
		_ = d.Remove(temp)
		file.Close()
		return nil, err
	}
	return file, nil
}

// tempName returns one of the names under which a new version of a file is written.
// They are not random, so that the next writer finds what a killed one left.
func tempName(name string, number int) string {
	if number == 0 {
		return "." + name + TempMark
	}
	return "." + name + TempMark + strconv.Itoa(number)
}

// createTemp makes and locks a file under the first of the temporary names that is free.
func (d Folder) createTemp(name string, perm fs.FileMode) (file *os.File, temp string, err error) {
	for number := 0; ; number++ {
		temp = tempName(name, number)
		file, err = d.CreateNew(temp, perm)
		if errors.Is(err, fs.ErrExist) {
			d.removeUnlocked(temp)
			file, err = d.CreateNew(temp, perm)
		}
		if errors.Is(err, fs.ErrExist) {
			continue
		}
		if err != nil {
			return nil, "", err
		}
		// Until it is locked, another writer can take the new file for an abandoned one.
		// Any other error means that the file system has no locks.
		err = TryLock(file)
		if err != syscall.EWOULDBLOCK && d.Holds(temp, file) {
			return file, temp, nil
		}
		file.Close()
	}
}

// removeUnlocked removes a temporary file unless its writer is alive.
func (d Folder) removeUnlocked(temp string) {
	file, err := d.OpenRegular(temp, os.O_WRONLY) // NFS gives the lock only to a writer
	if err != nil {
		return
	}
	defer file.Close()
	err = TryLock(file)
	if err == nil && d.Holds(temp, file) {
		_ = d.Remove(temp)
	}
}

// RemoveAbandoned removes a file whose one writer has died, with any new version of it that was begun.
func RemoveAbandoned(path string) {
	dir, name := filepath.Split(path)
	_ = os.Remove(dir + tempName(name, 0))
	_ = os.Remove(path)
}

// reportDelayedWrites returns the error that closing file would, and leaves it open and
// locked. NFS tells of a full disk only when a descriptor is closed.
func reportDelayedWrites(file *os.File) error {
	twin, err := unix.FcntlInt(file.Fd(), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return err
	}
	return unix.Close(twin)
}
