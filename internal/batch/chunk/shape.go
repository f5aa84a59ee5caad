package chunk

import (
	"slices"

	"github.com/agentrun/agentrun/internal/batch/jsontree"
	"github.com/agentrun/agentrun/internal/batch/schema"
)

// shape is what the user's schema says about one place in an answer, as far as joining
// needs it. It does not tell which branch of a union applies; validation does that later.
type shape struct {
	refs schema.Refs
	// schemas has all that may apply there, through references and unions.
	schemas []*jsontree.Value
}

func shapeOf(refs schema.Refs, schemas ...*jsontree.Value) shape {
	return shape{refs: refs, schemas: refs.Alternatives(schemas...)}
}

// inner returns the shape of a value within this one. pick returns its schema under each of those here, or nil.
func (s shape) inner(pick func(node *jsontree.Value) *jsontree.Value) shape {
	var picked []*jsontree.Value
	for _, node := range s.schemas {
		picked = append(picked, pick(node))
	}
	return shapeOf(s.refs, picked...)
}

// property returns the shape of the value of an object's key.
func (s shape) property(key string) shape {
	listed := s.inner(func(node *jsontree.Value) *jsontree.Value { return node.Get("properties").Get(key) })
	if len(listed.schemas) > 0 {
		return listed
	}
	return s.inner(func(node *jsontree.Value) *jsontree.Value { return node.Get("additionalProperties") })
}

// element returns the shape of an array's element.
func (s shape) element(index int) shape {
	return s.inner(func(node *jsontree.Value) *jsontree.Value {
		if tuple := tupleOf(node); index < len(tuple) {
			return tuple[index]
		}
		return node.Get("items")
	})
}

// required returns the keys that an object must have. Of a union it heeds only the
// branches that list each key that the object has.
func (s shape) required(object *jsontree.Value) []string {
	var keys []string
	for i, node := range s.schemas {
		unlisted := func(key string) bool { return node.Get("properties").Get(key) == nil }
		if i > 0 && s.uses("anyOf", "oneOf") && slices.ContainsFunc(object.Keys, unlisted) {
			continue
		}
		keys = append(keys, node.Get("required").Texts()...)
	}
	return keys
}

func (s shape) any(test func(node *jsontree.Value) bool) bool {
	return slices.ContainsFunc(s.schemas, test)
}

// uses reports whether any of the schemas has any of these keywords.
func (s shape) uses(keywords ...string) bool {
	return s.any(func(node *jsontree.Value) bool { return node.Has(keywords...) })
}

func (s shape) has(typeName string) bool {
	return s.any(func(node *jsontree.Value) bool { return hasType(node, typeName) })
}

func (s shape) isObject() bool { return s.has("object") || s.uses("properties") }

// isTuple reports whether an array's elements have a meaning by their position.
func (s shape) isTuple() bool {
	return s.any(func(node *jsontree.Value) bool { return len(tupleOf(node)) > 0 })
}

// isSet reports whether an array may have no element twice.
func (s shape) isSet() bool {
	return s.any(func(node *jsontree.Value) bool { return node.Get("uniqueItems").IsBool(true) })
}

// allowsNull reports whether the schema names null among the values here, or names none.
func (s shape) allowsNull() bool {
	namesNull := func(node *jsontree.Value) bool {
		return hasType(node, "null") || node.Get("nullable").IsBool(true) || slices.ContainsFunc(node.Get("enum").List(), (*jsontree.Value).IsNull)
	}
	return s.any(namesNull) || !s.uses("type", "enum", "const")
}

// tupleOf returns the schemas that an array's first elements have by position, in any draft.
func tupleOf(node *jsontree.Value) []*jsontree.Value {
	if items := node.Get("items"); items.Is(jsontree.Array) {
		return items.Items
	}
	return node.Get("prefixItems").List()
}

func hasType(node *jsontree.Value, name string) bool {
	return slices.Contains(schema.Types(node), name)
}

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
