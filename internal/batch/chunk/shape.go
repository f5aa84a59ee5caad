package chunk

import (
	"slices"

	"github.com/agentrun/agentrun/internal/batch/evidence"
)

// shape is what the user's schema says about one place in an answer, as far as joining
// needs it. It does not tell which branch of a union applies; validation does that later.
type shape struct {
	refs evidence.Refs
	// schemas has all that may apply there, through references and unions.
	schemas []*evidence.Value
}

func shapeOf(refs evidence.Refs, schemas ...*evidence.Value) shape {
	s := shape{refs: refs}
	for _, schema := range schemas {
		s.add(schema)
	}
	return s
}

func (s *shape) add(schema *evidence.Value) {
	if schema == nil || slices.Contains(s.schemas, schema) {
		return
	}
	s.schemas = append(s.schemas, schema)
	for _, inner := range slices.Concat(s.refs.Targets(schema), itemsOf(schema.Get("allOf")), itemsOf(schema.Get("anyOf")), itemsOf(schema.Get("oneOf"))) {
		s.add(inner)
	}
}

// property returns the shape of the value of an object's key.
func (s shape) property(key string) shape {
	inner := shape{refs: s.refs}
	for _, schema := range s.schemas {
		inner.add(schema.Get("properties").Get(key))
	}
	if len(inner.schemas) == 0 {
		for _, schema := range s.schemas {
			inner.add(schema.Get("additionalProperties"))
		}
	}
	return inner
}

// element returns the shape of an array's element.
func (s shape) element(index int) shape {
	inner := shape{refs: s.refs}
	for _, schema := range s.schemas {
		if tuple := tupleOf(schema); index < len(tuple) {
			inner.add(tuple[index])
		} else {
			inner.add(schema.Get("items"))
		}
	}
	return inner
}

// required returns the keys that an object must have. Of a union it heeds only the
// branches that list each key that the object has.
func (s shape) required(object *evidence.Value) []string {
	var keys []string
	for i, schema := range s.schemas {
		unlisted := func(key string) bool { return schema.Get("properties").Get(key) == nil }
		if i > 0 && s.isUnion() && slices.ContainsFunc(object.Keys, unlisted) {
			continue
		}
		for _, key := range itemsOf(schema.Get("required")) {
			keys = append(keys, key.Text)
		}
	}
	return keys
}

func (s shape) any(test func(schema *evidence.Value) bool) bool {
	return slices.ContainsFunc(s.schemas, test)
}

func (s shape) has(typeName string) bool {
	return s.any(func(schema *evidence.Value) bool { return hasType(schema, typeName) })
}

func (s shape) isObject() bool {
	return s.has("object") || s.any(func(schema *evidence.Value) bool { return schema.Get("properties") != nil })
}

func (s shape) isUnion() bool {
	return s.any(func(schema *evidence.Value) bool { return schema.Get("anyOf") != nil || schema.Get("oneOf") != nil })
}

// isTuple reports whether an array's elements have a meaning by their position.
func (s shape) isTuple() bool {
	return s.any(func(schema *evidence.Value) bool { return len(tupleOf(schema)) > 0 })
}

// isSet reports whether an array may have no element twice.
func (s shape) isSet() bool {
	return s.any(func(schema *evidence.Value) bool { return isTrue(schema.Get("uniqueItems")) })
}

// allowsNull reports whether the schema names null among the values here, or names none.
func (s shape) allowsNull() bool {
	restricts := func(schema *evidence.Value) bool {
		return schema.Get("type") != nil || schema.Get("enum") != nil || schema.Get("const") != nil
	}
	namesNull := func(schema *evidence.Value) bool {
		return hasType(schema, "null") || isTrue(schema.Get("nullable")) || slices.ContainsFunc(itemsOf(schema.Get("enum")), isNull)
	}
	return s.any(namesNull) || !s.any(restricts)
}

// tupleOf returns the schemas that an array's first elements have by position, in any draft.
func tupleOf(schema *evidence.Value) []*evidence.Value {
	if items := schema.Get("items"); items != nil && items.Kind == evidence.Array {
		return items.Items
	}
	return itemsOf(schema.Get("prefixItems"))
}

// typesOf returns the names under "type", which is one or a list.
func typesOf(schema *evidence.Value) []*evidence.Value {
	types := schema.Get("type")
	if types != nil && types.Kind == evidence.String {
		return []*evidence.Value{types}
	}
	return itemsOf(types)
}

func hasType(schema *evidence.Value, name string) bool {
	return slices.ContainsFunc(typesOf(schema), func(listed *evidence.Value) bool { return listed.Text == name })
}

func itemsOf(value *evidence.Value) []*evidence.Value {
	if value == nil {
		return nil
	}
	return value.Items
}

func isNull(value *evidence.Value) bool { return value.Kind == evidence.Null }

func isTrue(value *evidence.Value) bool { return value != nil && value.Text == "true" }
