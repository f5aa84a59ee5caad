package batch

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/agentrun/agentrun/internal/batch/chunk"
	"github.com/agentrun/agentrun/internal/batch/document"
	"github.com/agentrun/agentrun/internal/batch/driver"
	"github.com/agentrun/agentrun/internal/batch/input"
	"github.com/agentrun/agentrun/internal/batch/job"
	"github.com/agentrun/agentrun/internal/batch/results"
)

// An item that --chunk cuts goes through these steps:
//
//  1. Each chunk that has no stored answer is a task. Its answer is stored beside the output.
//  2. When every chunk has ended, the item is ready, and FollowUps joins the answers.
//  3. If they conflict, one more task settles that, and its row is the item's.

// chunking is the state of those items.
type chunking struct {
	answers *results.File // nil without --chunk
	texts   input.Spool   // the chunks of each item, by its id

	mu         sync.Mutex
	byID       map[string]*assembly
	ready      []*assembly
	unjoinable map[string]bool // the keys of the items whose chunks' answers cannot be joined
}

// assembly is an item whose chunks are being asked.
type assembly struct {
	item
	chunkKeys []string                          // in their order
	render    func(text string) (string, error) // gives its prompt with another text in place of its own
	open      int                               // the chunks that have not ended
	settling  bool                              // all have been answered, and the task that settles their conflicts is under way
	spent     results.Row                       // the attempts, usage, cost and model of this run
	failed    *results.Row                      // of the first chunk that failed
}

// storedID is the id of a chunk's answer. It starts with the item's key, so that it outlasts a change of name.
func storedID(itemKey, chunkKey string) string { return itemKey + "/" + chunkKey }

// emitChunks begins an item's assembly, and passes to emit the tasks of the chunks that have no answer.
func (b *Batch) emitChunks(it item, content *input.Content, pieces []input.Piece, emit func(job.Task) error) error {
	c := &b.chunks
	a := &assembly{item: it, render: content.Renderer()}
	var tasks []job.Task
	var chunks []chunk.Chunk
	for n, piece := range pieces {
		task := job.Task{ID: it.id, Number: it.number + n, Redo: it.redo,
			Material: job.Material{Identity: fmt.Sprintf("\x00chunk %d of %s", n, it.key), Partial: true}}
		if content.IsParsed() {
			task.Identity += fmt.Sprintf(" at %d to %d, of %d", piece.Offset, len(piece.Text), b.Input.Chunk)
		}
		task.Key = b.key(task.Identity)
		a.chunkKeys = append(a.chunkKeys, task.Key)
		chunks = append(chunks, piece.Chunk)
		if it.redo || !c.answers.Done(storedID(it.key, task.Key), task.Key) {
			tasks = append(tasks, task)
		} else if err := b.refreshChunk(storedID(it.key, task.Key), content, piece); err != nil {
			return err
		}
	}
	encoded, _ := json.Marshal(chunks) // they have only strings and numbers
	if err := c.texts.Put(it.id, encoded); err != nil {
		return err
	}
	a.open = len(tasks)
	c.mu.Lock()
	c.byID[a.id] = a
	if a.open == 0 {
		c.ready = append(c.ready, a)
	}
	c.mu.Unlock()
	for _, task := range tasks {
		if err := emit(b.fill(task, content, pieces[task.Number-it.number])); err != nil {
			return err
		}
	}
	return nil
}

// refreshChunk checks the evidence of a chunk's stored answer anew, if it needs that.
func (b *Batch) refreshChunk(id string, content *input.Content, piece input.Piece) error {
	row, _, err := b.chunks.answers.Row(id)
	if err != nil || !row.Evidence.IsStale(document.HasOCR()) {
		return err
	}
	row.Evidence = b.checkAnew(row, content, piece)
	return b.chunks.answers.Append(row.Judged())
}

// assemblyOf returns nil for an item that is asked whole.
func (c *chunking) assemblyOf(id string) *assembly {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.byID[id]
}

// recordPart takes the row of a chunk, or of the task that settles conflicts. It returns the item's row, once there is one.
func (c *chunking) recordPart(a *assembly, row results.Row) (whole *results.Row, err error) {
	if !a.settling && row.Error == nil {
		stored := row
		stored.ID = storedID(a.key, row.Key)
		if err := c.answers.Append(stored); err != nil {
			return nil, err
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	a.spent = a.spent.Plus(row)
	if a.settling {
		return c.end(a, row), nil
	}
	if row.Error != nil && a.failed == nil {
		row.Error = &results.Error{Class: row.Error.Class, Message: fmt.Sprintf("chunk %d of %d: %s", slices.Index(a.chunkKeys, row.Key)+1, a.pieces, row.Error.Message)}
		a.failed = &row
	}
	a.open--
	if a.open > 0 {
		return nil, nil
	}
	if a.failed != nil {
		return c.end(a, *a.failed), nil
	}
	c.ready = append(c.ready, a)
	return nil, nil
}

// end makes the item's row of its last one, with what all have spent. c.mu is held.
func (c *chunking) end(a *assembly, last results.Row) *results.Row {
	delete(c.byID, a.id)
	last.ID = a.id
	last.Key = a.key
	last.Attempts = a.spent.Attempts
	last.Usage = a.spent.Usage
	last.CostUSD = a.spent.CostUSD
	last.Model = a.spent.Model
	return &last
}

// tidyChunks keeps only the answers that a later run can use.
func (b *Batch) tidyChunks() error {
	if b.chunks.answers == nil || b.Out == Stdout {
		return nil
	}
	finished := map[string]bool{}
	for _, it := range b.items {
		if (it.pieces > 1 || it.uncounted) && b.file.Done(it.id, it.key) {
			finished[it.key] = true
		}
	}
	left, err := b.chunks.answers.Discard(func(id string) bool {
		itemKey, _, _ := strings.Cut(id, "/")
		return finished[itemKey] || b.chunks.unjoinable[itemKey]
	})
	if left > 0 {
		b.Notes = append(b.Notes, fmt.Sprintf("the answers for %d chunks of unfinished items are kept in %s, and will not be paid for again", left, results.ChunksPath(b.Out)))
	}
	return err
}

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
		b.remarks.add(a.id, "a list has equal or similar elements where two chunks overlap, so it may have too few or too many")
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
	if b.schema != nil {
		err = b.schema.Validate(joined.Output())
	}
	if err != nil {
		row := task.Fail(results.Error{Class: driver.InvalidOutput, Message: "the joined answer of the chunks is invalid: " + err.Error()})
		row.Raw = string(joined.Output())
		return nil, row
	}
	row := task.Row()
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
