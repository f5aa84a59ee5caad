package seccomp

import (
	"cmp"
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/sys/unix"
)

// This file finds what a caller's path leads to, through the caller's own mounts and links.

// errNotFollowed is for a path of which only the kernel can tell where it leads, as one to a pipe through /proc.
var errNotFollowed = errors.New("the path cannot be followed")

// errTooDeep is for one that starts from a folder whose own path is longer than the kernel will tell.
var errTooDeep = errors.New("the path is too long")

// spot is a place whose folder is held open, so that it stays the same place whatever becomes of its path.
type spot struct {
	Place
	folder int
	// name ends in a slash if the caller's path did. It is empty for a file that has no name any more, and folder is then that file.
	name string
	// kind is the type of what has the name, as in S_IFMT; 0 if nothing has.
	kind         uint32
	isMountPoint bool
	// unseen is why nothing was found under the name.
	unseen error
}

func (s *spot) close() {
	if s != nil {
		_ = unix.Close(s.folder)
	}
}

// describe fills in all of the Place.
func (s *spot) describe() {
	folder := ownDescriptor(s.folder)
	file := folder + "/" + strings.TrimSuffix(s.name, "/")
	s.Folder, _ = os.Stat(folder)
	s.File, _ = os.Lstat(file)
	refusal := unix.Access(folder, unix.W_OK)
	s.IsFolderReadOnly = refusal == unix.EROFS
	s.IsFolderClosed = refusal == unix.EACCES
	s.IsFileReadOnly = s.kind != unix.S_IFLNK && unix.Access(file, unix.W_OK) == unix.EROFS
}

// fullPath is a name from the caller's root on.
type fullPath struct {
	path    string
	follows bool
	// descriptor is the link in /proc that the whole name stands for; "" if there is none.
	descriptor string
}

// fromRoot makes a name absolute, and takes out of its start the links by which a process names its own folders and descriptors.
func fromRoot(thread int, n name) (fullPath, error) {
	start := startOf(n.dir)
	rest := n.path
	if own := ownLinkIn(n.path); own != nil {
		start = own[1]
		rest = n.path[len(own[0]):]
		if rest == "" && !n.follows {
			return fullPath{}, errNotFollowed
		}
	} else if filepath.IsAbs(rest) {
		return fullPath{path: rest, follows: n.follows}, nil
	}
	link := procPath(thread, start)
	target := readLink(unix.AT_FDCWD, link)
	switch {
	case target == "" && isTooDeep(link):
		return fullPath{}, errTooDeep
	case !filepath.IsAbs(target):
		return fullPath{}, errNotFollowed
	case rest == "":
		return fullPath{path: target, descriptor: link}, nil
	}
	return fullPath{path: target + "/" + rest, follows: n.follows}, nil
}

func isTooDeep(link string) bool {
	_, err := os.Readlink(link)
	return errors.Is(err, unix.ENAMETOOLONG)
}

// startOf returns the name in /proc of the folder that a descriptor stands for.
func startOf(dir int) string {
	if dir == unix.AT_FDCWD {
		return "cwd"
	}
	return "fd/" + strconv.Itoa(dir)
}

// ownLinkIn returns such a link at the start of a path, and its name in /proc/PID. libc uses one for an O_PATH descriptor.
func ownLinkIn(path string) []string {
	if !strings.HasPrefix(path, "/proc/") && !strings.HasPrefix(path, "/dev/fd/") {
		return nil
	}
	return ownLink().FindStringSubmatch(path)
}

