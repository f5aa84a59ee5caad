package results

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/agentrun/agentrun/internal/batch/jsontree"
)

// The fixed columns of the table, which stand round those of the input and the output.
const (
	firstColumns = "id,status"
	lastColumns  = "error_class,error_message,attempts,cost_usd"
	// noteColumn is there only if a row is not that of an item as it is now.
	noteColumn = "row_note"
	// reasonsColumn is there only if a row is for review.
	reasonsColumn = "reasons"
	// VersionColumn is there only if an answer has replaced another. It tells a line of an earlier table from an edited one.
	VersionColumn = "answer_version"
)

// TrailingColumns returns the names of the columns that can follow those of the answer.
func TrailingColumns() []string {
	return append(strings.Split(lastColumns, ","), reasonsColumn, VersionColumn, noteColumn)
}

// maxColumns is the most fields that get a column each. Output with more goes
// into one column, as JSON.
const maxColumns = 1000

// WholeOutput is the name by which an output that is itself an array is exploded.
const WholeOutput = "."

// Table is the rows as lines of cells. No Append may be under way while it is in use.
type Table struct {
	// Warnings say what the table could not show as it was asked to.
	Warnings []string

	file     *File
	rows     []*entry
	explode  string
	inputs   columns
	outputs  columns // none if the output has one column
	noted    bool
	reviewed bool
	revised  bool
}

// columns is names in the order in which they first appear.
type columns struct {
	names  []string
	filled map[string]bool // false for one that has had only nulls
}

func (c *columns) add(fields []field) {
	if c.filled == nil {
		c.filled = map[string]bool{}
	}
	for _, f := range fields {
		filled, known := c.filled[f.name]
		if !known {
			c.names = append(c.names, f.name)
		}
		c.filled[f.name] = filled || !f.value.IsNull()
	}
}

// dropEmptyParents removes a column such as "tax" that has only nulls, if there is one such as "tax.rate".
func (c *columns) dropEmptyParents() {
	all := slices.Clone(c.names)
	c.names = slices.DeleteFunc(c.names, func(name string) bool {
		return !c.filled[name] && slices.ContainsFunc(all, func(other string) bool { return strings.HasPrefix(other, name+".") })
	})
}

// cells returns the value of each column among fields.
func (c columns) cells(fields []field) (cells []*jsontree.Value) {
	values := map[string]*jsontree.Value{}
	for _, f := range fields {
		values[f.name] = f.value
	}
	for _, name := range c.names {
		cells = append(cells, values[name])
	}
	return cells
}

// Table finds the columns. explode names an array in the output whose elements get a line each, or is "".
func (f *File) Table(explode string) (*Table, error) {
	t := &Table{file: f, rows: f.rows(), explode: explode}
	oneColumn := false
	answered := false
	exploded := false
	for _, e := range t.rows {
		t.noted = t.noted || e.note() != ""
		row, err := f.read(e.span)
		if err != nil {
			return nil, err
		}
		t.reviewed = t.reviewed || row.Reasons != nil
		t.revised = t.revised || row.EarlierOutputs != nil
		t.inputs.add(fieldsOf(treeOf(row.Input)))
		if !e.ok || oneColumn {
			continue
		}
		lines, found := spread(treeOf(row.Output), explode)
		answered = true
		exploded = exploded || found
		for _, fields := range lines {
			t.outputs.add(fields)
		}
		oneColumn = lines == nil || len(t.outputs.names) > maxColumns
	}
	if oneColumn {
		t.outputs = columns{}
		t.explode = ""
		exploded = false
	}
	if exploded {
		t.outputs.dropEmptyParents()
	} else if answered && explode != "" {
		t.Warnings = append(t.Warnings, fmt.Sprintf("--explode %s: no answer has an array of that name to spread, so the table has one row an item", explode))
	}
	return t, nil
}

// The ways in which a row can differ from that of an item as it is now.
const notInInput, outdated = "not in input", "outdated"

// note returns one of those, or "".
func (e *entry) note() string {
	switch {
	case !e.placed:
		return notInInput
	case !e.current():
		return outdated
	}
	return ""
}

func (t *Table) header() []*jsontree.Value {
	var occasional []string
	if t.reviewed {
		occasional = append(occasional, reasonsColumn)
	}
	if t.revised {
		occasional = append(occasional, VersionColumn)
	}
	if t.noted {
		occasional = append(occasional, noteColumn)
	}
	fixed := append(strings.Split(firstColumns+","+lastColumns, ","), occasional...)
	outputs := slices.Clone(t.outputs.names)
	if outputs == nil {
		outputs = []string{"output"}
	}
	inputs := slices.Clone(t.inputs.names)
	for i, name := range inputs {
		if slices.Contains(fixed, name) || slices.Contains(outputs, name) {
			inputs[i] = "input." + name
		}
	}
	for i, name := range outputs {
		if slices.Contains(fixed, name) {
			outputs[i] = "output." + name
		}
	}
	var cells []*jsontree.Value
	for _, name := range slices.Concat(strings.Split(firstColumns, ","), inputs, outputs, occasional, strings.Split(lastColumns, ",")) {
		cells = append(cells, jsontree.NewString(strings.ReplaceAll(name, "\n", " ")))
	}
	return cells
}

