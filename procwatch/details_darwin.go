package procwatch

import "github.com/agentrun/agentrun/internal/proc"

// Without cgo, gopsutil has no environment here, and starts ps for a long name, the arguments, the memory,
// the CPU time and the state. A scan must start no program, so those are read directly or left out.

func nameOf(st proc.Stat) (string, error) { return st.Name, nil }

func memoryOf(proc.Stat) uint64 { return 0 }

func activityOf(int) (cpuSeconds float64, state string) { return 0, "" }

func commandLine(pid int) []string { return proc.Argv(pid) }

func environOf(pid int) []string { return proc.Environ(pid) }
