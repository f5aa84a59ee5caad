package config

import (
	"reflect"
	"slices"
	"strings"

	"github.com/agentrun/agentrun/launcher/mode"
)

// Kind is the type of a key's value.
type Kind int

// The kinds. Those from Names on are lists.
const (
	Choice   Kind = iota // one of Key.Choices
	Bool                 // true or false
	Duration             // see [ParseDuration]
	Size                 // see [ParseSize]
	Turns                // true, false or a number of turns; see spec.RequiredChecks
	Text                 // taken as it is
	Names                // words or globs; a comma separates them
	Regexps              // never split at commas
	Paths                // never split at commas; made absolute
	Globs                // paths or patterns, never split at commas; relative ones stay so
	Ports                // TCP ports; a comma separates them
	Secrets              // see spec.Secret; a file gives them as tables
)

// IsList reports whether values of this kind add up rather than replace each other.
func (k Kind) IsList() bool { return k >= Names }

// Tighten says what an untrusted project may do with a key.
type Tighten int

// The ways to tighten.
const (
	Never    Tighten = iota // its value is ignored
	Add                     // it may add entries
	Stricter                // it may move to a later one of Key.Choices
)

// Key declares one of agentrun's options. A file, a variable and a flag can all give it.
type Key struct {
	Name        string
	Kind        Kind
	Choices     []string // weakest first, where Tighten is Stricter
	Default     string
	Bare        string // what the flag means with no value; "" if it needs one
	Placeholder string
	Usage       string
	Tighten     Tighten
	// FlagOnly says that no file or variable can give it, since it is about one run.
	FlagOnly bool

	field func(*Config) any // a pointer to the value
}

// Flag returns the key's flag, without the leading dashes.
func (k Key) Flag() string { return strings.ReplaceAll(k.Name, "_", "-") }

// TakesValue reports whether the word after the key's flag is its value.
func (k Key) TakesValue() bool { return k.Bare == "" }

// Variable returns the key's environment variable.
func (k Key) Variable() string { return "AGENTRUN_" + strings.ToUpper(k.Name) }

// choice returns the key of a mode, which itself says what its choices and default are.
func choice[M mode.Mode](k Key, field func(*Config) *M) Key {
	scale := M("").Scale()
	k.Kind = Choice
	k.Choices = scale.Values
	k.Default = scale.Default
	k.Placeholder = "MODE"
	// A mode is a string underneath, and the loader sets it as one.
	k.field = func(s *Config) any {
		return reflect.ValueOf(field(s)).Convert(reflect.TypeFor[*string]()).Interface()
	}
	return k
}

func (l *loader) setDefaults() {
	for i := range Keys {
		if k := &Keys[i]; k.Default != "" {
			l.set(l.config, k, k.Default, place{})
		}
	}
}

// FindKey returns the option with this name, as a file spells it; nil if there is none.
func FindKey(name string) *Key {
	if i := slices.IndexFunc(Keys, func(k Key) bool { return k.Name == name }); i >= 0 {
		return &Keys[i]
	}
	return nil
}

func topLevelNames() []string {
	names := []string{"trusted", "hook", "ci"}
	for _, k := range Keys {
		if !k.FlagOnly {
			names = append(names, k.Name)
		}
	}
	return names
}

