package fleet

import (
	"context"
	"crypto/sha256"
	"fmt"

	"github.com/agentrun/agentrun/internal/batch/job"
)

// settle joins the answers of the items that were cut into chunks, once the workflow has ended
// in the state end. The tasks that settle their conflicts were not known when its pages were
// sent, so they are a second batch. It returns the last submission, and how that ended.
func (s *Submission) settle(ctx context.Context, end Progress) (*Submission, Progress, error) {
	tasks, err := s.batch.FollowUps(s.meter.Add)
	if err != nil || len(tasks) == 0 || end.Stop != nil {
		return s, end, err
	}
	end.Stop = stopOf(s.limits.CheckBudget(end.Cost, end.Tokens))
	if end.Stop != nil {
		return s, end, nil
	}
	left := s.limits
	left.MaxCost = max(0, left.MaxCost-end.Cost)
	left.MaxTokens = max(0, left.MaxTokens-end.Tokens)
	next := &Submission{
		Name:   fmt.Sprintf("%.8x", sha256.Sum256([]byte("settle "+s.Name))),
		client: s.client, batch: s.batch, shared: s.shared, job: s.job, limits: left, meter: s.meter,
		tasks: func(yield func(job.Task, error) bool) {
			for _, task := range tasks {
				if !yield(task, nil) {
					return
				}
			}
		},
	}
	if err := next.submit(ctx, len(tasks), 0); err != nil {
		return s, end, err
	}
	// The chunks' answers are on disk.
	s.release(ctx)
	next.lost.Store(s.lost.Load())
	s.meter.Say(fmt.Sprintf("batch %s settles the differing answers for the chunks of %d items", next.Name, len(tasks)))
	end, err = next.exchange(ctx)
	return next, end, err
}
