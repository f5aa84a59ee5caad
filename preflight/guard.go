package preflight

import (
	"cmp"
	"time"

	"github.com/agentrun/agentrun/internal/agent"
	"github.com/agentrun/agentrun/internal/diag"
	"github.com/agentrun/agentrun/internal/guard/contamination"
	"github.com/agentrun/agentrun/internal/seccomp"
	"github.com/agentrun/agentrun/internal/session"
	"github.com/agentrun/agentrun/launcher/mode"
	"github.com/agentrun/agentrun/launcher/spec"
	"github.com/agentrun/agentrun/preflight/internal/probe"
)

// checkGuard says how the session is guarded, and asks an agent that can tell whether it would run the hook.
func checkGuard(r *run) []diag.Problem {
	switch {
	case r.Known == nil:
		return note("an ordinary program takes no hook, so only the shield guards what it runs")
	case r.Hosting:
		return note("this command takes no hook, so only the shield guards what it runs")
	case r.Facts.NoTools:
		return note("the agent has no tools, so it needs no guard")
	case r.Guard.Mode == mode.GuardOff:
		return note("the kill guard is off")
	case r.failed:
		return nil
	}
	if query := r.Command.HookQuery; query != nil {
		if trust, why := r.Prober.CachedTrust(r.ctx, query); trust != agent.Trusted {
			return found(diag.Error, why, "remove the cause, or run without the guard: "+r.retry("--guard=off"))
		}
	}
	return note("the kill guard is in " + string(r.Guard.Mode) + " mode")
}

func noteTicket(r *run) []diag.Problem {
	if g := r.Guard; g.Ticket == "" || g.Mode == mode.GuardOff {
		return nil
	}
	return note("the operator has authorised kills: they will run, and be journalled with the ticket")
}

// noteVerified says what `agentrun verify` last found, and whether that still stands.
func noteVerified(r *run) []diag.Problem {
	if r.Known == nil || r.Missing != nil {
		return nil
	}
	last, ok := r.State.LastVerified(r.Agent)
	if !ok {
		return nil
	}
	version := r.Version
	if version == "" {
		printed, _ := r.Prober.Ask(r.ctx, "", "--version")
		version = probe.VersionIn(printed)
	}
	if version == last.Version {
		return note("this version was last verified on " + last.Time.Format(time.DateOnly) + ": " + last.Verdict + ", trust " + last.Trust)
	}
	return found(diag.Note, r.Agent+"'s version has changed since the guard was last verified, from "+last.Version+" to "+cmp.Or(version, "an unknown one"),
		"run `agentrun verify "+r.Agent+"`")
}

// checkContamination warns of the workspace's markers. A reconciler is there because of them.
func checkContamination(r *run) []diag.Problem {
	g := r.Guard
	switch {
	case len(g.Markers) == 0:
		return nil
	case g.Role == mode.RoleReconciler:
		return note(contamination.Warning(g.Markers))
	}
	return found(diag.Warning, contamination.Warning(g.Markers), "")
}

// checkShield says whether the signal shield is on, and refuses a launch that must have it and cannot.
func checkShield(r *run) []diag.Problem {
	shield := r.Guard.Shield
	switch shield.State {
	case ShieldOn:
		return note("the signal shield is on; it guards against accidents, and is no security boundary")
	case ShieldInherited:
		return note("the signal shield of the enclosing session is in force")
	case ShieldBreaksSudo:
		return found(diag.Note, "the signal shield is off, because it would stop sudo from working in the session", "if the session needs no sudo: "+r.retry("--shield=on"))
	case ShieldNotWanted:
		return note("the signal shield is off")
	}
	switch {
	case r.Spec.Shield == mode.ShieldOn:
		return found(diag.Error, "--shield=on, but the shield cannot be had: "+shield.Why, "go on without it: "+r.retry("--shield=auto"))
	case shield.Required:
		return nil // it is the sandbox that requires it, and checkSandbox says so
	}
	return note("the signal shield is off: " + shield.Why)
}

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
		s.Why = seccomp.WhyTaken()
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
