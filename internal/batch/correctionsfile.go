package batch

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/agentrun/agentrun/internal/batch/accuracy"
	"github.com/agentrun/agentrun/internal/batch/check"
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
	kept, err := b.file.KeptRows(func(id string) bool { return b.given.IsCopy && b.given.byID[id] != nil })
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
		word.lastEntry = entry.Digest
		line := tableLine{seen: row, edited: entry.Values}
		if b.given.IsTable && hasRow {
			line = compareLine(entry, b.sourcesOfLine(entry, row, kept[it.id]), row)
		}
		line.isUnclear = line.isUnclear || (b.given.IsCopy && !hasRow)
		if line.isUnclear && !entry.Checked {
			unclear = append(unclear, it.id)
		}
		isUntouched := !hasValues(line.edited) && !entry.Checked
		switch {
		case b.given.IsCopy && !hasRow && !entry.Checked:
		case isUntouched && entry.Document != "":
			word.correction = nil // the person has taken it back on the page
		case isUntouched:
		default:
			c := b.correctionOf(entry, line.edited, line.seen, word.correction, it)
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
		b.Warnings = append(b.Warnings, fmt.Sprintf(`%s: these lines have values of an earlier answer, which are not taken for corrections: %s; to keep all of such a line, write "checked" as its status`,
			b.Corrections, accuracy.Some(unclear)))
	}
	return nil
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
