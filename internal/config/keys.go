package config

import (
	"slices"
	"strings"
)

// Kind is the type of a key's value.
type Kind int

// The kinds. Those from Names on are lists.
const (
	Choice   Kind = iota // one of Key.Choices
	Bool                 // true or false
	Duration             // see [ParseDuration]
	Size                 // see [ParseSize]
	Names                // words or globs; a comma separates them
	Regexps              // never split at commas
	Paths                // never split at commas; made absolute
	Ports                // TCP ports; a comma separates them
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

// Key is a setting that a file, a variable and a flag can all give.
type Key struct {
	Name        string
	Kind        Kind
	Choices     []string // weakest first, where Tighten is Stricter
	Default     string
	Bare        string // what the flag means with no value; "" if it needs one
	Placeholder string
	Usage       string
	Tighten     Tighten

	field func(*Config) any // a pointer to the value
}

// Flag returns the key's flag, without the leading dashes.
func (k Key) Flag() string { return strings.ReplaceAll(k.Name, "_", "-") }

// Variable returns the key's environment variable.
func (k Key) Variable() string { return "AGENTRUN_" + strings.ToUpper(k.Name) }

// Keys lists every setting but trusted, hook and ci, which only files can give.
var Keys = []Key{
	{Name: "env", Kind: Choice, Choices: []string{"inherit", "standard", "strict"}, Default: "standard", Tighten: Stricter,
		Placeholder: "MODE", Usage: "which variables the agent gets", field: func(c *Config) any { return &c.EnvMode }},
	{Name: "env_allow", Kind: Names,
		Placeholder: "NAME", Usage: "also pass this variable (a name or glob)", field: func(c *Config) any { return &c.EnvAllow }},
	{Name: "env_deny", Kind: Names, Tighten: Add,
		Placeholder: "NAME", Usage: "never pass this variable (a name or glob)", field: func(c *Config) any { return &c.EnvDeny }},
	{Name: "mcp", Kind: Choice, Choices: []string{"inherit", "none", "forbid"}, Default: "inherit", Tighten: Stricter,
		Placeholder: "MODE", Usage: "whether configured MCP servers start", field: func(c *Config) any { return &c.MCP }},
	{Name: "auth", Kind: Choice, Choices: []string{"auto", "login", "api-key"}, Default: "auto",
		Placeholder: "MODE", Usage: "which credential pays", field: func(c *Config) any { return &c.Auth }},
	{Name: "skip_check", Kind: Names,
		Placeholder: "NAME", Usage: "turn this preflight check's errors into warnings", field: func(c *Config) any { return &c.SkipChecks }},
	{Name: "skip_preflight", Kind: Bool, Bare: "true",
		Usage: "turn all preflight errors into warnings", field: func(c *Config) any { return &c.SkipPreflight }},
	{Name: "timeout", Kind: Duration,
		Placeholder: "DURATION", Usage: "end the session after this long", field: func(c *Config) any { return &c.Timeout }},
	{Name: "grace", Kind: Duration, Default: "5s",
		Placeholder: "DURATION", Usage: "time to finish after TERM or --timeout; 0 waits for ever", field: func(c *Config) any { return &c.Grace }},
	{Name: "max_output", Kind: Size, Default: "1GiB",
		Placeholder: "SIZE", Usage: "most output held for a slow reader", field: func(c *Config) any { return &c.MaxOutput }},
	{Name: "expect_output", Kind: Size,
		Placeholder: "SIZE", Usage: "refuse to start unless this much output fits", field: func(c *Config) any { return &c.ExpectOutput }},
	{Name: "protect", Kind: Regexps, Tighten: Add,
		Placeholder: "PATTERN", Usage: "protect processes whose command line matches", field: func(c *Config) any { return &c.Protect }},
	{Name: "keep", Kind: Regexps,
		Placeholder: "PATTERN", Usage: "leave matching processes running at the end", field: func(c *Config) any { return &c.Keep }},
	{Name: "guard", Kind: Choice, Choices: []string{"off", "audit", "block", "strict"}, Default: "block", Tighten: Stricter,
		Placeholder: "MODE", Usage: "what happens to a harmful kill", field: func(c *Config) any { return &c.Guard }},
	{Name: "shield", Kind: Choice, Choices: []string{"off", "auto", "on"}, Default: "auto", Tighten: Stricter,
		Placeholder: "MODE", Usage: "refuse harmful signals in the kernel", field: func(c *Config) any { return &c.Shield }},
	// Not for an untrusted project: our sandbox switches codex's own off.
	{Name: "sandbox", Kind: Choice, Choices: []string{"off", "on", "best-effort"}, Default: "off", Bare: "on",
		Placeholder: "MODE", Usage: "confine the agent and all that it starts", field: func(c *Config) any { return &c.Sandbox }},
	{Name: "allow_read", Kind: Paths,
		Placeholder: "PATH", Usage: "let the sandbox read this too", field: func(c *Config) any { return &c.AllowRead }},
	{Name: "allow_write", Kind: Paths,
		Placeholder: "PATH", Usage: "let the sandbox write this too", field: func(c *Config) any { return &c.AllowWrite }},
	{Name: "net", Kind: Choice, Choices: []string{"open", "allowlist"}, Default: "open", Tighten: Stricter,
		Placeholder: "MODE", Usage: "which hosts the sandbox can reach", field: func(c *Config) any { return &c.Net }},
	{Name: "allow_host", Kind: Names,
		Placeholder: "NAME", Usage: "add a host to the allowlist (wildcards work)", field: func(c *Config) any { return &c.AllowHost }},
	{Name: "allow_port", Kind: Ports,
		Placeholder: "PORT", Usage: "add a local service's port to the allowlist", field: func(c *Config) any { return &c.AllowPort }},
	{Name: "max_memory", Kind: Size,
		Placeholder: "SIZE", Usage: "end the job that takes memory past this", field: func(c *Config) any { return &c.MaxMemory }},
	{Name: "gate_commands", Kind: Names, Tighten: Add,
		Placeholder: "COMMAND", Usage: "also deny this command in a contaminated workspace", field: func(c *Config) any { return &c.GateCommands }},
	{Name: "gate_tools", Kind: Names, Tighten: Add,
		Placeholder: "NAME", Usage: "also deny this MCP tool in a contaminated workspace", field: func(c *Config) any { return &c.GateTools }},
}

func findKey(name string) *Key {
	if i := slices.IndexFunc(Keys, func(k Key) bool { return k.Name == name }); i >= 0 {
		return &Keys[i]
	}
	return nil
}

func topLevelNames() []string {
	names := []string{"trusted", "hook", "ci"}
	for _, k := range Keys {
		names = append(names, k.Name)
	}
	return names
}
