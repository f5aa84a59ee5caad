package monitor

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/agentrun/agentrun/internal/proctree"
	"github.com/agentrun/agentrun/internal/sandbox"
	"github.com/agentrun/agentrun/internal/shield"
	"github.com/agentrun/agentrun/procwatch"
)

// spawn starts the agent, and returns its stops and, last, its end.
func (s *session) spawn() (<-chan syscall.WaitStatus, error) {
	statuses := make(chan syscall.WaitStatus, 1)
	started := make(chan error)
	go onSpareThread(func() {
		release, err := s.fork()
		if started <- err; err != nil {
			return
		}
		defer release()
		for {
			var status syscall.WaitStatus
			if _, err := syscall.Wait4(s.agent.PID, &status, syscall.WUNTRACED, nil); err == syscall.EINTR {
				continue
			}
			statuses <- status
			if !proctree.IsStop(status) {
				return
			}
		}
	})
	if err := <-started; err != nil {
		return nil, err
	}
	s.watcher = procwatch.NewWatcher(procwatch.Session{
		ID: s.ID, Root: os.Getpid(), Agent: s.agent.PID, Plain: s.kind == nil,
		Servers: s.Servers, Protect: compile(s.Protect), OnChange: s.daemonChanged,
	})
	close(s.ready)
	s.record.add(s.agent)
	// A writer into the agent's stdin must see it close when the agent closes it.
	dropDescriptors(0, 1)
	return statuses, nil
}

// onSpareThread runs f on a thread that is not the main one and ends with f.
// The shield's filter stays on the thread that forks, and the agent's death
// signal fires when that thread ends, so f must outlast the agent.
func onSpareThread(f func()) {
	runtime.LockOSThread()
	if !onMainThread() {
		f()
		return
	}
	defer runtime.UnlockOSThread()
	locked := make(chan struct{})
	go func() {
		runtime.LockOSThread()
		close(locked)
		f()
	}()
	<-locked
}

func (s *session) fork() (release func(), err error) {
	binary, argv, env := string(s.Binary), Strings[string](s.Argv), s.env
	var policy shield.Policy
	if s.Shield != "off" {
		policy = s.shieldPolicy()
	}
	if s.box != nil {
		argv, env = s.box.Wrap(binary, argv, env)
		binary, policy.Connect, policy.NoNewPrivs = sandbox.Self, s.box.Connect(), true
	}
	if s.Shield != "off" || policy.Connect != nil {
		s.shield, err = shield.Install(policy)
		if err != nil && policy.Connect != nil {
			return nil, fmt.Errorf("cannot enforce the allowlist: %w", err)
		}
		if err != nil && s.Shield == "on" && !errors.Is(err, shield.ErrNested) {
			return nil, fmt.Errorf("--shield=on, but the shield cannot be had: %w", err)
		}
	}
	attr := &syscall.ProcAttr{
		Dir: string(s.Dir), Env: env, Files: []uintptr{0, 1, 2},
		Sys: &syscall.SysProcAttr{Setpgid: true, Foreground: true, Ctty: s.PTY},
	}
	OnParentDeath(attr.Sys, syscall.SIGTERM)
	s.agent, release, err = proctree.Claim(func() (int, error) {
		pid, err := syscall.ForkExec(binary, argv, attr)
		if err == syscall.ENOEXEC && isText(binary) {
			// A script with no #! line, which a shell would have run itself.
			return syscall.ForkExec("/bin/sh", append([]string{"sh", binary}, argv[1:]...), attr)
		}
		return pid, err
	})
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		s.outcome.Errno = errno
		err = fmt.Errorf("cannot start %s: %w", binary, err)
	}
	return release, err
}

func isText(path string) bool {
	f, err := os.Open(path)
	if err != nil {
		return false
	}
	defer f.Close()
	head := make([]byte, 128)
	n, _ := f.Read(head)
	return len(unix.ByteSliceToString(head[:n])) == n
}

// dropDescriptors points descriptors at the null device.
func dropDescriptors(fds ...int) {
	null, err := unix.Open(os.DevNull, unix.O_RDWR|unix.O_CLOEXEC, 0)
	if err != nil {
		return
	}
	for _, fd := range fds {
		_ = unix.Dup2(null, fd)
	}
	_ = unix.Close(null)
}

// Inherited returns the descriptors above stderr that an exec would pass on.
func Inherited() []int {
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
