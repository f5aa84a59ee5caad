package runner

import (
	"cmp"
	"context"
	"encoding/json"
	"time"

	"github.com/agentrun/agentrun/internal/batch/driver"
	"github.com/agentrun/agentrun/internal/batch/job"
	"github.com/agentrun/agentrun/internal/batch/jsontree"
	"github.com/agentrun/agentrun/internal/batch/pack"
	"github.com/agentrun/agentrun/internal/batch/results"
	"github.com/agentrun/agentrun/internal/batch/schema"
)

// tryPack makes one attempt at a pack. Its request goes to the pool for packs, and p judges each answer as if it had come alone.
func (p *Pool) tryPack(ctx context.Context, task job.Task) (job.Outcome, error) {
	other, err := p.poolFor[packs]()
	if err != nil {
		return job.Outcome{}, err
	}
	var texts []string
	for _, member := range task.Members {
		texts = append(texts, member.Text)
	}
	request := pack.NewRequest(texts)
	reply, err := other.askWithFreshToken(ctx, request.Prompt(p.job.Shared), nil)
	if err != nil {
		return job.Outcome{}, err
	}
	var answers []json.RawMessage
	if reply.Failure == nil {
		answers, reply.Failure = answersIn(reply.Text, request, other.Plan.Restore)
	}
	var outcome job.Outcome
	if reply.Failure == nil {
		p.charge(&task, reply)
		task.Tally.Attempts++
		outcome = outcomeOf(task, results.Row{Output: p.judgeMembers(ctx, task.Members, answers)})
	} else {
		outcome = p.judge(ctx, task, reply, time.Now())
		outcome.Retry = outcome.Retry && job.ConcernsWholePack(reply.Failure.Class)
	}
	outcome.Row.Model = cmp.Or(reply.Model, p.Plan.Model)
	return outcome, nil
}

// answersIn is [pack.Request.Answers] for a reply as the agent gave it. restore is the plan's Restore.
func answersIn(reply string, request pack.Request, restore func(json.RawMessage) json.RawMessage) (answers []json.RawMessage, _ *driver.Failure) {
	value, err := schema.Unwrap(reply)
	if err == nil {
		answers, err = request.Answers(restore(value))
	}
	if err != nil {
		return nil, &driver.Failure{Class: driver.InvalidOutput, Message: err.Error()}
	}
	return answers, nil
}

// judgeMembers returns the output of a pack's row. What the request has cost is in that row, and in no member's.
func (p *Pool) judgeMembers(ctx context.Context, members []job.Member, answers []json.RawMessage) json.RawMessage {
	asItIs := func(answer json.RawMessage) json.RawMessage { return answer }
	var outcomes []job.Outcome
	for i, member := range members {
		reply := driver.Reply{Text: string(answers[i])}
		if len(p.contract.asked) == 0 {
			text, _ := jsontree.Parse(answers[i]) // one that is missing, or no string, gives ""
			reply.Text = text.AsString()
		}
		task := job.Task{Key: member.Key, Material: job.Material{Sources: member.Sources}}
		if reply.Text == "" {
			outcomes = append(outcomes, job.Outcome{Row: task.Row()})
			continue
		}
		found := p.contract.check(task, reply, asItIs, ReadPictures(ctx, &p.ocr, nil, nil))
		outcomes = append(outcomes, p.decide(task, reply, found, time.Now()))
	}
	output, _ := jsontree.Marshal(outcomes) // check has parsed the answers
	return output
}
