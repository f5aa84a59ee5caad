package chunk

import (
	"encoding/json"
	"slices"

	"github.com/agentrun/agentrun/internal/batch/jsontree"
	"github.com/agentrun/agentrun/internal/batch/schema"
)

// Instruction tells the model how to answer for a chunk. It is the same for every
// chunk, and goes with the user's own instructions.
const Instruction = `A long document is given to you one part at a time, and the answers for its parts are joined afterwards. Answer from this part alone. Give null for any value that this part does not state; do not guess it, and do not put 0, false or "unknown" in its place. In a list, give every element that this part has, in the document's order, also one that repeats another or is cut off at the start or the end of the part.`

// PartialSchema returns the schema of the answer for one chunk. It is the user's, except
// that any property may be absent or null, and that no rule spans several values. So
// the joined answer must still be validated under the user's own.
func PartialSchema(user json.RawMessage) (json.RawMessage, error) {
	root, err := schema.Parse(user)
	if err != nil {
		return nil, err
	}
	refs := schema.ResolveRefs(root)
	relax(root)
	// An object can say nothing by being empty, and only an object reaches the services unwrapped.
	if !shapeOf(refs, root).isObject() {
		allowNull(root)
	}
	// A schema that is left with no rule at all would be taken for an example of an answer.
	if !root.Has("type", "properties", "$schema") {
		root.Set("$schema", jsontree.NewString("https://json-schema.org/draft/2020-12/schema"))
	}
	refs.Repoint(root)
	return root.JSON(), nil
}

// relax removes from a schema, and from those inside it, what a part of a valid answer could break.
func relax(node *jsontree.Value) {
	// Without "if", "then" and "else" check nothing, and still show the model their properties.
	for _, keyword := range []string{"required", "minProperties", "dependencies", "dependentRequired", "dependentSchemas", "unevaluatedProperties",
		"minItems", "uniqueItems", "contains", "minContains", "maxContains", "unevaluatedItems", "if", "not"} {
		node.Take(keyword)
	}
	// A partial value may suit several branches.
	if branches := node.Take("oneOf"); branches != nil && node.Get("anyOf") == nil {
		node.Set("anyOf", branches)
	}
	for _, inner := range schema.Subschemas(node) {
		relax(inner)
	}
	members := slices.Concat(node.Get("properties").List(), node.Get("patternProperties").List(), tupleOf(node))
	for _, member := range append(members, node.Get("additionalProperties")) {
		allowNull(member)
	}
}

// allowNull makes null valid under a schema, which may be nil or a boolean.
func allowNull(node *jsontree.Value) {
	if !node.Is(jsontree.Object) {
		return
	}
	if node.Has("type") && !hasType(node, "null") {
		node.Set("type", jsontree.NewStrings(append(schema.Types(node), "null")))
	}
	if only := node.Take("const"); only != nil {
		node.Set("enum", jsontree.NewArray(only))
	}
	if choices := node.Get("enum"); choices != nil && !slices.ContainsFunc(choices.Items, (*jsontree.Value).IsNull) {
		choices.Items = append(choices.Items, &jsontree.Value{})
	}
	// A reference or an allOf cannot be widened in place, so it becomes a branch of a union.
	branch := &jsontree.Value{Kind: jsontree.Object}
	for _, keyword := range []string{"$ref", "$dynamicRef", "$recursiveRef", "allOf"} {
		if value := node.Take(keyword); value != nil {
			branch.Set(keyword, value)
		}
	}
	if len(branch.Keys) > 0 {
		if union := node.Take("anyOf"); union != nil {
			branch.Set("anyOf", union)
		}
		node.Set("anyOf", jsontree.NewArray(branch))
	}
	union := node.Get("anyOf")
	if union != nil && !slices.ContainsFunc(union.Items, func(branch *jsontree.Value) bool { return hasType(branch, "null") }) {
		union.Items = append(union.Items, jsontree.NewObject("type", jsontree.NewString("null")))
	}
}
