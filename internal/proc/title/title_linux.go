// Package title hides what agentrun was started with from other processes: the
// prompt and inline JSON in its command line, and the variables that it withholds.
package title

import (
	"bytes"
	"os"
	"strconv"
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
	const argStart, envEnd = 45, 48 // in /proc/PID/stat, after the name
	Name()
	stat, _ := os.ReadFile("/proc/self/stat")
	f := bytes.Fields(stat[bytes.LastIndexByte(stat, ')')+1:])
	var at [4]uint64 // where the arguments start and end, and the environment
	for i := 0; len(f) > envEnd && i < len(at); i++ {
		at[i], _ = strconv.ParseUint(string(f[argStart+i]), 10, 64)
	}
	if first != nil && uint64(uintptr(unsafe.Pointer(first))) == at[0] && at[1] > at[0] && at[2] == at[1] && at[3] >= at[2] {
		area := unsafe.Slice(first, at[3]-at[0])
		clear(area)
		text := strings.Join(append([]string{"agentrun"}, words...), "\x00")
		if room := int(at[1] - at[0]); len(text) < room {
			copy(area, text)
		} else {
			// With no NUL at the end of the arguments, the kernel reads on to the next.
			copy(area[:len(area)-1], strings.ReplaceAll(text, "\x00", " "))
		}
	}
	Seal()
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
