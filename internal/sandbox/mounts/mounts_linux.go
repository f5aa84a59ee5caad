package mounts

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/agentrun/agentrun/internal/proc"
)

// Probe finds out which namespace can be had, by having a child make one and mount in it.
func Probe() (n Namespace, whyNot string) {
	try := func(flags uintptr) error {
		// The child changes the propagation of / in its new namespace, and then finds no program.
		_, _, err := proc.ForkExec("", nil, &syscall.ProcAttr{Sys: &syscall.SysProcAttr{Unshareflags: flags}})
		return err
	}
	if os.Geteuid() == 0 {
		// In a user namespace, root would lose its hold on other users' files.
		if err := try(unix.CLONE_NEWNS); err != unix.ENOENT {
			return None, fmt.Sprintf("a mount namespace is refused here (%v), as in a container", err)
		}
		return Mount, ""
	}
	if err := try(unix.CLONE_NEWUSER | unix.CLONE_NEWNS); err != unix.ENOENT {
		return None, fmt.Sprintf("a user namespace is refused here (%v), as by Docker's default profile or Ubuntu's AppArmor", err)
	}
	return User, ""
}

// Request has a child started in the namespace, able to call [Layout.Apply].
func (n Namespace) Request(attr *syscall.SysProcAttr) {
	switch n {
	case Mount:
		attr.Cloneflags |= unix.CLONE_NEWNS
	case User:
		attr.Cloneflags |= unix.CLONE_NEWNS | unix.CLONE_NEWUSER
		attr.AmbientCaps = []uintptr{unix.CAP_SYS_ADMIN}
	}
}

// Apply makes the mounts. The caller was started through [Namespace.Request], and
// applies Landlock afterwards.
func (l *Layout) Apply(kept []Kept) error {
	if l.Namespace == None {
		return nil
	}
	if err := l.mapUser(); err != nil {
		return fmt.Errorf("user namespace: %w", err)
	}
	dir, _ := unix.Getwd()
	// From here on, no mount of ours reaches the host.
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_SLAVE, ""); err != nil {
		return fmt.Errorf("mount namespace: %w", err)
	}
	if len(l.Private) > 0 {
		if err := l.makePrivate(kept); err != nil {
			return fmt.Errorf("a private %s: %w", strings.Join(l.Private, " and "), err)
		}
	}
	for i, path := range l.Replaced {
		if err := bind(filepath.Join(l.Temp, SettingsFolder, ReplacementName(i)), path, unix.MOUNT_ATTR_RDONLY); err != nil {
			return fmt.Errorf("replacing %s: %w", path, err)
		}
	}
	for _, step := range []struct {
		paths []string
		do    func(path string) error
	}{
		{l.Pinned, func(path string) error { return bind(path, path, 0) }},
		{l.Frozen, func(path string) error { return bind(path, path, unix.MOUNT_ATTR_RDONLY) }},
		{l.Hidden, hide},
	} {
		for _, path := range step.paths {
			if err := step.do(path); err != nil && err != unix.ENOENT { // only someone outside can have removed it
				return fmt.Errorf("%s: %w", path, err)
			}
		}
	}
	if dir == "" {
		return nil
	}
	return unix.Chdir(dir) // the old one lies beneath the mounts
}

// mapUser gives the user their own ids in a new user namespace. The parent cannot: it is
// not dumpable, and nor is its child before the exec.
func (l *Layout) mapUser() error {
	if l.Namespace != User {
		return nil
	}
	write := func(name, text string) error { return os.WriteFile("/proc/self/"+name, []byte(text), 0) }
	return cmp.Or(write("setgroups", "deny"), write("uid_map", fmt.Sprint(l.UID, l.UID, 1)), write("gid_map", fmt.Sprint(l.GID, l.GID, 1)))
}

// openPath opens a path without following any link. The last name may itself be one.
func openPath(path string) (int, error) {
	return unix.Openat2(unix.AT_FDCWD, path, &unix.OpenHow{Flags: unix.O_PATH | unix.O_CLOEXEC | unix.O_NOFOLLOW, Resolve: unix.RESOLVE_NO_SYMLINKS})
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

// attach mounts a detached tree on a path, and closes it.
func attach(tree int, path string) error {
	defer func() { _ = unix.Close(tree) }()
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
	return attach(tree, to)
}

// attachEmpty mounts an empty file system in memory.
func attachEmpty(path, mode string, attributes int) error {
	config, err := unix.Fsopen("tmpfs", unix.FSOPEN_CLOEXEC)
	if err != nil {
		return err
	}
	defer func() { _ = unix.Close(config) }()
	if err := cmp.Or(unix.FsconfigSetString(config, "mode", mode), unix.FsconfigCreate(config)); err != nil {
		return err
	}
	tree, err := unix.Fsmount(config, unix.FSMOUNT_CLOEXEC, attributes|unix.MOUNT_ATTR_NOSUID|unix.MOUNT_ATTR_NODEV)
	if err != nil {
		return err
	}
	return attach(tree, path)
}

// hide covers a folder with an empty one, and a file with a device that not even root can open.
func hide(path string) error {
	if info, err := os.Lstat(path); err == nil && info.IsDir() {
		return attachEmpty(path, "000", unix.MOUNT_ATTR_RDONLY)
	}
	return bind(os.DevNull, path, unix.MOUNT_ATTR_RDONLY|unix.MOUNT_ATTR_NODEV)
}