var ownLink = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^/(?:proc/self|proc/thread-self|dev)/(cwd|root|fd/\d+)(?:/+|$)`)
})

// glance returns the place of a path that has no link in it, as nearly all do, by one system call. root may be nil.
func glance(root *os.File, path string) (p Place, isPlain bool) {
	raw, err := root.SyscallConn()
	if err != nil || strings.Contains(path, "/..") {
		return p, false
	}
	_ = raw.Control(func(root uintptr) {
		folder, err := openFolder(int(root), path, unix.RESOLVE_NO_SYMLINKS)
		if err == nil {
			_ = unix.Close(folder)
		}
		p = Place{Path: filepath.Clean(path), IsFolder: err == nil}
		isPlain = err == nil || err == unix.ENOENT || err == unix.ENOTDIR
	})
	return p, isPlain
}

func openFolder(root int, path string, resolve uint64) (int, error) {
	how := unix.OpenHow{Flags: unix.O_PATH | unix.O_DIRECTORY | unix.O_CLOEXEC, Resolve: unix.RESOLVE_IN_ROOT | resolve}
	for {
		if folder, err := unix.Openat2(root, path, &how); err != unix.EAGAIN { // a rename came in between
			return folder, err
		}
	}
}

// locate finds the spot of a path in a thread's root. An errno is what the kernel would answer.
func locate(thread, root int, full fullPath) (*spot, error) {
	const maxLinks = 40
	for range maxLinks {
		if full.descriptor != "" {
			return locateOpenFile(root, full)
		}
		at, err := lookUp(root, full.path)
		if err != nil || at.kind != unix.S_IFLNK || !full.follows {
			return at, err
		}
		target := readLink(at.folder, at.name)
		at.close()
		// A link to another process's descriptor need not read as a path.
		isNoPath := strings.HasPrefix(at.Path, "/proc/") && strings.HasSuffix(target, " (deleted)")
		if target == "" || isNoPath {
			break
		}
		if !filepath.IsAbs(target) {
			target = strings.TrimSuffix(full.path, at.name) + target
		}
		if full, err = fromRoot(thread, name{path: target, follows: true}); err != nil {
			return nil, err
		}
	}
	return nil, errNotFollowed
}

// locateOpenFile is locate for a file that the caller has open.
func locateOpenFile(root int, full fullPath) (*spot, error) {
	file, err := unix.Open(full.descriptor, unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, errNotFollowed
	}
	var open, named unix.Stat_t
	_ = unix.Fstat(file, &open)
	if open.Mode&unix.S_IFMT == unix.S_IFREG && open.Nlink == 0 {
		return &spot{Place: Place{Path: readLink(unix.AT_FDCWD, ownDescriptor(file))}, folder: file, kind: unix.S_IFREG}, nil
	}
	_ = unix.Close(file)
	at, err := lookUp(root, full.path)
	if err == nil {
		_ = unix.Fstatat(at.folder, at.name, &named, unix.AT_SYMLINK_NOFOLLOW)
	}
	if named.Dev != open.Dev || named.Ino != open.Ino {
		at.close()
		return nil, errNotFollowed
	}
	return at, err
}

// lookUp returns the spot of an absolute path, and follows no link at its end.
func lookUp(root int, path string) (*spot, error) {
	trimmed := strings.TrimRight(path, "/")
	dir, last := filepath.Split(trimmed)
	dir = cmp.Or(strings.TrimSuffix(dir, "/"), "/") // it may be as long as a path can be
	folder, err := openFolder(root, dir, unix.RESOLVE_NO_SYMLINKS)
	if err == unix.ENOENT && last != "" {
		return nil, err
	}
	if err == unix.ELOOP {
		folder, err = openFolder(root, dir, 0)
	}
	if err != nil {
		return nil, errNotFollowed
	}
	at := &spot{folder: folder, name: last}
	if trimmed != path {
		at.name += "/"
	}
	// The kernel's own name for the folder is right also where the caller has changed its root.
	dir = readLink(unix.AT_FDCWD, ownDescriptor(folder))
	if dir == "" {
		at.close()
		return nil, errNotFollowed
	}
	var st unix.Statx_t
	at.unseen = unix.Statx(folder, last, unix.AT_SYMLINK_NOFOLLOW|unix.AT_NO_AUTOMOUNT, unix.STATX_TYPE, &st)
	at.kind = uint32(st.Mode) & unix.S_IFMT
	at.isMountPoint = st.Attributes&unix.STATX_ATTR_MOUNT_ROOT != 0
	at.Place = Place{Path: filepath.Join(dir, last), IsFolder: at.kind == unix.S_IFDIR}
	return at, nil
}

// locateRestricted is locate for an openat2 with restrictions on its path.
func locateRestricted(r request, root int, full fullPath) (*spot, error) {
	start, err := unix.Open(procPath(r.thread, startOf(r.to.dir)), unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, errNotFollowed
	}
	defer func() { _ = unix.Close(start) }()
	how := unix.OpenHow{Flags: unix.O_PATH | unix.O_CLOEXEC, Resolve: r.resolve}
	if !r.to.follows {
		how.Flags |= unix.O_NOFOLLOW
	}
	from := start
	if r.resolve&(unix.RESOLVE_IN_ROOT|unix.RESOLVE_BENEATH) != 0 {
		root = start
		full = fullPath{path: "/" + r.to.path, follows: r.to.follows}
	} else if filepath.IsAbs(r.to.path) {
		from = root
		how.Resolve |= unix.RESOLVE_IN_ROOT
	}
	// The kernel judges the restrictions, in an open that changes nothing.
	if file, err := unix.Openat2(from, r.to.path, &how); err == nil {
		_ = unix.Close(file)
	} else if err != unix.ENOENT {
		return nil, err
	}
	return locate(r.thread, root, full)
}

func ownDescriptor(fd int) string { return "/proc/self/fd/" + strconv.Itoa(fd) }

// readLink returns "" for what is no link.
func readLink(dir int, name string) string {
	var target [unix.PathMax]byte
	size, _ := unix.Readlinkat(dir, name, target[:])
	return string(target[:max(size, 0)])
}
