package snapshot

import (
	"os"

	"golang.org/x/sys/unix"
)

func (f folder) stamp(name string) (Stamp, error) {
	var st unix.Stat_t
	err := unix.Fstatat(f.fd(), name, &st, unix.AT_SYMLINK_NOFOLLOW)
	return Stamp{
		Mode: Mode(st.Mode), Size: st.Size, Inode: st.Ino, Born: st.Btim.Nano(), Modified: st.Mtim.Nano(), Changed: st.Ctim.Nano(),
		Links: uint32(st.Nlink), Owner: st.Uid, Group: st.Gid,
	}, err
}

func (f folder) chmod(name string, mode Mode) error {
	return unix.Fchmodat(f.fd(), name, mode.perm(), unix.AT_SYMLINK_NOFOLLOW)
}

// macOS has no leases, so only a process that locks a file is noticed.
func hasWriter(f *os.File) bool { return isLocked(f) }
func hasUser(f *os.File) bool   { return isLocked(f) }

func hidesMappedWrites(string) bool { return false }
