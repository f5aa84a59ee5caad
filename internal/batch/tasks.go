package batch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"sync"
	"time"

	"github.com/agentrun/agentrun/internal/batch/document"
	"github.com/agentrun/agentrun/internal/batch/driver"
	"github.com/agentrun/agentrun/internal/batch/input"
	"github.com/agentrun/agentrun/internal/batch/job"
	"github.com/agentrun/agentrun/internal/batch/results"
)

var (
	errInputChanged = errors.New("the input changed during the run")
	errEnough       = errors.New("no more tasks are wanted")
)

// Interrupt ends the reading of a document, and of all later ones. It is safe for concurrent use.
func (b *Batch) Interrupt() { b.stopReading(errors.New("interrupted")) }

// Pending reads the input again, and yields the tasks that are to be asked, in input order: one for an item, for
// each of its chunks, or for its pack. It leaves an item whose converter is slow to [Batch.Late]. Record may be called meanwhile.
// A record that is not what Open found is an error; a file that is not is passed over, and Finish tells of it.
func (b *Batch) Pending() iter.Seq2[job.Task, error] {
	return b.pendingTasks(b.reading)
}

func (b *Batch) pendingTasks(ctx context.Context) iter.Seq2[job.Task, error] {
	return b.packed(b.tasksOf(ctx, func(it item) bool { return it.ask }))
}

// FollowUps returns the tasks that have arisen from the rows so far, in input order: those of the items that their packs
// have left, and those about the answers of chunks. It records the row of each item whose chunks need none, and passes it to count.
func (b *Batch) FollowUps(count func(results.Row)) ([]job.Task, error) {
	if err := b.joinReady(count); err != nil {
		return nil, err
	}
	tasks := b.followUps.take()
	slices.SortFunc(tasks, func(x, y job.Task) int { return x.Number - y.Number })
	return tasks, nil
}

// taskList is safe for concurrent use.
type taskList struct {
	mu    sync.Mutex
	tasks []job.Task
}

func (l *taskList) add(tasks ...job.Task) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.tasks = append(l.tasks, tasks...)
}

func (l *taskList) take() []job.Task {
	l.mu.Lock()
	defer l.mu.Unlock()
	tasks := l.tasks
	l.tasks = nil
	return tasks
}

// HasLate reports whether any item waits for a converter.
func (b *Batch) HasLate() bool { return len(b.late) > 0 }

// Late waits for a converter to end, and is then Pending for the items that waited.
func (b *Batch) Late() iter.Seq2[job.Task, error] { return b.lateTasks(b.reading) }

func (b *Batch) lateTasks(ctx context.Context) iter.Seq2[job.Task, error] {
	b.source.AwaitConverter(ctx)
	waited := b.late
	b.late = map[string]bool{}
	return b.tasksOf(ctx, func(it item) bool { return waited[it.id] })
}

// allTasks yields the pending tasks, and then the late ones. It ends with an error if ctx ends first.
func (b *Batch) allTasks(ctx context.Context) iter.Seq2[job.Task, error] {
	return func(yield func(job.Task, error) bool) {
		tasks := b.pendingTasks(ctx)
		for {
			for task, err := range tasks {
				if goOn := yield(task, err); !goOn || err != nil {
					return
				}
			}
			if !b.HasLate() {
				return
			}
			tasks = b.lateTasks(ctx)
		}
	}
}

func (b *Batch) tasksOf(ctx context.Context, wanted func(item) bool) iter.Seq2[job.Task, error] {
	return func(yield func(job.Task, error) bool) {
		emit := func(task job.Task) error {
			// After an interrupt, that may be the task's only fault.
			if err := context.Cause(ctx); err != nil {
				return err
			}
			if !yield(task, nil) {
				return errEnough
			}
			return nil
		}
		err := b.reread(wanted, func(read input.Item, it *item) error { return b.emitTasks(ctx, read, *it, emit) })
		if err != nil && err != errEnough {
			yield(job.Task{}, err)
		}
	}
}

