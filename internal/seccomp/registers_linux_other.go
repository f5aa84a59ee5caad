//go:build linux && !amd64 && !arm64

package seccomp

import "golang.org/x/sys/unix"

// stackAndFirstArgument is never reached: there is no shield on other processors.
func stackAndFirstArgument(*unix.PtraceRegs) (uint64, *uint64) { return 0, new(uint64) }
