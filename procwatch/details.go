package procwatch

import (
	"context"
	"sync"

	"github.com/shirou/gopsutil/v3/common"
	"github.com/shirou/gopsutil/v3/process"

	"github.com/agentrun/agentrun/internal/proc"
)

// details is what gopsutil says of one of the session's own processes. The walk that
// finds those gives only their start, group, session and terminal.
type details struct {
	parent     int
	name       string
	uid        *int // the effective one; nil if it could not be read
	rss        uint64
	cpuSeconds float64
	state      string
}

// ownSystem returns the context in which gopsutil reads this system's /proc. It would
// otherwise follow HOST_PROC, and describe another's process under the same pid.
var ownSystem = sync.OnceValue(func() context.Context {
	process.EnableBootTimeCache(true) // or each read of a process reads /proc/stat too
	return context.WithValue(context.Background(), common.EnvKey, common.EnvMap{common.HostProcEnvKey: "/proc"})
})

// handle returns gopsutil's handle of a process that is known to exist. Its constructor
// would find that out again. A handle keeps a name for ever, so each reading takes a new one.
func handle(pid int) *process.Process { return &process.Process{Pid: int32(pid)} }

// readDetails reads a process. If that ends meanwhile, what the walk saw of it stands.
func readDetails(st proc.Stat) details {
	ctx := ownSystem()
	p := handle(st.PID)
	d := details{parent: st.PPID, name: st.Name, rss: st.RSS}
	if parent, err := p.PpidWithContext(ctx); err == nil {
		d.parent = int(parent)
	}
	if name, ok := kernelName(ctx, p, st); ok {
		d.name = name
	}
	if uid, ok := effectiveUID(ctx, p); ok {
		d.uid = &uid
	}
	readUsage(ctx, p, &d)
	return d
}

// update brings a member of the session up to date with what the walk has just seen.
func (m *member) update(st proc.Stat) {
	// Most processes sleep from one scan to the next, and then only the title can have changed unseen.
	if st.Revision == 0 || st.Revision != m.Revision {
		m.details = readDetails(st)
	}
	m.Stat = st
	m.PPID = m.details.parent
	m.Name = m.details.name
	m.RSS = m.details.rss
	m.argv = commandLine(st.PID)
}
