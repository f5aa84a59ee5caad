// Package sandbox confines a session with Landlock and seccomp, without any
// privilege: its files, its signals and, with an allowlist, its network.
//
// # Wiring
//
// At preflight, which changes nothing:
//
//	plan := sandbox.Decide(request, sandbox.Probe(), sandbox.Disk())
//
// Refuse on plan.Problems. Print plan.Enforced, warn of plan.Missing and
// plan.Warnings, and note plan.Open. Apply plan.Environ. Hand plan.Policy to the monitor
// as JSON; it may hold the password of the user's proxy. Make the temporary,
// runtime and state directories before the first launch.
//
// In the monitor, which must be a subreaper and must stay unconfined:
//
//	box, err := sandbox.Open(policy, func(r sandbox.Refusal) { /* journal it */ })
//	defer box.Close()
//	argv, env = box.Wrap(path, argv, env)
//	// on the locked thread:
//	shield.Install(shield.Policy{Protected: ..., Connect: box.Connect(), NoNewPrivs: true})
//	syscall.ForkExec(sandbox.Self, argv, &syscall.ProcAttr{Env: env, ...})
//
// A project's hook or check goes through the same stage and the same broker:
//
//	err := box.Run(cmd, func() error { return proctree.Run(ctx, cmd, grace) })
//
// In main, before anything else is parsed:
//
//	if os.Args[1] == sandbox.Command { failure := sandbox.Stage(os.Args[2:]) /* print; exit failure.Code */ }
//
// With the signal shield off, install the shield all the same when
// box.Connect() is not nil, with a nil Protected. Without the broker no TCP
// connection at all succeeds. Inside another session there can be no second
// broker: Decide then refuses an allowlist, or at best effort falls back to
// rules by port and says what that leaves open.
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
	"net/netip"
	"slices"
	"strings"
)

// The values of Request.Mode and Request.Net.
const (
	ModeOn         = "on"
	ModeBestEffort = "best-effort"
	NetOpen        = "open"
	NetAllowlist   = "allowlist"
)

// maxEntries bounds each list that the user gives.
const maxEntries = 1024

// Request is what was asked for. Paths are absolute, but for AllowRead,
// AllowWrite and Programs, which may begin with ~/ or be relative to Dir.
type Request struct {
	Mode string
	Net  string // NetOpen when empty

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

// Kernel is what this machine can enforce.
type Kernel struct {
	Landlock    int    // the ABI version; 0 when there is none
	WhyNot      string // why Landlock is 0
	Seccomp     bool   // a socket filter can be installed
	WhyNoBroker string // empty when connect calls can be brokered
}

// Plan is a decided request.
type Plan struct {
	Policy   Policy
	Temp     string   // as in the request
	SetEnv   []string // NAME=value
	DropEnv  []string
	Problems []Problem // any of them forbids the launch
	Warnings []Problem // what the session will miss
	Enforced []string  // what really holds
	Missing  []string  // at best effort: what was asked for and does not hold
	Open     []string  // what the user might wrongly take to be closed, or open
}

// Environ returns env as it must be inside.
func (p Plan) Environ(env []string) []string { return override(env, p.SetEnv, p.DropEnv) }

func override(env, set, drop []string) []string {
	return append(slices.DeleteFunc(slices.Clone(env), func(pair string) bool {
		name, _, _ := strings.Cut(pair, "=")
		return slices.Contains(drop, name) || slices.ContainsFunc(set, func(ours string) bool { return strings.HasPrefix(ours, name+"=") })
	}), set...)
}

// Problem is something wrong with a request, and what to do about it.
type Problem struct {
	Message string `json:"message"`
	Fix     string `json:"fix"`
}

// Policy is what is enforced. At best effort it may be nothing: see [Policy.ConfinesFiles].
type Policy struct {
	Landlock int      `json:"landlock"` // the ABI version whose rights are handled
	Rules    []Rule   `json:"rules"`
	Network  *Network `json:"network,omitempty"` // nil when it is open
}

// ConfinesFiles reports whether file rules are in force. Exactly then a sandbox
// built on bubblewrap, such as codex's own, cannot start inside.
func (p Policy) ConfinesFiles() bool { return p.Landlock > 0 }

// Access is what a rule grants.
type Access string

// The kinds of access. Each includes Read.
const (
	Read   Access = "read"
	Socket Access = "socket" // connect to unix sockets
	Device Access = "device" // write and control existing devices
	Write  Access = "write"
	Create Access = "create" // Write, to a directory that is made when missing
)

func (a Access) writes() bool { return a == Write || a == Create }

// Rule grants access to a file, or to all below a directory. The path is free of symbolic links.
type Rule struct {
	Access Access `json:"access"`
	Path   string `json:"path"`
}

// Network is an allowlist.
type Network struct {
	Hosts []string         `json:"hosts"`
	Ports []uint16         `json:"ports"`
	Local []netip.AddrPort `json:"local"` // model endpoints on loopback

	Broker bool `json:"broker"` // else Landlock allows the ports, on any host
	Filter bool `json:"filter"` // only unix, netlink and plain TCP sockets

	// The user's own proxy settings, which ours follows.
	HTTPProxy  string `json:"http_proxy,omitempty"`
	HTTPSProxy string `json:"https_proxy,omitempty"`
	NoProxy    string `json:"no_proxy,omitempty"`
}

func (n *Network) allowsLocal(to netip.AddrPort) bool {
	return slices.Contains(n.Local, to) || (isLocalhost(to.Addr()) && slices.Contains(n.Ports, to.Port()))
}

// Refusal is a connection that was not allowed.
type Refusal struct {
	Target string // host:port
	Sender int    // the pid, for a direct connection; 0 at the proxy
	Reason string
	Fix    string
}
