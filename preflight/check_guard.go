package preflight

import (
	"cmp"
	"time"

	"github.com/agentrun/agentrun/internal/agent"
	"github.com/agentrun/agentrun/internal/diag"
	"github.com/agentrun/agentrun/internal/guard/contamination"
	"github.com/agentrun/agentrun/launcher/mode"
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
