package seccomp

import (
	"errors"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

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
	// kinds has the sorts of change that it is, as far as is known.
	kinds Brokering
	// isCutByOurUmask says that a new file must be given its mode afterwards. A container lets no thread have a umask of its own.
	isCutByOurUmask bool
	// mayWait is false while all other calls wait for this one.
	mayWait bool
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
	isNeverKernels := r.action == SetAttributes || (r.truncates && s.policy.Files.MakesEachTruncate)
	if !ok && isNeverKernels {
		return result(unix.ENOENT), nil
	}
	if !ok {
		return proceed(), nil
	}
	c := &fileCall{request: r, shield: s, notice: n, mayWait: mayWait, kinds: r.kinds()}
	settle := c.settle
	if !s.waitsKillably {
		settle = c.settleOnce
	}
	a, err := settle()
	switch {
	case a != proceed():
		return a, err
	case !isNeverKernels && c.brokeringAt(c.fullTo.path)&RefusesTheRest == 0:
		return a, nil
	case c.hasOldName():
		return result(unix.EXDEV), nil
	}
	return result(unix.EACCES), nil
}

func (c *fileCall) settle() (answer, error) {
	if c.action == SetAttributes {
		return c.settleAttributes()
	}
	judge := c.shield.policy.Files
	unfollowed := c.makeAbsolute()
	removesDeepFolder := unfollowed == errTooDeep && c.action == RemoveFolder
	if !removesDeepFolder && (unfollowed != nil || c.isPlainlyFree()) {
		return proceed(), nil
	}
	if !c.lock(judge.Changing) {
		return answer{}, errTakesTime
	}
	defer judge.Changing.Unlock()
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
	if judge.Minds(c.forJudge()) {
		if !c.mayWait {
			return answer{}, errTakesTime
		}
		if a := c.ask(); a != proceed() {
			return a, nil
		}
	}
	if !c.brokers(c.atTo.Path) || c.isForKernel() {
		return proceed(), nil
	}
	return c.carryOut()
}

// lock takes a lock, unless that would mean a wait that the call may not cause.
func (c *fileCall) lock(mu *sync.Mutex) (isTaken bool) {
	if !c.mayWait {
		return mu.TryLock()
	}
	mu.Lock()
	return true
}

func (c *fileCall) brokers(path string) bool { return c.brokeringAt(path)&c.kinds != 0 }

func (c *fileCall) brokeringAt(path string) Brokering {
	brokers := c.shield.policy.Files.Brokers
	if brokers == nil || c.action == Connect {
		return 0
	}
	if c.action != OpenToWrite { // a name belongs to its folder
		path = filepath.Dir(strings.TrimRight(path, "/"))
	}
	return brokers(c.thread, path)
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
		c.kinds |= BrokersPaths
	}
	return err
}

func (c *fileCall) close() {
	c.atTo.close()
	c.atFrom.close()
}

func (c *fileCall) forJudge() FileCall {
	call := FileCall{Action: c.action, Attribute: c.attribute, To: c.atTo.Place, Flags: c.flags, Mode: fs.FileMode(c.mode).Perm()}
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
	if c.mayCreate() {
		call.Mode &^= fs.FileMode(caller.status.identity().umask)
	}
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
