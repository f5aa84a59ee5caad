package namespaces

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/agentrun/agentrun/internal/diag"
	"github.com/agentrun/agentrun/internal/proc"
	"github.com/agentrun/agentrun/internal/sandbox/landlock"
	"github.com/agentrun/agentrun/internal/sandbox/mounts"
)

// Main runs the helper that the arguments name, if they name one, and returns its exit code.
func Main(args []string) (isHelper bool, code int) {
	switch {
	case len(args) == 1 && args[0] == holderVerb:
		proc.SetOwnName()
		hold(os.Stdin)
	case len(args) == 1 && args[0] == initVerb:
		proc.SetOwnName()
		beInit(os.Stdin, os.NewFile(initsSocket, "owner"))
	case len(args) > 2 && args[0] == relayVerb:
		proc.SetOwnName()
		return true, relay(args[1], args[2:])
	default:
		return false, 0
	}
	return true, 0
}

// holder is the process that is in the namespaces.
type holder struct {
	// forks carries work to the one thread whose children are in the pid namespace.
	forks   chan func()
	initPID int
}

func hold(control *os.File) {
	runtime.LockOSThread()
	for _, fd := range proc.InheritedDescriptors() {
		_ = unix.Close(fd)
	}
	h := &holder{forks: make(chan func())}
	ownerHasGone := make(chan struct{})
	go func() {
		defer close(ownerHasGone)
		for {
			_, fds, err := receiveDescriptors(control)
			if err != nil {
				return
			}
			for _, fd := range fds {
				go h.serve(os.NewFile(uintptr(fd), "request"))
			}
		}
	}()
	for {
		select {
		case work := <-h.forks:
			work()
		case <-ownerHasGone:
			h.endAll()
			return
		}
	}
}

// endAll returns when nothing runs inside: the kernel lets init go last.
func (h *holder) endAll() {
	if h.initPID != 0 {
		_ = unix.Kill(h.initPID, unix.SIGKILL)
		waitFor(h.initPID)
	}
}

func (h *holder) onForkingThread(work func()) {
	done := make(chan struct{})
	h.forks <- func() {
		defer close(done)
		work()
	}
	<-done
}

func (h *holder) serve(conn *os.File) {
	defer conn.Close()
	k, fds, err := receiveDescriptors(conn)
	var answer reply
	var sent []int
	switch k {
	case toSetUp:
		err = withGob(conn, func(s Setup) (err error) {
			h.onForkingThread(func() { err = h.setUp(s, fds) })
			answer.PID = h.initPID
			return err
		})
	case toSpawn:
		err = withGob(conn, func(c Command) (err error) {
			answer.PID, err = h.start(c, fds, &syscall.SysProcAttr{Setpgid: true, Cloneflags: unix.CLONE_PARENT})
			return err
		})
	case toRun:
		err = withGob(conn, func(c Command) (err error) {
			answer.Status, err = h.run(c, fds, conn)
			return err
		})
	case toCover:
		err = withGob(conn, mounts.Cover.Apply)
	case toMakeSocket:
		err = withGob(conn, func(s socketKind) error {
			fd, err := unix.Socket(s.Family, s.Kind|unix.SOCK_CLOEXEC, s.Protocol)
			if err == nil {
				sent = []int{fd}
			}
			return err
		})
	}
	if err != nil {
		answer.Failure = err.Error()
	}
	_ = send(conn, aReply, answer, sent...) // whoever asked may have gone
	closeAll(sent)
}

func closeAll(fds []int) {
	for _, fd := range fds {
		_ = unix.Close(fd)
	}
}

// setUp starts init, and gives it the one descriptor in fds.
func (h *holder) setUp(s Setup, fds []int) error {
	defer closeAll(fds)
	if len(fds) == 0 {
		return unix.EMFILE
	}
	if s.Namespace == mounts.User {
		if err := mounts.MapUser(s.UID, s.GID); err != nil {
			return fmt.Errorf("user namespace: %w", err)
		}
	}
	if s.OwnNetwork {
		if err := raiseLoopback(); err != nil {
			return fmt.Errorf("network namespace: %w", err)
		}
	}
	if err := unix.Unshare(unix.CLONE_NEWPID); err != nil {
		return fmt.Errorf("pid namespace: %w", err)
	}
	var lifeline [2]int // its writing end stays open for as long as this process lives
	if err := unix.Pipe2(lifeline[:], unix.O_CLOEXEC); err != nil {
		return err
	}
	defer func() { _ = unix.Close(lifeline[0]) }()
	attr := &syscall.ProcAttr{Env: helperEnv(), Files: []uintptr{uintptr(lifeline[0]), 1, 2, initsSocket: uintptr(fds[0])}}
	id, _, err := proc.ForkExec(landlock.Self, helperArgv(initVerb), attr)
	h.initPID = id.PID
	return err
}

