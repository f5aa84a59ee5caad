package seccomp

import (
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/agentrun/agentrun/internal/proc"
)

// A call that a signal interrupts before we have received it fails with EINTR, unless the
// signal's handler asks for a restart. dash's handler of SIGCHLD does not, so the death of one
// job would break the kill of the next. For such a sender we send the signal ourselves and
// answer once the child has died: the SIGCHLD then comes while nothing can interrupt the call.
// That needs Linux 5.19, and the child sees the monitor as the sender.

// How long an answer waits for the child's death. The wait ends when that comes.
const (
	// handlerTakes is for a child that handles the signal, and may well live on.
	handlerTakes = 10 * time.Millisecond
	// deathTakes is for one that is sure to die, as soon as it gets a processor.
	deathTakes = 200 * time.Millisecond
)

func readStatus(id int) status { return status(proc.Status(id)) }

func (s status) is(name string, number int) bool {
	return slices.Equal(field(string(s), name, 10), []int{number})
}

// has reports whether a signal is in one of the masks, such as SigCgt.
func (s status) has(mask string, signal syscall.Signal) bool {
	return signal >= 1 && signal <= 64 && s.mask(mask)&(1<<(signal-1)) != 0
}

func (s status) mask(name string) uint64 {
	_, rest, _ := strings.Cut(string(s), "\n"+name+":\t")
	digits, _, _ := strings.Cut(rest, "\n")
	bits, _ := strconv.ParseUint(digits, 16, 64)
	return bits
}

// hasSignalWaiting reports whether the thread is sure to take a signal when its call returns.
func (s status) hasSignalWaiting() bool {
	waiting := s.mask("SigPnd")
	if s.is("Threads", 1) {
		waiting |= s.mask("ShdPnd")
	}
	return waiting&^s.mask("SigBlk") != 0
}

// mayKill is the kernel's rule for a sender with no privilege.
func (s status) mayKill(target status) bool {
	const realID, effectiveID, savedID = 0, 1, 2
	from := field(string(s), "Uid", 10)
	to := field(string(target), "Uid", 10)
	if len(from) <= savedID || len(to) <= savedID {
		return false
	}
	owners := []int{to[realID], to[savedID]}
	return slices.Contains(owners, from[realID]) || slices.Contains(owners, from[effectiveID])
}

// securityLabel returns what SELinux or AppArmor knows a process as.
func securityLabel(pid int) string {
	label, _ := os.ReadFile(procPath(pid, "attr/current"))
	return string(label)
}

// note is told of a thread that is about to enter a domain.
func (r *narrowed) note(thread int) {
	const most = 1024
	sight := proc.Look()
	from, known := readTask(thread)
	r.mu.Lock()
	defer r.mu.Unlock()
	if known && len(proc.Descendants(from.pid(), nil)) > 0 {
		st, _ := proc.Read(from.pid())
		r.ids = append(slices.DeleteFunc(r.ids, func(id proc.ID) bool { return id == st.ID || !id.Alive() }), st.ID)
	}
	if sight.Failed() || len(r.ids) > most {
		r.ids = nil
		r.lostTrack = true
	}
}

func (r *narrowed) mayHave(pid int) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.lostTrack || slices.ContainsFunc(r.ids, func(id proc.ID) bool { return id.PID == pid })
}

// deliver answers a signal that may pass. It sends it in the sender's place only to the
// sender's own child, and only where the kernel is sure to have allowed that.
func (s *Shield) deliver(n *notice, sent sending) answer {
	// A runtime with threads asks for restarts.
	interruptible := sent.status.is("Threads", 1) && sent.status.has("SigCgt", unix.SIGCHLD)
	killsOneProcess := n.call == unix.SYS_KILL && sent.reach == oneProcess && len(sent.targets) == 1
	if !s.waitsKillably || !killsOneProcess || !interruptible {
		return proceed()
	}
	sight := proc.Look()
	child := sent.targets[0]
	// The descriptor comes first, so that what is read next is of the process that gets the signal.
	pidfd, err := unix.PidfdOpen(child, 0)
	if err != nil {
		return proceed()
	}
	defer func() { _ = unix.Close(pidfd) }()
	target := readStatus(child)
	label := securityLabel(sent.sender)
	isConfinedAlike := !s.narrowed.mayHave(sent.sender) && label == securityLabel(child) && label == securityLabel(os.Getpid())
	entitled := target.is("PPid", sent.sender) && sent.status.mayKill(target) && isConfinedAlike
	isSurelyAllowed := entitled && !sight.Failed()
	if !isSurelyAllowed || target.has("SigIgn", sent.signal) || !s.waiting(n) {
		return proceed()
	}
	if unix.PidfdSendSignal(pidfd, sent.signal, nil, 0) != nil {
		return proceed()
	}
	wait := handlerTakes
	stops := slices.Contains([]syscall.Signal{unix.SIGSTOP, unix.SIGTSTP, unix.SIGTTIN, unix.SIGTTOU}, sent.signal)
	held := strings.Contains(string(target), "\nState:\tT") && sent.signal != unix.SIGKILL
	handles := target.has("SigCgt", sent.signal) || target.has("SigBlk", sent.signal)
	if !stops && !held && !handles {
		wait = deathTakes
	}
	awaitReadable(pidfd, wait)
	return result(0)
}

func awaitReadable(fd int, limit time.Duration) {
	for deadline := time.Now().Add(limit); time.Now().Before(deadline); {
		_, err := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, int(time.Until(deadline).Milliseconds())+1)
		if err != unix.EINTR {
			return
		}
	}
}
