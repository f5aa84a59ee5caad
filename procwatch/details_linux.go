package procwatch

import (
	"context"
	"math"

	"github.com/shirou/gopsutil/v3/process"

	"github.com/agentrun/agentrun/internal/proc"
)

// kernelName returns the name that pkill matches. gopsutil completes one that the kernel has cut.
func kernelName(ctx context.Context, p *process.Process, _ proc.Stat) (string, bool) {
	const longest = 15
	name, err := p.NameWithContext(ctx)
	return name[:min(len(name), longest)], err == nil
}

func effectiveUID(ctx context.Context, p *process.Process) (int, bool) {
	const effective = 1 // after the real one
	uids, err := p.UidsWithContext(ctx)
	if err != nil || len(uids) <= effective {
		return 0, false
	}
	return int(uids[effective]), true
}

// readUsage fills in the memory, the CPU time and the state.
func readUsage(ctx context.Context, p *process.Process, d *details) {
	if memory, err := p.MemoryInfoWithContext(ctx); err == nil {
		d.rss = memory.RSS
	}
	if times, err := p.TimesWithContext(ctx); err == nil {
		d.cpuSeconds = math.Round((times.User+times.System)*100) / 100
	}
	if states, err := p.StatusWithContext(ctx); err == nil {
		d.state = states[0]
	}
}

func commandLine(pid int) []string {
	argv, err := handle(pid).CmdlineSliceWithContext(ownSystem())
	proc.NoteReadError(err)
	for len(argv) > 0 && argv[len(argv)-1] == "" {
		argv = argv[:len(argv)-1] // the padding of a shortened title
	}
	return argv
}
