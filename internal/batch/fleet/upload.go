package fleet

import (
	"context"
	"fmt"
	"unicode/utf8"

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
		e := entry{slot: slot{Number: task.Number, Key: task.Key, Repeat: s.batch.FailedBefore(task), Redo: task.Redo}, Prompt: task.Prompt, Material: task.Material}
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
