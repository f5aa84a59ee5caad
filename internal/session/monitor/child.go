package monitor

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/agentrun/agentrun/internal/proc"
	"github.com/agentrun/agentrun/internal/proc/execve"
	"github.com/agentrun/agentrun/internal/sandbox/landlock"
	"github.com/agentrun/agentrun/internal/sandbox/namespaces"
	"github.com/agentrun/agentrun/internal/seccomp"
	"github.com/agentrun/agentrun/launcher/mode"
)

// child is the agent's process, or that of an ordinary program.
type child struct {
	id proc.ID
	// statuses carries each of its stops and, last, its end.
	statuses chan syscall.WaitStatus
	shield   *seccomp.Shield // nil if there is none
	pty      int
	// hasUser says that a person's terminal is behind the pty.
	hasUser bool
}

// execError is the kernel's refusal to start the program.
type execError struct {
	binary string
	errno  syscall.Errno
}

func (e execError) Error() string { return fmt.Sprintf("cannot start %s: %v", e.binary, e.errno) }

// spawn starts the program, in the sandbox and under the shield if the order asks for them.
func (m *monitor) spawn() (*child, error) {
	order := m.order
	c := &child{statuses: make(chan syscall.WaitStatus, 1), pty: m.files.pty, hasUser: m.files.userTerminal != 0}
	binary := order.Binary
	argv := order.Argv
	attr := &syscall.ProcAttr{
		Dir: order.Dir, Env: m.env,
		Files: []uintptr{uintptr(m.files.stdin), uintptr(m.files.stdout), uintptr(m.files.stderr)},
		Sys:   &syscall.SysProcAttr{Setpgid: true, Foreground: c.pty != 0, Ctty: c.pty},
	}
	var policy seccomp.Policy
	if order.Shield != mode.ShieldOff {
		policy = m.guard.ShieldPolicy()
	}
	if m.box != nil {
		argv, attr.Env = m.box.Wrap(binary, argv, m.env)
		binary = landlock.Self
		m.box.Shield(&policy)
	}
	if m.box != nil && m.binary != nil && !m.box.hasNamespaces() {
		attr.Files = append(attr.Files, proc.PassedOnDescriptors()[len(attr.Files):]...)
		argv = landlock.WithKeeper(argv, len(attr.Files))
		attr.Files = append(attr.Files, m.binary.keepersEnd.Fd())
	}
	started := make(chan error)
	go onSpareThread(func() {
		if err := c.installShield(order.Shield, policy); err != nil {
			started <- err
			return
		}
		release, err := c.start(m.box, binary, argv, attr)
		started <- err
		if err == nil {
			c.wait()
			release()
		}
	})
	return c, <-started
}

// onSpareThread runs f on a thread that is not the main one and ends with f.
// The shield's filter stays on the thread that forks, and the agent's death
// signal fires when that thread ends, so f must outlast the agent.
func onSpareThread(f func()) {
	runtime.LockOSThread()
	if !proc.OnMainThread() {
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

// installShield puts the shield on the calling thread, for the process that it forks next.
func (c *child) installShield(wanted mode.Shield, policy seccomp.Policy) (err error) {
	if wanted == mode.ShieldOff && !policy.IsPartOfSandbox() {
		return nil
	}
	c.shield, err = seccomp.Install(policy)
	switch {
	case err != nil && policy.Connect != nil:
		return fmt.Errorf("cannot enforce the allowlist: %w", err)
	case err != nil && policy.Confine:
		return fmt.Errorf("cannot keep signals inside the sandbox: %w", err)
	case err != nil && policy.Files != nil:
		return fmt.Errorf("cannot judge what the sandbox writes: %w", err)
	case err != nil && wanted == mode.ShieldOn && !errors.Is(err, seccomp.ErrNested):
		return fmt.Errorf("--shield=on, but the shield cannot be had: %w", err)
	}
	return nil
}

// start starts the sandbox, if there is one, and then the process. release is as in [proc.Claim].
func (c *child) start(box *confinement, binary string, argv []string, attr *syscall.ProcAttr) (release func(), err error) {
	if box != nil {
		terminal, _ := os.Readlink("/proc/self/fd/" + strconv.Itoa(c.pty))
		if err := box.Start(terminal); err != nil {
			return nil, err
		}
	}
	if !box.hasNamespaces() {
		return c.fork(binary, argv, attr)
	}
	command := namespaces.Command{Argv: argv, Env: attr.Env, Dir: attr.Dir, Terminal: c.pty, Descriptors: map[int]int{}}
	for number, fd := range attr.Files {
		command.Descriptors[number] = int(fd)
	}
	for _, fd := range proc.InheritedDescriptors() {
		command.Descriptors[fd] = fd
	}
	c.id, release, err = proc.Claim(func() (int, error) { return box.Holder().Spawn(command) })
	return release, err
}

// fork starts the process as the pty's foreground group. release is as in [proc.Claim].
func (c *child) fork(binary string, argv []string, attr *syscall.ProcAttr) (release func(), err error) {
	proc.OnParentDeath(attr.Sys, syscall.SIGTERM)
	c.id, release, err = proc.ForkExec(binary, argv, attr)
	if err == syscall.ENOEXEC && execve.IsText(binary) {
		c.id, release, err = proc.ForkExec("/bin/sh", append([]string{"sh", binary}, argv[1:]...), attr)
	}
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		return nil, execError{binary, errno}
	}
	return release, err
}

// wait feeds statuses until the process has ended.
func (c *child) wait() {
	for {
		var status syscall.WaitStatus
		if _, err := syscall.Wait4(c.id.PID, &status, syscall.WUNTRACED, nil); err == syscall.EINTR {
			continue
		}
		c.statuses <- status
		if !proc.IsStop(status) {
			return
		}
	}
}

// signal sends what a terminal would send to the whole foreground group, and the
// rest to the agent alone, which then stops its daemons in order.
func (c *child) signal(sig syscall.Signal) {
	if !c.id.Alive() {
		return
	}
	switch sig {
	case syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTSTP, syscall.SIGCONT:
		_ = syscall.Kill(-c.id.PID, sig)
	default:
		_ = c.id.Signal(sig)
	}
}

// bringForward makes a process group the pty's foreground one.
func (c *child) bringForward(group int) error {
	signal.Ignore(syscall.SIGTTOU) // we are in the background ourselves
	return unix.IoctlSetPointerInt(c.pty, unix.TIOCSPGRP, group)
}
