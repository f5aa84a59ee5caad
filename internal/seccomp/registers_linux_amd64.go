package seccomp

import "golang.org/x/sys/unix"

func stackAndFirstArgument(r *unix.PtraceRegs) (uint64, *uint64) { return r.Rsp, &r.Rdi }
