package seccomp

import (
	"errors"
	"io/fs"
	"slices"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

var (
	// errTakesTime is for a call that must not be answered while all others wait.
	errTakesTime = errors.New("the call may take time")
	// errNoReader is for the open of a named pipe, which must wait for its other end.
	errNoReader = errors.New("the pipe has no reader yet")
)

// isFileCall reports whether a call is one for the policy's [FileJudge].
func (s *Shield) isFileCall(n *notice) bool {
	if s.policy.Files == nil {
		return false
	}
	call, isKnown := signatures()[n.arch][n.call]
	if !isKnown || !slices.Contains(s.policy.Files.Actions, call.action) {
		return false
	}
	return call.action != Connect || !slices.Contains(ipAddressSizes(), n.arg(2))
}

// fileCall is a call on files on its way to an answer.
type fileCall struct {
	request
	shield *Shield
	notice *notice
	// fullTo and fullFrom are its names from the caller's root on, and atTo and atFrom where they lead.
	fullTo, fullFrom fullPath
	atTo, atFrom     *spot
	// changesPaths is as in [BrokersPaths], as far as is known.
	changesPaths bool
}

// answerFileCall waits for as long as the call would.
func (s *Shield) answerFileCall(n *notice) answer {
	const lookEvery = 2 * time.Millisecond
	// The kernel's own ERESTARTSYS, which it makes into a restart or EINTR as the signal's handler asks.
	const interrupted = 512
	for ; s.waiting(n); time.Sleep(lookEvery) {
		if a, err := s.tryFileCall(n, true); err != errNoReader {
			return a
		}
		if readStatus(int(n.thread)).hasSignalWaiting() {
			return result(interrupted)
		}
	}
	return proceed()
}

// tryFileCall answers a call, or fails with errNoReader or, unless it mayWait, with errTakesTime.
func (s *Shield) tryFileCall(n *notice, mayWait bool) (answer, error) {
	if !s.policy.Files.IsOn.Load() {
		return proceed(), nil
	}
	r, ok := n.request()
	c := &fileCall{request: r, shield: s, notice: n}
	swaps := r.action == Rename && r.flags&unix.RENAME_EXCHANGE != 0
	c.changesPaths = r.action == Symlink || r.action == RemoveFolder || swaps
	if !ok {
		return proceed(), nil
	}
	unfollowed := c.makeAbsolute()
	removesDeepFolder := unfollowed == errTooDeep && r.action == RemoveFolder
	if !removesDeepFolder && (unfollowed != nil || c.isPlainlyFree()) {
		return proceed(), nil
	}
	if mayWait {
		s.policy.Files.Changing.Lock()
	} else if !s.policy.Files.Changing.TryLock() {
		return answer{}, errTakesTime
	}
	defer s.policy.Files.Changing.Unlock()
	defer c.close()
	if removesDeepFolder {
		return c.removeDeepFolder(), nil
	}
	if err := c.locate(); err != nil {
		// The kernel would find the same, unless a folder appears meanwhile. It would then refuse the call.
		if err != errNotFollowed && c.brokers(c.fullTo.path) {
			return result(errnoOf(err)), nil
		}
		return proceed(), nil
	}
	if s.policy.Files.Minds(c.forJudge()) {
		if !mayWait {
			return answer{}, errTakesTime
		}
		if a := c.ask(); a != proceed() {
			return a, nil
		}
	}
	if !c.brokers(c.atTo.Path) {
		return proceed(), nil
	}
	return c.carryOut()
}

func (c *fileCall) brokers(path string) bool {
	brokers := c.shield.policy.Files.Brokers
	if brokers == nil || c.action == Connect {
		return false
	}
	degree := brokers(path)
	return degree == BrokersAll || (degree == BrokersPaths && c.changesPaths)
}

func (c *fileCall) makeAbsolute() (err error) {
	if c.fullTo, err = fromRoot(c.thread, c.to); err == nil && c.hasOldName() {
		c.fullFrom, err = fromRoot(c.thread, c.from)
	}
	return err
}

// isPlainlyFree is the quick look that nearly every call outside the brokered folders ends with.
func (c *fileCall) isPlainlyFree() bool {
	if c.brokers(c.fullTo.path) || c.resolve != 0 {
		return false
	}
	judge := c.shield.policy.Files
	call := FileCall{Action: c.action, Flags: c.flags}
	if c.action == Symlink {
		call.Target = c.from.path
	}
	var isPlain bool
	call.To, isPlain = glance(judge.Root.Load(), c.fullTo.path)
	if isPlain && c.hasOldName() {
		call.From, isPlain = glance(judge.Root.Load(), c.fullFrom.path)
		isPlain = isPlain && !call.From.IsFolder
	}
	return isPlain && !c.brokers(call.To.Path) && !judge.Minds(call)
}

func (c *fileCall) locate() error {
	root, err := unix.Open(procPath(c.thread, "root"), unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return errNotFollowed
	}
	defer func() { _ = unix.Close(root) }()
	if c.resolve != 0 {
		c.atTo, err = locateRestricted(c.request, root, c.fullTo)
		return err
	}
	if c.atTo, err = locate(c.thread, root, c.fullTo); err == nil && c.hasOldName() {
		c.atFrom, err = locate(c.thread, root, c.fullFrom)
	}
	if c.atFrom != nil && (c.atFrom.kind == unix.S_IFLNK || c.atFrom.IsFolder) {
		c.changesPaths = true
	}
	return err
}

func (c *fileCall) close() {
	c.atTo.close()
	c.atFrom.close()
}

func (c *fileCall) forJudge() FileCall {
	call := FileCall{Action: c.action, To: c.atTo.Place, Flags: c.flags, Mode: fs.FileMode(c.mode).Perm()}
	if c.hasOldName() {
		call.From = c.atFrom.Place
	} else {
		call.Target = c.from.path
	}
	return call
}

// ask returns the judge's answer.
func (c *fileCall) ask() answer {
	policy := c.shield.policy
	caller, found := readTask(c.thread)
	if !found || !c.shield.waiting(c.notice) {
		return result(unix.EINTR)
	}
	c.atTo.describe()
	if c.hasOldName() {
		c.atFrom.describe()
	}
	call := c.forJudge()
	call.Mode &^= fs.FileMode(caller.status.identity().umask)
	call.IsAgents = policy.Agent != nil && policy.Agent(caller.pid())
	switch a := policy.Files.Answer(call); {
	case a.File != nil:
		defer a.File.Close()
		return c.finishOpen(int(a.File.Fd()))
	case a.IsDone || a.Errno != 0:
		return result(a.Errno)
	}
	return proceed()
}

// finishOpen answers with a file that has been opened for the caller.
func (c *fileCall) finishOpen(fd int) answer {
	if c.truncates {
		return result(errnoOf(unix.Ftruncate(fd, c.length)))
	}
	return c.shield.handOver(c.notice, fd, c.flags&unix.O_CLOEXEC)
}

// handOver answers a call with a copy of one of our descriptors.
func (s *Shield) handOver(n *notice, fd, flags int) answer {
	add := addFD{id: n.id, from: uint32(fd), newFlags: uint32(flags)}
	for {
		number, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(s.listener), unix.SECCOMP_IOCTL_NOTIF_ADDFD, uintptr(unsafe.Pointer(&add)))
		if errno == 0 {
			return answer{value: int64(number)}
		}
		if errno != unix.EINTR {
			return result(errno)
		}
	}
}
