package procwatch

import (
	"math"
	"os"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/agentrun/agentrun/internal/proc"
)

// nameOf returns the name that pkill matches. gopsutil completes one that the kernel has cut.
func nameOf(st proc.Stat) (string, error) {
	const longest = 15
	p := handle(st.PID)
	name, err := p.NameWithContext(ownSystem())
	if err != nil {
		// Completing a name fails where a user's or group's id is above 2^31. The handle has the name by then.
		name, err = p.NameWithContext(ownSystem())
	}
	if st.Kernel {
		return name, err // which is not cut
	}
	return name[:min(len(name), longest)], err
}

func memoryOf(st proc.Stat) uint64 {
	if st.Kernel {
		return 0
	}
	memory, err := handle(st.PID).MemoryInfoWithContext(ownSystem())
	if err != nil {
		proc.NoteReadError(err)
		return 0
	}
	return memory.RSS
}

// activityOf returns the CPU time that a process has used, and its state.
func activityOf(pid int) (cpuSeconds float64, state string) {
	if times, err := handle(pid).TimesWithContext(ownSystem()); err == nil {
		cpuSeconds = math.Round((times.User+times.System)*100) / 100
	}
	if states, err := handle(pid).StatusWithContext(ownSystem()); err == nil {
		state = states[0]
	}
	return cpuSeconds, state
}

func commandLine(pid int) []string {
	argv, err := handle(pid).CmdlineSliceWithContext(ownSystem())
	proc.NoteReadError(err)
	if len(argv) == 1 && argv[0] == "" {
		return nil // a title that has been wiped
	}
	return argv
}

func environOf(pid int) []string {
	env, err := handle(pid).EnvironWithContext(ownSystem())
	proc.NoteReadError(err)
	return env
}

func procPath(pid int) string { return "/proc/" + strconv.Itoa(pid) }

// stdinOf says what a process reads, such as "pipe:[17]"; "" if that is hidden.
func stdinOf(pid int) string {
	target, _ := os.Readlink(procPath(pid) + "/fd/0")
	return target
}

func workingDirectory(pid int) string { return procPath(pid) + "/cwd" }

// ownerOf returns the effective uid, which owns the process's folder in /proc.
// gopsutil gives none to a process whose user, or any of whose groups, has an id above 2^31.
func ownerOf(pid int) (int, bool) {
	var st unix.Stat_t
	err := unix.Stat(procPath(pid), &st)
	return int(st.Uid), err == nil
}

func ttyName(device int) string {
	const consoles = 4
	const firstPTY = 136
	major := unix.Major(uint64(device))
	minor := int(unix.Minor(uint64(device)))
	switch {
	case major == consoles:
		return "tty" + strconv.Itoa(minor)
	case major >= firstPTY && major < firstPTY+8:
		return "pts/" + strconv.Itoa(int(major-firstPTY)<<8+minor)
	}
	return ""
}
