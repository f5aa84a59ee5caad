// Package detail holds the parts of a launch that pass between agentrun's own
// packages and are no part of its Go API.
package detail

import (
	"time"

	"github.com/agentrun/agentrun/internal/agent"
	"github.com/agentrun/agentrun/internal/config"
	"github.com/agentrun/agentrun/internal/execve"
	"github.com/agentrun/agentrun/internal/probe"
	"github.com/agentrun/agentrun/internal/sandbox"
)

// Spec is what agentrun's commands ask of a launch beyond launcher.Spec.
type Spec struct {
	// Checks may run in this session. ChecksRefused says that the project has
	// others, which the user has not approved.
	Checks        []Check
	ChecksRefused bool
	// GateCommands and GateTools add to what contamination holds back.
	GateCommands, GateTools []string
	// ProjectHooks counts the hooks, last in the chain, that are the project's.
	ProjectHooks int
	// Narrowed is what an untrusted project asks to take away.
	Narrowed config.Narrowed
	// LoginShell says that an ordinary program is a login shell, as a check's is.
	LoginShell bool
	// Problems were met before planning, for preflight to report.
	Problems []agent.Problem
	// Rehearsal makes this a run of verify, which writes no marker.
	Rehearsal *agent.Rehearsal
	// Evidence is filled in when a rehearsal ends.
	Evidence *Evidence
	// ExitsNext says that the caller exits when its foreground session ends, and
	// need not wait to get its signals back.
	ExitsNext bool
}

// Check is one of the project's checks.
type Check struct {
	Name, Command, Glob string
	Timeout             time.Duration
}

// Evidence is what the monitor saw of the hook.
type Evidence struct {
	// Greeted says that the agent's SessionStart call arrived.
	Greeted bool
	Calls   []Call
}

// Call is a shell command that the hook was asked about.
type Call struct {
	Command string
	Denial  string // "" if it was let through
	Vetoed  bool   // the kill guard denied it
}

// Plan is what planning found out, for preflight to judge.
type Plan struct {
	// Agent is nil for an ordinary program.
	Agent agent.Agent
	// Lookup is why no program was found; nil if one was.
	Lookup  *execve.Failure
	Facts   agent.Facts
	Command agent.Command
	Prober  *probe.Prober
	// Sandbox is nil when nothing is confined.
	Sandbox *sandbox.Plan
	// Withheld names the variables that the user could pass with --env-allow.
	Withheld []string

	MCP, Auth, Guard        string
	MaxOutput, ExpectOutput int64
	Timeout                 time.Duration
	// Hosting says that the agent runs tools for someone else, where no hook sees them.
	Hosting bool
	// Armed says that the session counts on its hook being called.
	Armed bool
	// Nested says that a guarded session encloses this one.
	Nested bool
	// Problems are planning's own.
	Problems []agent.Problem
}
