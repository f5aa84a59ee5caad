package launcher

import "golang.org/x/sys/unix"

// widenPipe lets one large non-blocking write succeed whole.
func widenPipe(fd uintptr) { _, _ = unix.FcntlInt(fd, unix.F_SETPIPE_SZ, 1<<20) }
