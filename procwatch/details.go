package procwatch

import (
	"context"
	"sync"

	"github.com/shirou/gopsutil/v3/common"
	"github.com/shirou/gopsutil/v3/process"

	"github.com/agentrun/agentrun/internal/proc"
)

// details is what is known of a process. Each fact has one source.
type details struct {
	// These are read directly: gopsutil lacks them, or cannot always give them.
	proc.ID
	PGID, SID, TTY int
	kernel         bool
	revision       uint64
	uid            *int // the effective one; nil if it could not be read

	// These come from gopsutil.
	PPID       int
	Name       string
	RSS        uint64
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

// isCurrent reports whether nothing but the command line can have changed since d was read.
// That is so of most processes, which sleep from one scan to the next.
func (d details) isCurrent(st proc.Stat) bool { return st.Revision != 0 && st.Revision == d.revision }

// readDetails describes a process, but for its CPU time and state. ok is false if it has gone.
func readDetails(st proc.Stat) (d details, ok bool) {
	d = details{ID: st.ID, PGID: st.PGID, SID: st.SID, TTY: st.TTY, kernel: st.Kernel, revision: st.Revision}
	parent, err := handle(st.PID).PpidWithContext(ownSystem())
	if err == nil {
		d.Name, err = nameOf(st)
	}
	proc.NoteReadError(err)
	d.PPID = int(parent)
	d.RSS = memoryOf(st)
	if uid, ok := ownerOf(st.PID); ok {
		d.uid = &uid
	}
	return d, err == nil
}
