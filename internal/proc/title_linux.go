package proc

import (
	"bytes"
	"fmt"
	"os"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"
)

// These functions hide what agentrun was started with from other processes: the
// prompt and inline JSON in its command line, and the variables that it withholds.

// firstArgument is the start of the kernel's copy of the arguments.
var firstArgument *byte

// DetachTitle copies os.Args, whose strings lie in the very memory that Set
// overwrites. main calls it before anything keeps one of them.
func DetachTitle() {
	if len(os.Args) > 0 {
		firstArgument = unsafe.StringData(os.Args[0])
	}
	for i, arg := range os.Args {
		os.Args[i] = strings.Clone(arg)
	}
}

// SetTitle names the process "agentrun", replaces its command line in /proc with that
// name and words, as far as they fit, and blanks its environment there. The Go
// runtime keeps copies of its own. Set also closes the process's memory to
// others of the same user.
func SetTitle(words ...string) {
	SetOwnName()
	setCommandLine(append([]string{"agentrun"}, words...))
	Seal()
}

// TakeName gives the process an agent's name, by which tmux and its like know the agent's pane. [StandsFor] recognises it.
func TakeName(agent string) {
	setName(agent)
	setCommandLine([]string{agent, standsForMark})
}

func setCommandLine(words []string) {
	if area, room := startUpMemory(); area != nil {
		clear(area)
		text := strings.Join(words, "\x00")
		if len(text) < room {
			copy(area, text)
		} else {
			// With no NUL at the end of the arguments, the kernel reads on to the next.
			copy(area[:len(area)-1], strings.ReplaceAll(text, "\x00", " "))
		}
	}
}

// startUpMemory returns the kernel's copy of the arguments and of the environment after
// them, and the size of the arguments; nil if that is not laid out as usual.
func startUpMemory() (area []byte, argumentsSize int) {
	const firstField = 45 // in /proc/PID/stat, after the name
	stat, _ := os.ReadFile("/proc/self/stat")
	fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
	var argStart, argEnd, envStart, envEnd uintptr
	_, err := fmt.Sscan(strings.Join(fields[min(firstField, len(fields)):], " "), &argStart, &argEnd, &envStart, &envEnd)
	isOurs := err == nil && firstArgument != nil && uintptr(unsafe.Pointer(firstArgument)) == argStart
	isOnePiece := argStart < argEnd && argEnd == envStart && envStart <= envEnd
	if !isOurs || !isOnePiece {
		return nil, 0
	}
	return unsafe.Slice(firstArgument, envEnd-argStart), int(argEnd - argStart)
}

// SetOwnName sets the name by which agentrun's processes know each other, whatever
// the link or file that started this one is called.
func SetOwnName() { setName("agentrun") }

func setName(name string) {
	if fd, err := unix.Open("/proc/self/comm", unix.O_WRONLY|unix.O_CLOEXEC, 0); err == nil {
		_, _ = unix.Write(fd, []byte(name))
		_ = unix.Close(fd)
	}
}

// Seal closes the process's memory to others of the same user.
func Seal() { _ = unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0) }
