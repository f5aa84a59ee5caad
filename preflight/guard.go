package preflight

import (
	"github.com/agentrun/agentrun/internal/guard/contamination"
	"github.com/agentrun/agentrun/internal/seccomp"
	"github.com/agentrun/agentrun/internal/session"
	"github.com/agentrun/agentrun/launcher/mode"
	"github.com/agentrun/agentrun/launcher/spec"
)

// Guard is how a session is guarded. Inside another session, that may not be what was asked for.
type Guard struct {
	Mode   mode.Guard
	Role   mode.Role
	Ticket string
	// Nested says that another session encloses this one, and OuterGuarded that its guard is not off.
	Nested, OuterGuarded bool
	// OuterSandboxed says that the enclosing session is in a sandbox.
	OuterSandboxed bool
	Shield         Shield
	// Markers are the workspace's contamination markers.
	Markers []contamination.Marker
}

// Shield is what becomes of the signal shield.
type Shield struct {
	State ShieldState
	// Required says that the session must not start without it, by --shield=on or in a sandbox.
	Required bool
	// Why explains ShieldUnavailable.
	Why string
}

// ShieldState says whether the shield is on, and if not, why.
type ShieldState int

// The states of the shield.
const (
	ShieldNotWanted ShieldState = iota
	ShieldOn
	ShieldInherited // the enclosing session's is in force
	ShieldUnavailable
	ShieldBreaksSudo
)

// mode returns what the monitor is told.
func (s Shield) mode() mode.Shield {
	switch {
	case s.State != ShieldOn:
		return mode.ShieldOff
	case s.Required:
		return mode.ShieldOn
	}
	return mode.ShieldAuto
}

func settleGuard(request *spec.Spec, place Place) Guard {
	outer, nested := session.Enclosing()
	g := guardWithin(request, outer, nested)
	g.OuterSandboxed = nested && outer.IsSandboxed()
	g.Shield = decideShield(request, g, seccomp.Probe)
	g.Markers = contamination.Open(place.State, place.Workspace).Live()
	return g
}

func askedGuard(request *spec.Spec) Guard {
	return Guard{Mode: request.Guard, Role: request.Role, Ticket: request.Authorization}
}

// guardWithin keeps a nested session from being less guarded than the one around it.
func guardWithin(request *spec.Spec, outer session.Enclosure, nested bool) Guard {
	if !nested {
		return askedGuard(request)
	}
	return Guard{Mode: mode.Stricter(outer.Guard, request.Guard), Role: mode.RoleWorker, Nested: true, OuterGuarded: outer.Guard != mode.GuardOff}
}

func decideShield(request *spec.Spec, g Guard, probe func() seccomp.Support) Shield {
	// The sandbox's own rule on signals does not reach inside it.
	sandboxed := request.Sandbox != mode.SandboxOff
	if !sandboxed && (request.Shield == mode.ShieldOff || g.Mode == mode.GuardOff) {
		return Shield{State: ShieldNotWanted}
	}
	s := Shield{Required: sandboxed || request.Shield == mode.ShieldOn}
	support := probe()
	switch {
	case support.Nested && g.Nested:
		s.State = ShieldInherited
	case support.Nested:
		s.State = ShieldUnavailable
		s.Why = "another program's seccomp listener already serves this process"
	case !support.Available:
		s.State = ShieldUnavailable
		s.Why = support.Why
	case support.BreaksSudo && !s.Required:
		s.State = ShieldBreaksSudo
	default:
		s.State = ShieldOn
	}
	return s
}
