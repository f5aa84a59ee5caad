package proc

import (
	"bytes"
	"hash/maphash"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// maxProcFile bounds what is read of a command line or an environment.
const maxProcFile = 8 << 20

// readProc appends /proc/PID/name to buf. It makes a third of the system calls
// of os.ReadFile, which counts when it is done for every process.
func readProc(pid int, name string, buf []byte) []byte {
	fd, err := unix.Open("/proc/"+strconv.Itoa(pid)+"/"+name, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		NoteReadError(err)
		return nil
	}
	defer func() { _ = unix.Close(fd) }()
	for len(buf) < maxProcFile {
		if len(buf) == cap(buf) {
			buf = append(buf, make([]byte, len(buf)+512)...)[:len(buf)]
		}
		n, err := unix.Read(fd, buf[len(buf):cap(buf)])
		if err == unix.EINTR {
			continue
		}
		if n <= 0 {
			break
		}
		buf = buf[:len(buf)+n]
	}
	return buf
}

// Status returns the text of a thread's status file; "" if it has gone.
func Status(id int) string {
	var buf [2048]byte
	return string(readProc(id, "status", buf[:0]))
}

// Read returns the state of pid, or false if there is no such process.
func Read(pid int) (Stat, bool) {
	var buf [1024]byte
	return parseStat(pid, readProc(pid, "stat", buf[:0]))
}

// Fields of /proc/PID/stat, counted from the one after the name.
const (
	fieldState          = 0
	fieldPPID           = 1
	fieldPGID           = 2
	fieldSID            = 3
	fieldTTY            = 4
	fieldFlags          = 6
	fieldChildrenUser   = 13
	fieldChildrenSystem = 14
	fieldThreads        = 17
	fieldStart          = 19
	fieldRSS            = 21
	fieldExitCode       = 49

	flagExiting      = 0x00000004
	flagForkNoExec   = 0x00000040
	flagKernelThread = 0x00200000
)

// clockTick is the unit of the times there.
const clockTick = 10 * time.Millisecond

var revisionSeed = maphash.MakeSeed()

func parseStat(pid int, line []byte) (Stat, bool) {
	// The name may itself hold spaces and parentheses.
	open := bytes.IndexByte(line, '(')
	end := bytes.LastIndexByte(line, ')')
	if open < 0 || end < open || end+2 > len(line) {
		return Stat{}, false
	}
	var f [fieldRSS + 1][]byte
	rest := line[end+2:]
	for i := range f {
		f[i], rest, _ = bytes.Cut(rest, []byte{' '})
		if len(f[i]) == 0 {
			return Stat{}, false
		}
	}
	num := func(i int) uint64 {
		n, _ := strconv.ParseUint(string(f[i]), 10, 64)
		return n
	}
	state := f[fieldState][0]
	var stopped int
	if state == 'T' {
		if all := bytes.Fields(line[end+2:]); len(all) > fieldExitCode {
			stopped, _ = strconv.Atoi(string(all[fieldExitCode]))
		}
	}
	return Stat{
		Stopped: syscall.Signal(stopped),
		ID:      ID{PID: pid, Start: num(fieldStart)},
		PPID:    int(num(fieldPPID)), PGID: int(num(fieldPGID)), SID: int(num(fieldSID)),
		Name:         string(line[open+1 : end]),
		TTY:          int(num(fieldTTY)),
		ChildrenTime: time.Duration(num(fieldChildrenUser)+num(fieldChildrenSystem)) * clockTick,
		RSS:          num(fieldRSS) * uint64(os.Getpagesize()),
		// A process whose first thread has ended reads Z while the others run.
		Zombie:   (state == 'Z' || state == 'X') && num(fieldThreads) <= 1,
		Kernel:   num(fieldFlags)&flagKernelThread != 0,
		Forked:   num(fieldFlags)&flagForkNoExec != 0,
		Exiting:  num(fieldFlags)&flagExiting != 0,
		Revision: maphash.Bytes(revisionSeed, line),
	}, true
}

// IsExiting reports whether each thread of a process has left the program's code for good, though the kernel may still be at work on its end.
func (id ID) IsExiting() bool {
	if st, ok := Read(id.PID); !ok || st.ID != id || !st.Exiting {
		return false
	}
	return !slices.ContainsFunc(numberedEntries("/proc/"+strconv.Itoa(id.PID)+"/task"), func(thread int) bool {
		st, ok := Read(thread)
		return ok && !st.Exiting
	})
}

// All returns every process that the caller can see.
func All() []Stat {
	var all []Stat
	for _, pid := range numberedEntries("/proc") {
		if st, ok := Read(pid); ok {
			all = append(all, st)
		}
	}
	return all
}

// Group returns the members of a process group. It asks the kernel for each process's group, and reads only the members.
func Group(pgid int) []Stat {
	if unix.Kill(-pgid, 0) == unix.ESRCH {
		return nil
	}
	var members []Stat
	for _, pid := range numberedEntries("/proc") {
		if group, err := unix.Getpgid(pid); err == nil && group != pgid {
			continue
		}
		if st, ok := Read(pid); ok && st.PGID == pgid {
			members = append(members, st)
		}
	}
	return members
}

func numberedEntries(dir string) []int {
	fd, err := unix.Open(dir, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		NoteReadError(err)
		return nil
	}
	defer func() { _ = unix.Close(fd) }()
	var buf [8192]byte
	var names []string
	for {
		n, _ := unix.ReadDirent(fd, buf[:])
		if n <= 0 {
			return numbers(names)
		}
		_, _, names = unix.ParseDirent(buf[:n], -1, names)
	}
}

func numbers(words []string) []int {
	var found []int
	for _, word := range words {
		if n, err := strconv.Atoi(word); err == nil {
			found = append(found, n)
		}
	}
	return found
}

// Argv returns the command line of pid; nil if it has none or is gone.
func Argv(pid int) []string { return splitNUL(readProc(pid, "cmdline", nil)) }

// Environ returns the environment that pid started with, if it can be read.
func Environ(pid int) []string { return splitNUL(readProc(pid, "environ", nil)) }

func splitNUL(data []byte) []string {
	// A program that shortens its title pads the rest with NULs.
	data = bytes.TrimRight(data, "\x00")
	if len(data) == 0 {
		return nil
	}
	return strings.Split(string(data), "\x00")
}

var hasChildrenFiles = sync.OnceValue(func() bool {
	return unix.Access("/proc/thread-self/children", unix.R_OK) == nil
})

func childLister() func(int) []int {
	if !hasChildrenFiles() {
		return childrenByScan()
	}
	var buf [512]byte
	return func(pid int) []int {
		var children []int
		for _, tid := range numberedEntries("/proc/" + strconv.Itoa(pid) + "/task") {
			list := readProc(pid, "task/"+strconv.Itoa(tid)+"/children", buf[:0])
			children = append(children, numbers(strings.Fields(string(list)))...)
		}
		return children
	}
}

// Now returns the present in the unit of ID.Start: hundredths of a second since the boot.
func Now() uint64 {
	var t unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_BOOTTIME, &t)
	return uint64(t.Nano()) / 1e7
}

// Started returns when the process started, at most a hundredth of a second early.
func (id ID) Started() time.Time {
	var t unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_BOOTTIME, &t)
	return time.Now().Add(time.Duration(id.Start)*10*time.Millisecond - time.Duration(t.Nano()))
}
