// Package mode has a type for each setting that takes one of a few named values.
// Each type owns its values, their order and its default.
package mode

import (
	"slices"
)

// Mode is any of this package's types.
type Mode interface {
	~string
	Scale() Scale
}

// Scale describes the values of a mode.
type Scale struct {
	// Values are in order of strictness, the weakest first, if the mode has such an order.
	Values  []string
	Default string
}

func scale[M ~string](byDefault M, values ...M) Scale {
	s := Scale{Default: string(byDefault)}
	for _, value := range values {
		s.Values = append(s.Values, string(value))
	}
	return s
}

// Stricter returns the later of two modes on their scale. If neither is on it, that is the weakest.
func Stricter[M Mode](a, b M) M {
	values := a.Scale().Values
	return M(values[max(0, slices.Index(values, string(a)), slices.Index(values, string(b)))])
}

// Env says which variables the agent gets without being asked for.
type Env string

// The values of Env.
const (
	EnvInherit  Env = "inherit"  // all
	EnvStandard Env = "standard" // those that hold no secret, and those that the agent needs
	EnvStrict   Env = "strict"   // PATH and HOME
)

// Scale implements [Mode].
func (Env) Scale() Scale { return scale(EnvStandard, EnvInherit, EnvStandard, EnvStrict) }

// MCP says whether configured MCP servers start.
type MCP string

// The values of MCP.
const (
	MCPInherit MCP = "inherit" // they do, as they would bare
	MCPNone    MCP = "none"    // they do not
	MCPForbid  MCP = "forbid"  // a launch is refused if one is declared
)

// Scale implements [Mode].
func (MCP) Scale() Scale { return scale(MCPInherit, MCPInherit, MCPNone, MCPForbid) }

// Auth says which credential may pay. Its values have no order.
type Auth string

// The values of Auth.
const (
	AuthAuto   Auth = "auto" // the agent's own choice
	AuthLogin  Auth = "login"
	AuthAPIKey Auth = "api-key"
)

// Scale implements [Mode].
func (Auth) Scale() Scale { return scale(AuthAuto, AuthAuto, AuthLogin, AuthAPIKey) }

// Guard says what happens to a harmful kill.
type Guard string

// The values of Guard.
const (
	GuardOff    Guard = "off"    // it runs unjudged
	GuardAudit  Guard = "audit"  // it runs, and contaminates the workspace
	GuardBlock  Guard = "block"  // it is refused
	GuardStrict Guard = "strict" // it is refused, and contaminates the workspace
)

// Scale implements [Mode].
func (Guard) Scale() Scale { return scale(GuardBlock, GuardOff, GuardAudit, GuardBlock, GuardStrict) }

// Shield says whether the kernel reports signals to the monitor, which can then refuse them.
type Shield string

// The values of Shield.
const (
	ShieldOff  Shield = "off"
	ShieldAuto Shield = "auto" // where that is possible and does not break sudo
	ShieldOn   Shield = "on"   // or else the launch is refused
)

// Scale implements [Mode].
func (Shield) Scale() Scale { return scale(ShieldAuto, ShieldOff, ShieldAuto, ShieldOn) }

// Sandbox says whether the session is confined. Its values have no order.
type Sandbox string

// The values of Sandbox.
const (
	SandboxOff        Sandbox = "off"
	SandboxOn         Sandbox = "on"          // or else the launch is refused
	SandboxBestEffort Sandbox = "best-effort" // as far as the kernel can
)

// Scale implements [Mode].
func (Sandbox) Scale() Scale { return scale(SandboxOff, SandboxOff, SandboxOn, SandboxBestEffort) }

// Net says which hosts a sandbox can reach.
type Net string

// The values of Net.
const (
	NetOpen      Net = "open"
	NetAuto      Net = "auto" // the allowlist, if there is a sandbox
	NetAllowlist Net = "allowlist"
)

// Scale implements [Mode].
func (Net) Scale() Scale { return scale(NetAuto, NetOpen, NetAuto, NetAllowlist) }

// Snapshot says whether snapshots of the workspace are taken around each turn.
type Snapshot string

// The values of Snapshot.
const (
	SnapshotOff  Snapshot = "off"
	SnapshotAuto Snapshot = "auto" // for an agent, outside a batch
	SnapshotOn   Snapshot = "on"
)

// Scale implements [Mode].
func (Snapshot) Scale() Scale { return scale(SnapshotAuto, SnapshotOff, SnapshotAuto, SnapshotOn) }

// Role says whether contamination holds a session back. Its values have no order.
type Role string

// The values of Role.
const (
	RoleWorker     Role = "worker"
	RoleReconciler Role = "reconciler" // it is there to put things right, and is exempt
)

// Scale implements [Mode].
func (Role) Scale() Scale { return scale(RoleWorker, RoleWorker, RoleReconciler) }

// Protocol says how a [[hook]] is asked and how it answers. Its values have no order.
type Protocol string

// The values of Protocol. Both work under any agent.
const (
	ProtocolOwn        Protocol = "agentrun"
	ProtocolClaudeCode Protocol = "claude" // that of a Claude Code PreToolUse hook
)

// Scale implements [Mode].
func (Protocol) Scale() Scale { return scale(ProtocolOwn, ProtocolOwn, ProtocolClaudeCode) }
