// Package procwatch reads the process table, gives each process its role in a
// session, and reports MCP daemons as they come and go.
//
// Roles rest on ancestry, on sessions and on command lines. They are good
// enough to stop an accident, and a process that sets out to disguise itself
// can fool them. Ports are known on Linux only.
package procwatch

import "slices"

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
	PID  int    `json:"pid"`
	PPID int    `json:"ppid"`
	PGID int    `json:"pgid"`
	SID  int    `json:"sid"`
	User string `json:"user"`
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
