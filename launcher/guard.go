package launcher

import (
	"cmp"
	"context"
	"time"

	"github.com/agentrun/agentrun/internal/agent"
	"github.com/agentrun/agentrun/internal/contamination"
	"github.com/agentrun/agentrun/internal/monitor"
	"github.com/agentrun/agentrun/internal/probe"
	"github.com/agentrun/agentrun/internal/shield"
	"github.com/agentrun/agentrun/internal/verified"
)

// planGuard settles the guard's mode and the shield, and looks for markers.
func (l *Launch) planGuard() {
	spec, d := &l.spec, l.Plan.Detail
	outer, nested := monitor.Enclosing()
	if nested {
		refuse := func(what string) {
			l.report(agent.CheckSession, agent.Warning, "this session is inside another, so it cannot "+what, "start it from outside any session")
		}
		if stronger := monitor.StrongerGuard(outer.Guard, spec.Guard); stronger != spec.Guard {
			if spec.Guard != "block" { // the default asks for nothing
				refuse("have a weaker guard than " + stronger)
			}
			spec.Guard = stronger
		}
		if spec.Role == monitor.RoleReconciler {
			refuse("be a reconciler")
		}
		if spec.Authorization != "" {
			refuse("have the operator's authorisation")
		}
		spec.Role, spec.Authorization, d.Nested = "worker", "", outer.Guard != "off"
	}
	if d.Guard = spec.Guard; spec.Authorization != "" && spec.Guard != "off" {
		l.report(agent.CheckGuard, agent.Note, "the operator has authorised kills: they will run, and be journalled with the ticket", "")
	}
	l.planShield(nested)

	if markers := l.markers(); len(markers) > 0 {
		level := agent.Warning
		if spec.Role == monitor.RoleReconciler {
			level = agent.Note
		}
		l.report("contamination", level, contamination.Warning(markers), "")
	}
}

// noteVerified says what `agentrun verify` last found, and whether it still stands.
func (l *Launch) noteVerified(ctx context.Context) {
	p := l.Plan
	last, ok := verified.Last(l.state, p.Agent)
	if !ok || p.Detail.Lookup != nil {
		return
	}
	version := p.Version
	if version == "" {
		printed, _ := p.Detail.Prober.Ask(ctx, "", "--version")
		version = probe.VersionIn(printed)
	}
	if version == last.Version {
		l.report(agent.CheckGuard, agent.Note, "this version was last verified on "+last.Time.Format(time.DateOnly)+": "+last.Verdict+", trust "+last.Trust, "")
		return
	}
	l.report(agent.CheckGuard, agent.Note, p.Agent+"'s version has changed since the guard was last verified, from "+last.Version+" to "+cmp.Or(version, "an unknown one"),
		"run `agentrun verify "+p.Agent+"`")
}

func (l *Launch) markers() []contamination.Marker {
	if l.state == "" {
		return nil
	}
	return contamination.Open(l.state, l.workspace).Live()
}

func (l *Launch) planShield(nested bool) {
	want := l.spec.Shield
	say := func(message, fix string) { l.report("shield", agent.Note, message, fix) }
	sandboxed := l.spec.Sandbox != "off"
	if sandboxed {
		want = "on" // the sandbox's own signal rule does not reach inside it
	} else if want == "off" || l.spec.Guard == "off" {
		say("the signal shield is off", "")
		return
	}
	support := shield.Probe()
	if support.Nested && !nested {
		support.Available, support.Why = false, "another program's seccomp listener already serves this process"
	}
	switch {
	case support.Nested && nested:
		say("the signal shield of the enclosing session is in force", "")
	case !support.Available && sandboxed && l.spec.Shield != "on":
		l.lackShield(support.Why)
	case !support.Available && want == "on":
		l.report("shield", agent.Error, "--shield=on, but the shield cannot be had: "+support.Why, "go on without it: "+agent.Retry(l.Plan.Agent, "--shield=auto"))
	case !support.Available:
		say("the signal shield is off: "+support.Why, "")
	case support.BreaksSudo && want == "auto":
		say("the signal shield is off, because it would stop sudo from working in the session", "if the session needs no sudo: "+agent.Retry(l.Plan.Agent, "--shield=on"))
	default:
		l.shield = want
		say("the signal shield is on; it guards against accidents, and is no security boundary", "")
	}
}
