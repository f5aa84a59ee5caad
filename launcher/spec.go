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
	"cmp"
	"os"
	"time"

	"github.com/agentrun/agentrun/internal/config"
	"github.com/agentrun/agentrun/internal/plan"
	"github.com/agentrun/agentrun/launcher/hook"
	"github.com/agentrun/agentrun/launcher/mode"
	"github.com/agentrun/agentrun/preflight"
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

	// Foreground makes the session stand in for the calling process, as it does
	// for the agentrun command: it gets the caller's terminal, signals, job
	// control and inherited descriptors. The caller becomes a subreaper for good,
	// and must have no other children to wait for. Without it, any number of
	// sessions can run side by side, and none touches a terminal.
	Foreground bool

	Dir    string   // the working directory; the caller's when empty
	Env    []string // the environment before filtering; the caller's when nil
	SetEnv []string // NAME=value pairs that the agent gets whatever the filter says
	Helper string   // the agentrun binary; found on PATH when empty

	EnvMode  string   // "standard", "strict" or "inherit"
	EnvAllow []string // names and globs
	EnvDeny  []string
	MCP      string // "inherit", "none" or "forbid"
	Auth     string // "auto", "login" or "api-key"

	// RequireMCP names MCP servers without which the session fails, with the code 125.
	RequireMCP []string

	SkipChecks    []string // checks whose errors become warnings
	SkipPreflight bool     // the same for all checks

	Timeout time.Duration // 0 is none
	// Grace is how long the program has to finish, and the readers of its output to
	// take it, after SIGTERM or the Timeout. 0 is 5 seconds; a negative one never ends.
	Grace        time.Duration
	MaxOutput    int64 // most bytes held for a slow reader of stdout; 0 is 1 GiB
	ExpectOutput int64
	Protect      []string // regular expressions over command lines: more daemons to protect
	Keep         []string // the same: processes that teardown spares

	Guard  string // "block", "strict", "audit" or "off"
	Shield string // "auto", "on" or "off"
	Role   string // "reconciler" exempts the session from the contamination gate
	// Authorization is an operator's ticket: kills run, and are journalled with it.
	Authorization string

	// Sandbox confines the agent and all that it starts: "off", "on", or
	// "best-effort", which goes on with what the kernel can enforce.
	Sandbox               string
	AllowRead, AllowWrite []string
	// DenyRead hides, and DenyWrite freezes, what these globs match inside an open folder.
	DenyRead, DenyWrite []string
	Net                 string   // "open" or "allowlist", which needs the sandbox
	AllowHosts          []string // NAME or *.NAME, with an optional :PORT
	AllowPorts          []int    // of local services
	// MaxMemory ends the largest job when the jobs together hold more bytes than
	// this. The agent and its daemons do not count. 0 is no limit.
	MaxMemory int64

	// Snapshot keeps the workspace's files from before and after each turn, for `agentrun undo`:
	// "on", "off", or "auto", which does so for an agent in the sandbox.
	Snapshot string

	// Interceptors run in the caller, and are asked about each tool call before
	// Hooks are. The built-in guard comes last, and so sees the final input.
	Interceptors []hook.Interceptor
	// Hooks run in the session. One with a nil Env gets the agent's.
	Hooks []hook.Command

	// Detail is opaque, and a caller leaves it nil. agentrun's own commands give their
	// whole request in it, in place of the fields above.
	Detail *plan.Sealed[plan.Request]
}

// Stdio is a session's standard streams. A nil one is the null device.
// The caller may close its own copies as soon as Start has returned.
type Stdio struct {
	In, Out, Err *os.File
}

// request returns what the Spec asks for, with the defaults filled in. It rejects a
// value that has no meaning.
func (s Spec) request() (plan.Request, error) {
	if s.Detail != nil {
		request := plan.Unseal(s.Detail)
		return request, request.Validate(preflight.Names())
	}
	settings, err := s.settings()
	if err != nil {
		return plan.Request{}, err
	}
	request := plan.Request{
		Settings: settings, Program: s.Agent, Args: s.Args, Plain: s.Plain, NoTools: s.NoTools, Foreground: s.Foreground,
		Dir: s.Dir, Env: s.Env, SetEnv: s.SetEnv, Helper: s.Helper, Ticket: s.Authorization, Interceptors: s.Interceptors, Hooks: s.Hooks,
	}
	if request.Env == nil {
		request.Env = os.Environ()
	}
	return request, request.Validate(preflight.Names())
}

func (s Spec) settings() (config.Settings, error) {
	defaults := config.Defaults()
	settings := config.Settings{
		EnvAllow: s.EnvAllow, EnvDeny: s.EnvDeny, SkipChecks: s.SkipChecks, SkipPreflight: s.SkipPreflight,
		Timeout: s.Timeout, Grace: max(cmp.Or(s.Grace, defaults.Grace), 0),
		MaxOutput: cmp.Or(s.MaxOutput, defaults.MaxOutput), ExpectOutput: s.ExpectOutput, Protect: s.Protect, Keep: s.Keep,
		AllowRead: s.AllowRead, AllowWrite: s.AllowWrite, DenyRead: s.DenyRead, DenyWrite: s.DenyWrite,
		AllowHost: s.AllowHosts, AllowPort: s.AllowPorts, MaxMemory: s.MaxMemory, RequireMCP: s.RequireMCP,
	}
	err := cmp.Or(
		setMode(&settings.EnvMode, "env", s.EnvMode),
		setMode(&settings.MCP, "mcp", s.MCP),
		setMode(&settings.Auth, "auth", s.Auth),
		setMode(&settings.Guard, "guard", s.Guard),
		setMode(&settings.Shield, "shield", s.Shield),
		setMode(&settings.Sandbox, "sandbox", s.Sandbox),
		setMode(&settings.Net, "net", s.Net),
		setMode(&settings.Snapshot, "snapshot", s.Snapshot),
		setMode(&settings.Role, "role", s.Role),
	)
	return settings, err
}

func setMode[M mode.Mode](field *M, flag, text string) (err error) {
	*field, err = mode.Parse[M](flag, text)
	return err
}