// reread visits each wanted item that is still what Open found. It stops at the first error.
func (b *Batch) reread(wanted func(item) bool, visit func(input.Item, *item) error) error {
	end := len(b.items)
	for end > 0 && !wanted(b.items[end-1]) {
		end--
	}
	count := 0
	for read, err := range b.source.Items() {
		if count == end {
			return nil
		}
		it := &b.items[count]
		count++
		switch {
		case err != nil:
			return fmt.Errorf("%w: %w", errInputChanged, err)
		case !wanted(*it):
		case b.isUnchanged(read, *it):
			if err := visit(read, it); err != nil {
				return err
			}
		case b.source.Name() == "":
			b.changed.add(it.id)
		default:
			return fmt.Errorf("%w: %s is not the record that was there", errInputChanged, read.Where)
		}
	}
	if count < end {
		return fmt.Errorf("%w: %s has %d records, and had %d", errInputChanged, b.source.Name(), count, len(b.items))
	}
	return nil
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

// patience is how long the next items wait for a converter. On a fleet that is longer, since a late item needs the submitter to stay.
func (b *Batch) patience() input.Patience {
	if b.Remote {
		return input.Patience(10 * time.Second)
	}
	return input.Patience(250 * time.Millisecond)
}

// emitTasks passes to emit the tasks of one item that have no answer.
func (b *Batch) emitTasks(ctx context.Context, read input.Item, it item, emit func(job.Task) error) error {
	task := job.Task{ID: it.id, Key: it.key, Number: it.number, Redo: it.redo, Fault: it.fault}
	if task.Fault != nil {
		return emit(task)
	}
	content, pieces, err := b.cut(ctx, read, b.patience())
	if errors.Is(err, input.ErrSlow) {
		b.late[it.id] = true
		return nil
	} else if err != nil {
		task.Fault = b.faultOf(err)
		return emit(task)
	}
	if len(pieces) != int(it.pieces) && !it.uncounted {
		b.changed.add(it.id)
		return nil
	}
	b.remarks.add(it.id, content.Notes...)
	if len(pieces) > 1 {
		it.pieces = int32(len(pieces))
		return b.emitChunks(it, content, pieces, emit)
	}
	if read.Prompt == "" {
		task.Identity = read.Identity
	}
	task.Notes = content.Notes
	return emit(b.fill(task, content, pieces[0]))
}

func (b *Batch) cut(ctx context.Context, read input.Item, patience input.Patience) (*input.Content, []input.Piece, error) {
	content, err := b.source.Read(ctx, read, patience)
	if err != nil {
		return nil, nil, err
	}
	pieces, err := content.Pieces()
	return content, pieces, err
}

// fill gives a task its request, or its fault.
func (b *Batch) fill(task job.Task, content *input.Content, piece input.Piece) job.Task {
	request, err := content.Request(b.reading, piece)
	task.Prompt = request.Prompt
	task.Attachments = request.Attached
	task.Fault = b.faultOf(err)
	if b.Job.Evidence {
		task.Sources = content.Sources(piece)
		task.Pictures = request.Pictures
	}
	return task
}

// faultOf returns the error for the row of an item that cannot be sent, or nil for no error.
func (b *Batch) faultOf(err error) *results.Error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, input.ErrTooLong) && b.Input.Chunk > 0:
		return &results.Error{Class: driver.TooLong, Message: err.Error() + ", or give a smaller --chunk"}
	case errors.Is(err, input.ErrTooLong):
		return &results.Error{Class: driver.TooLong, Message: err.Error() + " with --chunk SIZE"}
	case errors.Is(err, document.ErrTooLarge):
		return &results.Error{Class: driver.TooLong, Message: err.Error()}
	}
	return &results.Error{Class: driver.BadInput, Message: err.Error()}
}

// findFaults makes the requests of the picked documents, which a run does only when their turn comes.
func (b *Batch) findFaults() error {
	if !b.source.HasDocuments() {
		return nil
	}
	err := b.reread(func(it item) bool { return it.picked }, func(read input.Item, it *item) error {
		if read.Prompt != "" || it.fault != nil {
			return nil
		}
		content, pieces, err := b.cut(b.reading, read, input.Forever)
		it.fault = b.faultOf(err)
		for _, piece := range pieces {
			it.fault = cmp.Or(it.fault, b.fill(job.Task{}, content, piece).Fault)
		}
		if it.fault == nil {
			b.remarks.add(it.id, content.Notes...)
		}
		return nil
	})
	b.Warnings = append(b.Warnings, b.remarks.warnings()...)
	return err
}
