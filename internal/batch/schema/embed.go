package schema

import (
	"encoding/json"

	"github.com/agentrun/agentrun/internal/batch/jsontree"
)

// Embed returns the schema outer, with inner as the schema of one property. properties is the JSON
// pointer of the object that lists that property. An empty inner leaves outer as it is.
func Embed(outer, properties, name string, inner json.RawMessage) (json.RawMessage, error) {
	wrapper, err := Parse([]byte(outer))
	if err != nil {
		return nil, err
	}
	if len(inner) == 0 {
		return wrapper.JSON(), nil
	}
	embedded, err := Parse(inner)
	if err != nil {
		return nil, err
	}
	refs := ResolveRefs(embedded)
	// These keywords concern the whole schema, and are looked for only at its root.
	for _, keyword := range []string{"$schema", "$id", "id", "$defs", "definitions"} {
		if value := embedded.Take(keyword); value != nil {
			wrapper.Set(keyword, value)
		}
	}
	// The services follow a reference only to the root or to a definition.
	if refs.LeadTo(embedded) {
		embedded = define(wrapper, name, embedded)
	}
	wrapper.At(properties).Set(name, embedded)
	refs.Repoint(wrapper)
	return wrapper.JSON(), nil
}

// define adds a schema to the definitions of root, under this name if that is free, and returns one that refers to it.
func define(root *jsontree.Value, name string, definition *jsontree.Value) *jsontree.Value {
	if !root.Get("$defs").Is(jsontree.Object) {
		root.Set("$defs", &jsontree.Value{Kind: jsontree.Object})
	}
	for root.Get("$defs").Has(name) || root.Get("definitions").Has(name) {
		name += "_"
	}
	root.Get("$defs").Set(name, definition)
	return jsontree.NewObject("$ref", jsontree.NewString("#/$defs/"+name))
}
