package input

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/agentrun/agentrun/internal/batch/jsontree"
)

// The values of a record as the prompt's template gets them, which finds a field only in a map. It prints the
// first two as JSON with sorted keys, and null as nothing. The keys of stored rows depend on that spelling.
type (
	object map[string]any
	list   []any
	null   string
)

func (o object) String() string           { return compact(o) }
func (l list) String() string             { return compact(l) }
func (null) MarshalJSON() ([]byte, error) { return []byte("null"), nil }

func compact(value any) string {
	text, _ := jsontree.Marshal(value) // decoded JSON always encodes
	return string(text)
}

// printable gives JSON the types above. A number is a [json.Number].
func printable(value *jsontree.Value) any {
	switch value.Kind {
	case jsontree.Null:
		return null("")
	case jsontree.Boolean:
		return value.IsBool(true)
	case jsontree.Number:
		return json.Number(value.Text)
	case jsontree.String:
		return value.Text
	case jsontree.Array:
		elements := make(list, len(value.Items))
		for i, item := range value.Items {
			elements[i] = printable(item)
		}
		return elements
	}
	fields := make(object, len(value.Keys))
	for key, item := range value.Members() {
		fields[key] = printable(item)
	}
	return fields
}

// at returns the value at a path of names, or nil.
func (o object) at(path []string) any {
	var value any = o
	for _, name := range path {
		inner, _ := value.(object)
		value = inner[name]
	}
	return value
}

// find returns a field by its name, by that in another case, or by a path with dots; or else nil.
func (o object) find(name string) any {
	if value, ok := o[name]; ok {
		return value
	}
	for _, key := range slices.Sorted(maps.Keys(o)) {
		if strings.EqualFold(key, name) {
			return o[key]
		}
	}
	return o.at(strings.Split(name, "."))
}

// copied returns a JSON object of these fields in this order, with null for those that o lacks.
func (o object) copied(names []string) json.RawMessage {
	if len(names) == 0 {
		return nil
	}
	members := make([]string, len(names))
	for i, name := range names {
		members[i] = compact(name) + ":" + compact(o.find(name))
	}
	return json.RawMessage("{" + strings.Join(members, ",") + "}")
}

// empty reports whether a value has nothing but white space and nulls in it.
func empty(value any) bool {
	filled := func(member any) bool { return !empty(member) }
	switch v := value.(type) {
	case nil, null:
		return true
	case string:
		return strings.TrimSpace(v) == ""
	case list:
		return !slices.ContainsFunc(v, filled)
	case object:
		return !slices.ContainsFunc(slices.Collect(maps.Values(v)), filled)
	}
	return false
}
