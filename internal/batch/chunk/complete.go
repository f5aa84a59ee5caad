package chunk

import (
	"slices"

	"github.com/agentrun/agentrun/internal/batch/jsontree"
)

// maxFilledDepth is how deep a required object that no chunk had is filled in. A schema
// can require an object to hold another of its own kind, without end.
const maxFilledDepth = 6

// complete spells "no chunk had this" as the user's schema wants it: an optional property
// is left out, and a required one is null or an empty list. It invents no other value,
// so that a required value which no chunk had fails validation. It also drops the
// repeats from a list whose elements must be unique.
func complete(value *jsontree.Value, at shape, depth int) *jsontree.Value {
	if value.IsNull() && !at.allowsNull() && at.has("array") {
		return jsontree.NewArray()
	}
	switch value.Kind {
	case jsontree.Object:
		completeObject(value, at, depth)
	case jsontree.Array:
		for i, item := range value.Items {
			value.Items[i] = complete(item, at.element(i), depth+1)
		}
		if at.isSet() {
			value.Items = jsontree.Distinct(value.Items, canonical)
		}
	}
	return value
}

func completeObject(object *jsontree.Value, at shape, depth int) {
	required := at.required(object)
	for _, key := range required {
		if object.Get(key) == nil {
			object.Set(key, &jsontree.Value{})
		}
	}
	for _, key := range slices.Clone(object.Keys) {
		item := object.Get(key)
		inner := at.property(key)
		needed := slices.Contains(required, key)
		// A model that has nothing to say of an object may still give it, with only nulls.
		hollow := item.Kind == jsontree.Object && silent(item) && len(inner.required(item)) > 0
		if hollow && (inner.allowsNull() || !needed) {
			item = &jsontree.Value{}
		}
		lacksValue := needed && item.IsNull() && !inner.allowsNull()
		if lacksValue && inner.isObject() && depth < maxFilledDepth {
			item = &jsontree.Value{Kind: jsontree.Object}
		}
		if needed || !item.IsNull() {
			item = complete(item, inner, depth+1)
		}
		if item.IsNull() && !inner.allowsNull() {
			object.Take(key)
		} else {
			object.Set(key, item)
		}
	}
}
