package runner

import (
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"strings"

	"github.com/agentrun/agentrun/internal/batch/check"
	"github.com/agentrun/agentrun/internal/batch/chunk"
	"github.com/agentrun/agentrun/internal/batch/driver"
	"github.com/agentrun/agentrun/internal/batch/evidence"
	"github.com/agentrun/agentrun/internal/batch/job"
	"github.com/agentrun/agentrun/internal/batch/pack"
	"github.com/agentrun/agentrun/internal/batch/results"
	"github.com/agentrun/agentrun/internal/batch/schema"
)

// scope is how much of an item the requests of a pool are about. A process is started with one schema, so each has its own pool.
type scope int

const (
	wholeItems scope = iota
	chunks           // and the requests that settle their conflicts
	packs
)

// contract is what the model is asked for, and how its replies are checked.
type contract struct {
	asked  json.RawMessage // the schema that the agent is given; nil for plain text
	system string

	user   json.RawMessage // the user's schema
	whole  *schema.Schema  // that, compiled; nil for plain text
	answer *schema.Schema  // for one reply's output: whole, or for chunks a looser one
	quotes bool
	checks check.Set
}

func contractOf(j job.Job, s scope) (c contract, err error) {
	c = contract{asked: j.Schema, system: j.System, user: j.Schema, quotes: j.Evidence}
	if len(j.Schema) > 0 {
		c.whole, err = schema.Compile(j.Schema)
		c.answer = c.whole
	}
	if err == nil && s == chunks && c.whole != nil {
		c.system = driver.Paragraphs(c.system, chunk.Instruction)
		c.asked, err = chunk.PartialSchema(j.Schema)
		if err == nil {
			c.answer, err = schema.Compile(c.asked)
		}
	}
	if err == nil && c.quotes {
		c.system = driver.Paragraphs(c.system, evidence.Instruction)
		c.asked, err = evidence.Schema(c.asked)
	}
	if err == nil && s == packs {
		c.system = driver.Paragraphs(c.system, pack.Instruction)
		c.asked, err = pack.Schema(c.asked)
	}
	if err != nil {
		return c, fmt.Errorf("schema: %w", err)
	}
	c.checks, err = check.Compile(j.Checks, c.whole)
	return c, err
}

// Instructions returns the system prompt and the schema that the agent gets with each item, or with each chunk of one.
func Instructions(j job.Job, forChunks bool) (system string, asked json.RawMessage, err error) {
	s := wholeItems
	if forChunks {
		s = chunks
	}
	c, err := contractOf(j, s)
	return c.system, c.asked, err
}

// finding is what a reply holds.
type finding struct {
	output   json.RawMessage
	evidence evidence.Set
	failure  *results.Error
	remarks  string // on the values in doubt, for the model
}

func invalid(err error) finding {
	return finding{failure: &results.Error{Class: driver.InvalidOutput, Message: err.Error()}}
}

// check returns the output of a whole, valid answer, or else why there is none. restore is the plan's Restore.
func (c contract) check(task job.Task, reply driver.Reply, restore func(json.RawMessage) json.RawMessage, pictures iter.Seq[evidence.Reading]) finding {
	switch {
	case reply.Failure != nil:
		return finding{failure: &results.Error{Class: reply.Failure.Class, Message: reply.Failure.Message}}
	case strings.TrimSpace(reply.Text) == "":
		return finding{failure: &results.Error{Class: driver.Empty, Message: "the agent finished without an answer"}}
	}
	answer, err := c.parse(reply.Text, restore)
	if err != nil {
		return invalid(err)
	}
	if task.Settles != nil {
		return c.settle(task.Settles, answer)
	}
	if !c.quotes {
		return finding{output: answer.Output}
	}
	checked, err := evidence.Checker{Schema: c.user, Sources: task.Sources, Pictures: pictures}.Check(answer)
	if err != nil {
		return invalid(err)
	}
	found := finding{output: answer.Output, evidence: checked.Evidence, remarks: checked.Remarks}
	if checked.Faults != "" {
		found.failure = &results.Error{Class: driver.Unsupported, Message: checked.Faults}
	}
	return found
}

func (c contract) parse(text string, restore func(json.RawMessage) json.RawMessage) (answer evidence.Answer, err error) {
	if len(c.asked) == 0 {
		return evidence.Answer{Output: results.Text(text)}, nil
	}
	reply, err := schema.Unwrap(text)
	if err != nil {
		return answer, err
	}
	answer.Output = restore(reply)
	if c.quotes {
		answer, err = evidence.Split(answer.Output)
	}
	switch {
	case err != nil:
	case c.answer != nil:
		err = c.answer.Validate(answer.Output)
	case json.Unmarshal(answer.Output, new(string)) != nil:
		err = errors.New(`"output" must be a string`)
	}
	return answer, err
}

// settle returns the item's whole answer, given the one that decides between its chunks'.
func (c contract) settle(parts []chunk.Part, answer evidence.Answer) finding {
	joined, err := chunk.Join(c.user, parts)
	if err != nil {
		return invalid(err)
	}
	var found evidence.Set
	if c.quotes {
		var sources []evidence.Source
		for _, part := range parts {
			sources = append(sources, part.Chunk.Source)
		}
		checked, _ := evidence.Checker{Schema: c.user, Sources: sources}.Check(answer) // Settle knows which values need a quote of their own
		found = checked.Evidence
	}
	if err := joined.Settle(answer.Output, found); err != nil {
		return invalid(err)
	}
	if c.whole != nil {
		if err := c.whole.Validate(joined.Output()); err != nil {
			return invalid(err)
		}
	}
	return finding{output: joined.Output(), evidence: joined.Evidence()}
}
