package sandbox

import (
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// toolsMark is set in the personality of a process in the tools' view. Linux ignores this flag, SHORT_INODE. Children inherit it, and
// a process can change only its own. The mark only saves work: a process that lacks it enters the view once more.
const toolsMark = 0x1000000

func markAsTool() {
	const onlyRead = 0xffffffff
	now, _, _ := unix.RawSyscall(unix.SYS_PERSONALITY, onlyRead, 0, 0)
	_, _, _ = unix.RawSyscall(unix.SYS_PERSONALITY, now|toolsMark, 0, 0) // Docker refuses it
}

// isTool takes the name of a process in /proc.
func isTool(process string) bool {
	text, _ := os.ReadFile("/proc/" + process + "/personality")
	flags, _ := strconv.ParseUint(strings.TrimSpace(string(text)), 16, 64)
	return flags&toolsMark != 0
}
