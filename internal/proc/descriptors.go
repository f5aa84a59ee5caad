package proc

import (
	"os"
	"slices"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"
)

// DropDescriptors points descriptors at the null device.
func DropDescriptors(fds ...int) {
	null, err := unix.Open(os.DevNull, unix.O_RDWR|unix.O_CLOEXEC, 0)
	if err != nil {
		return
	}
	for _, fd := range fds {
		_ = unix.Dup2(null, fd)
	}
	_ = unix.Close(null)
}

// InheritedDescriptors returns the descriptors above stderr that an exec would pass on.
func InheritedDescriptors() []int {
	dir, err := os.Open("/dev/fd")
	if err != nil {
		return nil
	}
	defer dir.Close()
	names, _ := dir.Readdirnames(-1)
	var fds []int
	for _, name := range names {
		fd, _ := strconv.Atoi(name)
		if flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0); err == nil && fd > 2 && flags&unix.FD_CLOEXEC == 0 {
			fds = append(fds, fd)
		}
	}
	return fds
}

// PassedOnDescriptors returns 0, 1, 2 and the inherited descriptors that directly follow them. As the
// Files of a child they leave all inherited ones in place, and the next number is free for another file.
func PassedOnDescriptors() []uintptr {
	inherited := InheritedDescriptors()
	fds := []uintptr{0, 1, 2}
	for slices.Contains(inherited, len(fds)) {
		fds = append(fds, uintptr(len(fds)))
	}
	return fds
}

// SocketPair returns two connected sockets: one for this process, and one for a child.
func SocketPair() (ours, theirs *os.File, err error) {
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	fds, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err != nil {
		return nil, nil, err
	}
	for _, fd := range fds {
		syscall.CloseOnExec(fd)
	}
	_ = syscall.SetNonblock(fds[0], true)
	return os.NewFile(uintptr(fds[0]), "socket"), os.NewFile(uintptr(fds[1]), "socket"), nil
}
