package batch

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/agentrun/agentrun/internal/batch/chunk"
	"github.com/agentrun/agentrun/internal/batch/input"
	"github.com/agentrun/agentrun/internal/batch/job"
	"github.com/agentrun/agentrun/internal/batch/results"
	"github.com/agentrun/agentrun/internal/batch/schema"
)

// An item that --chunk cuts goes through these steps:
//
//  1. Each chunk that has no stored answer is a task. Its answer is stored beside the output.
//  2. When every chunk has ended, the item is ready, and FollowUps joins the answers.
//  3. If they conflict, one more task settles that, and its row is the item's.

// chunking is the state of those items.
type chunking struct {
	answers *results.File  // nil without --chunk
	texts   input.Spool    // the chunks of each item, by its id
	schema  *schema.Schema // the user's, for the joined answers; nil for plain text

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
		task.Key = b.key(task.Identity)
		a.chunkKeys = append(a.chunkKeys, task.Key)
		chunks = append(chunks, piece.Chunk)
		if it.redo || !c.answers.Done(storedID(it.key, task.Key), task.Key) {
			tasks = append(tasks, task)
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
		if it.pieces > 1 && b.file.Done(it.id, it.key) {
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
