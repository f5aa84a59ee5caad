package results

import (
	"cmp"
	"slices"

	"github.com/agentrun/agentrun/internal/batch/jsontree"
)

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
