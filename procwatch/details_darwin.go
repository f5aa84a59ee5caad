package procwatch

import (
	"context"

	"github.com/shirou/gopsutil/v3/process"

	"github.com/agentrun/agentrun/internal/proc"
)

// Without cgo, gopsutil starts ps for a long name, the arguments, the memory, the CPU
// time and the state. A scan must start no program, so those are read directly or left out.

func kernelName(ctx context.Context, p *process.Process, st proc.Stat) (string, bool) {
	const completedByPS = 15 // bytes, or more
	if len(st.Name) >= completedByPS {
		return "", false
	}
	name, err := p.NameWithContext(ctx)
	return name, err == nil
}

func effectiveUID(ctx context.Context, p *process.Process) (int, bool) {
	uids, err := p.UidsWithContext(ctx) // here it gives that one alone
	if err != nil || len(uids) == 0 {
		return 0, false
	}
	return int(uids[0]), true
}

func readUsage(context.Context, *process.Process, *details) {}

func commandLine(pid int) []string { return proc.Argv(pid) }
