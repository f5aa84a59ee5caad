package results

import (
	"bytes"
	"cmp"
	"encoding/json"
	"slices"
)

// field is a member of a JSON object.
type field struct {
	name  string
	value json.RawMessage
}

func isObject(raw json.RawMessage) bool { return bytes.HasPrefix(raw, []byte("{")) }

// fieldsOf returns the members of an object in their order, and nothing for other values.
func fieldsOf(raw json.RawMessage) (fields []field) {
	if !isObject(raw) {
		return nil
	}
	decoder := json.NewDecoder(bytes.NewReader(raw))
	_, _ = decoder.Token() // the row's syntax has been checked
	for decoder.More() {
		key, _ := decoder.Token()
		var f field
		f.name, _ = key.(string)
		_ = decoder.Decode(&f.value)
		fields = append(fields, f)
	}
	return fields
}

// maxFlattened is how many levels of objects become dotted names.
const maxFlattened = 20

// flatten returns the values in raw that are no objects, under dotted names that start with name.
func flatten(name string, raw json.RawMessage, depth int) (flat []field) {
	if !isObject(raw) || depth == maxFlattened {
		return []field{{cmp.Or(name, "output"), raw}}
	}
	if name != "" {
		name += "."
	}
	for _, f := range fieldsOf(raw) {
		flat = append(flat, flatten(name+f.name, f.value, depth+1)...)
	}
	return flat
}

// spread returns the fields of each line of an output in the table, or nil if it has
// no fields. found says that it has the array to explode. An empty one still gives a line.
func spread(output json.RawMessage, explode string) (lines [][]field, found bool) {
	isArray := func(raw json.RawMessage) bool { return bytes.HasPrefix(raw, []byte("[")) }
	var flat []field
	switch {
	case explode == WholeOutput && isArray(output):
		explode = ""
		flat = []field{{explode, output}}
	case !isObject(output):
		return nil, false
	case explode == "":
		return [][]field{fieldsOf(output)}, false
	default:
		flat = flatten("", output, 0)
	}
	at := slices.IndexFunc(flat, func(f field) bool { return f.name == explode && isArray(f.value) })
	if at < 0 {
		return [][]field{distinct(flat)}, false
	}
	var elements []json.RawMessage
	_ = json.Unmarshal(flat[at].value, &elements)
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
