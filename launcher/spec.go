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
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/agentrun/agentrun/envwhitelist"
	"github.com/agentrun/agentrun/internal/detail"
	"github.com/agentrun/agentrun/internal/environ"
	"github.com/agentrun/agentrun/internal/monitor"
	"github.com/agentrun/agentrun/launcher/hook"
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
	Net                   string   // "open" or "allowlist", which needs the sandbox
	AllowHosts            []string // NAME or *.NAME, with an optional :PORT
	AllowPorts            []int    // of local services
	// MaxMemory ends the largest job when the jobs together hold more bytes than
	// this. The agent and its daemons do not count. 0 is no limit.
	MaxMemory int64

	// Interceptors run in the caller, and are asked about each tool call before
	// Hooks are. The built-in guard comes last, and so sees the final input.
	Interceptors []hook.Interceptor
	// Hooks run in the session. One with a nil Env gets the agent's.
	Hooks []hook.Command

	// Detail is for agentrun's own commands.
	Detail *detail.Spec
}

// Stdio is a session's standard streams. A nil one is the null device.
// The caller may close its own copies as soon as Start has returned.
type Stdio struct {
	In, Out, Err *os.File
}

const (
	defaultMaxOutput = 1 << 30
	// endless stands for a grace that never ends.
	endless = 100 * 365 * 24 * time.Hour
)

// settle fills in the defaults, and rejects a value that has no meaning.
func (s *Spec) settle() error {
	for _, c := range []struct {
		name    string
		value   *string
		choices []string // the default first
	}{
		{"env", &s.EnvMode, []string{"standard", "strict", "inherit"}},
		{"mcp", &s.MCP, []string{"inherit", "none", "forbid"}},
		{"auth", &s.Auth, []string{"auto", "login", "api-key"}},
		{"guard", &s.Guard, []string{"block", "strict", "audit", "off"}},
		{"shield", &s.Shield, []string{"auto", "on", "off"}},
		{"sandbox", &s.Sandbox, []string{"off", "on", "best-effort"}},
		{"net", &s.Net, []string{"open", "allowlist"}},
		{"role", &s.Role, []string{"worker", "reconciler"}},
	} {
		if *c.value = cmp.Or(*c.value, c.choices[0]); !slices.Contains(c.choices, *c.value) {
			return fmt.Errorf("%q is no value for --%s; use one of %s", *c.value, c.name, strings.Join(c.choices, ", "))
		}
	}
	for _, name := range s.SkipChecks {
		if !slices.Contains(preflight.Names(), name) {
			return fmt.Errorf("there is no check %q to skip; the checks are %s", name, strings.Join(preflight.Names(), ", "))
		}
	}
	for _, pattern := range slices.Concat(s.Protect, s.Keep) {
		if _, err := regexp.Compile(pattern); err != nil || pattern == "" {
			return fmt.Errorf("--protect and --keep take a regular expression that is not empty, and %q is none", pattern)
		}
	}
	if s.Agent == "" || s.Timeout < 0 || s.MaxOutput < 0 || s.MaxMemory < 0 {
		return fmt.Errorf("a launch needs a program, and limits that are not negative")
	}
	if s.MaxOutput = cmp.Or(s.MaxOutput, defaultMaxOutput); s.Env == nil {
		s.Env = os.Environ()
	}
	s.Grace = cmp.Or(s.Grace, monitor.DefaultGrace)
	if s.Grace < 0 || s.Grace > endless {
		s.Grace = endless
	}
	if s.Detail == nil {
		s.Detail = &detail.Spec{}
	}
	return envwhitelist.Policy{Allow: s.EnvAllow, Deny: s.EnvDeny}.Validate()
}

func (s *Spec) getenv(name string) string { return environ.Get(s.Env, name) }
