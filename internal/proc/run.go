package proc

import (
	"context"
	"crypto/rand"
	"errors"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// drainWait bounds the wait for output pipes that a surviving descendant holds.
const drainWait = 250 * time.Millisecond

// TagPrefix begins the name of the variable that marks a Tree.
const TagPrefix = "AGENTRUN_TREE_"

// Tree is a running command and all that it starts.
type Tree struct {
	root ID
	tag  string
	done chan struct{}
	err  error
}

// Start starts cmd, which must come from exec.Command, in a session of its own.
// It adds one variable to the command's environment, AGENTRUN_TREE_<random>, by
// which a descendant is recognised after it has left both session and parent.
func Start(cmd *exec.Cmd) (*Tree, error) {
	t := &Tree{tag: TagPrefix + rand.Text()[:12] + "=1", done: make(chan struct{})}
	cmd.Env = append(cmd.Environ(), t.tag)
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = &syscall.SysProcAttr{}
	}
	cmd.SysProcAttr.Setsid = true
	root, wait, err := startClaimed(cmd)
	if err != nil {
		return nil, err
	}
	t.root = root
	go func() {
		t.err = wait()
		close(t.done)
	}()
	return t, nil
}

// startClaimed starts cmd out of the reaper's reach. The caller must call wait, once.
func startClaimed(cmd *exec.Cmd) (id ID, wait func() error, err error) {
	if cmd.WaitDelay == 0 {
		cmd.WaitDelay = drainWait
	}
	id, release, err := Claim(func() (int, error) {
		if err := cmd.Start(); err != nil {
			return 0, err
		}
		return cmd.Process.Pid, nil
	})
	if err != nil {
		return ID{}, nil, err
	}
	return id, func() error {
		defer release()
		if err := cmd.Wait(); !errors.Is(err, exec.ErrWaitDelay) {
			return err
		}
		return nil
	}, nil
}

// Wait returns what cmd.Wait does. If ctx ends first, it ends the whole tree,
// with grace between SIGTERM and SIGKILL, and returns the context's cause.
// What a command leaves behind when it exits by itself runs on until End.
func (t *Tree) Wait(ctx context.Context, grace time.Duration) error {
	select {
	case <-t.done:
		return t.err
	case <-ctx.Done():
		t.End(grace)
		if !t.root.Alive() {
			<-t.done
		}
		return context.Cause(ctx)
	}
}

// End ends the command, if it still runs, and all that it started. It reads
// the whole process table.
func (t *Tree) End(grace time.Duration) Ending {
	return End(func() []Stat {
		members := []ID{t.root}
		// The kernel keeps a pid from reuse while it names a session, so once
		// another process has the root's pid, the session id is not ours either.
		holder, held := Read(t.root.PID)
		ours := !held || holder.ID == t.root
		for _, st := range All() {
			if st.Start < t.root.Start {
				continue
			}
			inSession := ours && st.SID == t.root.PID
			if inSession || slices.Contains(Environ(st.PID), t.tag) {
				members = append(members, st.ID)
			}
		}
		return Families(members, nil)
	}, grace)
}

// Run is Start and then Wait.
func Run(ctx context.Context, cmd *exec.Cmd, grace time.Duration) error {
	t, err := Start(cmd)
	if err != nil {
		return err
	}
	return t.Wait(ctx, grace)
}

// RunAttached is cmd.Run for a process that may have called [Adopt]. Unlike [Run], it leaves the
// command in the caller's session, where it can ask at the terminal, and ends nothing that it starts.
func RunAttached(cmd *exec.Cmd) error {
	_, wait, err := startClaimed(cmd)
	if err != nil {
		return err
	}
	return wait()
}

// Wrapper may rewrite cmd, and then calls start from a goroutine of its choice. It is
// how a sandbox takes in the commands of a package that knows nothing of sandboxes.
type Wrapper func(cmd *exec.Cmd, start func() error) error

// Start is the package's [Start] through the wrapper, which may be nil.
func (wrap Wrapper) Start(cmd *exec.Cmd) (tree *Tree, err error) {
	if wrap == nil {
		return Start(cmd)
	}
	err = wrap(cmd, func() (err error) {
		tree, err = Start(cmd)
		return err
	})
	return tree, err
}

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
