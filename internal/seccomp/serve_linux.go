package seccomp

import (
	"os"
	"slices"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/agentrun/agentrun/internal/proc"
)

// notice is struct seccomp_notif.
type notice struct {
	id     uint64
	thread uint32
	_      uint32
	call   int32
	arch   uint32
	_      uint64
	args   [6]uint64
}

// arg returns an argument of type int.
func (n *notice) arg(i int) int { return int(int32(n.args[i])) }

// answer is struct seccomp_notif_resp. Its zero value makes the call return 0.
type answer struct {
	id    uint64
	value int64
	errno int32
	flags uint32
}

// proceed leaves the call to the kernel.
func proceed() answer { return answer{flags: unix.SECCOMP_USER_NOTIF_FLAG_CONTINUE} }

func result(errno syscall.Errno) answer { return answer{errno: -int32(errno)} }

func (s *Shield) ioctl(request uintptr, arg unsafe.Pointer) syscall.Errno {
	for {
		if _, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(s.listener), request, uintptr(arg)); errno != unix.EINTR {
			return errno
		}
	}
}

// waiting reports whether the sender still waits for its answer. If so, its
// thread id has not been reused, and what was read under that id was its own.
func (s *Shield) waiting(n *notice) bool {
	return s.ioctl(unix.SECCOMP_IOCTL_NOTIF_ID_VALID, unsafe.Pointer(&n.id)) == 0
}

func (s *Shield) serve() {
	s.idle.Add(1)
	s.servers.Go(s.answerCalls)
	s.servers.Wait()
	_ = unix.Close(s.listener)
}

// answerCalls is one server. It answers on the thread that received the call, which saves
// a trip through the scheduler, and sees to it that another receives meanwhile.
func (s *Shield) answerCalls() {
	const mostIdle = 2
	for {
		n, ok := s.receive()
		if !ok {
			return
		}
		if s.idle.Add(-1) == 0 {
			s.idle.Add(1)
			s.servers.Go(s.answerCalls)
		}
		s.send(n, s.answer(n))
		if s.idle.Add(1) > mostIdle {
			s.idle.Add(-1)
			return
		}
	}
}

// send fails only when the sender has stopped waiting, or has had its answer.
func (s *Shield) send(n *notice, a answer) (ok bool) {
	a.id = n.id
	return s.ioctl(unix.SECCOMP_IOCTL_NOTIF_SEND, unsafe.Pointer(&a)) == 0
}

// receive waits for the next call that may take time. It answers the others itself, which saves waking a second thread.
// ok is false once nothing has the filter any more.
func (s *Shield) receive() (n *notice, ok bool) {
	s.receiving.Lock()
	defer s.receiving.Unlock()
	for {
		select {
		case <-s.unused:
			return nil, false
		default:
		}
		ready := []unix.PollFd{{Fd: int32(s.listener), Events: unix.POLLIN}}
		if _, err := unix.Poll(ready, -1); err != nil {
			continue
		}
		if ready[0].Revents&(unix.POLLHUP|unix.POLLNVAL) != 0 {
			close(s.unused)
			return nil, false
		}
		n = new(notice)
		// POLLERR means only that a signal interrupted the kernel's wait for a lock.
		if ready[0].Revents&unix.POLLIN == 0 || s.ioctl(unix.SECCOMP_IOCTL_NOTIF_RECV, unsafe.Pointer(n)) != 0 {
			continue
		}
		a, isAnswered := s.answerAtOnce(n)
		if !isAnswered {
			return n, true
		}
		s.send(n, a)
	}
}

func (s *Shield) answerAtOnce(n *notice) (a answer, isAnswered bool) {
	if s.isFileCall(n) {
		if _, _, isOther := n.otherUser(); isOther {
			return answer{}, false
		}
		a, err := s.tryFileCall(n, false)
		return a, err == nil
	}
	if n.call != unix.SYS_EXECVE || !s.answering.TryLock() {
		return answer{}, false
	}
	s.answering.Unlock()
	return proceed(), !s.mindsExec(n)
}

func (s *Shield) answer(n *notice) answer {
	if s.isFileCall(n) {
		return n.asPeer(s.answerFileCall)
	}
	switch n.call {
	case unix.SYS_CONNECT:
		if s.policy.Unix != nil {
			return s.connectAny(n)
		}
		return s.connect(n)
	case unix.SYS_SOCKET:
		return s.muteSocket(n)
	case unix.SYS_LANDLOCK_RESTRICT_SELF:
		return n.asPeer(s.enterDomain)
	case unix.SYS_LANDLOCK_CREATE_RULESET:
		return n.asPeer(s.makeRuleset)
	case unix.SYS_EXECVE:
		return s.answerExec(n)
	}
	s.judges <- struct{}{}
	sent, errno := s.judge(n)
	<-s.judges
	if errno != 0 {
		return result(errno)
	}
	return s.deliver(n, sent)
}

// judge works out a signal, and returns the error that refuses it; 0 if it may pass.
func (s *Shield) judge(n *notice) (sent sending, errno syscall.Errno) {
	sight := proc.Look()
	sent = resolve(n)
	if s.policy.Confine && (leaves(sent) || sight.Failed()) {
		return sent, unix.EPERM
	}
	if s.policy.Protected == nil || slices.Contains([]syscall.Signal{unix.SIGCHLD, unix.SIGWINCH, unix.SIGCONT}, sent.signal) {
		return sending{}, 0
	}
	if s.policy.Confine && len(sent.targets) == 0 && n.call != unix.SYS_FCNTL {
		return sent, unix.ESRCH // by the time the kernel looked, the pid could be a stranger's
	}
	w := world{monitor: os.Getpid(), ancestors: ancestors, protected: s.policy.Protected, agent: s.policy.Agent}
	attempt := Attempt{Sender: sent.sender, Targets: w.forbidden(sent), Signal: sent.signal}
	switch {
	case sight.Failed(): // a process that could not be read may be protected
		attempt.Targets = nil
	case len(attempt.Targets) == 0:
		if s.policy.Passed != nil {
			s.policy.Passed(Attempt{Sender: sent.sender, Targets: sent.targets, Signal: sent.signal})
		}
		return sent, 0
	}
	if s.policy.Refuse != nil && s.waiting(n) && !s.policy.Refuse(attempt) {
		return sent, 0
	}
	return sent, unix.EPERM
}

// leaves reports whether a signal could reach a process that does not descend from this one.
func leaves(sent sending) bool {
	return sent.unknown || slices.ContainsFunc(sent.targets, func(target int) bool {
		line := ancestors(target)
		_, exists := proc.Read(target)
		return exists && !slices.Contains(line, os.Getpid())
	})
}

func ancestors(pid int) []int {
	var line []int
	for _, st := range proc.Ancestors(pid) {
		line = append(line, st.PID)
	}
	return line
}
