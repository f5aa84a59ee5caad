// Package known reads what a person knows about the items: the files of --truth and --corrections.
package known

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/agentrun/agentrun/internal/batch/compare"
	"github.com/agentrun/agentrun/internal/batch/evidence"
	"github.com/agentrun/agentrun/internal/batch/input"
	"github.com/agentrun/agentrun/internal/batch/jsontree"
	"github.com/agentrun/agentrun/internal/batch/results"
)

// Config says how to read a file.
type Config struct {
	Schema   []byte // empty for answers in plain text
	Encoding input.Encoding
	IDField  string   // another name for the column "id"
	Explode  string   // as the batch has it
	Copied   []string // the columns that a batch's table has from the input
}

// File is one of truth or corrections.
type File struct {
	Entries []*Entry
	IsTable bool
	// IsCopy says that it is a copy of a batch's table, in which an empty cell is a null.
	IsCopy   bool
	Warnings []string
}

// Entry is what a file says of one item.
type Entry struct {
	ID    string
	Where string // its place, for messages
	// Values is some fields of the answer, or all of an answer that is no object. It is nil if there are none.
	Values  *jsontree.Value
	Checked bool
	// Document is the digest of the document that the person saw, if the file has that.
	Document string
	// Version is the [results.Row.Version] of the answer that the person saw, if a table has that.
	Version string
	// Failed says that it is a table's line for a row that had failed.
	Failed bool
	// Digest stands for all that the file says of the item.
	Digest string

	lines int // so far; an exploded table has several
}

// reader has the state of reading one file.
type reader struct {
	Config
	File
	root     shape
	byID     map[string]*Entry
	unknown  map[string]bool // the names that match no field
	habits   map[evidence.Habit]bool
	unread   []cell
	exploded map[*jsontree.Value]bool // the arrays that have an element for each line
}

// Read reads a file, and gives each value the type that the schema has for it.
func Read(path string, c Config) (*File, error) {
	side, err := input.ReadSideFile(path, c.Encoding, []string{c.IDField})
	if err != nil {
		return nil, err
	}
	if len(side.Records) == 0 {
		return nil, fmt.Errorf("%s has no records", path)
	}
	r := &reader{Config: c, byID: map[string]*Entry{}, unknown: map[string]bool{}, habits: map[evidence.Habit]bool{},
		exploded: map[*jsontree.Value]bool{}}
	r.root, err = shapeOf(c.Schema)
	if err != nil {
		return nil, err
	}
	r.IsTable = side.IsTable
	r.Warnings = side.Notes
	first := side.Records[0].Fields
	hasRowStatus := first.Has("status") && !r.root.lists("status")
	r.IsCopy = r.IsTable && (hasRowStatus || first.Has("error_class"))
	r.habits[evidence.DecimalPoint] = side.IsWorkbook
	for _, record := range side.Records {
		where := fmt.Sprintf("%s:%d", path, record.Line)
		if err := r.add(record.Fields, where); err != nil {
			return nil, fmt.Errorf("%s: %w", where, err)
		}
	}
	if err := r.settleCells(); err != nil {
		return nil, err
	}
	for array := range r.exploded {
		array.Items = slices.DeleteFunc(array.Items, compare.IsBlank)
	}
	if len(r.unknown) > 0 {
		r.Warnings = append(r.Warnings, fmt.Sprintf("%s: left out, since the answer has no such field: %.500s", path, fmt.Sprintf("%q", slices.Sorted(maps.Keys(r.unknown)))))
	}
	return &r.File, nil
}

// take removes the field that has this name, if need be in another letter case, and returns its text.
func take(fields *jsontree.Value, name string) (text string, found bool) {
	at := slices.Index(fields.Keys, name)
	if at < 0 {
		at = slices.IndexFunc(fields.Keys, func(key string) bool { return strings.EqualFold(key, name) })
	}
	if at < 0 || name == "" {
		return "", false
	}
	return strings.TrimSpace(fields.Take(fields.Keys[at]).Text), true
}

