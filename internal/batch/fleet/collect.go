package fleet

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"go.temporal.io/sdk/temporal"
	"golang.org/x/sync/errgroup"

	"github.com/agentrun/agentrun/internal/batch/driver"
	"github.com/agentrun/agentrun/internal/batch/job"
	"github.com/agentrun/agentrun/internal/batch/results"
)

const (
	pollEvery = 200 * time.Millisecond
	// fetchers is how many answers are on their way at once.
	fetchers = 16
)

// collect watches the batch's memo, and fetches the answer of each item that it
// shows to have ended. It returns the last state.
func (s *Submission) collect(ctx context.Context) (Progress, error) {
	fetches, ctx := errgroup.WithContext(ctx)
	fetches.SetLimit(fetchers)
	var open []wanted
	var told time.Time
	for {
		p, err := s.watch(ctx)
		if err != nil {
			// A fetch that fails ends ctx, and then has the better account.
			fetches.Go(func() error { return err })
			return p, fetches.Wait()
		}
		if p.Pause != nil && p.Pause.Until.Sub(told) > time.Second {
			wait := max(0, time.Until(p.Pause.Until))
			s.meter.Say(fmt.Sprintf("rate limit: worker %s pauses for %s (%s)", p.Pause.Worker, wait.Round(time.Second), p.Pause.Message))
			told = p.Pause.Until
		}

		s.mu.Lock()
		n := 0
		for n < len(s.wanted) && s.wanted[n].Number < p.Next {
			n++
		}
		open = append(open, s.wanted[:n]...)
		s.wanted = s.wanted[n:]
		listed := s.listed
		unsent := len(s.wanted)
		s.mu.Unlock()

		var running []wanted
		for _, w := range open {
			if _, isOpen := slices.BinarySearch(p.Open, w.Number); isOpen {
				running = append(running, w)
			} else {
				fetches.Go(func() error { return s.fetch(ctx, w) })
			}
		}
		open = running
		if p.Finished && listed {
			s.lost.Add(int64(unsent + len(open)))
			return p, fetches.Wait()
		}
		_ = sleep(ctx, pollEvery) // watch fails next
	}
}

// watch returns the state of the round, as finished if its workflow has gone.
func (s *Submission) watch(ctx context.Context) (Progress, error) {
	var p Progress
	e, err := s.describe(ctx, s.round.batchID(), &p)
	switch {
	case err != nil:
		return p, fmt.Errorf("batch %s: %w", s.Name, err)
	case p.Nonce != s.round.Nonce:
		return p, errors.New("another submitter has collected the batch and started it again")
	case !p.Finished && !e.running():
		p.Finished = true
		p.Stop = &Stop{Reason: fmt.Sprintf("the batch's workflow %s was ended from outside (%s)", s.round.batchID(), e.status)}
	}
	if p.Stop != nil || p.Finished {
		s.stopped.Store(true)
	}
	return p, nil
}

// fetch records an item's row. It waits if another batch is still running the item.
func (s *Submission) fetch(ctx context.Context, w wanted) error {
	var a answer
	id := s.client.Queue.itemID(w.Key)
	var failure error
	err := s.retryWhileAway(ctx, func(ctx context.Context) error {
		err := s.client.temporal.GetWorkflow(ctx, id, "").Get(ctx, &a)
		if is[*temporal.WorkflowExecutionError](err) || isNotFound(err) {
			failure = err
			err = nil
		}
		return err
	})
	if err != nil {
		return fmt.Errorf("the answer of %s: %w", w.id, err)
	}
	// An item that has failed has its row in the error's details.
	if failed, ok := errors.AsType[*temporal.ApplicationError](failure); ok {
		failure = failed.Details(&a)
	}
	if failure != nil {
		s.lost.Add(1)
		return nil
	}
	if a.V != 1 {
		return fmt.Errorf("the answer of %s is not one that this version of agentrun-fleet can read", w.id)
	}
	row := s.unpack(a, id)
	row.ID = w.id
	row.Key = w.Key
	return s.record(row, a.Owner == owner{s.round.Nonce, w.Number})
}

func (s *Submission) unpack(a answer, id string) results.Row {
	if a.Ref == "" {
		return a.Row
	}
	var row results.Row
	data, err := s.shared.get(a.Ref, results.MaxRow)
	if err == nil {
		err = json.Unmarshal(data, &row)
	}
	if err == nil {
		return row
	} else if a.Row.Error != nil {
		return a.Row // only the raw reply is missing
	}
	return job.Task{Tally: job.Tally{Attempts: a.Row.Attempts, Usage: a.Row.Usage, CostUSD: a.Row.CostUSD}}.Fail(results.Error{Class: driver.TooLong, Message: fmt.Sprintf(
		"the answer is in the workers' shared directory and cannot be read: %v; submit again with that --shared-dir, or, to pay for a new answer, first run `temporal workflow delete -w %s`", err, id)})
}
