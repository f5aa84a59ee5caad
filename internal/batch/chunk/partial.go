package chunk

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/agentrun/agentrun/internal/batch/evidence"
)

// Instruction tells the model how to answer for a chunk. It is the same for every
// chunk, and goes with the user's own instructions.
const Instruction = `A long document is given to you one part at a time, and the answers for its parts are joined afterwards. Answer from this part alone. Give null for any value that this part does not state; do not guess it, and do not put 0, false or "unknown" in its place. In a list, give every element that this part has, in the document's order, also one that repeats another or is cut off at the start or the end of the part.`

// PartialSchema returns the schema of the answer for one chunk. It is the user's, except
// that any property may be absent or null, and that no rule spans several values. So
// the joined answer must still be validated under the user's own.
func PartialSchema(user json.RawMessage) (json.RawMessage, error) {
	root, err := parseSchema(user)
	if err != nil {
		return nil, err
	}
	refs := evidence.ResolveRefs(root)
	relax(root)
	// An object can say nothing by being empty, and only an object reaches the services unwrapped.
	if !shapeOf(refs, root).isObject() {
		allowNull(root)
	}
	// A schema that is left with no rule at all would be taken for an example of an answer.
	if root.Get("type") == nil && root.Get("properties") == nil && root.Get("$schema") == nil {
		root.Set("$schema", textValue("https://json-schema.org/draft/2020-12/schema"))
	}
	refs.Repoint(root)
	return root.JSON(), nil
}

func parseSchema(user json.RawMessage) (*evidence.Value, error) {
	root, err := evidence.Parse(user)
	if err != nil {
		return nil, fmt.Errorf("the schema is not valid JSON: %w", err)
	}
	if root.Kind != evidence.Object {
		return nil, errors.New("a schema must be a JSON object")
	}
	return root, nil
}

// relax removes from a schema, and from those inside it, what a part of a valid answer could break.
func relax(schema *evidence.Value) {
	// Without "if", "then" and "else" check nothing, and still show the model their properties.
	for _, keyword := range []string{"required", "minProperties", "dependencies", "dependentRequired", "dependentSchemas", "unevaluatedProperties",
		"minItems", "uniqueItems", "contains", "minContains", "maxContains", "unevaluatedItems", "if", "not"} {
		schema.Take(keyword)
	}
	// A partial value may suit several branches.
	if branches := schema.Take("oneOf"); branches != nil && schema.Get("anyOf") == nil {
		schema.Set("anyOf", branches)
	}
	for _, inner := range evidence.Subschemas(schema) {
		relax(inner)
	}
	members := slices.Concat(itemsOf(schema.Get("properties")), itemsOf(schema.Get("patternProperties")), tupleOf(schema))
	for _, member := range append(members, schema.Get("additionalProperties")) {
		allowNull(member)
	}
}

// allowNull makes null valid under a schema, which may be nil or a boolean.
func allowNull(schema *evidence.Value) {
	if schema == nil || schema.Kind != evidence.Object {
		return
	}
	if types := schema.Get("type"); types != nil && !hasType(schema, "null") {
		schema.Set("type", arrayValue(append(typesOf(schema), textValue("null"))...))
	}
	if only := schema.Take("const"); only != nil {
		schema.Set("enum", arrayValue(only))
	}
	if choices := schema.Get("enum"); choices != nil && !slices.ContainsFunc(choices.Items, isNull) {
		choices.Items = append(choices.Items, &evidence.Value{})
	}
	// A reference or an allOf cannot be widened in place, so it becomes a branch of a union.
	branch := &evidence.Value{Kind: evidence.Object}
	for _, keyword := range []string{"$ref", "$dynamicRef", "$recursiveRef", "allOf"} {
		if value := schema.Take(keyword); value != nil {
			branch.Set(keyword, value)
		}
	}
	if len(branch.Keys) > 0 {
		if union := schema.Take("anyOf"); union != nil {
			branch.Set("anyOf", union)
		}
		schema.Set("anyOf", arrayValue(branch))
	}
	union := schema.Get("anyOf")
	if union != nil && !slices.ContainsFunc(union.Items, func(branch *evidence.Value) bool { return hasType(branch, "null") }) {
		null := &evidence.Value{Kind: evidence.Object}
		null.Set("type", textValue("null"))
		union.Items = append(union.Items, null)
	}
}

func textValue(text string) *evidence.Value {
	return &evidence.Value{Kind: evidence.String, Text: text}
}

func arrayValue(items ...*evidence.Value) *evidence.Value {
	return &evidence.Value{Kind: evidence.Array, Items: items}
}
