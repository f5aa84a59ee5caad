package launcher

import (
	"context"
	"sync/atomic"

	"github.com/agentrun/agentrun/internal/diag"
	"github.com/agentrun/agentrun/internal/plan"
	"github.com/agentrun/agentrun/internal/session"
	"github.com/agentrun/agentrun/preflight"
)

// Launch is a planned and checked launch. Its fields are for reading.
type Launch struct {
	Plan   *preflight.Plan
	Report preflight.Report

	plan *plan.Plan
	// started says that the plan's first session has been used.
	started *atomic.Bool
	// early is the first session's monitor, if that was started during planning.
	early *monitorProcess
}

// Prepare plans the launch and runs preflight. It starts no session and writes
// no file of the plan's. The error is for a Spec that makes no sense; all that
// is wrong with the machine or the configuration is in the Report.
func Prepare(ctx context.Context, spec Spec) (*Launch, error) {
	request, err := spec.request()
	if err != nil {
		return nil, err
	}
	outline, err := plan.Begin(request)
	if err != nil {
		return nil, err
	}
	early := startEarly(outline)
	planned := outline.Complete(ctx)
	var skip []string
	for _, name := range preflight.Names() {
		if request.Skips(diag.Check(name)) && !planned.Program.Management {
			skip = append(skip, name)
		}
	}
	public := publicPlan(planned)
	report := preflight.Check(ctx, public, skip...)
	if early != nil && report.Err() != nil {
		early.dismiss()
		early = nil
	}
	return &Launch{Plan: public, Report: report, plan: planned, started: new(atomic.Bool), early: early}, nil
}

// publicPlan describes the first session of a plan.
func publicPlan(p *plan.Plan) *preflight.Plan {
	public := &preflight.Plan{
		Agent: p.Program.AgentName(), Version: p.Program.Version, Management: p.Program.Management,
		Binary: p.Program.Binary, Argv: p.First.Argv, Dir: p.Place.Dir, Env: p.First.Env, Dropped: p.Environment.Dropped,
		Servers: []preflight.Server{}, Credential: p.First.Command.Credential.Name, Detail: plan.Seal(p),
	}
	for _, f := range p.First.Command.Files {
		public.Files = append(public.Files, f.Path)
	}
	for _, s := range p.First.Servers {
		public.Servers = append(public.Servers, preflight.Server{Name: s.Name, Source: s.Source})
	}
	return public
}

// next returns the order for a new session, and its monitor if that runs already.
// The first session is the Plan to the letter.
func (l *Launch) next() (session.Order, *monitorProcess) {
	if l.started.Swap(true) {
		return l.plan.Order(l.plan.Another()), nil
	}
	return l.plan.Order(l.plan.First), l.early
}

// Ask returns the output of a short management command of the spec's agent,
// such as `features list`. It is cached for as long as the binary is the same.
func Ask(ctx context.Context, spec Spec, args ...string) (string, error) {
	request, err := spec.request()
	if err != nil {
		return "", err
	}
	return plan.Ask(ctx, request, args...)
}
