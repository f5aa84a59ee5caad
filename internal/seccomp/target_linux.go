package seccomp

import (
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/agentrun/agentrun/internal/proc"
)

// pidfdSignalGroup is PIDFD_SIGNAL_PROCESS_GROUP.
const pidfdSignalGroup = 4

// resolve works out whom a call would signal. It has no targets when the kernel
// will find none either, or when they cannot be learnt.
func resolve(n *notice) sending {
	from, ok := readTask(int(n.thread))
	if !ok {
		return sending{unknown: true}
	}
	s := sending{sender: from.pid(), senderGroup: from.groups[0], signal: syscall.Signal(n.arg(1)), status: from.status}
	switch n.call {
	case unix.SYS_KILL:
		s.aim(from, n.arg(0), proc.All)
	case unix.SYS_FCNTL: // F_SETOWN
		s.signal = unix.SIGIO
		if n.arg(2) != 0 {
			s.aim(from, n.arg(2), proc.All)
		}
	case unix.SYS_RT_SIGQUEUEINFO, unix.SYS_TKILL:
		s.targets = from.process(n.arg(0))
	case unix.SYS_RT_TGSIGQUEUEINFO, unix.SYS_TGKILL:
		s.targets = from.process(n.arg(1))
		s.signal = syscall.Signal(n.arg(2))
	case unix.SYS_PIDFD_SEND_SIGNAL:
		s.targets = from.behind(n.arg(0))
		s.unknown = len(s.targets) == 0 && len(field(from.fdinfo(n.arg(0)), "Pid", 10)) == 0
		if len(s.targets) > 0 && n.arg(3)&pidfdSignalGroup != 0 {
			s.aimAtGroup(groupMembers(s.targets[0]))
		}
	}
	return s
}

// aim sets the targets of kill(pid). Only -1 needs the whole table.
func (s *sending) aim(from task, pid int, table func() []proc.Stat) {
	switch {
	case pid > 0:
		s.targets = from.process(pid)
	case pid == 0:
		s.aimAtGroup(groupMembers(s.senderGroup))
	case pid == -1:
		s.reach = everyone
		for _, st := range table() {
			if local, _ := from.view(st); local > 1 && !st.Kernel && !st.Zombie {
				s.targets = append(s.targets, st.PID)
			}
		}
	case from.depth() == 0:
		s.aimAtGroup(groupMembers(-pid))
	default: // the session has made the sender's pid namespace, so all that is in it is ours
		for _, st := range proc.Descendants(os.Getpid(), nil) {
			if _, group := from.view(st); group == -pid {
				s.aimAtGroup(groupMembers(st.PGID))
				return
			}
		}
	}
}

func (s *sending) aimAtGroup(members []proc.Stat) {
	s.reach = oneGroup
	s.targets = nil
	for _, st := range members {
		s.group = st.PGID
		if !st.Zombie {
			s.targets = append(s.targets, st.PID)
		}
	}
}

// groupMembers returns the processes of a group. A group lies within one kernel session,
// and a session that began at or below this process, a subreaper, lies wholly below it. So only
// a stranger's group is looked for on the whole machine.
func groupMembers(group int) []proc.Stat {
	self, _ := proc.Read(os.Getpid())
	members := slices.DeleteFunc(append(proc.Descendants(self.PID, nil), self), func(st proc.Stat) bool { return st.PGID != group })
	if len(members) > 0 && self.SID == self.PID {
		return members
	}
	return proc.Group(group)
}

// task is a thread. Its process and group have one number in each pid
// namespace, from ours down to its own.
type task struct {
	thread       int
	pids, groups []int
	status       status
}

func (t task) pid() int   { return t.pids[0] }
func (t task) depth() int { return len(t.pids) - 1 }

func procPath(id int, name string) string { return "/proc/" + strconv.Itoa(id) + "/" + name }

func readTask(thread int) (task, bool) {
	text := string(readStatus(thread))
	t := task{thread: thread, status: status(text), pids: field(text, "NStgid", 10), groups: field(text, "NSpgid", 10)}
	if len(t.pids) == 0 { // a kernel without pid namespaces
		st, _ := proc.Read(thread)
		t.pids = field(text, "Tgid", 10)
		t.groups = []int{st.PGID}
	}
	return t, len(t.pids) > 0 && len(t.pids) == len(t.groups)
}

// field returns the numbers on the named line, never the first, of a /proc file.
func field(text, name string, base int) []int {
	_, rest, _ := strings.Cut(text, "\n"+name+":")
	line, _, _ := strings.Cut(rest, "\n")
	var numbers []int
	for word := range strings.FieldsSeq(line) {
		n, err := strconv.ParseInt(word, base, 32)
		if err != nil {
			return nil
		}
		numbers = append(numbers, int(n))
	}
	return numbers
}

// process returns, as a list of at most one, the process that t means by id.
// A thread's id stands for its process.
func (t task) process(id int) []int {
	if id <= 0 {
		return nil
	}
	if t.depth() == 0 {
		if target, ok := readTask(id); ok {
			return target.pids[:1]
		}
		return nil
	}
	ns, err := unix.Open(procPath(t.thread, "ns/pid"), unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		proc.NoteReadError(err)
		return nil
	}
	defer func() { _ = unix.Close(ns) }()
	switch pid, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(ns), unix.NS_GET_TGID_FROM_PIDNS, uintptr(id)); errno {
	case 0:
		return []int{int(pid)}
	case unix.ESRCH:
		return nil
	}
	return t.search(id) // before Linux 6.11
}

func (t task) search(id int) []int {
	for _, st := range proc.All() {
		if local, _ := t.view(st); local == id {
			return []int{st.PID}
		}
	}
	return nil
}

// view returns the pid and the group of st as t sees them; zeros if it does not.
func (t task) view(st proc.Stat) (pid, group int) {
	depth := t.depth()
	if depth == 0 {
		return st.PID, st.PGID
	}
	other, ok := readTask(st.PID)
	if !ok || other.depth() < depth {
		return 0, 0
	}
	if ours := namespace(t.thread, 0); ours == 0 || ours != namespace(st.PID, other.depth()-depth) {
		return 0, 0
	}
	return other.pids[depth], other.groups[depth]
}

// namespace identifies the pid namespace that lies up levels above a thread's own, or is 0.
func namespace(thread, up int) uint64 {
	fd, err := unix.Open(procPath(thread, "ns/pid"), unix.O_RDONLY|unix.O_CLOEXEC, 0)
	for ; err == nil && up > 0; up-- {
		child := fd
		fd, err = unix.IoctlRetInt(child, unix.NS_GET_PARENT)
		_ = unix.Close(child)
	}
	if err != nil {
		proc.NoteReadError(err)
		return 0
	}
	defer func() { _ = unix.Close(fd) }()
	var st unix.Stat_t
	_ = unix.Fstat(fd, &st)
	return st.Ino
}

func (t task) fdinfo(fd int) string {
	info, err := os.ReadFile(procPath(t.thread, "fdinfo/"+strconv.Itoa(fd)))
	proc.NoteReadError(err)
	return string(info)
}

// behind returns the process behind one of t's descriptors: a pidfd, or an open /proc/PID.
func (t task) behind(fd int) []int {
	// The number in fdinfo is in the reader's namespace, not in t's.
	if id := field(t.fdinfo(fd), "Pid", 10); len(id) == 1 {
		if target, ok := readTask(id[0]); ok {
			return target.pids[:1]
		}
		return nil
	}
	dir, _ := os.Readlink(procPath(t.thread, "fd/"+strconv.Itoa(fd)))
	id, _ := strconv.Atoi(path.Base(dir))
	return t.process(id)
}
