package batch

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"sync"

	"github.com/agentrun/agentrun/internal/batch/driver"
	"github.com/agentrun/agentrun/internal/batch/input"
	"github.com/agentrun/agentrun/internal/batch/job"
	"github.com/agentrun/agentrun/internal/batch/results"
	"github.com/agentrun/agentrun/internal/diag"
)

// FailedBefore reports whether the output has a failed row for the task's item.
func (b *Batch) FailedBefore(task job.Task) bool {
	if a := b.chunks.assemblyOf(task.ID); a != nil {
		return b.file.Failed(a.id, a.key)
	}
	return b.file.Failed(task.ID, task.Key)
}

// Record writes the row of a task, and those of the items identical to it, as [results.File.Post] does: a slow disk must not
// hold up the agents. It passes each to count; for a chunk or a pack, that is a row with no status. It is safe for concurrent use.
func (b *Batch) Record(row results.Row, count func(results.Row)) error {
	if b.packs.byKey[row.Key] != nil {
		return b.recordPack(row, count)
	}
	count(spendingOf(row))
	a := b.chunks.assemblyOf(row.ID)
	if a == nil {
		return b.recordItem(row.Plus(b.packs.takeShare(row.ID)), count)
	}
	if row.Error == nil && b.agentPicksModel() {
		if err := b.models.admit(row.Model); err != nil {
			return err
		}
	}
	last, err := b.chunks.recordPart(a, row)
	if last == nil {
		return err
	}
	return b.endAssembly(a, *last, count)
}

// spendingOf returns a row that has no status, and what this one has spent.
func spendingOf(row results.Row) results.Row {
	spent := results.Row{}.Plus(row)
	if row.Error != nil {
		spent.Model = "" // which did not answer
	}
	return spent
}

// recordItem writes the rows of an item and of its twins. What they have spent has been counted with its requests, so count gets them without that.
func (b *Batch) recordItem(row results.Row, count func(results.Row)) (err error) {
	row.Model = cmp.Or(row.Model, b.Job.Model)
	row.Notes = b.remarks.take(row.ID)
	row = row.Judged()
	if err := b.checkModel(row); err != nil {
		return err
	}
	rows := []results.Row{row}
	for _, id := range b.twins[row.ID] {
		rows = append(rows, row.Twin(id))
	}
	for _, row := range rows {
		row.Document = b.itemOf(row.ID).document
		row.EarlierOutputs, err = b.earlierOutputs(row)
		if err != nil {
			return err
		}
		row = b.judge(row)
		row.Input, err = b.copies.Get(row.ID)
		if err != nil {
			return err
		}
		if err := b.file.Post(row); err != nil {
			return err
		}
		row.Usage = driver.Usage{}
		row.CostUSD = nil
		count(row)
	}
	return nil
}

// Finish leaves one row an item, in input order. It is for
// the end of every run, whole or not. It returns why the output is not to be
// relied on, or nil. count is as for Record.
func (b *Batch) Finish(count func(results.Row)) *diag.Problem {
	b.endPacks(count)
	if err := b.writeOut(); err != nil {
		return problemOfOutput(err)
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
	if err := b.tidyChunks(); err != nil {
		return err
	}
	b.Warnings = append(b.Warnings, b.remarks.warnings()...)
	if b.file.Displaced > 0 {
		b.Notes = append(b.Notes, fmt.Sprintf("%d earlier answers are kept in %s, and will be reused if their items come back", b.file.Displaced, results.KeptPath(b.Out)))
	}
	if outdated := b.file.Outdated(); outdated > 0 {
		b.Warnings = append(b.Warnings, fmt.Sprintf("%d rows of %s are still from an earlier prompt or text, until a run does their items", outdated, b.Out))
	}
	b.finished = true
	return nil
}

// Publish writes the tables and the page for review, if Finish has put the rows in order.
func (b *Batch) Publish() *diag.Problem {
	if !b.finished {
		return nil
	}
	if err := b.writeTables(); err != nil {
		return problemOfOutput(err)
	}
	return problemOfOutput(b.writeReview())
}

// problemOfOutput returns nil for no error.
func problemOfOutput(err error) *diag.Problem {
	if err == nil {
		return nil
	}
	return &diag.Problem{Message: err.Error(), Fix: "every row is safe; if a file could not be written, check its folder and the room on its disk"}
}

func (b *Batch) writeTables() error {
	if b.CSV == "" && b.XLSX == "" {
		return nil
	}
	table, err := b.file.Table(b.Explode)
	if err != nil {
		return err
	}
	if b.CSV != "" {
		err = table.WriteCSV(b.csv)
	}
	if err == nil && b.XLSX != "" {
		err = table.WriteXLSX(b.xlsx)
	}
	b.Warnings = append(b.Warnings, table.Warnings...)
	return err
}

// remarks holds what was left out of items, or guessed about them, from their reading until their rows are written.
type remarks struct {
	mu    sync.Mutex
	byID  map[string][]string
	items tally
}

func (r *remarks) add(id string, notes ...string) {
	if len(notes) == 0 {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	earlier := r.byID[id]
	if len(earlier) == 0 {
		r.items.add(id + ": " + notes[0])
	}
	for _, note := range notes {
		if !slices.Contains(earlier, note) {
			r.byID[id] = append(r.byID[id], note)
		}
	}
}

func (r *remarks) take(id string) []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	notes := r.byID[id]
	delete(r.byID, id)
	return notes
}

func (r *remarks) warnings() []string {
	switch r.items.count {
	case 0:
		return nil
	case 1:
		return []string{r.items.first}
	}
	return []string{fmt.Sprintf(`%s; %d more items have such "reasons" in their rows`, r.items.first, r.items.count-1)}
}
