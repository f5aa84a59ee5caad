package seccomp

import (
	"reflect"
	"runtime"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/agentrun/agentrun/internal/seccomp/bpf"
)

// The commands by which a descriptor is given an owner, who then gets its SIGIO.
const (
	setOwnerByIoctl      = 0x8901 // FIOSETOWN
	setOwnerGroupByIoctl = 0x8902 // SIOCSPGRP
)

// filter picks the calls that a policy must see.
func filter(p Policy) bpf.Code {
	native, compat := bpf.Arch()
	calls := bpf.LoadCall()
	var oldCalls bpf.Code // of 32-bit programs
	if p.Protected != nil || p.Confine {
		calls = append(calls, signalCalls(p.Confine)...)
	}
	if p.Confine {
		oldCalls = noSignalsFrom32Bits(compat)
	}
	if p.Exec != nil || (p.Files != nil && p.AsBefore519) {
		calls = append(calls, execCalls()...)
	}
	if p.Files != nil {
		calls = slices.Concat(calls, anyOf(bpf.Notify(), unix.SYS_LANDLOCK_RESTRICT_SELF), fileCalls(native, p.Files.Actions))
		oldCalls = append(oldCalls, fileCalls(compat, p.Files.Actions)...)
	}
	if p.Files != nil && p.Files.Brokers != nil {
		calls = append(calls, rulesetCalls()...)
	}
	if p.Unix != nil {
		calls = append(calls, anyOf(bpf.Notify(), unix.SYS_CONNECT)...)
	}
	if p.Connect != nil {
		calls = append(calls, socketCalls()...)
	} else if p.Divert != nil {
		calls = append(calls, anyOf(bpf.Notify(), unix.SYS_CONNECT)...)
	}
	return slices.Concat(bpf.LoadArch(), bpf.If(compat, bpf.LoadCall(), oldCalls, bpf.Allow()), bpf.Unless(native, bpf.Allow()), calls, bpf.Allow())
}

// execCalls picks each execve but those of our own forks. Go cannot interrupt a thread that forks until
// the child has called exec. A garbage collection would wait for that thread, and keep us from ever answering.
//
// Go makes all system calls in a package that the runtime imports, and which so lies just before it in
// the binary. The agents make theirs at addresses far from there.
func execCalls() bpf.Code {
	const window = 1 << 20
	inRuntime := reflect.ValueOf(runtime.GC).Pointer()
	return bpf.If(unix.SYS_EXECVE, bpf.IfCalledFrom(uint64(inRuntime), window, bpf.Allow()), bpf.Notify())
}

// rulesetCalls picks those by which a program makes Landlock rules of its own. One with flags only asks a question.
func rulesetCalls() bpf.Code {
	return bpf.If(unix.SYS_LANDLOCK_CREATE_RULESET, bpf.LoadArg(2), bpf.Unless(0, bpf.Allow()), bpf.LoadArg(3), bpf.If(BrokeredDomain, bpf.Allow()), bpf.Notify())
}

// anyOf takes action when the loaded value is one of values.
func anyOf[T ~int](action bpf.Code, values ...T) (code bpf.Code) {
	for _, value := range values {
		code = append(code, bpf.If(uint32(value), action)...)
	}
	return code
}

func signalCalls(confine bool) bpf.Code {
	toProcess := slices.Concat(anyOf(bpf.Allow(), 0, unix.SIGURG, unix.SIGCHLD, unix.SIGWINCH, unix.SIGCONT), bpf.Notify())
	// Runtimes signal their own threads all the time and must never wait for us,
	// but not with these three.
	toThread := slices.Concat(anyOf(bpf.Notify(), unix.SIGKILL, unix.SIGTERM, unix.SIGSTOP), bpf.Allow())
	var otherWays bpf.Code
	if confine {
		const x32Bit = 0x40000000
		toProcess = slices.Concat(anyOf(bpf.Allow(), 0, unix.SIGURG), bpf.Notify())
		toThread = toProcess
		// An owner that is passed in memory could change after we have read it.
		refuse := bpf.Fail(unix.EPERM)
		otherWays = slices.Concat(bpf.IfAny(x32Bit, bpf.Fail(unix.ENOSYS)),
			bpf.If(unix.SYS_FCNTL, bpf.LoadArg(1), bpf.If(unix.F_SETOWN, bpf.Notify()), bpf.If(unix.F_SETOWN_EX, refuse), bpf.Allow()),
			bpf.If(unix.SYS_IOCTL, bpf.LoadArg(1), anyOf(refuse, setOwnerByIoctl, setOwnerGroupByIoctl), bpf.Allow()))
	}
	return slices.Concat(otherWays,
		bpf.If(unix.SYS_LANDLOCK_RESTRICT_SELF, bpf.Notify()),
		bpf.If(unix.SYS_KILL, bpf.LoadArg(1), toProcess),
		bpf.If(unix.SYS_RT_SIGQUEUEINFO, bpf.LoadArg(1), toProcess),
		bpf.If(unix.SYS_RT_TGSIGQUEUEINFO, bpf.LoadArg(2), toProcess),
		bpf.If(unix.SYS_PIDFD_SEND_SIGNAL, bpf.LoadArg(1), toProcess),
		bpf.If(unix.SYS_TKILL, bpf.LoadArg(1), toThread),
		bpf.If(unix.SYS_TGKILL, bpf.LoadArg(2), toThread))
}

// noSignalsFrom32Bits refuses the calls by which a 32-bit program sends a signal, or has one sent.
func noSignalsFrom32Bits(arch uint32) bpf.Code {
	const kill, tkill, sigqueue, pidfdSend, ioctl, fcntl, fcntl64 = 37, 238, 178, 424, 54, 55, 221
	tgkill := 270
	tgsigqueue := 335
	if arch == unix.AUDIT_ARCH_ARM {
		tgkill = 268
		tgsigqueue = 363
	}
	refuse := bpf.Fail(unix.EPERM)
	setsOwner := slices.Concat(bpf.LoadArg(1), anyOf(refuse, unix.F_SETOWN, unix.F_SETOWN_EX, setOwnerByIoctl, setOwnerGroupByIoctl), bpf.Allow())
	return slices.Concat(anyOf(refuse, kill, tkill, tgkill, sigqueue, tgsigqueue, pidfdSend), anyOf(setsOwner, ioctl, fcntl, fcntl64))
}

// ipAddressSizes are those with which programs pass an IP address.
func ipAddressSizes() []int {
	const oldSockaddrInet6, sockaddrStorage = 24, 128
	return []int{unix.SizeofSockaddrInet4, oldSockaddrInet6, unix.SizeofSockaddrInet6, sockaddrStorage}
}

func socketCalls() bpf.Code {
	const sockTypeMask = 0xf
	// A call that we see can be interrupted before we have it. So that of a unix socket,
	// whose address nearly always has another length, is left to the kernel at once.
	connect := slices.Concat(bpf.LoadArg(2), anyOf(bpf.Notify(), ipAddressSizes()...), bpf.Allow())
	datagram := slices.Concat(bpf.LoadArg(1), bpf.Mask(sockTypeMask), bpf.If(unix.SOCK_DGRAM, bpf.Notify()), bpf.Allow())
	return slices.Concat(bpf.If(unix.SYS_CONNECT, connect), bpf.If(unix.SYS_SOCKET, bpf.LoadArg(0), anyOf(datagram, unix.AF_INET, unix.AF_INET6), bpf.Allow()))
}
