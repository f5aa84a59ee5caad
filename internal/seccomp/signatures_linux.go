package seccomp

import (
	"maps"
	"runtime"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/agentrun/agentrun/internal/seccomp/bpf"
)

// writeFlags are those of an open that can change something.
const writeFlags = unix.O_WRONLY | unix.O_RDWR | unix.O_CREAT | unix.O_TRUNC

// signature says where a call on files has its arguments. They count from 1, and 0 is one that it lacks.
type signature struct {
	action        FileAction
	dir, path     int
	fromDir, from int
	flags, mode   int
	// how is openat2's struct, which has the flags and the mode.
	how int
	// length is truncate's. A 32-bit program may pass its upper half in lengthHigh.
	length, lengthHigh int
	// The rest is for SetAttributes. meansLink says that a link is not followed.
	attribute Attribute
	set       setter
	meansLink bool
}

// callNumbers has a call's number for this machine's own programs, and for the 32-bit ones of each processor.
type callNumbers struct{ own, i386, arm int32 }

// lacking stands for the number of a call that a processor does not have.
const lacking = -1

// onAMD64 returns the number of a call that arm64 has only in its form with a folder's descriptor.
func onAMD64(number int32) int32 {
	if runtime.GOARCH != "amd64" {
		return lacking
	}
	return number
}

// changingCalls returns those that write a file, or make or remove a name.
func changingCalls() map[callNumbers]signature {
	return map[callNumbers]signature{
		{unix.SYS_OPENAT, 295, 322}:    {action: OpenToWrite, dir: 1, path: 2, flags: 3, mode: 4},
		{unix.SYS_OPENAT2, 437, 437}:   {action: OpenToWrite, dir: 1, path: 2, how: 3},
		{unix.SYS_TRUNCATE, 92, 92}:    {action: OpenToWrite, path: 1, length: 2},
		{unix.SYS_RENAMEAT, 302, 329}:  {action: Rename, fromDir: 1, from: 2, dir: 3, path: 4},
		{unix.SYS_RENAMEAT2, 353, 382}: {action: Rename, fromDir: 1, from: 2, dir: 3, path: 4, flags: 5},
		{unix.SYS_LINKAT, 303, 330}:    {action: HardLink, fromDir: 1, from: 2, dir: 3, path: 4, flags: 5},
		{unix.SYS_SYMLINKAT, 304, 331}: {action: Symlink, from: 1, dir: 2, path: 3},
		{unix.SYS_UNLINKAT, 301, 328}:  {action: Remove, dir: 1, path: 2, flags: 3},
		{unix.SYS_MKNODAT, 297, 324}:   {action: MakeNode, dir: 1, path: 2, mode: 3},

		{onAMD64(2), 5, 5}:     {action: OpenToWrite, path: 1, flags: 2, mode: 3}, // open
		{onAMD64(85), 8, 8}:    {action: OpenToWrite, path: 1, mode: 2},           // creat
		{onAMD64(82), 38, 38}:  {action: Rename, from: 1, path: 2},
		{onAMD64(86), 9, 9}:    {action: HardLink, from: 1, path: 2},
		{onAMD64(88), 83, 83}:  {action: Symlink, from: 1, path: 2},
		{onAMD64(87), 10, 10}:  {action: Remove, path: 1},
		{onAMD64(84), 40, 40}:  {action: RemoveFolder, path: 1},
		{onAMD64(133), 14, 14}: {action: MakeNode, path: 1, mode: 2},

		{lacking, 193, lacking}: {action: OpenToWrite, path: 1, length: 2, lengthHigh: 3}, // truncate64
		{lacking, lacking, 193}: {action: OpenToWrite, path: 1, length: 3, lengthHigh: 4},
	}
}

