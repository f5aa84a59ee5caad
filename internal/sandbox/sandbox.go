// Package sandbox confines a session with Landlock and seccomp, without any
// privilege: its files, its signals and, with an allowlist, its network.
//
// [Decide] turns a [Request] into a [Plan], and only reads. [Open] puts the plan's
// [Policy] to work, in the monitor. Package landlock is the step between the monitor's
// fork and the program, and package proxy enforces the allowlist. Inside another session
// there can be no second broker of connections: Decide then refuses an allowlist, or at
// best effort falls back to rules by port and says what that leaves open.
//
// # Limits
//
// The sandbox keeps a mistaken or misled agent to its workspace. What it may
// write, something outside may later run: the agent's own configuration,
// .git/hooks, the build caches. Landlock does not govern chmod, utime or stat.
// The system (/etc and /proc included) is readable as far as file modes allow,
// and the user's other terminals are writable. An allowed host can carry data
// out, and a tool's server can be reached from outside. Under an allowlist
// there is no DNS, a program that ignores HTTPS_PROXY reaches only loopback,
// and most 32-bit programs get no sockets. /tmp, /dev/shm, shell start-up files
// and ~/.npmrc are closed until they are allowed by name.
package sandbox

import (
	"path/filepath"
	"slices"

	"github.com/agentrun/agentrun/internal/config/mode"
	"github.com/agentrun/agentrun/internal/diag"
	"github.com/agentrun/agentrun/internal/environ"
	"github.com/agentrun/agentrun/internal/sandbox/landlock"
	"github.com/agentrun/agentrun/internal/sandbox/proxy"
)

// maxEntries bounds each list that the user gives.
const maxEntries = 1024

// Request is what was asked for. Paths are absolute, but for AllowRead,
// AllowWrite and Programs, which may begin with ~/ or be relative to Dir.
type Request struct {
	Mode mode.Sandbox
	Net  mode.Net // mode.NetOpen when empty

	Workspace string
	Dir       string   // the working directory; Workspace when empty
	Home      string   // may be empty
	Env       []string // the agent's environment

	// Programs are the command lines of the agent, and of the trusted MCP servers
	// and hooks. Each one's install becomes readable, and that of a script among
	// its arguments; pass the agent without its arguments.
	Programs   [][]string
	StateDirs  []string // the agent's own; made when missing
	StateFiles []string // the same; writable in place, if they exist
	Endpoints  []string // the URLs of the agent's model and login

	Offers []string // made readable where that is harmless, as installs are
	Wants  []Want   // explained when they are closed

	Helper  string   // the agentrun binary
	Own     []string // agentrun's config file, and its config and state directories: readable, never writable
	Temp    string   // the session's private temporary directory
	Runtime string   // the session's runtime directory: readable, and its sockets reachable

	AllowRead, AllowWrite []string
	AllowHosts            []string // NAME, *.NAME or an address, each with an optional :PORT
	AllowPorts            []int    // on localhost
}

// Plan is a decided request.
type Plan struct {
	Policy Policy
	Temp   string // as in the request
	// TempVariables name the variables that point at Temp.
	TempVariables []string
	SetEnv        []string // NAME=value
	DropEnv       []string
	Problems      []diag.Problem // any of them forbids the launch
	Warnings      []diag.Problem // what the session will miss
	Enforced      []string       // what really holds
	Missing       []string       // at best effort: what was asked for and does not hold
	Open          []string       // what the user might wrongly take to be closed, or open

	// tempRule and runtimeRule are the paths in the rules for the session's own folders.
	tempRule, runtimeRule string
}

// Environ returns env as it must be inside.
func (p Plan) Environ(env []string) []string {
	env = environ.Without(env, p.DropEnv...)
	for _, name := range p.TempVariables {
		env = environ.With(env, name+"="+p.Temp)
	}
	return environ.With(env, p.SetEnv...)
}

// ForSession returns the plan for another session, whose temporary and runtime folders
// lie beside those that the plan was made with. Nothing is decided again, so what an
// earlier session has done to the file system opens nothing.
func (p Plan) ForSession(temp, runtime string) Plan {
	p.Temp = temp
	p.Policy.Rules = slices.Clone(p.Policy.Rules)
	for i, rule := range p.Policy.Rules {
		switch rule.Path {
		case p.tempRule:
			p.Policy.Rules[i].Path = filepath.Join(filepath.Dir(rule.Path), filepath.Base(temp))
		case p.runtimeRule:
			p.Policy.Rules[i].Path = filepath.Join(filepath.Dir(rule.Path), filepath.Base(runtime))
		}
	}
	return p
}

// Policy is what is enforced. At best effort it may be nothing: see [Policy.ConfinesFiles].
type Policy struct {
	Landlock int             `json:"landlock"` // the ABI version whose rights are handled
	Rules    []landlock.Rule `json:"rules"`
	Network  *proxy.Network  `json:"network,omitempty"` // nil when it is open
}

// ConfinesFiles reports whether file rules are in force. Exactly then a sandbox
// built on bubblewrap, such as codex's own, cannot start inside.
func (p Policy) ConfinesFiles() bool { return p.Landlock > 0 }
