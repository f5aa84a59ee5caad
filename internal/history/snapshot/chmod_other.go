//go:build !linux

package snapshot

import "golang.org/x/sys/unix"

// chmod sets the mode of an entry that need not be readable, and follows no link.
func (f folder) chmod(name string, mode Mode) error {
	return unix.Fchmodat(f.fd(), name, mode.perm(), unix.AT_SYMLINK_NOFOLLOW)
}
