package snapshot

import (
	"cmp"
	"encoding/hex"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

const superuser = 0

// ClockTick is the most by which the times of files lag behind the clock.
const ClockTick = 12 * time.Millisecond

// folder is an open folder of the workspace. What is done by name in it stays in it,
// whatever is moved or linked meanwhile.
type folder struct{ *os.File }

func (f folder) fd() int { return int(f.Fd()) }

// openFolder opens the folder at path, through no link. A relative path is below root.
// With create, it makes the folders that are missing.
func openFolder(root, path string, create bool) (folder, error) {
	if isAbsolute(path) {
		root = "/"
		path = path[1:]
	}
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

// openFile opens the file at path, through no link.
func openFile(root, path string, flags int) (*os.File, error) {
	dir, name, err := openParent(root, path)
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	return dir.open(name, flags)
}

// stampAt returns the zero Stamp if there is nothing at path that can be reached through no link.
func stampAt(root, path string) Stamp {
	dir, name, err := openParent(root, path)
	if err != nil {
		return Stamp{}
	}
	defer dir.Close()
	st, _ := dir.stamp(name)
	return st
}

// isSettled reports whether a write after the time now would show in the stamp. A file
// system's clock moves in ticks, which on some are whole seconds.
func (s Stamp) isSettled(now time.Time) bool {
	tick := ClockTick
	if s.Changed%int64(time.Second) == 0 {
		tick = 2 * time.Second
	}
	return now.Sub(time.Unix(0, s.Changed)) > tick
}

// isLocked reports whether another process has a lock on a part of the file, as SQLite has while it uses one.
func isLocked(f *os.File) bool {
	lock := unix.Flock_t{Type: unix.F_WRLCK}
	return unix.FcntlFlock(f.Fd(), unix.F_GETLK, &lock) == nil && lock.Type != unix.F_UNLCK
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

// mkdir makes a folder unless that is there. Opening it tells whether this has worked.
func (f folder) mkdir(name string) {
	if unix.Mkdirat(f.fd(), name, 0o777) == nil {
		f.takeOwnerOf(".", name)
	}
}

// takeOwnerOf gives a new entry the owner of the model, or of the folder if there is no such entry.
// So an undo by root takes no file from a user, also where the snapshot knows no owner.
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

// encodeAttributes returns a file's extended attributes, each as its name and its value in
// hexadecimal, after a NUL each. It leaves out the labels that the system itself gives to a file.
func encodeAttributes(list func([]byte) (int, error), get func(string, []byte) (int, error)) string {
	size, _ := list(nil)
	if size <= 0 {
		return ""
	}
	const largest = 64 << 10 // of a list or a value, on Linux
	buffer := make([]byte, largest)
	size, _ = list(buffer)
	var encoded strings.Builder
	for _, name := range slices.Sorted(strings.SplitSeq(string(buffer[:max(size, 0)]), "\x00")) {
		isSystems := name == "com.apple.provenance" || (strings.HasPrefix(name, "security.") && name != "security.capability")
		if size, err := get(name, buffer); err == nil && !isSystems {
			fmt.Fprintf(&encoded, "\x00%s\x00%x", name, buffer[:size])
		}
	}
	return encoded.String()
}

func attributesAt(path string) string {
	return encodeAttributes(
		func(into []byte) (int, error) { return unix.Llistxattr(path, into) },
		func(name string, into []byte) (int, error) { return unix.Lgetxattr(path, name, into) })
}

func attributesOfOpen(fd int) string {
	return encodeAttributes(
		func(into []byte) (int, error) { return unix.Flistxattr(fd, into) },
		func(name string, into []byte) (int, error) { return unix.Fgetxattr(fd, name, into) })
}

// setProperties gives an open file or folder all that the entry has beside its bytes.
func setProperties(f *os.File, e Entry) (err error) {
	fd := int(f.Fd())
	if e.Inode == 0 { // version 1 held only the mode
		return unix.Fchmod(fd, e.Mode.perm())
	}
	var st unix.Stat_t
	if unix.Fstat(fd, &st) != nil || st.Uid != e.Owner || st.Gid != e.Group {
		err = unix.Fchown(fd, int(e.Owner), int(e.Group))
	}
	_ = unix.Fchmod(fd, e.Mode.perm()|unix.S_IWUSR) // without which its owner can set no attribute
	for pair := range slices.Chunk(strings.Split(attributesOfOpen(fd), "\x00")[1:], 2) {
		err = cmp.Or(err, unix.Fremovexattr(fd, pair[0])) // such as an ACL that a new file inherits
	}
	for pair := range slices.Chunk(strings.Split(e.Attributes, "\x00")[1:], 2) {
		value, _ := hex.DecodeString(pair[1])
		err = cmp.Or(err, unix.Fsetxattr(fd, pair[0], value, 0))
	}
	return cmp.Or(unix.Fchmod(fd, e.Mode.perm()), err)
}
