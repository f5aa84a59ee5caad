package seccomp

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"strconv"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/agentrun/agentrun/internal/seccomp/bpf"
)

// Probe says what Install would meet. It forks nothing and changes nothing.
func Probe() Support {
	if why := unsupported(); why != "" {
		return Support{Why: why}
	}
	set, _ := unix.PrctlRetInt(unix.PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0)
	return Support{Available: true, BreaksSudo: set != 1 && os.Geteuid() != 0, Nested: nested()}
}

func unsupported() string {
	if native, _ := bpf.Arch(); native == 0 {
		return "the shield is not available on " + runtime.GOARCH
	}
	var name unix.Utsname
	var major, minor int
	_ = unix.Uname(&name)
	release := unix.ByteSliceToString(name.Release[:])
	// 5.9 brought both the passing of descriptors and the notice that a filter is unused.
	if _, err := fmt.Sscanf(release, "%d.%d", &major, &minor); err != nil || major*1000+minor < 5009 {
		return "the shield needs Linux 5.9, and this is " + release
	}
	action := uint32(unix.SECCOMP_RET_USER_NOTIF)
	if _, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_GET_ACTION_AVAIL, 0, uintptr(unsafe.Pointer(&action))); errno != 0 {
		return "seccomp user notification is not available: " + errno.Error()
	}
	if self, _ := os.Readlink("/proc/self"); self != strconv.Itoa(os.Getpid()) {
		return "/proc is not mounted for this pid namespace"
	}
	return ""
}

// nested finds out the only way there is: it asks for a listener.
func nested() (busy bool) {
	if mode, _ := unix.PrctlRetInt(unix.PR_GET_SECCOMP, 0, 0, 0, 0); mode != unix.SECCOMP_MODE_FILTER {
		return false
	}
	onSpareThread(func() {
		fd, _, err := listen(bpf.Allow(), Policy{NoNewPrivs: true})
		busy = err == unix.EBUSY
		if err == nil {
			_ = unix.Close(fd)
		}
	})
	return busy
}

// onSpareThread runs f on a thread that ends afterwards.
func onSpareThread(f func()) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		runtime.LockOSThread()
		if unix.Gettid() != os.Getpid() {
			f()
			return
		}
		// The main thread never ends. While we hold it, the next try gets another.
		onSpareThread(f)
		runtime.UnlockOSThread()
	}()
	<-done
}

// Install puts the filter on the calling thread, and so on all that it forks,
// and serves it from other threads. The caller must have locked its goroutine to
// a thread other than the main one, and must never unlock it.
func Install(p Policy) (*Shield, error) {
	if why := unsupported(); why != "" {
		return nil, errors.New(why)
	}
	if unix.Gettid() == os.Getpid() {
		return nil, errors.New("the shield cannot be installed on the main thread, which would keep the filter for ever")
	}
	fd, killable, err := listen(filter(p), p)
	if err == unix.EBUSY {
		return nil, ErrNested
	} else if err != nil {
		return nil, fmt.Errorf("installing the seccomp filter: %w", err)
	}
	// Saves a trip through the scheduler, from Linux 6.6.
	_ = unix.IoctlSetInt(fd, unix.SECCOMP_IOCTL_NOTIF_SET_FLAGS, unix.SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP)
	s := &Shield{policy: p, listener: fd, waitsKillably: killable, missed: map[int]any{}, unused: make(chan struct{}), judges: make(chan struct{}, 2)}
	go s.serve()
	return s, nil
}

// Run calls f on a thread with a filter of its own, and returns when f does.
// What f forks is served by p for as long as it, and this process, live.
// On an error, f has not been called.
func Run(p Policy, f func()) (err error) {
	onSpareThread(func() {
		if _, err = Install(p); err == nil {
			f()
		}
	})
	return err
}

// listen installs a filter. killable says that its calls, once received, wait as Shield.waitsKillably describes.
func listen(code bpf.Code, p Policy) (fd int, killable bool, err error) {
	if p.NoNewPrivs {
		if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
			return -1, false, err
		}
	}
	var flags uintptr = unix.SECCOMP_FILTER_FLAG_NEW_LISTENER
	if !p.AsBefore519 {
		flags |= unix.SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV
	}
	fd, err = bpf.Install(code, flags)
	switch {
	case err == unix.EINVAL && !p.AsBefore519:
		p.AsBefore519 = true
	case err == unix.EACCES && !p.NoNewPrivs:
		p.NoNewPrivs = true
	default:
		return fd, !p.AsBefore519, err
	}
	return listen(code, p)
}
