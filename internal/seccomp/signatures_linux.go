package seccomp

import (
	"maps"
	"runtime"
	"slices"
	"sync"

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
	const setxattrat, removexattrat = 463, 466
	const chmod, chown, utime, utimes, futimesat = 90, 92, 132, 235, 261
	byPath := signature{action: SetAttributes, path: 1}
	byDescriptor := signature{action: SetAttributes, dir: 1}
	inFolder := func(flags int) signature { return signature{action: SetAttributes, dir: 1, path: 2, flags: flags} }
	calls := map[int32]signature{
		unix.SYS_FCHMOD: byDescriptor, unix.SYS_FCHOWN: byDescriptor, unix.SYS_FSETXATTR: byDescriptor, unix.SYS_FREMOVEXATTR: byDescriptor,
		unix.SYS_FCHMODAT: inFolder(0), unix.SYS_FCHMODAT2: inFolder(4), unix.SYS_FCHOWNAT: inFolder(5), unix.SYS_UTIMENSAT: inFolder(4),
		unix.SYS_SETXATTR: byPath, unix.SYS_REMOVEXATTR: byPath, setxattrat: inFolder(3), removexattrat: inFolder(3),
	}
	for _, number := range append(callsOnLinks(), onAMD64(chmod), onAMD64(chown), onAMD64(utime), onAMD64(utimes)) {
		calls[number] = byPath
	}
	calls[onAMD64(futimesat)] = inFolder(0)
	return calls
}

// callsOnLinks returns those of them that mean a link itself.
func callsOnLinks() []int32 {
	const lchown = 94
	return []int32{unix.SYS_LSETXATTR, unix.SYS_LREMOVEXATTR, onAMD64(lchown)}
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
