package batch

import (
	"encoding/json"
	"fmt"
	"reflect"
	"slices"

	"github.com/agentrun/agentrun/internal/batch/check"
	"github.com/agentrun/agentrun/internal/batch/compare"
	"github.com/agentrun/agentrun/internal/batch/driver"
	"github.com/agentrun/agentrun/internal/batch/jsontree"
	"github.com/agentrun/agentrun/internal/batch/results"
)

// A correction belongs to an item, and not to an answer. Resume gathers those of the rows,
// and adds those of --corrections. Each row that an item gets from then on has its correction applied.

// personsWord is what a person has said of an item.
type personsWord struct {
	correction *results.Correction // may be nil
	lastEntry  string              // as in [results.Row]
	isNew      bool                // it has come with this run
}

// gatherCorrections takes them from the rows. One follows its document to another id.
func (b *Batch) gatherCorrections() error {
	b.words = map[string]personsWord{}
	displaced := map[string]string{} // ids, by the document that they no longer have
	for row, err := range b.file.Rows() {
		if err != nil {
			return err
		}
		if row.Correction == nil && row.LastEntry == "" {
			continue
		}
		b.words[row.ID] = personsWord{correction: row.Correction, lastEntry: row.LastEntry}
		it := b.itemOf(row.ID)
		if row.Correction != nil && (it == nil || it.document != row.Correction.Document) {
			displaced[row.Correction.Document] = row.ID
		}
	}
	moved := map[string]personsWord{}
	var vacated []string
	for _, it := range b.items {
		from, found := displaced[it.document]
		own := b.words[it.id].correction
		if found && (own == nil || own.Document != it.document) {
			moved[it.id] = b.words[from]
			vacated = append(vacated, from)
		}
	}
	for _, id := range vacated {
		b.words[id] = personsWord{lastEntry: b.words[id].lastEntry}
	}
	for id, word := range moved {
		b.words[id] = word
	}
	return nil
}

// storeCorrections puts them in the rows that the items have now, also in those that have failed or are to be replaced.
func (b *Batch) storeCorrections() error {
	for _, it := range b.items {
		if _, found := b.words[it.id]; !found || b.DryRun {
			continue
		}
		was, found, err := b.file.Row(it.id)
		if err != nil {
			return err
		}
		if !found {
			continue
		}
		if row := b.judge(was); !reflect.DeepEqual(row, was) {
			if err := b.file.Post(row); err != nil {
				return err
			}
		}
	}
	return nil
}

// judge returns an item's row with its correction applied, and with the results of this run's checks.
func (b *Batch) judge(row results.Row) results.Row {
	// The fields of a record that the prompt does not use can change under a finished row.
	if it := b.itemOf(row.ID); row.Document != "" && row.Key == it.key {
		row.Document = it.document
	}
	row = b.corrected(row)
	row.FailedChecks = nil
	if row.Error == nil {
		row.FailedChecks = check.Reasons(b.checks.Run(row.Output))
	}
	return row.Judged()
}

func (b *Batch) corrected(was results.Row) results.Row {
	word, found := b.words[was.ID]
	if !found {
		word = personsWord{correction: was.Correction, lastEntry: was.LastEntry} // of a row that was among the kept ones
	}
	row := was.Uncorrected()
	row.LastEntry = word.lastEntry
	// The output takes no failure in place of an answer, so a row that a person has rescued keeps its values.
	wasRescued := was.Error == nil && row.Error != nil
	if word.correction == nil && wasRescued {
		word.correction = new(*was.Correction)
		word.correction.Checked = false
	}
	if word.correction == nil {
		return row
	}
	c := *word.correction
	c.Unused = ""
	c.Failure = nil
	row.Correction = &c
	it := b.itemOf(row.ID)
	output, err := b.withValues(row.Shown(), treeOf(c.Values))
	switch {
	case it.document != c.Document:
		c.Unused = "the document has changed since a person corrected or checked it, as " + compare.Brief(treeOf(c.Values))
	case err != nil:
		c.Unused = fmt.Sprintf("a person's values, %s, do not fit the schema: %v", compare.Brief(treeOf(c.Values)), err)
	case row.Error != nil && !wasRescued && !b.mayRescue(row, word):
		c.Unused = "the item has failed"
	}
	if c.Unused != "" && !wasRescued {
		return row
	}
	if c.Unused != "" {
		output = was.Output
	}
	row.ModelOutput = row.Shown()
	if row.ModelOutput == nil {
		row.ModelOutput = json.RawMessage("null")
	}
	row.Output = output
	c.Failure = row.Error
	row.Error = nil
	return row
}

// mayRescue reports whether a person's values are to stand in for a failed row. A passing fault is better tried again.
func (b *Batch) mayRescue(row results.Row, word personsWord) bool {
	isLasting := slices.Contains([]driver.Class{driver.Unsupported, driver.InvalidOutput, driver.Refused}, row.Error.Class)
	canBeSent := b.itemOf(row.ID).fault == nil
	lacksAnswer := canBeSent && !b.file.Done(row.ID, row.Key)
	return lacksAnswer && (isLasting || word.isNew)
}

// withValues returns an answer, which may be nil, with a person's values in it. The error is that of the schema.
func (b *Batch) withValues(answer json.RawMessage, values *jsontree.Value) (json.RawMessage, error) {
	if b.schema == nil {
		return results.PrintableJSON(values.JSON()), nil
	}
	tree := values
	if values.Is(jsontree.Object) {
		tree = treeOf(answer)
		if !tree.Is(jsontree.Object) {
			tree = &jsontree.Value{Kind: jsontree.Object}
		}
		for name, value := range values.Members() {
			isAbsentAlready := value.IsNull() && !tree.Has(name)
			if tree.Has(name) || (!isAbsentAlready && !b.schema.Lacks(name)) {
				tree.Set(name, value)
			}
		}
	}
	err := b.schema.Validate(tree.JSON())
	// To empty a field that cannot be null is to leave it out.
	for name, value := range values.Members() {
		if err == nil || !value.IsNull() || !tree.Has(name) {
			continue
		}
		fewer := treeOf(tree.JSON())
		fewer.Take(name)
		if fault := b.schema.Validate(fewer.JSON()); fault == nil || len(fault.Error()) < len(err.Error()) {
			tree = fewer
			err = fault
		}
	}
	return results.PrintableJSON(tree.JSON()), err
}
