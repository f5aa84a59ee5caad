package disk

import (
	"time"

	"golang.org/x/sys/unix"
)

// Changed returns when a file or a link last changed, by a time that no program can set back.
func Changed(path string, ifUnseen time.Time) time.Time {
	var st unix.Stat_t
	if unix.Lstat(path, &st) != nil {
		return ifUnseen
	}
	return time.Unix(st.Ctim.Unix())
}
