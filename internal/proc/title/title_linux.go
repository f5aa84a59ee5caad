// Package title hides what agentrun was started with from other processes: the
// prompt and inline JSON in its command line, and the variables that it withholds.
package title

import (
	"bytes"
	"fmt"
	"os"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"
)

// first is the start of the kernel's copy of the arguments.
var first *byte

// Detach copies os.Args, whose strings lie in the very memory that Set
// overwrites. main calls it before anything keeps one of them.
func Detach() {
	if len(os.Args) > 0 {
		first = unsafe.StringData(os.Args[0])
	}
	for i, arg := range os.Args {
		os.Args[i] = strings.Clone(arg)
	}
}

// Set names the process "agentrun", replaces its command line in /proc with that
// name and words, as far as they fit, and blanks its environment there. The Go
// runtime keeps copies of its own. Set also closes the process's memory to
// others of the same user.
func Set(words ...string) {
	Name()
	if area, room := startUpMemory(); area != nil {
		clear(area)
		text := strings.Join(append([]string{"agentrun"}, words...), "\x00")
		if len(text) < room {
			copy(area, text)
		} else {
			// With no NUL at the end of the arguments, the kernel reads on to the next.
			copy(area[:len(area)-1], strings.ReplaceAll(text, "\x00", " "))
		}
	}
	Seal()
}

// startUpMemory returns the kernel's copy of the arguments and of the environment after
// them, and the size of the arguments; nil if that is not laid out as usual.
func startUpMemory() (area []byte, argumentsSize int) {
	const firstField = 45 // in /proc/PID/stat, after the name
	stat, _ := os.ReadFile("/proc/self/stat")
	fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
	var argStart, argEnd, envStart, envEnd uintptr
	_, err := fmt.Sscan(strings.Join(fields[min(firstField, len(fields)):], " "), &argStart, &argEnd, &envStart, &envEnd)
	isOurs := err == nil && first != nil && uintptr(unsafe.Pointer(first)) == argStart
	isOnePiece := argStart < argEnd && argEnd == envStart && envStart <= envEnd
	if !isOurs || !isOnePiece {
		return nil, 0
	}
	return unsafe.Slice(first, envEnd-argStart), int(argEnd - argStart)
}

// Name sets the name by which agentrun's processes know each other, whatever
// the link or file that started this one is called.
func Name() {
	if fd, err := unix.Open("/proc/self/comm", unix.O_WRONLY|unix.O_CLOEXEC, 0); err == nil {
		_, _ = unix.Write(fd, []byte("agentrun"))
		_ = unix.Close(fd)
	}
}

// Seal closes the process's memory to others of the same user.
func Seal() { _ = unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0) }
