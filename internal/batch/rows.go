package batch

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"os"

	"github.com/agentrun/agentrun/internal/batch/input"
	"github.com/agentrun/agentrun/internal/batch/job"
	"github.com/agentrun/agentrun/internal/batch/results"
	"github.com/agentrun/agentrun/internal/diag"
)

var errInputChanged = errors.New("the input changed during the run")

// Pending reads the input again, and yields the tasks that are to be asked, in input
// order. Record may be called meanwhile. A record that is not what Open found is an
// error; a file that is not is passed over, and Finish tells of it.
func (b *Batch) Pending() iter.Seq2[job.Task, error] {
	return func(yield func(job.Task, error) bool) {
		end := len(b.items)
		for end > 0 && !b.items[end-1].ask {
			end--
		}
		number := -1
		for read, err := range b.source.Items() {
			number++
			if number == end {
				return
			}
			if err != nil {
				yield(job.Task{}, fmt.Errorf("%w: %w", errInputChanged, err))
				return
			}
			it := b.items[number]
			if !it.ask {
				continue
			}
			task := b.task(read)
			task.Number, task.Redo = number, it.redo
			switch {
			case task.ID == it.id && task.Key == it.key:
				if !yield(task, nil) {
					return
				}
			case b.source.Name() == "":
				b.changed.add(it.id)
			default:
				yield(job.Task{}, fmt.Errorf("%w: %s is not the record that was there", errInputChanged, read.Where))
				return
			}
		}
		if number+1 < end {
			yield(job.Task{}, fmt.Errorf("%w: %s has %d records, and had %d", errInputChanged, b.source.Name(), number+1, len(b.items)))
		}
	}
}

// FailedBefore reports whether the output has a failed row for the task.
func (b *Batch) FailedBefore(task job.Task) bool { return b.file.Failed(task.ID, task.Key) }

// Record returns once the row of a task, and those of the items identical to it, are
// on disk. It passes each to count. It is safe for concurrent use.
func (b *Batch) Record(row results.Row, count func(results.Row)) error {
	return b.record(row, b.file.Append, count)
}

func (b *Batch) record(row results.Row, write func(results.Row) error, count func(results.Row)) (err error) {
	row.Model = cmp.Or(row.Model, b.Job.Model)
	rows := []results.Row{row}
	for _, id := range b.twins[row.ID] {
		rows = append(rows, row.Twin(id))
	}
	for i, row := range rows {
		row.Input, err = b.copies.get(row.ID)
		if err != nil {
			return err
		}
		// The wait for the last row to reach the disk serves them all.
		put := b.file.Post
		if i == len(rows)-1 {
			put = write
		}
		if err := put(row); err != nil {
			return err
		}
		count(row)
	}
	return nil
}

// Finish leaves one row an item, in input order, and writes the tables. It is for
// the end of every run, whole or not. It returns why the output is not to be
// relied on, or nil.
func (b *Batch) Finish() *diag.Problem {
	if err := b.writeOut(); err != nil {
		return &diag.Problem{Message: err.Error(), Fix: "every row is safe; check the folder and the room on its disk"}
	}
	const fix = "each row so far belongs to the input as it was; the same command does what is new"
	switch change := b.source.Change(); {
	case b.changed.count > 0:
		return &diag.Problem{Message: fmt.Sprintf("%v: %s is not what it was", errInputChanged, b.changed), Fix: fix}
	case change == input.Rewritten:
		return &diag.Problem{Message: fmt.Sprintf("%v: %s was cut, rewritten or removed", errInputChanged, b.source.Name()), Fix: fix}
	case change == input.Grown:
		b.Warnings = append(b.Warnings, b.source.Name()+" grew during the run; the same command does the new records")
	}
	return nil
}

func (b *Batch) writeOut() error {
	finish := b.file.Finish
	if b.Out == Stdout {
		finish = func() error { return b.file.Print(os.Stdout, true) }
	}
	if err := finish(); err != nil {
		return err
	}
	if b.file.Displaced > 0 {
		b.Notes = append(b.Notes, fmt.Sprintf("%d earlier answers are kept in %s, and will be reused if their items come back", b.file.Displaced, results.KeptPath(b.Out)))
	}
	if outdated := b.file.Outdated(); outdated > 0 {
		b.Warnings = append(b.Warnings, fmt.Sprintf("%d rows of %s are still from an earlier prompt or text, until a run does their items", outdated, b.Out))
	}
	if b.CSV == "" && b.XLSX == "" {
		return nil
	}
	table, err := b.file.Table(b.Explode)
	if err != nil {
		return err
	}
	if b.CSV != "" {
		err = table.WriteCSV(b.CSV)
	}
	if err == nil && b.XLSX != "" {
		err = table.WriteXLSX(b.XLSX)
	}
	b.Warnings = append(b.Warnings, table.Warnings...)
	return err
}
