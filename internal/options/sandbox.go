package options

import (
	"context"
	"os"
	"slices"

	"github.com/agentrun/agentrun/internal/agent"
	"github.com/agentrun/agentrun/internal/ci"
	"github.com/agentrun/agentrun/internal/config"
	"github.com/agentrun/agentrun/internal/journal"
	"github.com/agentrun/agentrun/internal/monitor"
	"github.com/agentrun/agentrun/internal/state"
	"github.com/agentrun/agentrun/internal/voice"
	"github.com/agentrun/agentrun/launcher"
	"github.com/agentrun/agentrun/preflight"
)

// Confine readies r for the sandbox that it is in, or that the options ask for.
// Run it under the context that comes back, and then call release.
func (o *Options) Confine(ctx context.Context, r *ci.Runner) (_ context.Context, release func(), err error) {
	release = func() {}
	outer, inside := monitor.Enclosing()
	if inside {
		if session, err := outer.Client.Checks(); err != nil || session.Sandboxed {
			r.CreateLog, r.NoProfile = outer.Client.CreateLog, true
			return ctx, release, err
		}
		// In a session the files have no say, since the agent can edit them.
		if !slices.ContainsFunc(o.given, func(f config.Flag) bool { return f.Key == "sandbox" }) {
			return ctx, release, nil
		}
	}
	spec, _, err := o.Spec("bash", nil)
	if err != nil || (spec.Sandbox == "off" && spec.Net == "open") {
		return ctx, release, err
	}
	spec.Plain, spec.Guard = true, "off"
	l, err := launcher.Prepare(ctx, spec)
	if err != nil {
		return ctx, release, err
	}
	report := preflight.Report{Findings: slices.DeleteFunc(l.Report.Findings, func(f preflight.Finding) bool { return f.Check != agent.CheckSandbox })}
	plan := l.Plan.Detail.Sandbox
	if voice.Report(report); report.Err() != nil {
		return ctx, release, voice.Exit(voice.Usage)
	} else if plan == nil {
		return ctx, release, nil
	}
	var log *journal.Writer
	if dir, err := state.Locate(os.Getenv); err == nil {
		log = journal.Open(dir, "", r.Workspace)
	}
	r.NoProfile = plan.Policy.ConfinesFiles()
	return monitor.Confine(ctx, plan, log)
}
