package seccomp

import (
	"cmp"
	"strconv"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"
)

// This file keeps track of the Landlock rules that programs put on themselves.

// enter puts the calling thread in a domain with the same rules, for good.
func (ds *domains) enter(d *domain) error {
	if d == nil {
		return nil
	}
	if err := cmp.Or(unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), ds.enter(d.outer)); err != nil {
		return err
	}
	if d.ruleset < 0 || d.ruleset >= len(ds.rulesets) {
		return unix.EACCES
	}
	if _, _, errno := unix.Syscall(unix.SYS_LANDLOCK_RESTRICT_SELF, uintptr(ds.rulesets[d.ruleset]), 0, 0); errno != 0 {
		return unix.EACCES
	}
	return nil
}

const (
	// firstMark is that of the first domain. Each later one has the next lower number.
	firstMark = 1 << 30
	// mostRulesets bounds our descriptors. A process that is still in an older domain can no longer write in a brokered folder.
	mostRulesets = 512
)

// note is told of a thread that is about to enter a domain.
func (ds *domains) note(thread, ruleset int) error {
	outer, err := ds.of(thread)
	if err != nil || ruleset < 0 { // with no ruleset, the call only sets what is logged
		return err
	}
	mark := uint64(firstMark - len(ds.made))
	if err := unix.Prlimit(thread, unix.RLIMIT_LOCKS, &unix.Rlimit{Cur: mark, Max: mark}, nil); err != nil {
		return err
	}
	ds.made = append(ds.made, &domain{outer: outer, ruleset: placeOfRuleset(thread, ruleset)})
	return nil
}

// of returns a thread's domain; nil if it is in none.
func (ds *domains) of(thread int) (*domain, error) {
	if len(ds.made) == 0 {
		return nil, nil
	}
	var limit unix.Rlimit
	if err := unix.Prlimit(thread, unix.RLIMIT_LOCKS, nil, &limit); err != nil {
		return nil, err
	}
	if limit.Max > firstMark {
		return nil, nil
	}
	if index := firstMark - limit.Max; index < uint64(len(ds.made)) {
		return ds.made[index], nil
	}
	return nil, unix.EACCES // it has lowered its mark
}

// enterDomain answers a call of landlock_restrict_self.
func (s *Shield) enterDomain(n *notice) answer {
	s.narrowed.note(int(n.thread))
	if s.policy.Files == nil || s.policy.Files.Brokers == nil || n.arg(2) == BrokeredDomain {
		return proceed()
	}
	s.policy.Files.Changing.Lock()
	defer s.policy.Files.Changing.Unlock()
	if err := s.domains.note(int(n.thread), n.arg(0)); err != nil {
		return result(unix.EPERM)
	}
	return proceed()
}

// makeRuleset answers a call of landlock_create_ruleset with a ruleset that we keep too, since a container lets us borrow no
// descriptor. All rulesets look alike, so it is marked by a lock, at the byte whose number is its place among ours.
func (s *Shield) makeRuleset(n *notice) answer {
	const largest = 4096
	size := n.args[1]
	if size == 0 || size > largest {
		return proceed()
	}
	attributes := n.read(n.args[0], make([]byte, size))
	fd, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, uintptr(unsafe.Pointer(unsafe.SliceData(attributes))), uintptr(len(attributes)), 0)
	if errno != 0 {
		return proceed()
	}
	s.policy.Files.Changing.Lock()
	defer s.policy.Files.Changing.Unlock()
	ds := &s.domains
	_ = unix.FcntlFlock(fd, unix.F_OFD_SETLK, &unix.Flock_t{Type: unix.F_RDLCK, Start: int64(len(ds.rulesets)), Len: 1})
	ds.rulesets = append(ds.rulesets, int(fd))
	if oldest := len(ds.rulesets) - mostRulesets - 1; oldest >= 0 {
		_ = unix.Close(ds.rulesets[oldest])
		ds.rulesets[oldest] = -1
	}
	return s.handOver(n, int(fd), unix.O_CLOEXEC)
}

// placeOfRuleset reads that mark from one of a thread's descriptors; -1 if it has none.
func placeOfRuleset(thread, fd int) int {
	_, lock, _ := strings.Cut(task{thread: thread}.fdinfo(fd), "\nlock:")
	lock, _, _ = strings.Cut(lock, "\n")
	place, err := strconv.Atoi(lock[strings.LastIndex(lock, " ")+1:])
	if err != nil {
		return -1
	}
	return place
}
