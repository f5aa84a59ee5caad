package shield

import (
	"os"
	"sync"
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
	_      uint32
	_      uint64
	args   [6]uint64
}

// arg returns an argument of type int.
func (n *notice) arg(i int) int { return int(int32(n.args[i])) }

// answer is struct seccomp_notif_resp. Its zero value makes the call return 0.
type answer struct {
	id    uint64
	_     int64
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
	var answering sync.WaitGroup
	// Each answer that reads /proc can hold a thread, of which there may be no more to have.
	judges := make(chan struct{}, 2)
	for {
		ready := []unix.PollFd{{Fd: int32(s.listener), Events: unix.POLLIN}}
		if _, err := unix.Poll(ready, -1); err != nil {
			continue
		}
		if ready[0].Revents&(unix.POLLHUP|unix.POLLNVAL) != 0 {
			break
		}
		n := new(notice)
		// POLLERR means only that a signal interrupted the kernel's wait for a lock.
		if ready[0].Revents&unix.POLLIN == 0 || s.ioctl(unix.SECCOMP_IOCTL_NOTIF_RECV, unsafe.Pointer(n)) != 0 {
			continue
		}
		answering.Go(func() {
			var a answer
			if n.call == unix.SYS_CONNECT {
				a = s.connect(n)
			} else {
				judges <- struct{}{}
				a = s.signal(n)
				<-judges
			}
			a.id = n.id
			// This fails only when the sender has stopped waiting.
			_ = s.ioctl(unix.SECCOMP_IOCTL_NOTIF_SEND, unsafe.Pointer(&a))
		})
	}
	close(s.unused)
	answering.Wait()
	_ = unix.Close(s.listener)
}

func (s *Shield) signal(n *notice) answer {
	sent := resolve(n)
	w := world{monitor: os.Getpid(), ancestors: ancestors, protected: s.policy.Protected, agent: s.policy.Agent}
	hit := w.forbidden(sent)
	if len(hit) == 0 {
		return proceed()
	}
	if s.policy.Refuse != nil && s.waiting(n) && !s.policy.Refuse(Attempt{Sender: sent.sender, Targets: hit, Signal: sent.signal}) {
		return proceed()
	}
	return result(unix.EPERM)
}

func ancestors(pid int) []int {
	var line []int
	for _, st := range proc.Ancestors(pid) {
		line = append(line, st.PID)
	}
	return line
}
