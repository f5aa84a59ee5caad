package batch

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/agentrun/agentrun/internal/batch/chunk"
	"github.com/agentrun/agentrun/internal/batch/driver"
	"github.com/agentrun/agentrun/internal/batch/job"
	"github.com/agentrun/agentrun/internal/batch/results"
)

// FollowUps joins the answers of each item whose chunks have all been answered. It records
// the item's row, and passes it to count, or else returns the task that settles its conflicts.
func (b *Batch) FollowUps(count func(results.Row)) (tasks []job.Task, err error) {
	c := &b.chunks
	c.mu.Lock()
	ready := c.ready
	c.ready = nil
	c.mu.Unlock()
	for _, a := range ready {
		parts, err := b.answeredChunks(a)
		if err != nil {
			return nil, err
		}
		task, row := b.join(a, parts)
		if task != nil {
			a.settling = true
			tasks = append(tasks, *task)
			continue
		}
		c.mu.Lock()
		// A joined answer that is invalid would be so again, so the next run asks for the chunks anew.
		c.unjoinable[a.key] = row.Error != nil
		whole := c.end(a, row)
		c.mu.Unlock()
		if err := b.recordItem(*whole, withoutSpending(count)); err != nil {
			return nil, err
		}
	}
	slices.SortFunc(tasks, func(x, y job.Task) int { return x.Number - y.Number })
	return tasks, nil
}

func (b *Batch) answeredChunks(a *assembly) (parts []chunk.Part, err error) {
	encoded, err := b.chunks.texts.Get(a.id)
	if err != nil {
		return nil, err
	}
	var chunks []chunk.Chunk
	if err := json.Unmarshal(encoded, &chunks); err != nil {
		return nil, err
	}
	for n, text := range chunks {
		row, _, err := b.chunks.answers.Row(storedID(a.key, a.chunkKeys[n]))
		if err != nil {
			return nil, err
		}
		a.spent.Model = cmp.Or(a.spent.Model, row.Model)
		parts = append(parts, chunk.Part{Chunk: text, Output: row.Output, Evidence: row.Evidence})
	}
	return parts, nil
}

// join returns the task that settles the conflicts among an item's answers, or else its row.
func (b *Batch) join(a *assembly, parts []chunk.Part) (*job.Task, results.Row) {
	task := job.Task{ID: a.id, Number: a.number, Redo: a.redo}
	joined, err := chunk.Join(b.Job.Schema, parts)
	if err != nil {
		return nil, task.Fail(results.Error{Class: driver.InvalidOutput, Message: err.Error()})
	}
	if joined.Guessed {
		b.remarks.add(a.id, "a list has equal elements where two chunks overlap, so it may have too few or too many; "+
			"ask for a field that tells them apart, or give --evidence")
	}
	if len(joined.Conflicts()) > 0 {
		answers, _ := json.Marshal(parts) // Join has parsed them
		task.Material = job.Material{Identity: fmt.Sprintf("\x00settle %x of %s", sha256.Sum256(answers), a.key), Partial: true, Settles: parts}
		task.Key = b.key(task.Identity)
		task.Prompt, err = a.render(joined.Question())
		if err != nil {
			task.Fault = &results.Error{Class: driver.TooLong, Message: "the chunks' answers are too long to be settled in one request; give a larger --chunk"}
		}
		return &task, results.Row{}
	}
	if b.chunks.schema != nil {
		err = b.chunks.schema.Validate(joined.Output())
	}
	if err != nil {
		row := task.Fail(results.Error{Class: driver.InvalidOutput, Message: "the joined answer of the chunks is invalid: " + err.Error()})
		row.Raw = string(joined.Output())
		return nil, row
	}
	row := task.Row()
	row.Status = results.OK
	row.Output = joined.Output()
	row.Evidence = joined.Evidence()
	return nil, row
}

// withoutSpending is for the row of an item whose chunks have each been counted with what they spent.
func withoutSpending(count func(results.Row)) func(results.Row) {
	return func(row results.Row) {
		row.Usage = driver.Usage{}
		row.CostUSD = nil
		count(row)
	}
}