func raiseLoopback() error {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer func() { _ = unix.Close(fd) }()
	device, _ := unix.NewIfreq("lo")
	device.SetUint16(unix.IFF_UP)
	return unix.IoctlIfreq(fd, unix.SIOCSIFFLAGS, device)
}

// start forks a command whose descriptors are indexes into fds, and closes those.
func (h *holder) start(c Command, fds []int, sys *syscall.SysProcAttr) (pid int, err error) {
	defer closeAll(fds)
	if len(fds) < len(c.Descriptors) || len(fds) <= c.Terminal {
		return 0, unix.EMFILE // the kernel drops those that there is no room for
	}
	attr := &syscall.ProcAttr{Dir: c.Dir, Env: c.Env, Sys: sys}
	for number, index := range c.Descriptors {
		for len(attr.Files) <= number {
			attr.Files = append(attr.Files, ^uintptr(0)) // closed
		}
		attr.Files[number] = uintptr(fds[index])
	}
	if c.Terminal != 0 {
		sys.Foreground = true
		sys.Ctty = fds[c.Terminal]
	}
	h.onForkingThread(func() {
		pid, err = syscall.ForkExec(mounts.Binary, c.Argv, attr) //nolint:forbidigo // the holder has no reaper
	})
	if err != nil {
		return 0, fmt.Errorf("cannot start in %s: %w", c.Dir, err)
	}
	return pid, nil
}

// run runs a command to its end, which it brings about if the relay goes first.
func (h *holder) run(c Command, fds []int, relay *os.File) (syscall.WaitStatus, error) {
	pid, err := h.start(c, fds, &syscall.SysProcAttr{Setsid: true})
	if err != nil {
		return 0, err
	}
	process, err := unix.PidfdOpen(pid, 0)
	if err != nil {
		return waitFor(pid), nil
	}
	defer func() { _ = unix.Close(process) }()
	either := []unix.PollFd{{Fd: int32(process), Events: unix.POLLIN}, {Fd: int32(relay.Fd()), Events: unix.POLLIN}}
	for either[0].Revents == 0 && either[1].Revents == 0 {
		_, _ = unix.Poll(either, -1)
	}
	if either[0].Revents == 0 {
		_ = unix.Kill(-pid, unix.SIGTERM)
	}
	return waitFor(pid), nil
}

// initsSocket is init's descriptor of its socket to the owner.
const initsSocket = 3

// beInit builds the view that the owner asks for, and stays until the holder has gone.
func beInit(holder, owner *os.File) {
	k, _, err := receiveDescriptors(owner)
	if err == nil && (k != toBuild || os.Getpid() != 1) {
		err = errors.New("this command is agentrun's own")
	}
	if err == nil {
		err = withGob(owner, mounts.Layout.Build)
	}
	if err != nil {
		_ = send(owner, aReply, reply{Failure: err.Error()})
		return
	}
	proc.Seal()
	signal.Ignore(syscall.SIGCHLD) // the kernel then collects the orphans
	_ = send(owner, aReply, reply{})
	_ = owner.Close()
	_, _ = io.Copy(io.Discard, holder)
}

// relay has the holder run a command in its place.
func relay(socket string, argv []string) int {
	number, _ := strconv.Atoi(socket)
	dir, _ := unix.Getwd()
	c := Command{Argv: argv, Env: os.Environ(), Dir: dir, Descriptors: map[int]int{}}
	for fd := range number {
		c.Descriptors[fd] = fd
	}
	sent, fds := c.forSending()
	answer, _, err := exchange(os.NewFile(uintptr(number), "holder"), toRun, sent, fds...)
	if err != nil {
		fmt.Fprintln(os.Stderr, "agentrun: error: cannot enter the sandbox:", err)
		return diag.ExitRefused
	}
	return proc.ExitCode(answer.Status)
}
