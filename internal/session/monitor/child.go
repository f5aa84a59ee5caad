package monitor

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"strconv"
	"sync/atomic"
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
	// latest is the process of the latest run.
	latest atomic.Pointer[proc.ID]
	// statuses carries each of its stops and, last, its end.
	statuses chan syscall.WaitStatus
	shield   *seccomp.Shield // nil if there is none
	pty      int
	// hasUser says that a person's terminal is behind the pty.
	hasUser bool
	// forks carries work to the thread that has the shield, while the program does not run. Closing it ends the thread.
	forks chan func()
}

func (c *child) id() proc.ID { return *c.latest.Load() }

// execError is the kernel's refusal to start the program.
type execError struct {
	binary string
	errno  syscall.Errno
}

func (e execError) Error() string { return fmt.Sprintf("cannot start %s: %v", e.binary, e.errno) }

// command is one start of the program.
type command struct {
	binary string
	argv   []string
	attr   *syscall.ProcAttr
}

// command returns the one that starts the program with these arguments and streams, in the sandbox if there is one.
func (m *monitor) command(argv []string, stdin, stdout uintptr) command {
	c := command{binary: m.order.Binary, argv: argv, attr: &syscall.ProcAttr{
		Dir: m.order.Dir, Env: m.env,
		Files: []uintptr{stdin, stdout, uintptr(m.files.stderr)},
		Sys:   &syscall.SysProcAttr{Setpgid: true, Foreground: m.files.pty != 0, Ctty: m.files.pty},
	}}
	if m.box != nil {
		c.argv, c.attr.Env = m.box.Wrap(c.binary, argv, m.env)
		c.binary = landlock.Self
	}
	if m.entersWithKeeper() {
		c.attr.Files = append(c.attr.Files, proc.PassedOnDescriptors()[len(c.attr.Files):]...)
		c.argv = landlock.WithKeeper(c.argv, len(c.attr.Files))
		c.attr.Files = append(c.attr.Files, m.binary.keepersEnd.Fd())
	}
	return c
}

// entersWithKeeper reports whether the step into the sandbox starts the keeper of agentrun's binary.
func (m *monitor) entersWithKeeper() bool {
	return m.box != nil && m.binary != nil && !m.box.hasNamespaces()
}

// newChild readies the thread that starts the program, with the sandbox and the shield if the order asks for them.
func (m *monitor) newChild() (*child, error) {
	order := m.order
	c := &child{statuses: make(chan syscall.WaitStatus, 1), pty: m.files.pty, hasUser: m.files.userTerminal != 0, forks: make(chan func())}
	var policy seccomp.Policy
	if order.Shield != mode.ShieldOff {
		policy = m.guard.ShieldPolicy()
	}
	if m.box != nil {
		m.box.Shield(&policy)
	}
	ready := make(chan error)
	go onSpareThread(func() {
		err := c.installShield(order.Shield, policy)
		if err == nil && m.box != nil {
			terminal, _ := os.Readlink("/proc/self/fd/" + strconv.Itoa(c.pty))
			err = m.box.Start(terminal)
		}
		ready <- err
		for work := range c.forks {
			work()
		}
	})
	return c, <-ready
}

// spawn starts the program.
func (c *child) spawn(box *confinement, cmd command) error {
	started := make(chan error)
	c.forks <- func() { c.run(box, cmd, started) }
	return <-started
}

// respawn starts the agent again, after it has ended.
func (c *child) respawn(box *confinement, next command) error {
	// Since bringForward the signal may be ignored, which the agent would inherit.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGTTOU)
	return c.spawn(box, next)
}

// underShield is a [proc.Wrapper] for the time between two runs.
func (c *child) underShield(_ *exec.Cmd, start func() error) error {
	started := make(chan error)
	c.forks <- func() { started <- start() }
	return <-started
}

// run starts the process, tells started how that went, and returns when the process has ended.
func (c *child) run(box *confinement, cmd command, started chan<- error) {
	id, release, err := c.start(box, cmd)
	c.latest.Store(&id)
	started <- err
	if err == nil {
		c.wait(id.PID)
		release()
	}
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

// start starts the process. release is as in [proc.Claim].
func (c *child) start(box *confinement, cmd command) (id proc.ID, release func(), err error) {
	if !box.hasNamespaces() {
		return fork(cmd.binary, cmd.argv, cmd.attr)
	}
	inside := namespaces.Command{Argv: cmd.argv, Env: cmd.attr.Env, Dir: cmd.attr.Dir, Terminal: c.pty, Descriptors: map[int]int{}}
	for number, fd := range cmd.attr.Files {
		inside.Descriptors[number] = int(fd)
	}
	for _, fd := range proc.InheritedDescriptors() {
		inside.Descriptors[fd] = fd
	}
	return proc.Claim(func() (int, error) { return box.Holder().Spawn(inside) })
}

// fork starts the process as the pty's foreground group. release is as in [proc.Claim].
func fork(binary string, argv []string, attr *syscall.ProcAttr) (id proc.ID, release func(), err error) {
	proc.OnParentDeath(attr.Sys, syscall.SIGTERM)
	id, release, err = proc.ForkExec(binary, argv, attr)
	if err == syscall.ENOEXEC && execve.IsText(binary) {
		id, release, err = proc.ForkExec("/bin/sh", append([]string{"sh", binary}, argv[1:]...), attr)
	}
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		return id, nil, execError{binary, errno}
	}
	return id, release, err
}

// wait feeds statuses until the process has ended.
func (c *child) wait(pid int) {
	for {
		var status syscall.WaitStatus
		if _, err := syscall.Wait4(pid, &status, syscall.WUNTRACED, nil); err == syscall.EINTR {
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
	id := c.id()
	if !id.Alive() {
		return
	}
	switch sig {
	case syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTSTP, syscall.SIGCONT:
		_ = syscall.Kill(-id.PID, sig)
	default:
		_ = id.Signal(sig)
	}
}

// bringForward makes a process group the pty's foreground one.
func (c *child) bringForward(group int) error {
	signal.Ignore(syscall.SIGTTOU) // we are in the background ourselves
	return unix.IoctlSetPointerInt(c.pty, unix.TIOCSPGRP, group)
}
