// Package launcher runs claude, codex or any other program in a supervised
// session: it plans the launch, checks the plan, spawns the agent under a pty
// with a filtered environment, guards it, and tears everything down.
//
// A launch flows forward: a [Spec] says what is wanted, [Prepare] turns it into
// a [Launch] with a plan and a preflight report, [Launch.Start] gives a
// [Session], and [Session.Wait] a [Result]. [Run] does all of that.
//
// The session's monitor and its hook are the agentrun binary, which must be on
// PATH or named in [Spec.Helper]. The package prints nothing.
package launcher

import (
	"os"
	"time"
)

// Spec is what was asked for. The zero value of every field but Agent is the
// default that the agentrun command uses.
type Spec struct {
	// Agent is "claude", "codex" or the path of either. With Plain it is any program.
	Agent string
	Args  []string
	// Plain runs Agent as an ordinary program: no hooks, and no flag added.
	Plain bool
	// NoTools promises that Args leave the agent without any tool, so that it
	// gets no hook and no tool of ours.
	NoTools bool

	Dir    string   // the working directory; the caller's when empty
	Env    []string // the environment before filtering; the caller's when nil
	SetEnv []string // NAME=value pairs that the agent gets whatever the filter says
	Helper string   // the agentrun binary; found on PATH when empty

	EnvMode  string   // "standard", "strict" or "inherit"
	EnvAllow []string // names and globs
	EnvDeny  []string
	MCP      string // "inherit", "none" or "forbid"
	Auth     string // "auto", "login" or "api-key"

	SkipChecks    []string // checks whose errors become warnings
	SkipPreflight bool     // the same for all checks

	Timeout      time.Duration // 0 is none
	MaxOutput    int64         // most bytes held for a slow reader of stdout; 0 is 1 GiB
	ExpectOutput int64
	Protect      []string // regular expressions over command lines: more daemons to protect
	Keep         []string // the same: processes that teardown spares

	Guard  string // "block", "strict", "audit" or "off"
	Shield string // "auto", "on" or "off"
	Role   string // "reconciler" exempts the session from the contamination gate
	// Authorization is an operator's ticket: kills run, and are journalled with it.
	Authorization string
}

// Stdio is a session's standard streams. A nil one is the null device.
// The caller may close its own copies as soon as Start has returned.
type Stdio struct {
	In, Out, Err *os.File
}
