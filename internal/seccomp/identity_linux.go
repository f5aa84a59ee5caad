package seccomp

import (
	"cmp"
	"os"
	"slices"
	"sync"

	"golang.org/x/sys/unix"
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

// assume gives the calling thread the identity's user, for good.
func (id identity) assume() error {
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
	if caller.umask != own.umask && c.mayCreate() && !c.atTo.hasDefaultACL() {
		c.mode &^= uint32(caller.umask)
		c.isCutByOurUmask = c.mode&uint32(own.umask) != 0
	}
	if caller.isSameUser(own) && domain == nil {
		return work()
	}
	onSpareThread(func() {
		if err = cmp.Or(caller.assume(), c.shield.domains.enter(domain)); err == nil {
			err = work()
		}
	})
	return err
}

// hasDefaultACL reports whether the folder decides on the mode of a new file, in the place of a umask.
func (s *spot) hasDefaultACL() bool {
	size, _ := unix.Getxattr(ownDescriptor(s.folder), "system.posix_acl_default", nil)
	return size > 0
}

// lacksRightToTrace reports whether we are root as a container has it, which can look only into processes of its own user.
var lacksRightToTrace = sync.OnceValue(func() bool {
	return ownIdentity().user == 0 && readStatus(os.Getpid()).mask("CapEff")&(1<<unix.CAP_SYS_PTRACE) == 0
})

// otherUser returns the ids of a caller that we must take on to look into it.
func (n *notice) otherUser() (user, group int, isOther bool) {
	var st unix.Stat_t
	if !lacksRightToTrace() || unix.Stat(procPath(int(n.thread), ""), &st) != nil {
		return 0, 0, false
	}
	return int(st.Uid), int(st.Gid), st.Uid != 0 || int(st.Gid) != ownIdentity().group
}

// asPeer answers a call on a thread that may look into the caller.
func (n *notice) asPeer(respond func(*notice) answer) (a answer) {
	user, group, isOther := n.otherUser()
	if !isOther {
		return respond(n)
	}
	onSpareThread(func() {
		// If any of this fails, the caller cannot be read, and its change is refused. Go's own functions would change all threads.
		const same = ^uintptr(0)
		header := unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}
		var capabilities [2]unix.CapUserData
		_ = unix.Capget(&header, &capabilities[0])
		_, _, _ = unix.RawSyscall(unix.SYS_SETRESGID, uintptr(group), same, same)
		_, _, _ = unix.RawSyscall(unix.SYS_SETRESUID, uintptr(user), same, same)
		_ = unix.Setfsgid(group)
		_ = unix.Setfsuid(user)
		_ = unix.Capset(&header, &capabilities[0]) // those on files, which the line above has taken
		a = respond(n)
	})
	return a
}
