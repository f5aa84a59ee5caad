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
	"github.com/agentrun/agentrun/internal/batch/runner"
	"github.com/agentrun/agentrun/internal/diag"
)

// Run does the pending tasks on a pool, and calls Finish. It returns nil if every item has its
// row. The end of interrupt gives the attempts under way a moment to finish; that of ctx does not.
func (b *Batch) Run(ctx, interrupt context.Context, pool *runner.Pool, meter *progress.Meter) *diag.Problem {
	defer context.AfterFunc(interrupt, b.Interrupt)()
	stop := queue.Run(ctx, b.Pending(), queue.Config{
		Jobs: b.Jobs, Limits: b.Limits,
		Try: pool.Try, Interrupt: interrupt.Done(),
		FailedBefore: b.FailedBefore,
		FollowUps:    func() ([]job.Task, error) { return b.FollowUps(meter.Add) },
		Record: func(row results.Row) error {
			if err := b.Record(row, meter.Add); err != nil {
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
