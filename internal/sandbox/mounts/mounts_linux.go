package mounts

import (
	"cmp"
	"fmt"
	"os"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/agentrun/agentrun/internal/proc"
)

// Probe finds out which namespace can be had, by having a child make one and mount in it.
func Probe() (n Namespace, whyNot string) {
	try := func(flags uintptr) error {
		// The child changes the propagation of / in its new namespace, and then finds no program.
		_, _, err := proc.ForkExec("", nil, &syscall.ProcAttr{Sys: &syscall.SysProcAttr{Unshareflags: flags | unix.CLONE_NEWNS | unix.CLONE_NEWPID}})
		return err
	}
	if os.Geteuid() == 0 {
		// In a user namespace, root would lose its hold on other users' files.
		if err := try(0); err != unix.ENOENT {
			return None, fmt.Sprintf("a mount namespace is refused here (%v)", err)
		}
		return Mount, ""
	}
	if err := try(unix.CLONE_NEWUSER); err != unix.ENOENT {
		return None, fmt.Sprintf("a user namespace is refused here (%v)", err)
	}
	if table, _ := os.ReadFile("/proc/self/mountinfo"); strings.Contains(string(table), " /proc/sys ro,") {
		return None, "a part of /proc is masked here, so the sandbox cannot have a /proc of its own"
	}
	return User, ""
}

// MapUser gives the user their own ids in a new user namespace. The parent cannot: it is
// not dumpable, and nor is its child before the exec.
func MapUser(uid, gid int) error {
	write := func(name, text string) error { return os.WriteFile("/proc/self/"+name, []byte(text), 0) }
	return cmp.Or(write("setgroups", "deny"), write("uid_map", fmt.Sprint(uid, uid, 1)), write("gid_map", fmt.Sprint(gid, gid, 1)))
}

// openPath opens a path without following any link. The last name may itself be one.
func openPath(path string) (int, error) {
	return unix.Openat2(unix.AT_FDCWD, path, &unix.OpenHow{Flags: unix.O_PATH | unix.O_CLOEXEC | unix.O_NOFOLLOW, Resolve: unix.RESOLVE_NO_SYMLINKS})
}

// isGone reports whether a path has been removed, closed or turned into a link since it was planned. It then stays out of the view.
func isGone(err error) bool {
	switch err {
	case unix.ENOENT, unix.ENOTDIR, unix.ELOOP, unix.EACCES:
		return true
	}
	return false
}

// detach returns a mount of the path, with these attributes, that is attached nowhere yet.
func detach(path string, attributes uint64) (int, error) {
	source, err := openPath(path)
	if err != nil {
		return -1, err
	}
	defer func() { _ = unix.Close(source) }()
	tree, err := unix.OpenTree(source, "", unix.AT_EMPTY_PATH|unix.AT_RECURSIVE|unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC)
	if err != nil || attributes == 0 {
		return tree, err
	}
	return tree, unix.MountSetattr(tree, "", unix.AT_EMPTY_PATH|unix.AT_RECURSIVE, &unix.MountAttr{Attr_set: attributes})
}

// attach mounts a detached tree on a path.
func attach(tree int, path string) error {
	target, err := openPath(path)
	if err != nil {
		return err
	}
	defer func() { _ = unix.Close(target) }()
	return unix.MoveMount(tree, "", target, "", unix.MOVE_MOUNT_F_EMPTY_PATH|unix.MOVE_MOUNT_T_EMPTY_PATH)
}

func bind(from, to string, attributes uint64) error {
	tree, err := detach(from, attributes)
	if err != nil {
		return err
	}
	defer func() { _ = unix.Close(tree) }()
	return attach(tree, to)
}

// newFileSystem returns a mount that is attached nowhere yet. Each option is NAME or NAME=VALUE.
func newFileSystem(kind string, attributes int, options ...string) (int, error) {
	config, err := unix.Fsopen(kind, unix.FSOPEN_CLOEXEC)
	if err != nil {
		return -1, err
	}
	defer func() { _ = unix.Close(config) }()
	for _, option := range options {
		if name, value, hasValue := strings.Cut(option, "="); hasValue {
			err = unix.FsconfigSetString(config, name, value)
		} else {
			err = unix.FsconfigSetFlag(config, name)
		}
		if err != nil {
			return -1, err
		}
	}
	if err := unix.FsconfigCreate(config); err != nil {
		return -1, err
	}
	return unix.Fsmount(config, unix.FSMOUNT_CLOEXEC, attributes|unix.MOUNT_ATTR_NOSUID)
}

func newEmpty(mode string) (int, error) {
	return newFileSystem("tmpfs", unix.MOUNT_ATTR_NODEV, "mode="+mode)
}

// hide covers a folder with an empty one, and a file with a device that not even root can open.
func hide(path string) error {
	if info, err := os.Lstat(path); err != nil || !info.IsDir() {
		return bind(os.DevNull, path, unix.MOUNT_ATTR_RDONLY|unix.MOUNT_ATTR_NODEV)
	}
	tree, err := newFileSystem("tmpfs", unix.MOUNT_ATTR_RDONLY, "mode=000")
	if err != nil {
		return err
	}
	defer func() { _ = unix.Close(tree) }()
	return attach(tree, path)
}

// Apply makes the cover, in a view that has been built.
func (c Cover) Apply() error {
	switch {
	case c.With == "":
		return hide(c.Path)
	case c.IsReadOnly:
		return bind(c.With, c.Path, unix.MOUNT_ATTR_RDONLY)
	}
	return bind(c.With, c.Path, 0)
}
