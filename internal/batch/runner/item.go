package runner

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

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
	if task.Partial && p.forChunks != nil {
		other, err := p.forChunks()
		if err != nil {
			return job.Outcome{}, err
		}
		return other.Try(ctx, task)
	}
	prompt := task.Prompt + task.Tally.Feedback
	reply, err := p.ask(ctx, prompt, task.Attachments)
	if err == nil && reply.Failure != nil && reply.Failure.Stale {
		// Some versions renew a token only as they start, so idle processes have the old one too.
		p.retireIdle()
		reply, err = p.ask(ctx, prompt, task.Attachments)
	}
	if err != nil {
		return job.Outcome{}, err
	}
	outcome := p.judge(task, reply, time.Now())
	outcome.Row.Model = cmp.Or(reply.Model, p.Plan.Model)
	return outcome, nil
}

// judge decides what a reply means for its task.
func (p *Pool) judge(task job.Task, reply driver.Reply, now time.Time) job.Outcome {
	found := p.contract.check(task, reply, p.Plan.Restore)
	failure := found.failure
	tally := &task.Tally
	tally.Usage = tally.Usage.Plus(reply.Usage)
	if p.priced {
		tally.CostUSD = new(results.AddCosts(task.Row().Cost(), reply.Cost))
	}
	if failure == nil || failure.Class != driver.RateLimited {
		tally.Attempts++
	}
	if failure == nil {
		row := task.Row()
		row.Status = results.OK
		row.Output = found.output
		row.Evidence = found.evidence
		return job.Outcome{Row: row, Tally: *tally}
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
		o.Limit = &job.Limit{Message: failure.Message}
		if until := reply.Failure.Until; until.After(now) {
			o.Limit.Wait = until.Sub(now) + time.Second // the end is named to the second
		} else if reply.Failure.Wait > 0 {
			o.Limit.Wait = max(reply.Failure.Wait, time.Second)
		}
	case driver.InvalidOutput:
		o.Retry = again
		tally.Feedback = fmt.Sprintf("\n\nAn earlier answer to this task was invalid.\nThe answer: %s\nThe validation errors, each with its place in the answer:\n%s\nGive a whole, corrected answer.",
			clip(reply.Text), failure.Message)
	case driver.Unsupported:
		o.Retry = again
		tally.Feedback = fmt.Sprintf("\n\nAn earlier answer to this task was not supported by the document.\nThe answer: %s\nThe faults in its evidence:\n%s\nGive a whole, corrected answer.",
			clip(reply.Text), failure.Message)
	case driver.Empty, driver.Truncated, driver.Timeout, driver.Server, driver.Crashed:
		o.Retry = again
		o.Delay = job.RetryBackoff(tally.Attempts)
	}
	o.Tally = *tally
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
