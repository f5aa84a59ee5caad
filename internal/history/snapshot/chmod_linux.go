package snapshot

import (
	"fmt"

	"golang.org/x/sys/unix"
)

// chmod sets the mode of an entry that need not be readable, and fails on a link.
// Before Linux 6.6, fchmodat cannot be told not to follow one.
func (f folder) chmod(name string, mode Mode) error {
	entry, err := f.open(name, unix.O_PATH)
	if err != nil {
		return err
	}
	defer entry.Close()
	var st unix.Stat_t
	if unix.Fstat(int(entry.Fd()), &st) != nil || Mode(st.Mode).isLink() {
		return unix.ELOOP
	}
	return unix.Chmod(fmt.Sprint("/proc/self/fd/", entry.Fd()), mode.perm())
}
