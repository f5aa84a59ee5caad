package batch

import (
	"cmp"
	"encoding/json"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/agentrun/agentrun/internal/batch/accuracy"
	"github.com/agentrun/agentrun/internal/batch/jsontree"
	"github.com/agentrun/agentrun/internal/batch/known"
	"github.com/agentrun/agentrun/internal/batch/results"
)

// readKnown reads the file of --truth or --corrections, and returns its entries by the ids of their items.
func (b *Batch) readKnown(flag, path string) (*known.File, map[string]*known.Entry, error) {
	file, err := known.Read(path, known.Config{Schema: b.Job.Schema, Encoding: b.Input.Encoding,
		IDField: b.Input.IDField, Explode: b.Explode, Copied: b.Input.Copy})
	if err != nil {
		return nil, nil, fmt.Errorf("%s: %w", flag, err)
	}
	b.Warnings = append(b.Warnings, file.Warnings...)
	entries := map[string]*known.Entry{}
	var strangers []string
	idOf := b.idFinder()
	for _, entry := range file.Entries {
		id, found := idOf(entry.ID)
		switch {
		case !found:
			strangers = append(strangers, entry.ID)
		case entries[id] != nil:
			return nil, nil, fmt.Errorf("%s: %s: the item %q is also at %s; keep one of them", flag, entry.Where, id, entries[id].Where)
		default:
			entries[id] = entry
		}
	}
	if len(entries) == 0 {
		return nil, nil, fmt.Errorf("%s %s: no item has any of its ids, such as %q; write them as the rows do, such as %q", flag, path, strangers[0], b.items[0].id)
	}
	if len(strangers) > 0 {
		b.Warnings = append(b.Warnings, fmt.Sprintf("%s: left out, since no item has such an id: %s", path, accuracy.Some(strangers)))
	}
	return file, entries, nil
}

// idFinder returns the function that gives the id of the item that a person's file names.
// The file may spell a path otherwise, and a spreadsheet may have made 7 of 007.
func (b *Batch) idFinder() func(written string) (id string, found bool) {
	padded := map[string][]string{} // the ids with leading zeros, by their numbers
	for _, it := range b.items {
		if strings.HasPrefix(it.id, "0") && strings.Trim(it.id, "0123456789") == "" {
			number := cmp.Or(strings.TrimLeft(it.id, "0"), "0")
			padded[number] = append(padded[number], it.id)
		}
	}
	return func(written string) (string, bool) {
		for _, id := range []string{written, filepath.Clean(strings.ReplaceAll(written, `\`, "/"))} {
			if b.itemOf(id) != nil {
				return id, true
			}
		}
		if ids := padded[written]; len(ids) == 1 {
			return ids[0], true
		}
		return "", false
	}
}

// itemOf returns nil if no item has this id.
func (b *Batch) itemOf(id string) *item {
	index, found := b.indexes[id]
	if !found {
		return nil
	}
	return &b.items[index]
}

// knownAnswer is the truth about an item.
type knownAnswer struct {
	values  *jsontree.Value
	earlier accuracy.Verdict // on the row that the item had before this run
}

func (b *Batch) readTruth() error {
	if b.Truth == "" {
		return nil
	}
	file, entries, err := b.readKnown("--truth", b.Truth)
	if err != nil {
		return err
	}
	if file.IsCopy {
		b.Notes = append(b.Notes, b.Truth+" is a copy of a batch's table, and all its values count as known; delete the lines that nobody has checked")
	}
	b.truth = map[string]*knownAnswer{}
	var changed []string
	for i, it := range b.items {
		entry := entries[it.id]
		switch {
		case entry == nil, !hasValues(entry.Values):
		case entry.Document != "" && entry.Document != it.document:
			changed = append(changed, it.id)
		default:
			b.truth[it.id] = &knownAnswer{values: entry.Values}
			b.items[i].known = true
		}
	}
	if len(changed) > 0 {
		b.Warnings = append(b.Warnings, fmt.Sprintf("%s: not counted, since the document has changed: %s", b.Truth, accuracy.Some(changed)))
	} else if len(b.truth) == 0 {
		return fmt.Errorf("--truth %s has no value for any field of the answer; name its columns as the schema does. %s", b.Truth, strings.Join(file.Warnings, "; "))
	}
	return nil
}

func hasValues(values *jsontree.Value) bool {
	return values != nil && (!values.Is(jsontree.Object) || len(values.Keys) > 0)
}

// treeOf parses a part of a row. It returns nil for one that is absent.
func treeOf(raw json.RawMessage) *jsontree.Value {
	value, _ := jsontree.ParseStored(raw)
	return value
}

// modelAnswer returns a row's answer without a person's corrections, or nil if it has failed.
func modelAnswer(row results.Row) *jsontree.Value {
	row = row.Uncorrected()
	if row.Error != nil {
		return nil
	}
	return treeOf(row.Output)
}

// judgeEarlierRows remembers what was right before this run.
func (b *Batch) judgeEarlierRows() error {
	for id, truth := range b.truth {
		row, found, err := b.file.Row(id)
		if err != nil {
			return err
		}
		isSameDocument := row.Document == "" || row.Document == b.itemOf(id).document
		if found && isSameDocument {
			truth.earlier = accuracy.Judge(truth.values, modelAnswer(row))
		}
	}
	return nil
}

// Accuracy measures the model's answers against --truth. It is for the end of a run.
func (b *Batch) Accuracy() (*accuracy.Report, error) {
	report := accuracy.New()
	for _, it := range b.items {
		if !it.known || !b.Pick.Shard.Has(it.id) {
			continue
		}
		row, found, err := b.file.Row(it.id)
		if err != nil {
			return nil, err
		}
		if found && row.Key == it.key {
			report.Add(it.id, b.truth[it.id].values, modelAnswer(row), b.truth[it.id].earlier)
		} else {
			report.NotDone = append(report.NotDone, it.id)
		}
	}
	return report, nil
}
