package seccomp

import (
	"encoding/binary"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// Landlock knows nothing of a file's mode, owner, times and extended attributes. So no
// call on those is left to the kernel: we open the file, judge that, and change it.

// setter makes a call's change in a file, given as a link in /proc. values are the call's arguments after its path.
type setter func(n *notice, values []uint64, file string) error

func (c *fileCall) settleAttributes() (answer, error) {
	judge := c.shield.policy.Files
	if !c.lock(judge.Changing) {
		return answer{}, errTakesTime
	}
	defer judge.Changing.Unlock()
	file, err := c.openNamed()
	if err != nil {
		return result(errnoOf(err)), nil
	}
	handle := ownDescriptor(file)
	c.atTo = &spot{Place: Place{Path: readLink(unix.AT_FDCWD, handle)}, folder: file}
	defer c.close()
	if !isNameless(file, c.atTo.Path) && judge.Minds(c.forJudge()) {
		if !c.mayWait {
			return answer{}, errTakesTime
		}
		if a := c.ask(); a != proceed() {
			return a, nil
		}
	}
	call := signatures()[c.notice.arch][c.notice.call]
	values := c.notice.args[max(call.dir, call.path):]
	return result(errnoOf(c.asCaller(func() error { return call.set(c.notice, values, handle) }))), nil
}

// isNameless reports whether a file is in no folder, as a pipe is not, or one that has been removed.
func isNameless(file int, path string) bool {
	var st unix.Stat_t
	isRemoved := unix.Fstat(file, &st) == nil && st.Nlink == 0
	return isRemoved || (path != "" && !filepath.IsAbs(path))
}

// openNamed opens what the call names, for no reading or writing. The caller has the same mounts as we have.
func (c *fileCall) openNamed() (int, error) {
	start := startOf(c.to.dir)
	rest := c.to.path
	if own := ownLinkIn(rest); own != nil {
		start = own[1]
		rest = rest[len(own[0]):]
	} else if filepath.IsAbs(rest) {
		start = "root"
	}
	from, err := unix.Open(procPath(c.thread, start), unix.O_PATH|unix.O_CLOEXEC, 0)
	if err == unix.ENOENT {
		return -1, unix.EBADF
	}
	if err != nil || rest == "" {
		return from, err
	}
	defer func() { _ = unix.Close(from) }()
	how := unix.OpenHow{Flags: unix.O_PATH | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_MAGICLINKS} // those would be our own
	if !c.to.follows {
		how.Flags |= unix.O_NOFOLLOW
	}
	return unix.Openat2(from, rest, &how)
}

func setMode(_ *notice, values []uint64, file string) error {
	return unix.Chmod(file, uint32(values[0]))
}

func setOwner(_ *notice, values []uint64, file string) error {
	return unix.Chown(file, int(int32(values[0])), int(int32(values[1])))
}

// setTimesIn returns the setter for two times, each in seconds and, unless the unit is that, a number of units.
func setTimesIn(unit time.Duration) setter {
	return func(n *notice, values []uint64, file string) error {
		times := make([]unix.Timespec, 2)
		var given any = times
		var seconds [2]int64
		if unit == time.Second {
			given = &seconds
		}
		if values[0] == 0 {
			return unix.UtimesNanoAt(unix.AT_FDCWD, file, nil, 0)
		}
		if _, err := binary.Decode(n.read(values[0], make([]byte, binary.Size(given))), binary.NativeEndian, given); err != nil {
			return unix.EFAULT
		}
		for i := range times {
			switch unit {
			case time.Second:
				times[i], _ = unix.TimeToTimespec(time.Unix(seconds[i], 0))
			case time.Microsecond:
				times[i].Nsec *= 1000
			}
		}
		return unix.UtimesNanoAt(unix.AT_FDCWD, file, times, 0)
	}
}

func setExtended(n *notice, values []uint64, file string) error {
	const largest = 64 << 10
	name, err := extendedName(n, values[0])
	if err != nil {
		return err
	}
	size := values[2]
	if size > largest {
		return unix.E2BIG
	}
	value := n.read(values[1], make([]byte, size+1))
	if uint64(len(value)) < size {
		return unix.EFAULT
	}
	return unix.Setxattr(file, name, value[:size], int(int32(values[3])))
}

func removeExtended(n *notice, values []uint64, file string) error {
	name, err := extendedName(n, values[0])
	if err != nil {
		return err
	}
	return unix.Removexattr(file, name)
}

// extendedName refuses the names that take a capability, which root has given up in the sandbox and we have not.
func extendedName(n *notice, address uint64) (string, error) {
	name, _ := n.textAt(address)
	if strings.HasPrefix(name, "security.") || strings.HasPrefix(name, "trusted.") {
		return "", unix.EPERM
	}
	return name, nil
}