// eachLine passes the header and then each line to write, as JSON values. A nil cell is empty.
func (t *Table) eachLine(write func([]*jsontree.Value) error) error {
	if err := write(t.header()); err != nil {
		return err
	}
	for _, e := range t.rows {
		row, err := t.file.read(e.span)
		if err != nil {
			return err
		}
		for _, line := range t.linesOf(row, e.note()) {
			if err := write(line); err != nil {
				return err
			}
		}
	}
	return nil
}

func (t *Table) linesOf(row Row, note string) (lines [][]*jsontree.Value) {
	before := append([]*jsontree.Value{jsontree.NewString(row.ID), jsontree.NewString(row.Status)}, t.inputs.cells(fieldsOf(treeOf(row.Input)))...)
	var after []*jsontree.Value
	if t.reviewed {
		after = append(after, jsontree.NewString(strings.Join(row.Reasons, "; ")))
	}
	if t.revised {
		after = append(after, jsontree.NewString(row.Version()))
	}
	if t.noted {
		after = append(after, jsontree.NewString(note))
	}
	var failure Error
	if row.Error != nil {
		failure = *row.Error
	}
	after = append(after, jsontree.NewString(string(failure.Class)), jsontree.NewString(failure.Message))
	spent := []*jsontree.Value{{Kind: jsontree.Number, Text: strconv.Itoa(row.Attempts)}, nil}
	if row.CostUSD != nil {
		spent[1] = &jsontree.Value{Kind: jsontree.Number, Text: strconv.FormatFloat(*row.CostUSD, 'f', -1, 64)}
	}
	if t.outputs.names == nil {
		return append(lines, slices.Concat(before, []*jsontree.Value{treeOf(row.Output)}, after, spent))
	}
	spreadOut, _ := spread(treeOf(row.Output), t.explode)
	if spreadOut == nil {
		spreadOut = [][]field{nil} // a failed row has no output
	}
	for _, fields := range spreadOut {
		lines = append(lines, slices.Concat(before, t.outputs.cells(fields), after, spent))
		spent = make([]*jsontree.Value, len(spent)) // so that the columns add up to what was spent
	}
	return lines
}

// treeOf parses a part of a row, whose syntax has been checked. It returns nil for one that is absent.
func treeOf(raw json.RawMessage) *jsontree.Value {
	if len(raw) == 0 {
		return nil
	}
	value, _ := jsontree.ParseStored(raw)
	return value
}

// cellText returns a cell as text that is safe to show, and whether it is that of a string, an array or an object.
func cellText(cell *jsontree.Value) (text string, isText bool) {
	switch {
	case cell.IsNull(), cell.Is(jsontree.String):
		return SpellControls(cell.AsString()), true
	case cell.Is(jsontree.Array), cell.Is(jsontree.Object):
		return SpellControls(string(cell.JSON())), true
	}
	return cell.Text, false
}

// field is a value of an answer or a record, under the name of its column.
type field struct {
	name  string
	value *jsontree.Value
}

// fieldsOf returns the members of an object in their order, and nothing for other values.
func fieldsOf(object *jsontree.Value) (fields []field) {
	for name, value := range object.Members() {
		fields = append(fields, field{name, value})
	}
	return fields
}

// maxFlattened is how many levels of objects become dotted names.
const maxFlattened = 20

// flatten returns the values in value that are no objects, under dotted names that start with name.
func flatten(name string, value *jsontree.Value, depth int) (flat []field) {
	if !value.Is(jsontree.Object) || depth == maxFlattened {
		return []field{{cmp.Or(name, "output"), value}}
	}
	if name != "" {
		name += "."
	}
	for key, inner := range value.Members() {
		flat = append(flat, flatten(name+key, inner, depth+1)...)
	}
	return flat
}

// spread returns the fields of each line of an output in the table, or nil if it has
// no fields. found says that it has the array to explode. An empty one still gives a line.
func spread(output *jsontree.Value, explode string) (lines [][]field, found bool) {
	var flat []field
	switch {
	case explode == WholeOutput && output.Is(jsontree.Array):
		explode = ""
		flat = []field{{explode, output}}
	case !output.Is(jsontree.Object):
		return nil, false
	case explode == "":
		return [][]field{fieldsOf(output)}, false
	default:
		flat = flatten("", output, 0)
	}
	at := slices.IndexFunc(flat, func(f field) bool { return f.name == explode && f.value.Is(jsontree.Array) })
	if at < 0 {
		return [][]field{distinct(flat)}, false
	}
	elements := flat[at].value.Items
	if len(elements) == 0 {
		return [][]field{distinct(slices.Delete(flat, at, at+1))}, true
	}
	for _, element := range elements {
		lines = append(lines, distinct(slices.Concat(flat[:at], flatten(explode, element, 0), flat[at+1:])))
	}
	return lines, true
}

// distinct renames a field whose dotted name an earlier one has, as "a.b" beside {"a": {"b": 1}}.
func distinct(fields []field) []field {
	taken := map[string]bool{}
	for i := range fields {
		for taken[fields[i].name] {
			fields[i].name += "_"
		}
		taken[fields[i].name] = true
	}
	return fields
}
