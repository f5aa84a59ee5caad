package batch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"

	"github.com/agentrun/agentrun/internal/batch/document"
	"github.com/agentrun/agentrun/internal/batch/driver"
	"github.com/agentrun/agentrun/internal/batch/input"
	"github.com/agentrun/agentrun/internal/batch/job"
	"github.com/agentrun/agentrun/internal/batch/results"
)

var (
	errInputChanged = errors.New("the input changed during the run")
	errInterrupted  = errors.New("interrupted")
)

// Interrupt ends the reading of a document, and of all later ones. It is safe for concurrent use.
func (b *Batch) Interrupt() { b.stopReading(errInterrupted) }

// Pending reads the input again, and yields the tasks that are to be asked, in input order: one
// for an item, or for each of its chunks. Record may be called meanwhile. A record that is not
// what Open found is an error; a file that is not is passed over, and Finish tells of it.
func (b *Batch) Pending() iter.Seq2[job.Task, error] {
	return func(yield func(job.Task, error) bool) {
		for read, err := range b.reread(func(it item) bool { return it.ask }) {
			if err != nil {
				yield(job.Task{}, err)
				return
			}
			for task, err := range b.tasks(read) {
				if !yield(task, err) || err != nil {
					return
				}
			}
		}
	}
}

// reading is an item that has been read again, and is what it was.
type reading struct {
	input.Item
	index int
}

// reread yields the wanted items.
func (b *Batch) reread(wanted func(item) bool) iter.Seq2[reading, error] {
	return func(yield func(reading, error) bool) {
		end := len(b.items)
		for end > 0 && !wanted(b.items[end-1]) {
			end--
		}
		index := -1
		for read, err := range b.source.Items() {
			index++
			if index == end {
				return
			}
			if err != nil {
				yield(reading{}, fmt.Errorf("%w: %w", errInputChanged, err))
				return
			}
			switch it := b.items[index]; {
			case !wanted(it):
			case b.isUnchanged(read, it):
				if !yield(reading{read, index}, nil) {
					return
				}
			case b.source.Name() == "":
				b.changed.add(it.id)
			default:
				yield(reading{}, fmt.Errorf("%w: %s is not the record that was there", errInputChanged, read.Where))
				return
			}
		}
		if index+1 < end {
			yield(reading{}, fmt.Errorf("%w: %s has %d records, and had %d", errInputChanged, b.source.Name(), index+1, len(b.items)))
		}
	}
}

// isUnchanged reports whether an item that has been read again is what Open found.
func (b *Batch) isUnchanged(read input.Item, it item) bool {
	return read.ID == it.id && b.key(b.identity(read, it.pieces)) == it.key
}

// identity returns what an item's key is made from. --chunk is in it only
// if the item is cut, so that the flag leaves the short items' answers valid.
func (b *Batch) identity(read input.Item, pieces int32) string {
	if pieces > 1 {
		return fmt.Sprintf("%s in chunks of %d", read.Identity, b.Input.Chunk)
	}
	return read.Identity
}

// tasks yields those of one item that have no answer.
func (b *Batch) tasks(read reading) iter.Seq2[job.Task, error] {
	return func(yield func(job.Task, error) bool) {
		it := b.items[read.index]
		task := job.Task{ID: it.id, Key: it.key, Number: it.number, Redo: it.redo, Fault: b.faults[read.index]}
		if task.Fault != nil {
			yield(task, nil)
			return
		}
		content, pieces, err := b.cut(read.Item)
		switch {
		case err != nil:
			task.Fault = b.faultOf(err)
			yield(task, context.Cause(b.reading))
		case len(pieces) != int(it.pieces):
			b.changed.add(it.id)
		case len(pieces) == 1:
			b.remarks.add(it.id, content.Notes...)
			if read.Prompt == "" {
				task.Identity = read.Identity
			}
			yield(b.fill(task, content, pieces[0]))
		default:
			b.remarks.add(it.id, content.Notes...)
			b.chunkTasks(it, content, pieces)(yield)
		}
	}
}

func (b *Batch) cut(read input.Item) (*input.Content, []input.Piece, error) {
	content, err := b.source.Read(b.reading, read)
	if err != nil {
		return nil, nil, err
	}
	pieces, err := content.Pieces()
	return content, pieces, err
}

// fill gives a task its request, or its fault. The only error is an interrupt.
func (b *Batch) fill(task job.Task, content *input.Content, piece input.Piece) (job.Task, error) {
	var err error
	task.Prompt, task.Attachments, err = content.Request(b.reading, piece)
	if err != nil {
		task.Fault = b.faultOf(err)
		return task, context.Cause(b.reading)
	}
	if b.Job.Evidence {
		task.Sources = content.Sources(piece)
	}
	return task, nil
}

// faultOf returns the error for the row of an item that cannot be sent.
func (b *Batch) faultOf(err error) *results.Error {
	switch {
	case errors.Is(err, input.ErrTooLong) && b.Input.Chunk > 0:
		return &results.Error{Class: driver.TooLong, Message: err.Error() + ", or give a smaller --chunk"}
	case errors.Is(err, input.ErrTooLong):
		return &results.Error{Class: driver.TooLong, Message: err.Error() + " with --chunk SIZE"}
	case errors.Is(err, document.ErrTooLarge):
		return &results.Error{Class: driver.TooLong, Message: err.Error()}
	}
	return &results.Error{Class: driver.BadInput, Message: err.Error()}
}

// rehearse makes the requests of the picked documents, which a run does only when their turn comes, to find their faults.
func (b *Batch) rehearse() error {
	if !b.source.HasDocuments() {
		return nil
	}
	for read, err := range b.reread(func(it item) bool { return it.picked }) {
		if err != nil {
			return err
		}
		if read.Prompt != "" || b.faults[read.index] != nil {
			continue
		}
		content, pieces, err := b.cut(read.Item)
		for _, piece := range pieces {
			_, _, errPiece := content.Request(b.reading, piece)
			err = cmp.Or(err, errPiece)
		}
		if err != nil {
			b.faults[read.index] = b.faultOf(err)
		} else {
			b.remarks.add(read.ID, content.Notes...)
		}
	}
	b.Warnings = append(b.Warnings, b.remarks.warnings()...)
	return nil
}
