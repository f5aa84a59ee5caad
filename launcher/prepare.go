package launcher

import (
	"context"
	"sync/atomic"

	"github.com/agentrun/agentrun/preflight"
)

// Launch is a planned and checked launch. Its fields are for reading.
type Launch struct {
	Plan   *preflight.Plan
	Report preflight.Report

	// started says that the plan's first session has been used.
	started *atomic.Bool
	// early is the first session's monitor, if that was started during planning.
	early *monitorProcess
}

// Prepare plans the launch and runs preflight. It starts no session and writes
// no file of the plan's. The error is for a Spec that makes no sense; all that
// is wrong with the machine or the configuration is in the Report.
func Prepare(ctx context.Context, spec Spec) (*Launch, error) {
	plan, err := preflight.Begin(spec)
	if err != nil {
		return nil, err
	}
	early := startEarly(plan)
	plan.Complete(ctx)
	report := preflight.Check(ctx, plan)
	if early != nil && report.Err() != nil {
		early.dismiss()
		early = nil
	}
	return &Launch{Plan: plan, Report: report, started: new(atomic.Bool), early: early}, nil
}

// next returns the plan of a new session, and its monitor if that runs already.
// The first session is the Plan to the letter.
func (l *Launch) next() (*preflight.Plan, *monitorProcess) {
	if l.started.Swap(true) {
		return l.Plan.Another(), nil
	}
	return l.Plan, l.early
}
