package held

import (
	"encoding/binary"
	"errors"
	"io/fs"
	"os"
	"strconv"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/agentrun/agentrun/internal/proc"
)

// reachFolder has open open a folder by a path with no link in it. If the session has taken away the
// user's rights that are needed, they are given back.
func reachFolder[T any](dir string, needed rights, open func(string) (T, error)) (none T, err error) {
	fd, err := unix.Openat2(unix.AT_FDCWD, dir, &unix.OpenHow{Flags: unix.O_PATH | unix.O_DIRECTORY | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_SYMLINKS})
	if err != nil {
		return none, err
	}
	defer func() { _ = unix.Close(fd) }()
	handle := "/proc/self/fd/" + strconv.Itoa(fd)
	var st unix.Stat_t
	if unix.Fstat(fd, &st) == nil && rights(st.Mode)&needed != needed {
		_ = unix.Chmod(handle, st.Mode&0o7777|uint32(needed))
	}
	return open(handle)
}

// openToList opens a folder as a plain file, whose listing needs no stat of each entry, as that of a [disk.Folder] does.
// It takes the longer way of reachFolder only if it must.
func openToList(dir string, needed rights) (*os.File, error) {
	// The dot takes the right to enter the folder.
	fd, err := unix.Openat2(unix.AT_FDCWD, dir+"/.", &unix.OpenHow{Flags: unix.O_DIRECTORY | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_SYMLINKS})
	if err != nil {
		return reachFolder(dir, needed, os.Open)
	}
	return os.NewFile(uintptr(fd), dir), nil
}

// openInView opens a file as the session finds it, by a path with no link in it.
func openInView(view, path string, flags int, mode fs.FileMode) (*os.File, syscall.Errno) {
	root, err := unix.Open(view, unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, unix.EIO
	}
	defer func() { _ = unix.Close(root) }()
	how := unix.OpenHow{Flags: uint64(flags | unix.O_NONBLOCK | unix.O_CLOEXEC), Resolve: unix.RESOLVE_IN_ROOT | unix.RESOLVE_NO_SYMLINKS}
	if flags&unix.O_CREAT != 0 {
		how.Mode = uint64(mode)
	}
	fd, err := unix.Openat2(root, path, &how)
	if errno, isFailure := errors.AsType[syscall.Errno](err); isFailure {
		return nil, errno
	}
	return os.NewFile(uintptr(fd), path), 0
}

// mayStillChange reports whether a file in the view has a second name, or is open for writing.
func mayStillChange(view, path string) bool {
	file, errno := openInView(view, path, unix.O_RDONLY, 0)
	if errno != 0 {
		return true
	}
	defer file.Close()
	var st unix.Stat_t
	_, leaseRefused := unix.FcntlInt(file.Fd(), unix.F_SETLEASE, unix.F_RDLCK)
	return leaseRefused == unix.EAGAIN || unix.Fstat(int(file.Fd()), &st) != nil || st.Nlink != 1
}

// watcher is inotify.
type watcher struct {
	fd int
	// closed is a pipe whose writing end is closed with the watcher. The collector closes the other.
	closed  [2]*os.File
	waiting sync.Mutex
	folders map[int32]string
}

func newWatcher() (*watcher, error) {
	fd, err := unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK)
	if err != nil {
		return nil, err
	}
	w := &watcher{fd: fd, folders: map[int32]string{}}
	if w.closed[0], w.closed[1], err = os.Pipe(); err != nil {
		_ = unix.Close(fd)
		return nil, err
	}
	return w, nil
}

func (w *watcher) add(dir string) error {
	const events = unix.IN_CREATE | unix.IN_CLOSE_WRITE | unix.IN_MODIFY | unix.IN_MOVED_TO | unix.IN_MOVED_FROM | unix.IN_DELETE | unix.IN_ATTRIB
	id, err := unix.InotifyAddWatch(w.fd, dir, events|unix.IN_ONLYDIR|unix.IN_DONT_FOLLOW)
	if err == nil {
		w.folders[int32(id)] = dir
	}
	return err
}

// wait returns when there may be events, and false once the watcher is closed. Go's own poller would wake a
// thread for every event, also while nobody waits, and so slow down each write of a build.
func (w *watcher) wait() bool {
	w.waiting.Lock()
	defer w.waiting.Unlock()
	either := []unix.PollFd{{Fd: int32(w.closed[0].Fd()), Events: unix.POLLIN}, {Fd: int32(w.fd), Events: unix.POLLIN}}
	_, _ = unix.Poll(either, -1)
	return either[0].Revents == 0
}

// take returns the events so far. isWhole is false if the kernel has dropped some.
func (w *watcher) take() (events []event, isWhole bool) {
	const mostReads = 64
	isWhole = true
	var buffer [16 << 10]byte
	for range mostReads {
		n, _ := unix.Read(w.fd, buffer[:])
		if n <= 0 {
			break
		}
		for rest := buffer[:n]; len(rest) >= unix.SizeofInotifyEvent; {
			id := int32(binary.NativeEndian.Uint32(rest))
			mask := binary.NativeEndian.Uint32(rest[4:])
			end := unix.SizeofInotifyEvent + int(binary.NativeEndian.Uint32(rest[12:]))
			name := unix.ByteSliceToString(rest[unix.SizeofInotifyEvent:end])
			rest = rest[end:]
			switch {
			case mask&unix.IN_Q_OVERFLOW != 0:
				isWhole = false
			case mask&unix.IN_IGNORED != 0:
				delete(w.folders, id)
			case name != "" && w.folders[id] != "":
				events = append(events, event{
					path: w.folders[id] + "/" + name, isFolder: mask&unix.IN_ISDIR != 0,
					isWritten: mask&(unix.IN_CLOSE_WRITE|unix.IN_MOVED_TO) != 0, isNew: mask&(unix.IN_CREATE|unix.IN_MOVED_TO) != 0,
				})
			}
		}
	}
	return events, isWhole
}

func (w *watcher) close() {
	_ = w.closed[1].Close()
	w.waiting.Lock() // a thread that still waits would be the last holder
	defer w.waiting.Unlock()
	proc.CloseWatcher(os.NewFile(uintptr(w.fd), "inotify"))
}
