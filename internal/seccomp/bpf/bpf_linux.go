package bpf

import (
	"runtime"
	"slices"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Code is a run of instructions. Every jump is forward and stays inside the
// run or lands just after it, so runs can be joined freely.
type Code []unix.SockFilter

// Arch returns the audit numbers of this machine's own programs and of its
// 32-bit ones. Both are 0 on a processor for which we have no filter.
func Arch() (native, compat uint32) {
	switch runtime.GOARCH {
	case "amd64":
		return unix.AUDIT_ARCH_X86_64, unix.AUDIT_ARCH_I386
	case "arm64":
		return unix.AUDIT_ARCH_AARCH64, unix.AUDIT_ARCH_ARM
	}
	return 0, 0
}

func load(offset uint32) Code {
	return Code{{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, K: offset}}
}

// LoadCall loads the system call's number.
func LoadCall() Code { return load(0) }

// LoadArch loads the caller's audit architecture.
func LoadArch() Code { return load(4) }

// LoadArg loads the low half of an argument, which is all that the kernel
// reads of an int. Both processors are little-endian.
func LoadArg(n uint32) Code { return load(16 + 8*n) }

// Mask keeps only the given bits of the loaded value.
func Mask(bits uint32) Code { return Code{{Code: unix.BPF_ALU | unix.BPF_AND | unix.BPF_K, K: bits}} }

func ret(action uint32) Code { return Code{{Code: unix.BPF_RET | unix.BPF_K, K: action}} }

// Allow lets the call run.
func Allow() Code { return ret(unix.SECCOMP_RET_ALLOW) }

// Notify hands the call to the listener.
func Notify() Code { return ret(unix.SECCOMP_RET_USER_NOTIF) }

// Fail answers the call with errno.
func Fail(errno syscall.Errno) Code { return ret(unix.SECCOMP_RET_ERRNO | uint32(errno)) }

// If runs then when the loaded value equals k.
func If(k uint32, then ...Code) Code { return branch(unix.BPF_JEQ, k, then) }

// Unless runs then when the loaded value is not k.
func Unless(k uint32, then ...Code) Code {
	code := If(k, then...)
	code[0].Jt = code[0].Jf
	code[0].Jf = 0
	return code
}

// IfAny runs then when the loaded value has any of the bits.
func IfAny(bits uint32, then ...Code) Code { return branch(unix.BPF_JSET, bits, then) }

// IfCalledFrom runs then when the call's instruction lies up to size bytes below the address end. It changes the loaded value.
func IfCalledFrom(end uint64, size uint32, then ...Code) Code {
	const lowHalf, highHalf = 8, 12
	low := uint32(end)
	ifBelowEnd := branch(unix.BPF_JGE, low, then)
	ifBelowEnd[0].Jt = ifBelowEnd[0].Jf
	ifBelowEnd[0].Jf = 0
	inWindow := branch(unix.BPF_JGE, low-min(low, size), []Code{ifBelowEnd})
	return slices.Concat(load(highHalf), If(uint32(end>>32), load(lowHalf), inWindow))
}

func branch(test uint16, k uint32, then []Code) Code {
	body := slices.Concat(then...)
	if len(body) > 255 {
		panic("bpf: branch too long for one jump")
	}
	return append(Code{{Code: unix.BPF_JMP | test | unix.BPF_K, K: k, Jf: uint8(len(body))}}, body...)
}

// Install puts the filter on the calling thread, for good. With
// SECCOMP_FILTER_FLAG_NEW_LISTENER it returns the listener.
func Install(code Code, flags uintptr) (int, error) {
	prog := unix.SockFprog{Len: uint16(len(code)), Filter: &code[0]}
	// Before Linux 5.16 any filter also switches on speculation barriers, which slow every build.
	flags |= unix.SECCOMP_FILTER_FLAG_SPEC_ALLOW
	fd, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, flags, uintptr(unsafe.Pointer(&prog)))
	if errno != 0 {
		return -1, errno
	}
	return int(fd), nil
}
