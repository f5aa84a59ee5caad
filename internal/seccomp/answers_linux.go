package seccomp

import (
	"math"
	"runtime"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/agentrun/agentrun/internal/proc"
)

// Before Linux 5.19 a signal ends a caller's wait at any time, and it then repeats a call that we may have
// carried out. Even an answer that the kernel has accepted can be lost so. Only of one that comes with a
// descriptor do we learn whether it has arrived.

// addFD is struct seccomp_notif_addfd.
type addFD struct {
	id                            uint64
	flags, from, number, newFlags uint32
}

// handOver answers a call with a copy of one of our descriptors.
func (s *Shield) handOver(n *notice, fd, flags int) answer {
	return s.give(addFD{id: n.id, from: uint32(fd), newFlags: uint32(flags)})
}

// give returns the answer that goes with a descriptor. Where one can be lost, it has been sent already.
func (s *Shield) give(add addFD) answer {
	if !s.waitsKillably && s.policy.Files != nil { // a shield alone may be on a kernel that lacks the flag
		add.flags |= unix.SECCOMP_ADDFD_FLAG_SEND
		// If a signal came to us meanwhile, the caller would get 0 and no descriptor.
		defer blockSignals()()
	}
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

func blockSignals() (unblock func()) {
	var all, before unix.Sigset_t
	all.Val[0] = math.MaxUint
	runtime.LockOSThread()
	_ = unix.PthreadSigmask(unix.SIG_BLOCK, &all, &before)
	return func() {
		_ = unix.PthreadSigmask(unix.SIG_SETMASK, &before, nil)
		runtime.UnlockOSThread()
	}
}

// settleOnce is settle, but a thread that repeats a change because it has missed our answer gets only that.
func (c *fileCall) settleOnce() (a answer, err error) {
	s := c.shield
	if !c.lock(&s.answering) {
		return answer{}, errTakesTime
	}
	defer s.answering.Unlock()
	if !s.waiting(c.notice) { // its repetition may have overtaken it
		return result(unix.EINTR), nil
	}
	if s.missed[c.thread] != c.request {
		a, err = c.settle()
	}
	delete(s.missed, c.thread)
	hasMadeChange := err == nil && a == result(0) && c.action != OpenToWrite // an open can be made twice
	if hasMadeChange && !s.sendSuccess(c.notice) {
		s.missed[c.thread] = c.request
	}
	return a, err
}

// sendSuccess has a call return 0, and reports whether the caller has got that. To be sure, we give it
// its own standard input again, whose number is 0. A plain file would lose its locks by that.
func (s *Shield) sendSuccess(n *notice) (hasArrived bool) {
	caller := task{thread: int(n.thread)}
	if input, err := proc.BorrowDescriptor(caller.thread, 0); err == nil {
		defer func() { _ = unix.Close(input) }()
		var st unix.Stat_t
		flags := field(caller.fdinfo(0), "flags", 8)
		if unix.Fstat(input, &st) == nil && st.Mode&unix.S_IFMT != unix.S_IFREG && len(flags) == 1 {
			add := addFD{id: n.id, flags: unix.SECCOMP_ADDFD_FLAG_SETFD, from: uint32(input), newFlags: uint32(flags[0] & unix.O_CLOEXEC)}
			if s.give(add) == result(0) {
				return true
			}
		}
	}
	return s.send(n, result(0))
}