func (r *reader) add(fields *jsontree.Value, where string) error {
	spelling := fields.JSON()
	id, found := take(fields, "id")
	if !found {
		id, _ = take(fields, r.IDField)
	}
	if r.IsTable {
		id = results.CellAsWritten(id)
	}
	if id == "" {
		return fmt.Errorf(`it has no id; put the item's id, as the rows have it, under "id" (the other names are %.200s)`, fmt.Sprintf("%q", fields.Keys))
	}
	entry := r.byID[id]
	if entry == nil {
		entry = &Entry{ID: id, Where: where}
		r.byID[id] = entry
		r.Entries = append(r.Entries, entry)
	} else if !r.IsTable {
		return fmt.Errorf("the id %q is also at %s; keep one of them", id, entry.Where)
	}
	entry.Digest = fmt.Sprintf("%.8x", sha256.Sum256(append(spelling, entry.Digest...)))
	entry.lines++

	// A row, or a line that the review page has saved, has the answer under a key of its own.
	mayBeField := r.root.lists(compare.WholeAnswer) && !fields.Has("document")
	isWrapped := !r.IsTable && fields.Has(compare.WholeAnswer) && !mayBeField
	if err := r.takeMarks(entry, fields, isWrapped); err != nil {
		return err
	}
	if isWrapped {
		answer := fields.Get(compare.WholeAnswer)
		if answer.IsNull() {
			return nil
		}
		fields = jsontree.NewObject(compare.WholeAnswer, answer)
		if r.root.isObject() {
			fields = compare.Fields(answer)
		}
	}
	for name, value := range fields.Members() {
		if err := r.addValue(entry, name, value, where); err != nil {
			return fmt.Errorf("%.100s: %w", name, err)
		}
	}
	return nil
}

// takeMarks removes the fields that are about the answer, and no part of it.
func (r *reader) takeMarks(entry *Entry, fields *jsontree.Value, isWrapped bool) error {
	if isWrapped {
		entry.Document, _ = take(fields, "document")
	}
	if isWrapped || !r.root.lists("checked") {
		mark, _ := take(fields, "checked")
		checked, isMark := booleanOf(mark)
		if mark != "" && !isMark {
			return fmt.Errorf(`"checked" is %.50q; write yes, or leave it empty`, mark)
		}
		entry.Checked = entry.Checked || checked
	}
	if !r.IsCopy {
		return nil
	}
	status, _ := take(fields, "status")
	entry.Version = cmp.Or(entry.Version, strings.TrimSpace(fields.Get(results.VersionColumn).AsString()))
	entry.Failed = fields.Get("error_class").AsString() != ""
	reasons := ""
	for _, name := range results.TrailingColumns() {
		text := fields.Take(name).AsString()
		if name == "reasons" || name == "error_class" {
			reasons += text
		}
	}
	// No batch writes a line that is ok and has reasons.
	madeOK := strings.EqualFold(status, results.OK) && reasons != ""
	entry.Checked = entry.Checked || madeOK || strings.EqualFold(status, "checked")
	return nil
}

func (r *reader) addValue(entry *Entry, name string, value *jsontree.Value, where string) error {
	path := r.root.pathOf(name)
	if path == nil {
		isCopied := slices.Contains(r.Copied, strings.TrimPrefix(name, "input.")) || name == r.IDField
		if !isCopied && name != compare.WholeAnswer {
			r.unknown[name] = true
		}
		return nil
	}
	if r.IsTable {
		text := results.CellAsWritten(value.Text)
		if text == "" && !r.IsCopy {
			return nil
		}
		if name == r.Explode && !strings.HasPrefix(text, "[") {
			path = append(path, step{kind: intoElement, shape: path[len(path)-1].shape.element()})
		}
		var err error
		value, err = valueOfCell(text, path[len(path)-1].shape)
		if err != nil {
			return err
		}
	}
	r.noteCells(value, path[len(path)-1].shape, where+": "+name)
	var err error
	entry.Values, err = r.put(entry.Values, path, value, entry.lines-1)
	return err
}

// put returns a tree with a value at a path. line is the index in the array that the path may pass through.
func (r *reader) put(tree *jsontree.Value, path []step, value *jsontree.Value, line int) (_ *jsontree.Value, err error) {
	if len(path) == 0 {
		if !tree.IsNull() && !value.IsNull() && !compare.Same(tree, value) {
			return nil, fmt.Errorf("it is %s here, and %s on an earlier line with this id; make them agree", compare.Brief(value), compare.Brief(tree))
		}
		if tree.IsNull() {
			return value, nil
		}
		return tree, nil
	}
	switch path[0].kind {
	case intoElement:
		if !tree.Is(jsontree.Array) {
			tree = jsontree.NewArray()
		}
		r.exploded[tree] = true
		for len(tree.Items) <= line {
			tree.Items = append(tree.Items, &jsontree.Value{})
		}
		if !value.IsNull() || path[len(path)-1].shape.allows("null") {
			tree.Items[line], err = r.put(tree.Items[line], path[1:], value, line)
		}
		return tree, err
	case intoField:
		if !tree.Is(jsontree.Object) {
			tree = &jsontree.Value{Kind: jsontree.Object}
		}
		inner, err := r.put(tree.Get(path[0].name), path[1:], value, line)
		tree.Set(path[0].name, inner)
		return tree, err
	}
	return r.put(tree, path[1:], value, line)
}
