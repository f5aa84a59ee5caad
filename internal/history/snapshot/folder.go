package snapshot

import (
	"cmp"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

const superuser = 0

// folder is an open folder of the workspace. What is done by name in it stays in it,
// whatever is moved or linked meanwhile.
type folder struct{ *os.File }

func (f folder) fd() int { return int(f.Fd()) }

// openFolder opens the folder at path below root, through no link. With create, it makes those that are missing.
func openFolder(root, path string, create bool) (folder, error) {
	top, err := os.OpenFile(root, os.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW, 0)
	at := folder{top}
	for name := range strings.SplitSeq(path, "/") {
		if err != nil || name == "" {
			break
		}
		if create {
			at.mkdir(name)
		}
		above := at
		at, err = above.enter(name)
		_ = above.Close()
	}
	return at, err
}

// openParent opens the folder that holds path, and returns the name in it. The root is "." in itself.
func openParent(root, path string) (dir folder, name string, err error) {
	dirPath, name := split(path)
	dir, err = openFolder(root, dirPath, false)
	return dir, cmp.Or(name, "."), err
}

func (f folder) enter(name string) (folder, error) {
	inner, err := f.open(name, unix.O_RDONLY|unix.O_DIRECTORY)
	return folder{inner}, err
}

func (f folder) open(name string, flags int) (*os.File, error) {
	if flags&unix.O_DIRECTORY == 0 {
		flags |= unix.O_NONBLOCK // it may have become a FIFO
	}
	fd, err := unix.Openat(f.fd(), name, flags|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0o600)
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fd), name), nil
}

func (f folder) stamp(name string) (stamp, error) {
	var st unix.Stat_t
	err := unix.Fstatat(f.fd(), name, &st, unix.AT_SYMLINK_NOFOLLOW)
	return newStamp(&st), err
}

// mkdir makes a folder unless that is there. Opening it tells whether this has worked.
func (f folder) mkdir(name string) {
	if unix.Mkdirat(f.fd(), name, 0o777) == nil {
		f.takeOwnerOf(".", name)
	}
}

// takeOwnerOf gives a new entry the owner of the model, or of the folder if there is no such entry.
// Snapshots hold no owners, and an undo by root must not take a user's files from them.
func (f folder) takeOwnerOf(model, name string) {
	var st unix.Stat_t
	if os.Geteuid() != superuser {
		return
	}
	if unix.Fstatat(f.fd(), model, &st, unix.AT_SYMLINK_NOFOLLOW) != nil && unix.Fstat(f.fd(), &st) != nil {
		return
	}
	if st.Uid != superuser {
		_ = unix.Fchownat(f.fd(), name, int(st.Uid), int(st.Gid), unix.AT_SYMLINK_NOFOLLOW) // not every file system has owners
	}
}

// split returns the folder of a path in the workspace, which is "" for the workspace itself, and the name in it.
func split(path string) (dir, name string) {
	slash := strings.LastIndexByte(path, '/')
	return path[:max(slash, 0)], path[slash+1:]
}

func join(dir, name string) string {
	if dir == "" {
		return name
	}
	return dir + "/" + name
}

// Mode is a file's type and permissions, as stat gives them. 0 stands for no file.
type Mode uint32

func (m Mode) kind() Mode   { return m & unix.S_IFMT }
func (m Mode) isFile() bool { return m.kind() == unix.S_IFREG }
func (m Mode) isLink() bool { return m.kind() == unix.S_IFLNK }
func (m Mode) perm() uint32 { return uint32(m &^ unix.S_IFMT) }

// IsFolder reports whether the mode is a folder's.
func (m Mode) IsFolder() bool { return m.kind() == unix.S_IFDIR }

// inGit returns the nearest mode that git can hold for a file or a link.
func (m Mode) inGit() Mode {
	switch {
	case m.isLink():
		return unix.S_IFLNK
	case m&unix.S_IXUSR != 0:
		return unix.S_IFREG | 0o755
	}
	return unix.S_IFREG | 0o644
}