// attributeCalls returns this machine's own calls with the action SetAttributes.
func attributeCalls() map[int32]signature {
	calls := map[int32]signature{
		unix.SYS_FCHMOD:    {attribute: FileMode, set: setMode, dir: 1, mode: 2},
		unix.SYS_FCHMODAT:  {attribute: FileMode, set: setMode, dir: 1, path: 2, mode: 3},
		unix.SYS_FCHMODAT2: {attribute: FileMode, set: setMode, dir: 1, path: 2, mode: 3, flags: 4},
		unix.SYS_FCHOWN:    {set: setOwner, dir: 1},
		unix.SYS_FCHOWNAT:  {set: setOwner, dir: 1, path: 2, flags: 5},
		unix.SYS_UTIMENSAT: {set: setTimesIn(time.Nanosecond), dir: 1, path: 2, flags: 4},

		unix.SYS_SETXATTR:     {attribute: Extended, set: setExtended, path: 1},
		unix.SYS_LSETXATTR:    {attribute: Extended, set: setExtended, path: 1, meansLink: true},
		unix.SYS_FSETXATTR:    {attribute: Extended, set: setExtended, dir: 1},
		unix.SYS_REMOVEXATTR:  {attribute: Extended, set: removeExtended, path: 1},
		unix.SYS_LREMOVEXATTR: {attribute: Extended, set: removeExtended, path: 1, meansLink: true},
		unix.SYS_FREMOVEXATTR: {attribute: Extended, set: removeExtended, dir: 1},
	}
	calls[onAMD64(90)] = signature{attribute: FileMode, set: setMode, path: 1, mode: 2} // chmod
	calls[onAMD64(92)] = signature{set: setOwner, path: 1}                              // chown
	calls[onAMD64(94)] = signature{set: setOwner, path: 1, meansLink: true}             // lchown
	calls[onAMD64(132)] = signature{set: setTimesIn(time.Second), path: 1}              // utime
	calls[onAMD64(235)] = signature{set: setTimesIn(time.Microsecond), path: 1}         // utimes
	calls[onAMD64(261)] = signature{set: setTimesIn(time.Microsecond), dir: 1, path: 2} // futimesat
	for number, call := range calls {
		call.action = SetAttributes
		calls[number] = call
	}
	return calls
}

// otherAttributeCalls refuses those that we do not make: two of Linux 6.13, which programs can do without, and all of 32-bit programs.
func otherAttributeCalls(arch uint32) bpf.Code {
	const setxattrat, removexattrat = 463, 466
	code := anyOf(bpf.Fail(unix.ENOSYS), setxattrat, removexattrat)
	onBoth := []int{15, 16, 94, 95, 182, 198, 207, 212, 226, 227, 228, 235, 236, 237, 412, 452}
	switch arch {
	case unix.AUDIT_ARCH_I386:
		return append(code, anyOf(bpf.Fail(unix.EPERM), append(onBoth, 30, 271, 298, 299, 306, 320)...)...)
	case unix.AUDIT_ARCH_ARM:
		return append(code, anyOf(bpf.Fail(unix.EPERM), append(onBoth, 269, 325, 326, 333, 348)...)...)
	}
	return code
}

// signatures has the calls on files, by the caller's architecture and their numbers.
var signatures = sync.OnceValue(func() map[uint32]map[int32]signature {
	native, compat := bpf.Arch()
	own := attributeCalls()
	own[unix.SYS_CONNECT] = signature{action: Connect, path: 2}
	old := map[int32]signature{}
	for numbers, call := range changingCalls() {
		own[numbers.own] = call
		if compat == unix.AUDIT_ARCH_ARM {
			old[numbers.arm] = call
		} else {
			old[numbers.i386] = call
		}
	}
	delete(own, lacking)
	delete(old, lacking)
	return map[uint32]map[int32]signature{native: own, compat: old}
})

// fileCalls picks an architecture's calls with one of the actions.
func fileCalls(arch uint32, actions []FileAction) (code bpf.Code) {
	if slices.Contains(actions, SetAttributes) {
		code = otherAttributeCalls(arch)
	}
	calls := signatures()[arch]
	for _, number := range slices.Sorted(maps.Keys(calls)) {
		call := calls[number]
		verdict := bpf.Notify()
		switch {
		case !slices.Contains(actions, call.action):
			continue
		case call.action == OpenToWrite && call.flags != 0:
			verdict = slices.Concat(bpf.LoadArg(uint32(call.flags-1)), bpf.IfAny(writeFlags, bpf.Notify()), bpf.Allow())
		case call.action == Remove && call.flags != 0 && !slices.Contains(actions, RemoveFolder):
			verdict = slices.Concat(bpf.LoadArg(uint32(call.flags-1)), bpf.IfAny(unix.AT_REMOVEDIR, bpf.Allow()), bpf.Notify())
		case call.action == Connect: // one to an IP address must cost nothing
			for _, size := range ipAddressSizes() {
				verdict = bpf.Unless(uint32(size), verdict)
			}
			verdict = slices.Concat(bpf.LoadArg(2), verdict, bpf.LoadCall())
		}
		code = append(code, bpf.If(uint32(number), verdict)...)
	}
	return code
}
