package procwatch

import "github.com/agentrun/agentrun/internal/proc"

// Without cgo, gopsutil has no environment here, and starts ps for a long name, the arguments, the memory,
// the CPU time and the state. A scan must start no program, so those are read directly or left out.

func nameOf(st proc.Stat) (string, error) { return st.Name, nil }

func memoryOf(proc.Stat) uint64 { return 0 }

func activityOf(int) (cpuSeconds float64, state string) { return 0, "" }

func commandLine(pid int) []string { return proc.Argv(pid) }

func environOf(pid int) []string { return proc.Environ(pid) }

// Descriptors and sockets of other processes cannot be read here without cgo.

func stdinOf(int) string { return "" }

func workingDirectory(int) string { return "." }

func ttyName(int) string { return "" }

func ownerOf(pid int) (int, bool) {
	uids, err := handle(pid).UidsWithContext(ownSystem()) // here it gives the effective one alone
	if err != nil || len(uids) == 0 {
		return 0, false
	}
	return int(uids[0]), true
}
