package snapshot

import (
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

func (f folder) stamp(name string) (Stamp, error) {
	var st unix.Statx_t
	err := unix.Statx(f.fd(), name, unix.AT_SYMLINK_NOFOLLOW|unix.AT_NO_AUTOMOUNT, unix.STATX_BASIC_STATS|unix.STATX_BTIME, &st)
	nano := func(t unix.StatxTimestamp) int64 { return t.Sec*1e9 + int64(t.Nsec) }
	return Stamp{
		Mode: Mode(st.Mode), Size: int64(st.Size), Inode: st.Ino, Born: nano(st.Btime), Modified: nano(st.Mtime), Changed: nano(st.Ctime),
		Links: st.Nlink, Owner: st.Uid, Group: st.Gid,
	}, err
}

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

// hasWriter reports whether any process has the file open for writing, or mapped so. f must be open only for reading.
func hasWriter(f *os.File) bool { return isLeaseRefused(f, unix.F_RDLCK) || isLocked(f) }

// hasUser reports whether any process has the file open, apart from f.
func hasUser(f *os.File) bool { return isLeaseRefused(f, unix.F_WRLCK) || isLocked(f) }

// isLeaseRefused asks for a lease, which the kernel refuses while the file is open in a way that conflicts
// with it, in any container. Only the file's owner can ask, and a network file system may refuse for its own reasons.
func isLeaseRefused(f *os.File, kind int) bool {
	_, err := unix.FcntlInt(f.Fd(), unix.F_SETLEASE, kind)
	if err == nil {
		_, _ = unix.FcntlInt(f.Fd(), unix.F_SETLEASE, unix.F_UNLCK)
	}
	if err != unix.EAGAIN {
		return false
	}
	var fs unix.Statfs_t
	_ = unix.Fstatfs(int(f.Fd()), &fs)
	return fs.Type != unix.NFS_SUPER_MAGIC && fs.Type != unix.SMB2_SUPER_MAGIC && fs.Type != unix.CIFS_SUPER_MAGIC
}

// hidesMappedWrites reports whether a write through mmap may leave a file's times as they were, as on tmpfs.
func hidesMappedWrites(path string) bool {
	var fs unix.Statfs_t
	return unix.Statfs(path, &fs) == nil && fs.Type == unix.TMPFS_MAGIC
}
