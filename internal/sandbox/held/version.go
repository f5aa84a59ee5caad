package held

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/agentrun/agentrun/internal/disk"
)

// MaxFile bounds a guarded file that is compared and carried out. A larger one is moved aside whole.
const MaxFile = 16 << 20

// Version is what is at a path. The zero value is nothing.
type Version struct {
	Exists bool        `json:"exists,omitempty"`
	Mode   fs.FileMode `json:"mode,omitempty"`
	// Data is a file's contents, or a link's target.
	Data []byte `json:"data,omitempty"`
	// isCut says that the file is larger than MaxFile, and Data only its start.
	isCut bool
}

// File returns the version that is a private file with these contents.
func File(data []byte) Version { return Version{Exists: data != nil, Mode: 0o600, Data: data} }

func (v Version) isFile() bool      { return v.Exists && v.Mode.IsRegular() }
func (v Version) isEmptyFile() bool { return v.isFile() && len(v.Data) == 0 }
func (v Version) isLink() bool      { return v.Mode&fs.ModeSymlink != 0 }

func (v Version) equals(other Version) bool {
	const matters = fs.ModeType | 0o100
	return v.Exists == other.Exists && v.Mode&matters == other.Mode&matters && bytes.Equal(v.Data, other.Data)
}

func (v Version) hasSameText(other Version) bool {
	return v.isFile() && other.isFile() && !v.isCut && bytes.Equal(v.Data, other.Data)
}

// read returns what is at a path. It follows no link, since the session may put one anywhere on the way.
func read(path string) Version {
	folder, err := openFolder(filepath.Dir(path), toRead)
	if err != nil {
		return Version{}
	}
	defer folder.Close()
	name := filepath.Base(path)
	info, err := folder.Lstat(name)
	if err != nil {
		return Version{}
	}
	v := Version{Exists: true, Mode: info.Mode()}
	if v.isLink() {
		target, _ := folder.Readlink(name)
		v.Data = []byte(target)
	}
	if !v.isFile() {
		return v
	}
	file, err := folder.OpenRegular(name, os.O_RDONLY)
	if errors.Is(err, fs.ErrPermission) && folder.Chmod(name, v.Mode.Perm()|0o400) == nil {
		file, err = folder.OpenRegular(name, os.O_RDONLY)
	}
	if err == nil {
		defer file.Close()
		v.Data, _ = io.ReadAll(io.LimitReader(file, MaxFile))
		v.isCut = info.Size() > MaxFile
	}
	return v
}

// write puts a version at a path, in one step where it is a file.
func write(path string, v Version) error {
	folder, err := openFolder(filepath.Dir(path), toWrite)
	if err != nil {
		return err
	}
	defer folder.Close()
	name := filepath.Base(path)
	if info, err := folder.Lstat(name); err == nil && (!v.isFile() || !info.Mode().IsRegular()) {
		if err := folder.Remove(name); err != nil {
			return err
		}
	}
	switch {
	case v.isLink():
		return folder.Symlink(string(v.Data), name)
	case v.isFile():
		return errors.Join(folder.Write(name, v.Data, v.Mode.Perm()), folder.Chmod(name, v.Mode.Perm()))
	}
	return nil
}

// removeTree removes a folder with all that is in it, and follows no link.
func removeTree(dir string) error {
	parent, err := reachFolder(filepath.Dir(dir), toWrite, os.OpenRoot)
	if err != nil {
		return err
	}
	defer parent.Close()
	return parent.RemoveAll(filepath.Base(dir))
}

// writeIfOther is write, but leaves a file alone that is this version already.
func writeIfOther(path string, v Version) error {
	if now := read(path); now.equals(v) && now.isCut == v.isCut {
		return nil
	}
	return write(path, v)
}

// overwrite changes a file's contents where it is. A new file in its place would drop a mount on it, or of it.
func overwrite(path string, data []byte) error {
	folder, err := openFolder(filepath.Dir(path), toWrite)
	if err != nil {
		return err
	}
	defer folder.Close()
	file, err := folder.OpenRegular(filepath.Base(path), os.O_WRONLY)
	if err != nil {
		return err
	}
	_, err = file.Write(data)
	return errors.Join(err, file.Truncate(int64(len(data))), file.Close())
}

// copyOut copies a file of any size.
func copyOut(path, to string) error {
	folder, err := openFolder(filepath.Dir(path), toRead)
	if err != nil {
		return err
	}
	defer folder.Close()
	from, err := folder.OpenRegular(filepath.Base(path), os.O_RDONLY)
	if err != nil {
		return err
	}
	defer from.Close()
	file, err := os.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, from)
	return errors.Join(err, file.Close())
}

// list returns a folder's entries; none if a link is on the way.
func list(dir string) []fs.DirEntry {
	entries, _ := listWhole(dir) // it gives those before an error
	return entries
}

func listWhole(dir string) ([]fs.DirEntry, error) {
	folder, err := openToList(dir, toRead)
	if err != nil {
		return nil, err
	}
	defer folder.Close()
	return folder.ReadDir(-1)
}

// rights are the owner's bits in a folder's mode.
type rights uint32

const (
	asItIs  rights = 0
	toRead  rights = 0o500
	toWrite rights = 0o700
)

// openFolder opens a folder for work on its files, as [reachFolder] does.
func openFolder(dir string, needed rights) (disk.Folder, error) {
	return reachFolder(dir, needed, disk.OpenFolder)
}

// eachFile calls visit with the path, from root on, of each thing below it that is no folder. It reports whether it could list all.
func eachFile(root, below string, visit func(inner string)) (isWhole bool) {
	entries, err := listWhole(filepath.Join(root, below))
	isWhole = err == nil
	for _, entry := range entries {
		inner := filepath.Join(below, entry.Name())
		if !entry.IsDir() {
			visit(inner)
		} else if !eachFile(root, inner, visit) {
			isWhole = false
		}
	}
	return isWhole
}

// isAbsent reports whether it is sure that nothing is at a path.
func isAbsent(path string) bool {
	_, err := os.Lstat(path)
	return errors.Is(err, fs.ErrNotExist)
}
