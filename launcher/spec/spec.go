// Package spec defines the request for a launch. Programs use it as launcher.Spec, and
// agentrun's own commands fill the same struct from flags, variables and files.
package spec

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"regexp/syntax"
	"slices"
	"strings"
	"time"

	"github.com/agentrun/agentrun/envwhitelist"
	"github.com/agentrun/agentrun/internal/agent"
	"github.com/agentrun/agentrun/internal/environ"
	"github.com/agentrun/agentrun/launcher/hook"
	"github.com/agentrun/agentrun/launcher/mode"
)

// Spec is what was asked for. The zero value of every field but Agent is the
// default that the agentrun command uses. Planning never changes a Spec.
type Spec struct {
	// Agent is "claude", "codex" or the path of either. With Plain it is any program.
	Agent string
	Args  []string
	// Plain runs Agent as an ordinary program: no hooks, and no flag added.
	Plain bool
	// NoTools promises that Args leave the agent without any tool, so that it
	// gets no hook and no tool of ours.
	NoTools bool
	// Batch says that the sessions work on the items of a batch, and so notify nobody.
	Batch bool

	// Foreground makes the session stand in for the calling process, as it does
	// for the agentrun command: it gets the caller's terminal, signals, job
	// control and inherited descriptors. The caller becomes a subreaper for good,
	// and must have no other children to wait for. Without it, any number of
	// sessions can run side by side, and none touches a terminal.
	Foreground bool
	// StartsNext promises that the caller starts a session as soon as preflight has passed.
	// That session's monitor can then start while planning goes on.
	StartsNext bool
	// ExitsNext promises that the caller exits when its foreground session ends, and so
	// need not get its signals back.
	ExitsNext bool
	// Typed is for the agentrun command: its options as they were typed, which a session keeps in the background.
	Typed []string

	Dir    string   // the working directory; the caller's when empty
	Env    []string // the environment before filtering; the caller's when nil
	SetEnv []string // NAME=value pairs that the agent gets whatever the filter says
	Helper string   // the agentrun binary; found on PATH when empty

	EnvMode           mode.Env
	EnvAllow, EnvDeny []string // names and globs
	MCP               mode.MCP
	// RequireMCP names MCP servers without which the session fails, with the code 125.
	RequireMCP []string
	Auth       mode.Auth

	SkipChecks    []string // preflight's checks whose errors become warnings
	SkipPreflight bool     // the same for all of them

	Timeout time.Duration // 0 is none
	// StallTimeout ends a headless session that shows no progress for this long. 0 is none.
	StallTimeout time.Duration
	// MaxWait is how long a headless agent may wait for one usage or rate limit to end, after which it
	// goes on with its conversation. The session says so on its stderr. With 0 a limit ends the session.
	MaxWait time.Duration
	// Grace is how long the program has to finish, and the readers of its output to
	// take it, after SIGTERM or the Timeout. 0 is 5 seconds; a negative one never ends.
	Grace time.Duration
	// MaxOutput is the most bytes held for a slow reader of stdout. 0 is 1 GiB; a negative one holds none.
	MaxOutput int64
	// ExpectOutput refuses the launch unless this many bytes fit in MaxOutput.
	ExpectOutput int64
	// MaxMemory ends the largest job when the jobs together hold more bytes than
	// this. The agent and its daemons do not count. 0 is no limit.
	MaxMemory int64

	Guard   mode.Guard
	Shield  mode.Shield
	Role    mode.Role
	Protect []string // regular expressions over command lines: more daemons to protect
	Keep    []string // the same: processes that teardown spares
	// GateCommands and GateTools are denied in a contaminated workspace, beside merges and pushes.
	GateCommands, GateTools []string
	// Authorization is an operator's ticket: kills run, and are journalled with it.
	Authorization string

	// Sandbox confines the agent and all that it starts.
	Sandbox mode.Sandbox
	// LeavesSandbox lets a conversation that ran in a sandbox go on without one.
	LeavesSandbox         bool
	AllowRead, AllowWrite []string
	// DenyRead hides, and DenyWrite freezes, what these globs match inside an open folder.
	DenyRead, DenyWrite []string
	Net                 mode.Net // by default an allowlist, which needs the sandbox
	AllowHosts          []string // NAME or *.NAME, with an optional :PORT
	AllowPorts          []int    // of local services
	Secrets             []Secret // they need the sandbox

	// Snapshot keeps the workspace's files from before and after each turn, for `agentrun undo`.
	Snapshot mode.Snapshot
	// Notify is a shell command that runs when the session waits, finishes a turn or ends.
	Notify string

	// Interceptors run in the caller, and are asked about each tool call before
	// Hooks are. The built-in guard comes last, and so sees the final input.
	Interceptors []hook.Interceptor
	// Hooks run in the session. One with a nil Env gets the agent's.
	Hooks []hook.Command
	// Checks are what the agent can run with the run_ci tool, or with `agentrun ci`.
	Checks []Check
	// RequireChecks has them decide the result of a headless agent's session.
	RequireChecks RequiredChecks

	// Project is what the project's .agentrun.toml asked for and did not simply get.
	// Only agentrun's commands read that file.
	Project Project
	// Rehearsal makes this a run of `agentrun verify`.
	Rehearsal *agent.Rehearsal
}

