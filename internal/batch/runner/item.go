package runner

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/agentrun/agentrun/internal/agent/fault"
	"github.com/agentrun/agentrun/internal/batch/driver"
	"github.com/agentrun/agentrun/internal/batch/job"
	"github.com/agentrun/agentrun/internal/batch/results"
)

// Try makes one attempt at a task. An error is not the item's: the launcher
// refused, or ctx ended.
func (p *Pool) Try(ctx context.Context, task job.Task) (job.Outcome, error) {
	if task.Fault != nil {
		return job.Outcome{Row: task.Fail(*task.Fault)}, nil
	}
	if task.Members != nil {
		return p.tryPack(ctx, task)
	}
	if task.Partial && p.poolFor != nil {
		other, err := p.poolFor[chunks]()
		if err != nil {
			return job.Outcome{}, err
		}
		return other.Try(ctx, task)
	}
	reply, err := p.askWithFreshToken(ctx, task.Prompt+task.Tally.Feedback, task.Attachments)
	if err != nil {
		return job.Outcome{}, err
	}
	outcome := p.judge(ctx, task, reply, time.Now())
	outcome.Row.Model = cmp.Or(reply.Model, p.Plan.Model)
	return outcome, nil
}

// askWithFreshToken is ask, and asks a new process if a login's token has expired.
func (p *Pool) askWithFreshToken(ctx context.Context, prompt string, attached []driver.Attachment) (driver.Reply, error) {
	reply, err := p.ask(ctx, prompt, attached)
	if err != nil || reply.Failure == nil || !reply.Failure.Stale {
		return reply, err
	}
	// Some versions renew a token only as they start, so idle processes have the old one too.
	p.retireIdle()
	return p.ask(ctx, prompt, attached)
}

// judge decides what a reply means for its task.
func (p *Pool) judge(ctx context.Context, task job.Task, reply driver.Reply, now time.Time) job.Outcome {
	found := p.contract.check(task, reply, p.Plan.Restore, ReadPictures(ctx, &p.ocr, task.Attachments, task.Pictures))
	return p.decide(task, reply, found, now)
}

// charge adds what a reply has cost to a task's tally.
func (p *Pool) charge(task *job.Task, reply driver.Reply) {
	task.Tally.Usage = task.Tally.Usage.Plus(reply.Usage)
	if p.priced {
		task.Tally.CostUSD = new(results.AddCosts(task.Row().Cost(), reply.Cost))
	}
}

// decide says whether a task ends with what was found in a reply, or is tried again.
func (p *Pool) decide(task job.Task, reply driver.Reply, found finding, now time.Time) job.Outcome {
	failure := found.failure
	tally := &task.Tally
	mayRemark := !tally.Doubted && tally.Attempts < p.job.Retries
	if failure == nil && found.remarks != "" && mayRemark {
		failure = &results.Error{Class: driver.Unsupported, Message: found.remarks}
		tally.Doubted = true
	}
	var answer results.Row
	if found.failure == nil {
		var faults string
		answer, faults = p.contract.rowOf(task, found)
		mayRecheck := !tally.Rechecked && tally.Attempts < p.job.Retries
		if failure == nil && faults != "" && mayRecheck {
			failure = &results.Error{Class: failedChecks, Message: faults}
			tally.Rechecked = true
			tally.Held = held(answer)
		}
	}
	p.charge(&task, reply)
	if failure == nil || failure.Class != driver.RateLimited {
		tally.Attempts++
	}
	if failure == nil {
		return outcomeOf(task, answer)
	}
	if failure.Class != driver.InvalidOutput && failure.Class != driver.Unsupported { // whose lists of faults have their own bounds
		failure.Message = clip(failure.Message)
	}
	if failure.Class == driver.TooLong {
		failure.Message += chunkHint(task)
	}
	o := job.Outcome{Row: task.Fail(*failure)}
	o.Row.Raw = reply.Text
	o.Row.Evidence = found.evidence
	again := tally.Attempts <= p.job.Retries
	switch failure.Class {
	case driver.RateLimited:
		o.Limit = &job.Limit{Message: failure.Message, Wait: reply.Failure.Lasts(now)}
	case driver.InvalidOutput:
		o.Retry = again
		tally.Feedback = fmt.Sprintf("\n\nAn earlier answer to this task was invalid.\nThe answer: %s\nThe validation errors, each with its place in the answer:\n%s\nGive a whole, corrected answer.",
			clip(reply.Text), failure.Message)
	case failedChecks:
		o.Retry = true
		o.Row = outcomeOf(task, answer).Row
		tally.Feedback = fmt.Sprintf(checkFeedback, clip(reply.Text), failure.Message)
	case driver.Unsupported:
		o.Retry = again
		tally.Feedback = fmt.Sprintf("\n\nAn earlier answer to this task was not supported by the document.\nThe answer: %s\nThe faults in its evidence:\n%s\nGive a whole, corrected answer.",
			clip(reply.Text), failure.Message)
	case driver.Empty, driver.Truncated, driver.Timeout, driver.Server, driver.Crashed:
		o.Retry = again
		o.Delay = fault.RetryBackoff(tally.Attempts)
	}
	o.Tally = *tally
	stopsBatch := failure.Class == driver.Auth || failure.Class == driver.ModelNotFound
	if o.Final() && tally.Held != nil && !stopsBatch {
		return outcomeOf(task, *tally.Held)
	}
	return o
}

func chunkHint(task job.Task) string {
	switch {
	case task.Settles != nil:
		return "; that request had the answers for all chunks, so give a larger --chunk"
	case task.Partial:
		return "; give a smaller --chunk"
	}
	return "; split the item with --chunk SIZE"
}

func clip(text string) string {
	const most = 2000
	if len(text) <= most {
		return text
	}
	return strings.ToValidUTF8(text[:most], "") + " ..."
}
