package namespaces

import (
	"os"
	"os/exec"
	"slices"
	"strconv"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/agentrun/agentrun/internal/proc"
	"github.com/agentrun/agentrun/internal/sandbox/landlock"
	"github.com/agentrun/agentrun/internal/sandbox/mounts"
)

// Holder is the owner's handle of the namespaces. It is safe for concurrent use.
type Holder struct {
	// PID and InitPID are in the owner's pid namespace.
	PID, InitPID int

	control *os.File
	// toInit is open until the view has been built.
	toInit *os.File
	// Close ends all that runs inside, and waits for that.
	Close func()
}

func helperArgv(args ...string) []string {
	return append([]string{"agentrun", landlock.Command}, args...)
}

// Start makes the namespaces, in which nothing may be run before [Holder.Build]. All that runs in them has the seccomp filters of the calling thread.
func Start(setup Setup) (*Holder, error) {
	ours, theirs, err := socketPair()
	if err != nil {
		return nil, err
	}
	defer theirs.Close()
	null, err := os.OpenFile(os.DevNull, os.O_RDWR, 0)
	if err != nil {
		return nil, err
	}
	defer null.Close()
	attr := &syscall.ProcAttr{Dir: "/", Env: helperEnv(), Files: []uintptr{theirs.Fd(), null.Fd(), null.Fd()}, Sys: setup.attributes()}
	id, release, err := proc.ForkExec(landlock.Self, helperArgv(holderVerb), attr)
	if err != nil {
		_ = ours.Close()
		return nil, os.NewSyscallError("new namespaces", err)
	}
	h := &Holder{PID: id.PID, control: ours}
	h.Close = sync.OnceFunc(func() {
		_ = h.toInit.Close()
		_ = unix.Shutdown(int(ours.Fd()), unix.SHUT_RDWR)
		waitFor(id.PID)
		release()
	})
	_ = theirs.Close()
	if err := h.setUp(setup); err != nil {
		h.Close()
		return nil, err
	}
	return h, nil
}

func (h *Holder) setUp(setup Setup) error {
	ours, theirs, err := socketPair()
	if err != nil {
		return err
	}
	defer theirs.Close()
	h.toInit = ours
	answer, _, err := h.ask(toSetUp, setup, int(theirs.Fd()))
	h.InitPID = answer.PID
	return err
}

// Build makes the view.
func (h *Holder) Build(layout mounts.Layout) error {
	defer h.toInit.Close()
	_, _, err := exchange(h.toInit, toBuild, layout)
	return err
}

func helperEnv() []string { return []string{"GOMAXPROCS=1"} }

func (s Setup) attributes() *syscall.SysProcAttr {
	// A group of its own keeps the terminal's signals away.
	attr := &syscall.SysProcAttr{Setpgid: true, Cloneflags: unix.CLONE_NEWNS | unix.CLONE_NEWIPC}
	if s.OwnNetwork {
		attr.Cloneflags |= unix.CLONE_NEWNET
	}
	if s.Namespace == mounts.User {
		attr.Cloneflags |= unix.CLONE_NEWUSER
		// An overlay works with the rights of whoever mounted it.
		attr.AmbientCaps = []uintptr{unix.CAP_SYS_ADMIN, unix.CAP_NET_ADMIN, unix.CAP_NET_RAW, unix.CAP_DAC_OVERRIDE, unix.CAP_FOWNER, unix.CAP_CHOWN}
	}
	return attr
}

func waitFor(pid int) (status syscall.WaitStatus) {
	for {
		if _, err := syscall.Wait4(pid, &status, 0, nil); err != syscall.EINTR {
			return status
		}
	}
}

// connect returns the socket for one request.
func (h *Holder) connect() (*os.File, error) {
	ours, theirs, err := socketPair()
	if err != nil {
		return nil, err
	}
	defer theirs.Close()
	_ = sendDescriptors(h.control, aConnection, int(theirs.Fd())) // a failure shows as the lack of a reply
	return ours, nil
}

func (h *Holder) ask(k purpose, message any, fds ...int) (reply, []int, error) {
	conn, err := h.connect()
	if err != nil {
		return reply{}, nil, err
	}
	defer conn.Close()
	return exchange(conn, k, message, fds...)
}

// Spawn starts a command in a process group of its own, as a child of the caller's.
func (h *Holder) Spawn(c Command) (pid int, err error) {
	sent, fds := c.forSending()
	answer, _, err := h.ask(toSpawn, sent, fds...)
	return answer.PID, err
}

// Run is a [proc.Wrapper] for a command of agentrun's binary. What start starts is a relay,
// which exits as the command does, and whose end ends the command.
func (h *Holder) Run(cmd *exec.Cmd, start func() error) error {
	conn, err := h.connect()
	if err != nil {
		return err
	}
	defer conn.Close()
	const firstExtra = 3
	cmd.Args = slices.Concat(helperArgv(relayVerb, strconv.Itoa(firstExtra+len(cmd.ExtraFiles))), cmd.Args)
	cmd.ExtraFiles = append(cmd.ExtraFiles, conn)
	return start()
}

// Socket returns a new socket of the network inside, as [unix.Socket] would there.
func (h *Holder) Socket(family, kind, protocol int) (int, error) {
	_, fds, err := h.ask(toMakeSocket, socketKind{family, kind, protocol})
	if err != nil {
		return -1, err
	}
	if len(fds) == 0 {
		return -1, unix.EMFILE
	}
	return fds[0], nil
}

// Cover makes a cover in the view.
func (h *Holder) Cover(c mounts.Cover) error {
	_, _, err := h.ask(toCover, c)
	return err
}
