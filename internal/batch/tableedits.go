package batch

import (
	"encoding/json"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/agentrun/agentrun/internal/batch/compare"
	"github.com/agentrun/agentrun/internal/batch/evidence"
	"github.com/agentrun/agentrun/internal/batch/jsontree"
	"github.com/agentrun/agentrun/internal/batch/known"
	"github.com/agentrun/agentrun/internal/batch/results"
)

// This file tells what a person has changed in a copy of the table, which may be older than the rows.

// earlierOutputs returns the EarlierOutputs of a row that is about to replace its item's. A table
// without versions shows the first answer, so that is always among them, beside the latest few.
func (b *Batch) earlierOutputs(row results.Row) ([]json.RawMessage, error) {
	const most = 4
	was, _, err := b.file.Row(row.ID)
	if was.Document != "" && was.Document != row.Document {
		return nil, err
	}
	outputs := was.EarlierOutputs
	if modelAnswer(was) != nil && was.Version() != row.Version() {
		outputs = append(outputs, was.Uncorrected().Output)
	}
	if len(outputs) > most {
		outputs = slices.Delete(outputs, 1, 2)
	}
	return outputs, err
}

// sourcesOfLine returns the rows from which a line of a table may have been made. kept has the item's
// answers to other prompts. There are none if the line names a version that is no longer stored.
func (b *Batch) sourcesOfLine(entry *known.Entry, row results.Row, kept []results.Row) []results.Row {
	if !b.given.IsCopy {
		return []results.Row{row}
	}
	if entry.Failed && row.Uncorrected().Error == nil {
		return []results.Row{{Document: row.Document}} // it had no answer then
	}
	var sources []results.Row
	for _, stored := range append([]results.Row{row}, kept...) {
		sources = append(sources, stored, stored.Uncorrected())
		for _, output := range stored.EarlierOutputs {
			sources = append(sources, results.Row{Output: output, Document: stored.Document})
		}
	}
	if entry.Version == "" {
		return sources
	}
	return slices.DeleteFunc(sources, func(source results.Row) bool { return source.Version() != entry.Version })
}

// tableLine is what a line of a table says of a row.
type tableLine struct {
	seen   results.Row     // the row that the person most likely saw
	edited *jsontree.Value // the values that they have changed
	// isUnclear says that it differs from the present answer in a value that is not among those.
	isUnclear bool
}

// compareLine takes for edited the cells that none of the line's sources has. With no sources, it cannot tell of any.
// A line that is marked as checked stands for all its cells, wherever they are from.
func compareLine(entry *known.Entry, sources []results.Row, present results.Row) tableLine {
	cells := entry.Values
	line := tableLine{seen: present, edited: &jsontree.Value{Kind: jsontree.Object}}
	fewest := -1
	matched := map[string]bool{} // the names of the cells that a source has
	for _, source := range sources {
		differing := differingCells(cells, source)
		for name := range compare.Fields(cells).Members() {
			matched[name] = matched[name] || !differing.Has(name)
		}
		if fewest < 0 || len(differing.Keys) < fewest {
			fewest = len(differing.Keys)
			line.seen = source
		}
	}
	for name, cell := range differingCells(cells, line.seen).Members() {
		isNew := len(sources) > 0 && !matched[name]
		if isNew || entry.Checked {
			line.edited.Add(name, cell)
		}
	}
	line.isUnclear = slices.ContainsFunc(differingCells(cells, present).Keys, func(name string) bool { return !line.edited.Has(name) })
	if !cells.Is(jsontree.Object) {
		line.edited = line.edited.Get(compare.WholeAnswer)
	}
	return line
}

// differingCells returns an object of the cells that are not as a row's answer has them.
func differingCells(cells *jsontree.Value, row results.Row) *jsontree.Value {
	differing := &jsontree.Value{Kind: jsontree.Object}
	answer := compare.Fields(treeOf(row.Output))
	for name, cell := range compare.Fields(cells).Members() {
		if !isUnedited(cell, answer.Get(name)) {
			differing.Add(name, completed(cell, answer.Get(name)))
		}
	}
	return differing
}

// isUnedited allows for what a table and a spreadsheet do to a value.
func isUnedited(cell, value *jsontree.Value) bool {
	switch {
	case compare.IsBlank(cell) && compare.IsBlank(value), isShortened(cell, value):
		return true
	case !value.Is(jsontree.String):
		return compare.Agrees(cell, value)
	}
	text := results.CellAsWritten(results.SpellControls(value.Text))
	isSameDate := slices.Contains(slices.Collect(maps.Values(evidence.DatesOf(cell.AsString()))), text)
	return isSameDate || compare.Same(jsontree.NewString(cell.AsString()), jsontree.NewString(text))
}

var scientific = regexp.MustCompile(`^-?\d(?:[.,](\d+))?E\+\d+$`)

// isShortened reports whether a cell is what a spreadsheet makes of a value that looks like
// a number: 007 and 7.0 become 7, and 1234567890123456 becomes 1.23457E+15.
func isShortened(cell, value *jsontree.Value) bool {
	if cell.IsNull() || value.IsNull() {
		return false
	}
	number, err := strconv.ParseFloat(value.Text, 64)
	if err != nil {
		return false
	}
	if match := scientific.FindStringSubmatch(cell.Text); match != nil {
		return strings.Replace(cell.Text, ",", ".", 1) == strconv.FormatFloat(number, 'E', len(match[1]), 64)
	}
	const digitsKept = 15
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(number, 'e', digitsKept-1, 64), 64)
	return cell.Text == strconv.FormatFloat(rounded, 'f', -1, 64)
}

// completed gives an object the fields of a value for which the table has no column.
func completed(cell, value *jsontree.Value) *jsontree.Value {
	if !cell.Is(jsontree.Object) || !value.Is(jsontree.Object) {
		return cell
	}
	whole := &jsontree.Value{Kind: jsontree.Object, Keys: slices.Clone(value.Keys), Items: slices.Clone(value.Items)}
	for name, inner := range cell.Members() {
		if !inner.IsNull() || value.Has(name) {
			whole.Set(name, completed(inner, value.Get(name)))
		}
	}
	return whole
}
