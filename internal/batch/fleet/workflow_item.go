package fleet

import (
	"fmt"
	"time"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/agentrun/agentrun/internal/batch/driver"
	"github.com/agentrun/agentrun/internal/batch/job"
	"github.com/agentrun/agentrun/internal/batch/queue"
	"github.com/agentrun/agentrun/internal/batch/results"
)

const (
	// With the time to hand a workflow to another worker, at most 10 s, a dead
	// worker's item is back on the queue within 25 s.
	heartbeatTimeout = 15 * time.Second
	heartbeatEvery   = 2 * time.Second
	// maxLosses is how many workers an item may take down with it.
	maxLosses = 5
)

// item is the input of an item's workflow, and of each attempt.
type item struct {
	V     int       `json:"v"`
	Round round     `json:"round"`
	Page  int       `json:"page"`
	Slot  slot      `json:"slot"`
	Tally job.Tally `json:"tally,omitzero"`

	Tries  int `json:"tries,omitempty"`  // of every kind
	Losses int `json:"losses,omitempty"` // attempts whose worker fell silent
	Limits int `json:"limits,omitempty"` // met in a row
}

func (it item) owner() owner { return owner{it.Round.Nonce, it.Slot.Number} }

func (it item) task() job.Task { return job.Task{Key: it.Slot.Key, Tally: it.Tally} }

// verdict is the result of an attempt.
type verdict struct {
	Worker  string      `json:"worker"`
	Outcome job.Outcome `json:"outcome,omitzero"`
	Ref     string      `json:"ref,omitempty"` // as in an answer
	// Returned says that the worker is pausing or stopping, and another should try.
	Returned bool `json:"returned,omitempty"`
	// Refusal says why the worker cannot run this job at all.
	Refusal *Stop `json:"refusal,omitempty"`
	// At is as in a [report].
	At time.Time `json:"at,omitzero"`
}

// itemWorkflow succeeds only with an answer, since its id can then never be
// started again. It owns the retries: Temporal's would lose the tally, and
// could not tell a limit or a lost worker from a failure.
func itemWorkflow(ctx workflow.Context, it item) (answer, error) {
	lasting, _ := workflow.NewDisconnectedContext(ctx)
	tell := func(r report) {
		r.Owner = it.owner()
		// This fails only if the batch has gone, and the answer is worth keeping even then.
		_ = workflow.SignalExternalWorkflow(lasting, it.Round.batchID(), "", reportSignal, r).Get(lasting, nil)
	}
	var last *answer
	for fresh := true; ctx.Err() == nil; fresh = false {
		if !fresh && historyTooLong(ctx) {
			return answer{}, workflow.NewContinueAsNewError(ctx, itemType, it)
		}
		v, err := attempt(ctx, it)
		it.Tries++
		if err != nil && ctx.Err() == nil {
			it.Losses++
			if it.Losses < maxLosses {
				continue
			}
			v.Outcome = job.Outcome{Tally: it.Tally, Row: it.task().Fail(results.Error{Class: driver.Crashed,
				Message: fmt.Sprintf("%d workers were lost while they ran this item, the last with: %.500s", it.Losses, err)})}
		} else if err != nil || v.Returned {
			continue
		}
		if v.Refusal != nil {
			tell(report{Worker: v.Worker, Refusal: v.Refusal, Done: true, Cut: true})
			return answer{}, temporal.NewApplicationError(v.Refusal.Reason, "refusal")
		}
		o := v.Outcome
		before := it.task().Row()
		last = &answer{V: 1, Owner: it.owner(), Row: o.Row, Ref: v.Ref}
		it.Tally = o.Tally
		tell(report{Worker: v.Worker, Cost: o.Row.Cost() - before.Cost(), Tokens: o.Row.Usage.Total() - before.Usage.Total(),
			Failure: o.Row.Error, Limit: o.Limit, Done: o.Final(), Review: o.Row.Status == results.Review, At: v.At})
		if o.Final() {
			return last.result()
		}
		// After a limit, another worker may take the item at once, unless it keeps meeting limits.
		it.Limits++
		if o.Limit == nil {
			it.Limits = 0
		} else if it.Limits > queue.LimitsForgiven {
			o.Delay = min(time.Second<<min(it.Limits-queue.LimitsForgiven, 10), 4*time.Minute)
		}
		_ = workflow.Sleep(ctx, o.Delay)
	}
	tell(report{Done: true, Cut: true})
	if last != nil {
		return last.result()
	}
	return answer{}, ctx.Err()
}

func attempt(ctx workflow.Context, it item) (v verdict, err error) {
	options := workflow.ActivityOptions{
		TaskQueue:           it.Round.Queue.attempts(),
		StartToCloseTimeout: hold, // the worker keeps --item-timeout
		HeartbeatTimeout:    heartbeatTimeout,
		WaitForCancellation: true,
		RetryPolicy:         &temporal.RetryPolicy{MaximumAttempts: 1},
	}
	if it.Tries > 0 {
		options.Priority.PriorityKey = 2 // ahead of those in its partition that have not had a turn
	}
	err = workflow.ExecuteActivity(workflow.WithActivityOptions(ctx, options), attemptActivity, it).Get(ctx, &v)
	return v, err
}

func (a answer) result() (answer, error) {
	if failure := a.Row.Error; failure != nil {
		return answer{}, temporal.NewApplicationError(failure.Message, string(failure.Class), a)
	}
	return a, nil
}
