package seccomp

import (
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// carryOut makes the caller's change in a brokered folder, at the spots that have been judged.
func (c *fileCall) carryOut() (answer, error) {
	if errno := c.obstacle(); errno != 0 {
		return result(errno), nil
	}
	if c.action != OpenToWrite {
		return result(errnoOf(c.asCaller(c.changeName))), nil
	}
	var fd int
	err := c.asCaller(func() (err error) {
		fd, err = c.open()
		isNew := c.atTo.kind == 0 || c.makesUnnamedFile()
		if err == nil && isNew && c.isCutByOurUmask {
			_ = unix.Fchmod(fd, c.mode) // a file system may have no modes
		}
		return err
	})
	if err == errNoReader {
		return answer{}, err
	}
	if err != nil {
		return result(errnoOf(err)), nil
	}
	defer func() { _ = unix.Close(fd) }()
	a := c.finishOpen(fd)
	if a.errno != 0 && c.flags&onlyNew == onlyNew {
		_ = unix.Unlinkat(c.atTo.folder, c.atTo.name, 0) // or the caller's next try would fail
	}
	return a, nil
}

// removeDeepFolder lets a caller remove what the kernel has let it make, as configure scripts do to try the longest path.
// Nothing that is judged lies so deep.
func (c *fileCall) removeDeepFolder() answer {
	if c.shield.policy.Files.Brokers == nil || strings.Contains(c.to.path, "/") {
		return proceed()
	}
	folder, err := unix.Open(procPath(c.thread, startOf(c.to.dir)), unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return proceed()
	}
	c.atTo = &spot{folder: folder, name: c.to.path}
	if !isTooDeep(ownDescriptor(folder)) { // the caller has changed it meanwhile
		return proceed()
	}
	return result(errnoOf(c.asCaller(c.changeName)))
}

// obstacle returns an error that the caller would get, and we might not.
func (c *fileCall) obstacle() unix.Errno {
	for _, at := range []*spot{c.atTo, c.atFrom} {
		switch {
		case at == nil:
		case at.unseen != nil && at.unseen != unix.ENOENT: // a folder that was closed could be open again by now
			return errnoOf(at.unseen)
		case at.isMountPoint && slices.Contains([]FileAction{Rename, Remove, RemoveFolder}, c.action): // the kernel heeds only the mounts in our own namespace
			return unix.EBUSY
		}
	}
	return 0
}

// isForKernel reports whether a call is one that we must not make. The kernel refuses it, for a reason of its own or Landlock's.
func (c *fileCall) isForKernel() bool {
	isDevice := func(kind uint32) bool { return kind == unix.S_IFCHR || kind == unix.S_IFBLK }
	switch c.action {
	case OpenToWrite:
		return isDevice(c.atTo.kind)
	case MakeNode:
		return isDevice(c.mode & unix.S_IFMT)
	case Rename:
		return !c.brokers(c.atFrom.Path) || c.flags&unix.RENAME_WHITEOUT != 0
	case HardLink: // with a slash, a link would be followed from our own root
		return !c.brokers(c.atFrom.Path) || strings.HasSuffix(c.atFrom.name, "/")
	}
	return false
}

func (c *fileCall) changeName() error {
	to := c.atTo
	from := c.atFrom
	switch c.action {
	case Rename:
		return unix.Renameat2(from.folder, from.name, to.folder, to.name, uint(c.flags))
	case HardLink:
		if from.name == "" {
			return unix.Linkat(unix.AT_FDCWD, ownDescriptor(from.folder), to.folder, to.name, unix.AT_SYMLINK_FOLLOW)
		}
		return unix.Linkat(from.folder, from.name, to.folder, to.name, 0)
	case Symlink:
		return unix.Symlinkat(c.from.path, to.folder, to.name)
	case Remove:
		return unix.Unlinkat(to.folder, to.name, c.flags)
	case RemoveFolder:
		return unix.Unlinkat(to.folder, to.name, unix.AT_REMOVEDIR)
	case MakeNode:
		err := unix.Mknodat(to.folder, to.name, c.mode, 0)
		if err == nil && c.isCutByOurUmask {
			_ = unix.Fchmodat(to.folder, to.name, c.mode, 0)
		}
		return err
	}
	return unix.EACCES
}

func (c *fileCall) open() (fd int, err error) {
	// open ignores other bits, and openat2 refuses them.
	const knownFlags, modeBits = 0o37777703, 0o7777
	at := c.atTo
	flags := c.flags&knownFlags | unix.O_CLOEXEC
	if at.name == "" {
		return unix.Open(ownDescriptor(at.folder), flags, 0)
	}
	if at.kind == unix.S_IFIFO && c.truncates {
		return -1, unix.EINVAL
	}
	how := unix.OpenHow{Flags: uint64(flags), Resolve: unix.RESOLVE_NO_SYMLINKS | unix.RESOLVE_BENEATH}
	if c.mayCreate() {
		how.Mode = uint64(c.mode & modeBits)
	}
	wouldWait := at.kind == unix.S_IFIFO && flags&unix.O_NONBLOCK == 0
	if !wouldWait {
		return unix.Openat2(at.folder, at.name, &how)
	}
	how.Flags |= unix.O_NONBLOCK
	if fd, err = unix.Openat2(at.folder, at.name, &how); err == unix.ENXIO {
		return -1, errNoReader
	} else if err == nil {
		_ = unix.SetNonblock(fd, false)
	}
	return fd, err
}
