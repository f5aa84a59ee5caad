package seccomp

import (
	"cmp"
	"os"
	"slices"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/agentrun/agentrun/internal/proc"
)

// A change that the shield makes for a caller must come out as the caller's own would: with its
// umask, its user, and under the Landlock rules that it has put on itself.

// identity is what decides the owner and the mode of a new file, and who may change one.
type identity struct {
	umask, user, group int
	groups             []int
}

func (s status) identity() identity {
	// Of the four ids on a line, the last is the one for files.
	last := func(name string, base int) int {
		numbers := append([]int{-1}, field(string(s), name, base)...)
		return numbers[len(numbers)-1]
	}
	return identity{umask: last("Umask", 8), user: last("Uid", 10), group: last("Gid", 10), groups: field(string(s), "Groups", 10)}
}

func (id identity) isSameUser(other identity) bool {
	return id.user == other.user && id.group == other.group && slices.Equal(id.groups, other.groups)
}

var ownIdentity = sync.OnceValue(func() identity { return readStatus(os.Getpid()).identity() })

// assume gives the calling thread the identity, for good.
func (id identity) assume() error {
	if err := unix.Unshare(unix.CLONE_FS); err != nil {
		return err
	}
	unix.Umask(id.umask)
	if id.isSameUser(ownIdentity()) {
		return nil
	}
	return cmp.Or(unix.Setgroups(id.groups), unix.Setfsgid(id.group), unix.Setfsuid(id.user))
}

// asCaller does some work on files as the caller would.
func (c *fileCall) asCaller(work func() error) error {
	own := ownIdentity()
	caller := own
	if c.mayCreate() || own.user == 0 { // only root can become another user
		caller = readStatus(c.thread).identity()
	}
	domain, err := c.shield.domains.of(c.thread)
	if err != nil || !c.shield.waiting(c.notice) {
		return unix.EACCES
	}
	isLikeUs := caller.umask == own.umask && caller.isSameUser(own)
	if isLikeUs && domain == nil {
		return work()
	}
	onSpareThread(func() {
		if err = cmp.Or(caller.assume(), domain.enter()); err == nil {
			err = work()
		}
	})
	return err
}

// enter puts the calling thread in a domain with the same rules, for good.
func (d *domain) enter() error {
	if d == nil {
		return nil
	}
	if err := cmp.Or(unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), d.outer.enter()); err != nil {
		return err
	}
	if _, _, errno := unix.Syscall(unix.SYS_LANDLOCK_RESTRICT_SELF, uintptr(d.ruleset), 0, 0); errno != 0 {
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
	d := &domain{outer: outer}
	d.ruleset, _ = proc.BorrowDescriptor(thread, ruleset)
	ds.made = append(ds.made, d)
	if oldest := len(ds.made) - mostRulesets - 1; oldest >= 0 {
		_ = unix.Close(ds.made[oldest].ruleset)
		ds.made[oldest].ruleset = -1
	}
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
