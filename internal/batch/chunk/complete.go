package chunk

import (
	"slices"

	"github.com/agentrun/agentrun/internal/batch/evidence"
)

// maxFilledDepth is how deep a required object that no chunk had is filled in. A schema
// can require an object to hold another of its own kind, without end.
const maxFilledDepth = 6

// complete spells "no chunk had this" as the user's schema wants it: an optional property
// is left out, and a required one is null or an empty list. It invents no other value,
// so that a required value which no chunk had fails validation. It also drops the
// repeats from a list whose elements must be unique.
func complete(value *evidence.Value, at shape, depth int) *evidence.Value {
	if isNull(value) && !at.allowsNull() && at.has("array") {
		return arrayValue()
	}
	switch value.Kind {
	case evidence.Object:
		completeObject(value, at, depth)
	case evidence.Array:
		for i, item := range value.Items {
			value.Items[i] = complete(item, at.element(i), depth+1)
		}
		if at.isSet() {
			value.Items = distinct(value.Items)
		}
	}
	return value
}

func completeObject(object *evidence.Value, at shape, depth int) {
	required := at.required(object)
	for _, key := range required {
		if object.Get(key) == nil {
			object.Set(key, &evidence.Value{})
		}
	}
	for _, key := range slices.Clone(object.Keys) {
		item := object.Get(key)
		inner := at.property(key)
		needed := slices.Contains(required, key)
		// A model that has nothing to say of an object may still give it, with only nulls.
		hollow := item.Kind == evidence.Object && silent(item) && len(inner.required(item)) > 0
		if hollow && (inner.allowsNull() || !needed) {
			item = &evidence.Value{}
		}
		if needed && isNull(item) && !inner.allowsNull() && inner.isObject() && depth < maxFilledDepth {
			item = &evidence.Value{Kind: evidence.Object}
		}
		if needed || !isNull(item) {
			item = complete(item, inner, depth+1)
		}
		if isNull(item) && !inner.allowsNull() {
			object.Take(key)
		} else {
			object.Set(key, item)
		}
	}
}

func distinct(items []*evidence.Value) []*evidence.Value {
	seen := map[string]bool{}
	var kept []*evidence.Value
	for _, item := range items {
		if spelling := canonical(item); !seen[spelling] {
			seen[spelling] = true
			kept = append(kept, item)
		}
	}
	return kept
}
