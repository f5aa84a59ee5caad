package batch

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/agentrun/agentrun/internal/batch/check"
	"github.com/agentrun/agentrun/internal/batch/chunk"
	"github.com/agentrun/agentrun/internal/batch/document"
	"github.com/agentrun/agentrun/internal/batch/driver"
	"github.com/agentrun/agentrun/internal/batch/input"
	"github.com/agentrun/agentrun/internal/batch/job"
	"github.com/agentrun/agentrun/internal/batch/results"
	"github.com/agentrun/agentrun/internal/batch/runner"
)

// An item that --chunk cuts goes through these steps:
//
//  1. Each chunk that has no stored answer is a task. Its answer is stored beside the output.
//  2. When every chunk has ended, the item is ready, and FollowUps joins the answers.
//  3. If they conflict, one more task settles that, and its row is the item's.
//  4. If that row fails a check, each chunk is told so and asked once more, and the steps are repeated.

// chunking is the state of those items.
type chunking struct {
	answers *results.File // nil without --chunk
	texts   input.Spool   // the chunks of each item, by its id
	tasks   input.Spool   // under --check, the tasks of all those chunks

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
	held      *results.Row                      // the answer whose failed checks were put to the model; it stands if no other comes
}

// storedID is the id of a chunk's answer. It starts with the item's key, so that it outlasts a change of name.
func storedID(itemKey, chunkKey string) string { return itemKey + "/" + chunkKey }

// emitChunks begins an item's assembly, and passes to emit the tasks of the chunks that have no answer.
func (b *Batch) emitChunks(it item, content *input.Content, pieces []input.Piece, emit func(job.Task) error) error {
	c := &b.chunks
	a := &assembly{item: it, render: content.Renderer()}
	var all, tasks []job.Task
	var chunks []chunk.Chunk
	for n, piece := range pieces {
		task := job.Task{ID: it.id, Number: it.number + n, Redo: it.redo,
			Material: job.Material{Identity: fmt.Sprintf("\x00chunk %d of %s", n, it.key), Partial: true}}
		if content.IsParsed() {
			task.Identity += fmt.Sprintf(" at %d to %d, of %d", piece.Offset, len(piece.Text), b.Input.Chunk)
		}
		task.Key = b.key(task.Identity)
		a.chunkKeys = append(a.chunkKeys, task.Key)
		all = append(all, task)
		chunks = append(chunks, piece.Chunk)
		if it.redo || !c.answers.Done(storedID(it.key, task.Key), task.Key) {
			tasks = append(tasks, task)
		} else if err := b.refreshChunk(storedID(it.key, task.Key), content, piece); err != nil {
			return err
		}
	}
	if err := c.texts.PutValue(it.id, chunks); err != nil {
		return err
	}
	if b.mayRecheck() {
		for n, task := range all {
			if err := c.tasks.PutValue(task.Key, b.fill(task, content, pieces[n])); err != nil {
				return err
			}
		}
	}
	c.await(a, len(tasks))
	for _, task := range tasks {
		filled, err := b.filledChunk(task, content, pieces[task.Number-it.number])
		if err == nil {
			err = emit(filled)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// mayRecheck reports whether a failed check can be put to the model.
func (b *Batch) mayRecheck() bool { return len(b.checks) > 0 && b.Job.Retries > 0 }

// filledChunk is fill, without drawing the pages again of a chunk whose task is stored.
func (b *Batch) filledChunk(task job.Task, content *input.Content, piece input.Piece) (filled job.Task, err error) {
	if !b.mayRecheck() {
		return b.fill(task, content, piece), nil
	}
	err = b.chunks.tasks.GetValue(task.Key, &filled)
	return filled, err
}

// await has an assembly wait for so many chunks.
func (c *chunking) await(a *assembly, chunks int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.byID[a.id] = a
	a.open = chunks
	a.settling = false
	if a.open == 0 {
		c.ready = append(c.ready, a)
	}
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

// recordPart takes the row of a chunk, or of the task that settles conflicts. It returns the row that ends the assembly, once there is one.
func (c *chunking) recordPart(a *assembly, row results.Row) (last *results.Row, err error) {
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
		return &row, nil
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
		return a.failed, nil
	}
	c.ready = append(c.ready, a)
	return nil, nil
}

// endAssembly makes the item's row of its last one, with what all have spent, unless the chunks are to be asked again.
func (b *Batch) endAssembly(a *assembly, last results.Row, count func(results.Row)) error {
	if last.Error == nil && a.held == nil && b.mayRecheck() {
		if faults := check.ForModel(b.checks.Run(last.Output)); faults != "" {
			a.held = &last
			return b.recheckChunks(a, faults)
		}
	}
	if last.Error != nil && a.held != nil {
		last = *a.held
	}
	b.chunks.mu.Lock()
	delete(b.chunks.byID, a.id)
	b.chunks.mu.Unlock()
	last.ID = a.id
	last.Key = a.key
	last.Attempts = a.spent.Attempts
	last.Usage = a.spent.Usage
	last.CostUSD = a.spent.CostUSD
	last.Model = a.spent.Model
	return b.recordItem(last, count)
}

// recheckChunks tells each chunk of the checks that the joined answer has failed. Only a chunk has the text that can mend them.
func (b *Batch) recheckChunks(a *assembly, faults string) error {
	c := &b.chunks
	var tasks []job.Task
	for n, key := range a.chunkKeys {
		var task job.Task
		earlier, _, err := c.answers.Row(storedID(a.key, key))
		if err := errors.Join(err, c.tasks.GetValue(key, &task)); err != nil {
			return err
		}
		feedback := runner.ChunkFeedback(earlier.Output, faults)
		task.Prompt += feedback
		task.Identity += fmt.Sprintf(" after %x", sha256.Sum256([]byte(feedback)))
		task.Key = b.key(task.Identity)
		a.chunkKeys[n] = task.Key
		if a.redo || !c.answers.Done(storedID(a.key, task.Key), task.Key) {
			tasks = append(tasks, task)
		}
	}
	c.await(a, len(tasks))
	b.followUps.add(tasks...)
	return nil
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

// joinReady joins the answers of each item whose chunks have all been answered. It records the
// item's row, and passes it to count, or else adds the tasks that it still needs to the follow-ups.
func (b *Batch) joinReady(count func(results.Row)) error {
	c := &b.chunks
	for a := c.nextReady(); a != nil; a = c.nextReady() {
		parts, err := b.answeredChunks(a)
		if err != nil {
			return err
		}
		task, row := b.join(a, parts)
		if task != nil {
			a.settling = true
			b.followUps.add(*task)
			continue
		}
		c.mu.Lock()
		// A joined answer that is invalid would be so again, so the next run asks for the chunks anew.
		c.unjoinable[a.key] = row.Error != nil
		c.mu.Unlock()
		if err := b.endAssembly(a, row, count); err != nil {
			return err
		}
	}
	return nil
}

// nextReady returns nil if no item is ready.
func (c *chunking) nextReady() *assembly {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.ready) == 0 {
		return nil
	}
	a := c.ready[0]
	c.ready = c.ready[1:]
	return a
}

func (b *Batch) answeredChunks(a *assembly) (parts []chunk.Part, err error) {
	var chunks []chunk.Chunk
	if err := b.chunks.texts.GetValue(a.id, &chunks); err != nil {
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
