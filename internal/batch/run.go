package batch

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"time"

	"github.com/agentrun/agentrun/internal/batch/job"
	"github.com/agentrun/agentrun/internal/batch/progress"
	"github.com/agentrun/agentrun/internal/batch/queue"
	"github.com/agentrun/agentrun/internal/batch/results"
	"github.com/agentrun/agentrun/internal/diag"
)

// The exit statuses of a batch.
const (
	ExitDone    = 0
	ExitFailed  = 1  // some items failed
	ExitStopped = 75 // stopped early; the same command resumes
)

// Attempt makes one attempt at a task, as a pool of the runner package does.
type Attempt func(context.Context, job.Task) (job.Outcome, error)

// Run does the pending tasks and calls Finish. It returns nil if every item has
// its row. Closing interrupt gives the attempts under way a moment to finish;
// the end of ctx does not.
func (b *Batch) Run(ctx context.Context, interrupt <-chan struct{}, try Attempt, meter *progress.Meter) *diag.Problem {
	finished := make(chan struct{})
	defer close(finished)
	go func() {
		select {
		case <-interrupt:
			b.Interrupt()
		case <-finished:
		}
	}()
	stop := queue.Run(ctx, b.Pending(), queue.Config{
		Jobs: b.Jobs, Limits: b.Limits,
		Try: try, Interrupt: interrupt,
		FailedBefore: b.FailedBefore,
		FollowUps:    func() ([]job.Task, error) { return b.FollowUps(meter.Add) },
		Record: func(row results.Row) error {
			// A slow disk must not hold up the agents.
			if err := b.record(row, b.file.Post, meter.Add); err != nil {
				return err
			}
			if b.Out == Stdout {
				return b.file.Print(os.Stdout, false)
			}
			return nil
		},
		Paused: func(limit job.Limit, jobs int) {
			meter.Pause(limit.Wait)
			meter.Say(fmt.Sprintf("rate limit: pausing for %s, then running %d at once (%s)", limit.Wait.Round(time.Second), jobs, limit.Message))
		},
	})
	return cmp.Or(stop, b.Finish())
}

// ExitCode returns the exit status of a run.
func ExitCode(totals progress.Totals, stopped bool) int {
	switch {
	case stopped, totals.Left() > 0:
		return ExitStopped
	case totals.Failures() > 0:
		return ExitFailed
	}
	return ExitDone
}
