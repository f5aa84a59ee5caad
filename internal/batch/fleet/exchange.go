package fleet

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"
	"unicode/utf8"

	"go.temporal.io/sdk/temporal"
	"golang.org/x/sync/errgroup"

	"github.com/agentrun/agentrun/internal/batch/driver"
	"github.com/agentrun/agentrun/internal/batch/job"
	"github.com/agentrun/agentrun/internal/batch/jsontree"
	"github.com/agentrun/agentrun/internal/batch/results"
)

// upload goes through the pending items once. It lists them for collect, and
// sends those that come after the last page that the server has.
func (s *Submission) upload(ctx context.Context) error {
	n, have, err := s.lastPage(ctx)
	if err != nil {
		return err
	}
	s.sent.Store(have.Last)
	sending := func() bool { return !have.Last && !s.stopped.Load() }
	first := n
	put := func(n int, p page) error {
		if !sending() {
			return nil
		}
		err := s.retryWhileAway(ctx, func(ctx context.Context) error { return s.client.putPage(ctx, s.round, n, p) })
		if err == nil && n == first {
			// This only spares the batch a wait. One for each page could pile up while no worker runs.
			_ = s.client.temporal.SignalWorkflow(ctx, s.round.batchID(), "", limitsSignal, s.limits)
		}
		return err
	}
	if err := put(jobPage, page{Job: &s.job}); err != nil {
		return err
	}
	p := page{extent: have}
	size := 0
	for task, err := range s.tasks {
		if err != nil {
			return err
		} else if ctx.Err() != nil {
			return ctx.Err()
		}
		e := entry{slot: slot{Number: task.Number, Key: task.Key, Repeat: s.batch.FailedBefore(task), Redo: task.Redo}, Prompt: task.Prompt, Material: task.Material, Tally: task.Tally}
		send := sending() && task.Number >= have.Until
		length := 0
		if task.Fault == nil {
			length, task.Fault = s.fit(&e, task, send)
		}
		if task.Fault != nil {
			if err := s.record(task.Fail(*task.Fault), false); err != nil {
				return err
			}
			continue
		}
		s.mu.Lock()
		s.wanted = append(s.wanted, wanted{e.slot, task.ID})
		s.mu.Unlock()
		if !send {
			continue
		}
		// A page goes only when the next item is in hand, so the last is known as such.
		if len(p.Entries) == pageItems || size+length > MaxInline {
			if err := put(n, p); err != nil {
				return err
			}
			n++
			p.Entries = nil
			size = 0
		}
		p.Entries = append(p.Entries, e)
		p.Until = e.Number + 1
		size += length
	}
	p.Last = true
	if err := put(n, p); err != nil {
		return err
	}
	if sending() {
		s.sent.Store(true)
		s.meter.Say("the server has every item, so the batch goes on if this command ends")
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.listed = true
	return nil
}

// lastPage returns the number of the first page that is missing, and the extent of those before it.
func (s *Submission) lastPage(ctx context.Context) (n int, have extent, err error) {
	for n = max(s.start.Page-1, 0); !have.Last && !s.stopped.Load(); n++ {
		if _, err = s.describe(ctx, s.round.pageID(n), &have); isNotFound(err) {
			return n, have, nil
		} else if err != nil {
			break
		}
	}
	return n, have, err
}

// fit puts a large prompt and its material in the shared directory, if it is to be sent, and
// returns the size of the entry.
func (s *Submission) fit(e *entry, task job.Task, send bool) (int, *results.Error) {
	if !utf8.ValidString(e.Prompt) {
		e.Bytes = []byte(e.Prompt)
		e.Prompt = ""
	}
	data, _ := jsontree.Marshal(e) // it has only strings and numbers
	if len(data) <= MaxInline {
		return len(data), nil
	}
	var err error
	e.Prompt = ""
	e.Bytes = nil
	e.Material = job.Material{}
	if send || s.shared == nil {
		e.Ref, err = s.shared.put([]byte(task.Prompt))
	}
	if err == nil && send && task.HasMaterial() {
		material, _ := jsontree.Marshal(task.Material)
		e.MaterialRef, err = s.shared.put(material)
	}
	if err != nil {
		return 0, &results.Error{Class: driver.TooLong, Message: fmt.Sprintf(
			"the item has %d bytes, over the %d MiB that Temporal carries, and cannot be stored: %v; give the submitter and every worker the same --shared-dir",
			len(data), MaxInline>>20, err)}
	}
	data, _ = jsontree.Marshal(e)
	return len(data), nil
}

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