// Keys declares every option. The flags, variables, keys, help, completion and man page
// all come from it. To add an option, add its field to spec.Spec and its entry here.
// Only trusted, hook and ci are not here, since only a file can give them.
var Keys = []Key{
	choice(Key{Name: "env", Tighten: Stricter, Usage: "which variables the agent gets"},
		func(s *Config) *mode.Env { return &s.EnvMode }),
	{Name: "env_allow", Kind: Names,
		Placeholder: "NAME", Usage: "also pass this variable (a name or glob)", field: func(s *Config) any { return &s.EnvAllow }},
	{Name: "env_deny", Kind: Names, Tighten: Add,
		Placeholder: "NAME", Usage: "never pass this variable (a name or glob)", field: func(s *Config) any { return &s.EnvDeny }},
	choice(Key{Name: "mcp", Tighten: Stricter, Usage: "whether configured MCP servers start"},
		func(s *Config) *mode.MCP { return &s.MCP }),
	// Not for an untrusted project, which could fail every session with it.
	{Name: "require_mcp", Kind: Names,
		Placeholder: "NAME", Usage: "fail the session if this MCP server does not stay up", field: func(s *Config) any { return &s.RequireMCP }},
	choice(Key{Name: "auth", Usage: "which credential pays"},
		func(s *Config) *mode.Auth { return &s.Auth }),
	{Name: "skip_check", Kind: Names,
		Placeholder: "NAME", Usage: "turn this preflight check's errors into warnings", field: func(s *Config) any { return &s.SkipChecks }},
	{Name: "skip_preflight", Kind: Bool, Bare: "true",
		Usage: "turn all preflight errors into warnings", field: func(s *Config) any { return &s.SkipPreflight }},
	{Name: "timeout", Kind: Duration,
		Placeholder: "DURATION", Usage: "end the session after this long", field: func(s *Config) any { return &s.Timeout }},
	{Name: "grace", Kind: Duration, Default: "5s",
		Placeholder: "DURATION", Usage: "time to finish after TERM or --timeout; 0 waits for ever", field: func(s *Config) any { return &s.Grace }},
	{Name: "stall_timeout", Kind: Duration,
		Placeholder: "DURATION", Usage: "end a headless session that shows no progress for this long", field: func(s *Config) any { return &s.StallTimeout }},
	{Name: "max_wait", Kind: Duration,
		Placeholder: "DURATION", Usage: "have a headless agent wait this long for a usage limit to end", field: func(s *Config) any { return &s.MaxWait }},
	// Not for an untrusted project, whose checks may not run.
	{Name: "require_checks", Kind: Turns, Bare: "true",
		Placeholder: "N", Usage: "exit 122 if a check fails after a headless run and N more turns", field: func(s *Config) any { return &s.RequireChecks }},
	choice(Key{Name: "snapshot", Bare: "on", Usage: "keep the files from around each turn, for undo"},
		func(s *Config) *mode.Snapshot { return &s.Snapshot }),
	{Name: "notify", Kind: Text,
		Placeholder: "COMMAND", Usage: "run this when a session waits, finishes a turn or ends", field: func(s *Config) any { return &s.Notify }},
	{Name: "max_output", Kind: Size, Default: "1GiB",
		Placeholder: "SIZE", Usage: "most output held for a slow reader", field: func(s *Config) any { return &s.MaxOutput }},
	{Name: "expect_output", Kind: Size,
		Placeholder: "SIZE", Usage: "refuse to start unless this much output fits", field: func(s *Config) any { return &s.ExpectOutput }},
	{Name: "protect", Kind: Regexps, Tighten: Add,
		Placeholder: "PATTERN", Usage: "protect processes whose command line matches", field: func(s *Config) any { return &s.Protect }},
	{Name: "keep", Kind: Regexps,
		Placeholder: "PATTERN", Usage: "leave matching processes running at the end", field: func(s *Config) any { return &s.Keep }},
	choice(Key{Name: "guard", Tighten: Stricter, Usage: "what happens to a harmful kill"},
		func(s *Config) *mode.Guard { return &s.Guard }),
	choice(Key{Name: "shield", Tighten: Stricter, Usage: "refuse harmful signals in the kernel"},
		func(s *Config) *mode.Shield { return &s.Shield }),
	// Not for an untrusted project: our sandbox switches the agent's own off.
	choice(Key{Name: "sandbox", Bare: "on", Usage: "confine the agent and all that it starts"},
		func(s *Config) *mode.Sandbox { return &s.Sandbox }),
	{Name: "allow_read", Kind: Paths,
		Placeholder: "PATH", Usage: "let the sandbox read this too", field: func(s *Config) any { return &s.AllowRead }},
	{Name: "allow_write", Kind: Paths,
		Placeholder: "PATH", Usage: "let the sandbox write this too", field: func(s *Config) any { return &s.AllowWrite }},
	{Name: "deny_read", Kind: Globs, Tighten: Add,
		Placeholder: "GLOB", Usage: "hide these files in a folder that the sandbox opens", field: func(s *Config) any { return &s.DenyRead }},
	{Name: "deny_write", Kind: Globs, Tighten: Add,
		Placeholder: "PATH", Usage: "freeze this in a folder that the sandbox can write", field: func(s *Config) any { return &s.DenyWrite }},
	choice(Key{Name: "net", Tighten: Stricter, Usage: "which hosts the sandbox can reach; auto is the allowlist"},
		func(s *Config) *mode.Net { return &s.Net }),
	{Name: "allow_host", Kind: Names,
		Placeholder: "NAME", Usage: "add a host to the allowlist (wildcards work)", field: func(s *Config) any { return &s.AllowHosts }},
	{Name: "allow_port", Kind: Ports,
		Placeholder: "PORT", Usage: "add a local service's port to the allowlist", field: func(s *Config) any { return &s.AllowPorts }},
	{Name: "secret", Kind: Secrets,
		Placeholder: "NAME@HOST", Usage: "let the sandbox use this variable at these hosts, and never see it", field: func(s *Config) any { return &s.Secrets }},
	{Name: "max_memory", Kind: Size,
		Placeholder: "SIZE", Usage: "end the job that takes memory past this", field: func(s *Config) any { return &s.MaxMemory }},
	{Name: "gate_commands", Kind: Names, Tighten: Add,
		Placeholder: "COMMAND", Usage: "also deny this command in a contaminated workspace", field: func(s *Config) any { return &s.GateCommands }},
	{Name: "gate_tools", Kind: Names, Tighten: Add,
		Placeholder: "NAME", Usage: "also deny this MCP tool in a contaminated workspace", field: func(s *Config) any { return &s.GateTools }},
	{Name: "args_file", Kind: Text, FlagOnly: true,
		Placeholder: "FILE", Usage: "append the agent's arguments in this JSON array", field: func(s *Config) any { return &s.ArgsFile }},
	choice(Key{Name: "role", FlagOnly: true, Usage: "a reconciler is exempt from the contamination gate"},
		func(s *Config) *mode.Role { return &s.Role }),
	{Name: "allow_project_ci", Kind: Bool, Bare: "true", FlagOnly: true,
		Usage: "let this run use the checks of a project that is not trusted", field: func(s *Config) any { return &s.AllowProjectCI }},
}
