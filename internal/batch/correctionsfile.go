package batch

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/agentrun/agentrun/internal/batch/accuracy"
	"github.com/agentrun/agentrun/internal/batch/check"
	"github.com/agentrun/agentrun/internal/batch/compare"
	"github.com/agentrun/agentrun/internal/batch/evidence"
	"github.com/agentrun/agentrun/internal/batch/jsontree"
	"github.com/agentrun/agentrun/internal/batch/known"
	"github.com/agentrun/agentrun/internal/batch/results"
)

// correctionsFile is that of --corrections.
type correctionsFile struct {
	*known.File
	byID map[string]*known.Entry
}

func (b *Batch) readCorrections() (err error) {
	if b.Corrections != "" {
		b.given.File, b.given.byID, err = b.readKnown("--corrections", b.Corrections)
	}
	return err
}

// takeCorrections adds what is new in the file to what the rows have. It refuses values that make an answer invalid.
func (b *Batch) takeCorrections() error {
	if b.given.File == nil {
		return nil
	}
	kept, err := b.earlierRows()
	if err != nil {
		return err
	}
	taken := 0
	var unclear []string
	for _, it := range b.items {
		entry := b.given.byID[it.id]
		word := b.words[it.id]
		if entry == nil || entry.Digest == word.lastEntry {
			continue
		}
		row, hasRow, err := b.file.Row(it.id)
		if err != nil {
			return err
		}
		seen := row
		values := entry.Values
		if b.given.IsTable && hasRow {
			rows := []results.Row{row}
			if b.given.IsCopy {
				rows = slices.Concat(rows, []results.Row{row.Uncorrected()}, kept[it.id])
			}
			seen, values = edits(entry.Values, rows)
		}
		word.lastEntry = entry.Digest
		isUntouched := !hasValues(values) && !entry.Checked
		switch {
		case b.given.IsCopy && !hasRow && !entry.Checked, isUntouched && !bytes.Equal(seen.Output, row.Output):
			unclear = append(unclear, it.id)
		case isUntouched && entry.Document != "":
			word.correction = nil // the person has taken it back on the page
		case isUntouched:
		default:
			c := b.correctionOf(entry, values, seen, word.correction, it)
			if c == nil {
				break
			}
			_, err := b.withValues(row.Uncorrected().Shown(), treeOf(c.Values))
			if err != nil && row.Key == it.key && c.Document == it.document {
				return fmt.Errorf("--corrections: %s: the answer for %s would not fit the schema: %s", entry.Where, it.id, strings.ReplaceAll(err.Error(), "\n", "; "))
			}
			word.correction = c
			word.isNew = true
			taken++
		}
		b.words[it.id] = word
	}
	b.Notes = append(b.Notes, fmt.Sprintf("%s has new corrections or marks for %d items", b.Corrections, taken))
	if len(unclear) > 0 {
		b.Warnings = append(b.Warnings, fmt.Sprintf(`%s: taken for unedited lines of an earlier table: %s; to keep such a line, write "checked" as its status`,
			b.Corrections, accuracy.Some(unclear)))
	}
	return nil
}

// earlierRows returns the answers to earlier prompts from which a copy of the table may have been
// made. There are none if more of its lines have the present answer than an earlier one that differs.
func (b *Batch) earlierRows() (map[string][]results.Row, error) {
	if !b.given.IsCopy {
		return nil, nil
	}
	kept, err := b.file.KeptRows(func(id string) bool { return b.given.byID[id] != nil })
	if err != nil {
		return nil, err
	}
	lead := 0
	for id, earlier := range kept {
		row, _, err := b.file.Row(id)
		if err != nil {
			return nil, err
		}
		if _, edited := edits(b.given.byID[id].Values, []results.Row{row}); !hasValues(edited) {
			lead++
		}
		if _, edited := edits(b.given.byID[id].Values, earlier); !hasValues(edited) {
			lead--
		}
	}
	if lead > 0 {
		return nil, nil
	}
	return kept, nil
}

// correctionOf joins an entry's values to the item's earlier correction, which may be nil. seen is the row
// that the person saw. It returns nil if the entry adds nothing.
func (b *Batch) correctionOf(entry *known.Entry, values *jsontree.Value, seen results.Row, earlier *results.Correction, it item) *results.Correction {
	c := &results.Correction{Checked: entry.Checked, Document: cmp.Or(entry.Document, seen.Document, it.document)}
	hasCurrent := earlier != nil && earlier.Document == it.document
	if hasCurrent && c.Document != it.document {
		return nil
	}
	var all *jsontree.Value
	// The review page saves all that has been said of a row, so its entries replace.
	if hasCurrent && entry.Document == "" {
		all = treeOf(earlier.Values)
		c.Checked = c.Checked || earlier.Checked
		c.Accepted = earlier.Accepted
	}
	if shown := seen.Shown(); entry.Checked && shown != nil {
		c.Accepted = check.Reasons(b.checks.Run(shown))
		if entry.Document == "" {
			all = treeOf(shown)
		}
	}
	if all.Is(jsontree.Object) {
		for name, value := range values.Members() {
			all.Set(name, value)
		}
	} else if hasValues(values) {
		all = values
	}
	if all == nil {
		return nil
	}
	c.Values = results.PrintableJSON(all.JSON())
	return c
}

// edits returns the values of a table's line that a person has changed. A table does not
// say from which answer it was made, so that is taken to be the nearest of the item's rows.
func edits(line *jsontree.Value, rows []results.Row) (from results.Row, edited *jsontree.Value) {
	for _, row := range rows {
		changed := &jsontree.Value{Kind: jsontree.Object}
		answer := compare.Fields(treeOf(row.Output))
		for name, cell := range compare.Fields(line).Members() {
			if !isUnedited(cell, answer.Get(name)) {
				changed.Add(name, completed(cell, answer.Get(name)))
			}
		}
		if edited == nil || len(changed.Keys) < len(edited.Keys) {
			from = row
			edited = changed
		}
	}
	if !line.Is(jsontree.Object) {
		return from, edited.Get(compare.WholeAnswer)
	}
	return from, edited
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
