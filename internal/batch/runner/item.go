package runner

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/agentrun/agentrun/internal/agent/extract"
	"github.com/agentrun/agentrun/internal/batch/job"
	"github.com/agentrun/agentrun/internal/batch/results"
	"github.com/agentrun/agentrun/internal/batch/schema"
)

// Try makes one attempt at a task. An error is not the item's: the launcher
// refused, or ctx ended.
func (p *Pool) Try(ctx context.Context, task job.Task) (job.Outcome, error) {
	if task.Fault != nil {
		return job.Outcome{Row: task.Fail(*task.Fault)}, nil
	}
	reply, err := p.ask(ctx, task.Prompt+task.Tally.Feedback)
	if err == nil && reply.Failure != nil && reply.Failure.Stale {
		// Some versions renew a token only as they start, so idle processes have the old one too.
		p.retireIdle()
		reply, err = p.ask(ctx, task.Prompt+task.Tally.Feedback)
	}
	if err != nil {
		return job.Outcome{}, err
	}
	outcome := p.judge(task, reply, time.Now())
	outcome.Row.Model = cmp.Or(reply.Model, p.plan.Model)
	return outcome, nil
}

// judge decides what a reply means for its task.
func (p *Pool) judge(task job.Task, reply extract.Reply, now time.Time) job.Outcome {
	output, failure := p.check(reply)
	tally := &task.Tally
	tally.Usage = tally.Usage.Plus(results.Usage(reply.Usage))
	if p.Priced {
		// Rounding hides the binary error in a sum of decimal prices.
		tally.CostUSD = new(float64(int64((task.Row().Cost()+reply.Cost)*1e9+0.5)) / 1e9)
	}
	if failure == nil || failure.Class != extract.RateLimited {
		tally.Attempts++
	}
	if failure == nil {
		row := task.Row()
		row.Status, row.Output = results.OK, output
		return job.Outcome{Row: row, Tally: *tally}
	}
	if failure.Class != extract.InvalidOutput { // whose list of faults has its own bound
		failure.Message = clip(failure.Message)
	}
	o := job.Outcome{Row: task.Fail(*failure)}
	o.Row.Raw = reply.Text
	again := tally.Attempts <= p.job.Retries
	switch failure.Class {
	case extract.RateLimited:
		o.Limit = &job.Limit{Message: failure.Message}
		if until := reply.Failure.Until; until.After(now) {
			o.Limit.Wait = until.Sub(now) + time.Second // the end is named to the second
		} else if reply.Failure.Wait > 0 {
			o.Limit.Wait = max(reply.Failure.Wait, time.Second)
		}
	case extract.InvalidOutput:
		o.Retry = again
		tally.Feedback = fmt.Sprintf("\n\nAn earlier answer to this task was invalid.\nThe answer: %s\nThe validation errors, each with its place in the answer:\n%s\nGive a whole, corrected answer.",
			clip(reply.Text), failure.Message)
	case extract.Empty, extract.Truncated, extract.Timeout, extract.Server, extract.Crashed:
		o.Retry, o.Delay = again, job.RetryBackoff(tally.Attempts)
	}
	o.Tally = *tally
	return o
}

// check returns the output of a whole, valid answer, or else why there is none.
func (p *Pool) check(reply extract.Reply) (json.RawMessage, *results.Error) {
	switch {
	case reply.Failure != nil:
		return nil, &results.Error{Class: reply.Failure.Class, Message: reply.Failure.Message}
	case strings.TrimSpace(reply.Text) == "":
		return nil, &results.Error{Class: extract.Empty, Message: "the agent finished without an answer"}
	case p.schema == nil:
		return results.Text(reply.Text), nil
	}
	output, err := schema.Unwrap(reply.Text)
	if err == nil {
		output = p.plan.Restore(output)
		err = p.schema.Validate(output)
	}
	if err != nil {
		return nil, &results.Error{Class: extract.InvalidOutput, Message: err.Error()}
	}
	return output, nil
}

func clip(text string) string {
	const most = 2000
	if len(text) <= most {
		return text
	}
	return strings.ToValidUTF8(text[:most], "") + " ..."
}