// Secret is a variable whose value the session can use but never holds.
type Secret struct {
	Name string
	// Hosts get the value. With none, Name is the agent's API key, and its model's endpoint does.
	Hosts []string
	// Command prints the value. With none, it comes from the Spec's Env.
	Command []string
	// FromFile says that only a configuration file asks for it. One file serves all
	// launches, so such a secret is passed over where it is another agent's API key.
	FromFile bool
}

// Check is one of a project's checks, such as its linter or its tests.
type Check struct {
	Name    string        `json:"name"`
	Command string        `json:"command"`           // for bash -lc
	Glob    string        `json:"glob,omitempty"`    // comma-separated patterns
	Timeout time.Duration `json:"timeout,omitempty"` // 0 is none
}

// RequiredChecks has a session's checks run when its agent has exited with 0. If one fails, so
// does the session, with the code 122. A launch that has no check is refused.
type RequiredChecks struct {
	On bool
	// Turns is how many times the agent gets the report of a failure and goes on, up to [MaxCheckTurns].
	Turns int
	// OnlyIfHeadless passes over a launch that is not a headless agent's, which is otherwise refused.
	// It is for a setting that serves all launches.
	OnlyIfHeadless bool
}

// MaxCheckTurns is the most Turns of [RequiredChecks].
const MaxCheckTurns = 100

// Project is what became of a project's file, beside the options that it has set.
type Project struct {
	File string // "" when there is none
	// Ignored lists its keys that were not applied, or not in full, since it is not trusted.
	Ignored []string
	// HasRefusedChecks says that it has checks which the user has not approved.
	HasRefusedChecks bool

	// EnvMode, EnvDeny and MCP are what it asks to take away, if it is not trusted. Only planning
	// can tell whether the user's own set-up depends on that. An empty mode asks for nothing.
	EnvMode mode.Env
	EnvDeny []string
	MCP     mode.MCP
}

// The limits that hold where a Spec gives none.
const (
	// DefaultGrace and the teardown's own stay within the 10 seconds that container runtimes allow.
	DefaultGrace     = 5 * time.Second
	DefaultMaxOutput = 1 << 30
)

// forEver stands for a grace that never ends.
const forEver = 100 * 365 * 24 * time.Hour

// Resolve returns the Spec as a plan holds it: the defaults are filled in, and each
// limit is the plain time or size. The error is for a value that has no meaning.
func (s Spec) Resolve() (Spec, error) {
	if s.Env == nil {
		s.Env = os.Environ()
	}
	s.Grace = cmp.Or(s.Grace, DefaultGrace)
	if s.Grace < 0 || s.Grace > forEver {
		s.Grace = forEver
	}
	s.MaxOutput = max(cmp.Or(s.MaxOutput, DefaultMaxOutput), 0)
	err := cmp.Or(
		resolveMode("env", &s.EnvMode),
		resolveMode("mcp", &s.MCP),
		resolveMode("auth", &s.Auth),
		resolveMode("guard", &s.Guard),
		resolveMode("shield", &s.Shield),
		resolveMode("sandbox", &s.Sandbox),
		resolveMode("net", &s.Net),
		resolveMode("snapshot", &s.Snapshot),
		resolveMode("role", &s.Role),
		s.validate(),
	)
	return s, err
}

// resolveMode gives an empty mode its default. flag is the option that the error speaks of.
func resolveMode[M mode.Mode](flag string, value *M) error {
	scale := (*value).Scale()
	*value = cmp.Or(*value, M(scale.Default))
	if !slices.Contains(scale.Values, string(*value)) {
		return fmt.Errorf("%q is no value for --%s; use one of %s", *value, flag, strings.Join(scale.Values, ", "))
	}
	return nil
}

func (s *Spec) validate() error {
	for _, pattern := range slices.Concat(s.Protect, s.Keep) {
		if _, err := syntax.Parse(pattern, syntax.Perl); err != nil || pattern == "" {
			return fmt.Errorf("--protect and --keep take a regular expression that is not empty, and %q is none", pattern)
		}
	}
	hasNegativeLimit := min(s.Timeout, s.StallTimeout, s.MaxWait) < 0 || s.MaxMemory < 0
	if s.Agent == "" || hasNegativeLimit {
		return errors.New("a launch needs a program, and limits that are not negative")
	}
	if turns := s.RequireChecks.Turns; turns < 0 || turns > MaxCheckTurns {
		return fmt.Errorf("the Turns of RequireChecks must be from 0 to %d", MaxCheckTurns)
	}
	for _, secret := range s.Secrets {
		// The name is left out of the message, in case it is the value.
		if !environ.IsName(secret.Name) {
			return errors.New("a secret's Name must be that of a variable, such as GH_TOKEN")
		}
	}
	for _, check := range s.Checks {
		if check.Name == "" || check.Command == "" {
			return errors.New("each check needs a Name and a Command")
		}
	}
	return envwhitelist.Policy{Allow: s.EnvAllow, Deny: s.EnvDeny}.Validate()
}

// Getenv returns the value of a variable in Env.
func (s *Spec) Getenv(name string) string { return environ.Get(s.Env, name) }
