// Package procwatch reads the process table, gives each process its role in a
// session, and reports MCP daemons as they come and go.
//
// gopsutil gives the facts about a session's processes. Package proc reads what gopsutil lacks: group and session
// ids, and a start time fine enough to tell a reused pid. It also reads the whole table behind a verdict, for which a
// tool call waits, in two reads a process where gopsutil would make seven.
//
// Roles rest on ancestry, on sessions and on command lines. They are good
// enough to stop an accident, and a process that sets out to disguise itself
// can fool them. Ports are known on Linux only.
package procwatch

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"github.com/shirou/gopsutil/v3/common"
	"github.com/shirou/gopsutil/v3/process"

	"github.com/agentrun/agentrun/internal/proc"
)

// Role is what a process is to a session.
type Role string

// The roles. All but Job and Other are protected.
const (
	Supervisor Role = "supervisor" // an agentrun process
	Agent      Role = "agent"      // this session's agent, or any other claude or codex
	MCP        Role = "mcp"        // an MCP daemon, its wrappers and its children
	Host       Role = "host"       // an ancestor of the session
	Job        Role = "job"        // started by one of this session's tool calls
	Neighbour  Role = "neighbour"  // a job of another live session
	Other      Role = "other"      // anything else
)

// Protected reports whether a session must not signal a process in this role.
func (r Role) Protected() bool {
	return slices.Contains([]Role{Supervisor, Agent, MCP, Host, Neighbour}, r)
}

// Process is one row of the process table. A table is ordered oldest first.
type Process struct {
	PID  int `json:"pid"`
	PPID int `json:"ppid"`
	PGID int `json:"pgid"`
	SID  int `json:"sid"`
	// OuterPID is the pid outside, in a table that is numbered as a sandbox sees it.
	OuterPID int    `json:"outer_pid,omitempty"`
	User     string `json:"user"`
	// Name is the kernel's name for the process, at most 15 bytes on Linux.
	Name string   `json:"name"`
	Argv []string `json:"argv"`
	Role Role     `json:"role"`
	// Listens and Connects are TCP ports: those it accepts on, and the remote
	// ports of its connections.
	Listens  []int `json:"listens,omitempty"`
	Connects []int `json:"connects,omitempty"`
	// Session is the id of the session that the process belongs to, if any.
	Session string `json:"session"`
	// Server is an MCP daemon's configured name, where that is known.
	Server string `json:"server"`
	// ContainerOf is set for the processes of a container that one of the session's daemons
	// runs with podman. It is the pid of that daemon, from which they do not descend.
	ContainerOf int `json:"-"`
	// RSS is the resident memory in bytes.
	RSS uint64 `json:"rss"`
	// CPUSeconds is the processor time used so far, and State is "running", "sleep",
	// "stop", "blocked" or "idle". Both are known on Linux, for a session's own processes.
	CPUSeconds float64 `json:"cpu_seconds,omitempty"`
	State      string  `json:"state,omitempty"`
	// Start tells this process from a later one with the same pid. Its unit
	// depends on the system.
	Start uint64 `json:"start,omitempty"`
	// UID is the effective user id, and TTY the controlling terminal ("pts/3").
	// A table that was not read from a live system may have neither.
	UID *int   `json:"uid,omitempty"`
	TTY string `json:"tty,omitempty"`
}

// HostPID returns the pid outside any sandbox.
func (p Process) HostPID() int { return cmp.Or(p.OuterPID, p.PID) }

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
