package config

import (
	"time"

	"github.com/agentrun/agentrun/launcher/mode"
)

// Settings has the value of each of agentrun's options. To add an option, add its
// field here and its entry to [Keys].
type Settings struct {
	EnvMode                 mode.Env
	EnvAllow, EnvDeny       []string
	MCP                     mode.MCP
	RequireMCP              []string
	Auth                    mode.Auth
	SkipChecks              []string
	SkipPreflight           bool
	Timeout                 time.Duration // 0 is none
	Grace                   time.Duration // 0 never ends
	MaxOutput, ExpectOutput int64
	Oversight
	Protect, Keep           []string
	Guard                   mode.Guard
	Shield                  mode.Shield
	Sandbox                 mode.Sandbox
	AllowRead, AllowWrite   []string
	DenyRead, DenyWrite     []string
	Net                     mode.Net
	AllowHost               []string
	AllowPort               []int
	Secrets                 []Secret
	MaxMemory               int64
	GateCommands, GateTools []string
	ArgsFile                string
	Role                    mode.Role
	AllowProjectCI          bool
}

// Oversight has the settings for a session that nobody watches.
type Oversight struct {
	Snapshot     mode.Snapshot
	Notify       string
	StallTimeout time.Duration // 0 is none
}

// Keys declares every option. The flags, variables, keys, help, completion and man page
// all come from it. Only trusted, hook and ci are not here, since only a file can give them.
var Keys = []Key{
	choice(Key{Name: "env", Tighten: Stricter, Usage: "which variables the agent gets"},
		func(s *Settings) *mode.Env { return &s.EnvMode }),
	{Name: "env_allow", Kind: Names,
		Placeholder: "NAME", Usage: "also pass this variable (a name or glob)", field: func(s *Settings) any { return &s.EnvAllow }},
	{Name: "env_deny", Kind: Names, Tighten: Add,
		Placeholder: "NAME", Usage: "never pass this variable (a name or glob)", field: func(s *Settings) any { return &s.EnvDeny }},
	choice(Key{Name: "mcp", Tighten: Stricter, Usage: "whether configured MCP servers start"},
		func(s *Settings) *mode.MCP { return &s.MCP }),
	// Not for an untrusted project, which could fail every session with it.
	{Name: "require_mcp", Kind: Names,
		Placeholder: "NAME", Usage: "fail the session if this MCP server does not stay up", field: func(s *Settings) any { return &s.RequireMCP }},
	choice(Key{Name: "auth", Usage: "which credential pays"},
		func(s *Settings) *mode.Auth { return &s.Auth }),
	{Name: "skip_check", Kind: Names,
		Placeholder: "NAME", Usage: "turn this preflight check's errors into warnings", field: func(s *Settings) any { return &s.SkipChecks }},
	{Name: "skip_preflight", Kind: Bool, Bare: "true",
		Usage: "turn all preflight errors into warnings", field: func(s *Settings) any { return &s.SkipPreflight }},
	{Name: "timeout", Kind: Duration,
		Placeholder: "DURATION", Usage: "end the session after this long", field: func(s *Settings) any { return &s.Timeout }},
	{Name: "grace", Kind: Duration, Default: "5s",
		Placeholder: "DURATION", Usage: "time to finish after TERM or --timeout; 0 waits for ever", field: func(s *Settings) any { return &s.Grace }},
	{Name: "stall_timeout", Kind: Duration,
		Placeholder: "DURATION", Usage: "end a headless session that shows no progress for this long", field: func(s *Settings) any { return &s.StallTimeout }},
	choice(Key{Name: "snapshot", Bare: "on", Usage: "keep the files from around each turn, for undo"},
		func(s *Settings) *mode.Snapshot { return &s.Snapshot }),
	{Name: "notify", Kind: Text,
		Placeholder: "COMMAND", Usage: "run this when a session waits, finishes a turn or ends", field: func(s *Settings) any { return &s.Notify }},
	{Name: "max_output", Kind: Size, Default: "1GiB",
		Placeholder: "SIZE", Usage: "most output held for a slow reader", field: func(s *Settings) any { return &s.MaxOutput }},
	{Name: "expect_output", Kind: Size,
		Placeholder: "SIZE", Usage: "refuse to start unless this much output fits", field: func(s *Settings) any { return &s.ExpectOutput }},
	{Name: "protect", Kind: Regexps, Tighten: Add,
		Placeholder: "PATTERN", Usage: "protect processes whose command line matches", field: func(s *Settings) any { return &s.Protect }},
	{Name: "keep", Kind: Regexps,
		Placeholder: "PATTERN", Usage: "leave matching processes running at the end", field: func(s *Settings) any { return &s.Keep }},
	choice(Key{Name: "guard", Tighten: Stricter, Usage: "what happens to a harmful kill"},
		func(s *Settings) *mode.Guard { return &s.Guard }),
	choice(Key{Name: "shield", Tighten: Stricter, Usage: "refuse harmful signals in the kernel"},
		func(s *Settings) *mode.Shield { return &s.Shield }),
	// Not for an untrusted project: our sandbox switches the agent's own off.
	choice(Key{Name: "sandbox", Bare: "on", Usage: "confine the agent and all that it starts"},
		func(s *Settings) *mode.Sandbox { return &s.Sandbox }),
	{Name: "allow_read", Kind: Paths,
		Placeholder: "PATH", Usage: "let the sandbox read this too", field: func(s *Settings) any { return &s.AllowRead }},
	{Name: "allow_write", Kind: Paths,
		Placeholder: "PATH", Usage: "let the sandbox write this too", field: func(s *Settings) any { return &s.AllowWrite }},
	{Name: "deny_read", Kind: Globs, Tighten: Add,
		Placeholder: "GLOB", Usage: "hide these files in a folder that the sandbox opens", field: func(s *Settings) any { return &s.DenyRead }},
	{Name: "deny_write", Kind: Globs, Tighten: Add,
		Placeholder: "PATH", Usage: "freeze this in a folder that the sandbox can write", field: func(s *Settings) any { return &s.DenyWrite }},
	choice(Key{Name: "net", Tighten: Stricter, Usage: "which hosts the sandbox can reach"},
		func(s *Settings) *mode.Net { return &s.Net }),
	{Name: "allow_host", Kind: Names,
		Placeholder: "NAME", Usage: "add a host to the allowlist (wildcards work)", field: func(s *Settings) any { return &s.AllowHost }},
	{Name: "allow_port", Kind: Ports,
		Placeholder: "PORT", Usage: "add a local service's port to the allowlist", field: func(s *Settings) any { return &s.AllowPort }},
	{Name: "secret", Kind: Secrets,
		Placeholder: "NAME@HOST", Usage: "let the sandbox use this variable at these hosts, and never see it", field: func(s *Settings) any { return &s.Secrets }},
	{Name: "max_memory", Kind: Size,
		Placeholder: "SIZE", Usage: "end the job that takes memory past this", field: func(s *Settings) any { return &s.MaxMemory }},
	{Name: "gate_commands", Kind: Names, Tighten: Add,
		Placeholder: "COMMAND", Usage: "also deny this command in a contaminated workspace", field: func(s *Settings) any { return &s.GateCommands }},
	{Name: "gate_tools", Kind: Names, Tighten: Add,
		Placeholder: "NAME", Usage: "also deny this MCP tool in a contaminated workspace", field: func(s *Settings) any { return &s.GateTools }},
	{Name: "args_file", Kind: Text, FlagOnly: true,
		Placeholder: "FILE", Usage: "append the agent's arguments in this JSON array", field: func(s *Settings) any { return &s.ArgsFile }},
	choice(Key{Name: "role", FlagOnly: true, Usage: "a reconciler is exempt from the contamination gate"},
		func(s *Settings) *mode.Role { return &s.Role }),
	{Name: "allow_project_ci", Kind: Bool, Bare: "true", FlagOnly: true,
		Usage: "let this run use the checks of a project that is not trusted", field: func(s *Settings) any { return &s.AllowProjectCI }},
}
