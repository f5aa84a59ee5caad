package schema

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/agentrun/agentrun/internal/batch/jsontree"
)

// constraints are the keywords that show an object to be a schema.
var constraints = []string{"type", "properties", "required", "items", "prefixItems", "enum", "const", "$ref", "allOf", "anyOf", "oneOf",
	"not", "if", "pattern", "patternProperties", "additionalProperties", "minimum", "maximum", "minLength", "maxLength", "minItems", "minProperties"}

// everySchema returns a schema and all those within it that are objects.
func everySchema(schema *jsontree.Value) (all []*jsontree.Value) {
	if schema.Is(jsontree.Object) {
		all = append(all, schema)
	}
	for _, inner := range Subschemas(schema) {
		all = append(all, everySchema(inner)...)
	}
	return all
}

// upgrade rewrites a schema of any draft as draft 2020-12, in place. The library could take each draft
// as it is, but only strictly, and what people and generators write mixes them or names the wrong one.
func upgrade(root *jsontree.Value) error {
	draft := root.Get("$schema").AsString()
	names := func(drafts ...string) bool {
		return slices.ContainsFunc(drafts, func(name string) bool { return strings.Contains(draft, name) })
	}
	switch {
	case names("draft-04", "draft-05", "draft-06", "draft-07"):
		for _, schema := range everySchema(root) {
			dropBesideRef(schema, schema == root)
		}
	case draft != "" && !names("2019-09", "2020-12", "json-schema.org/schema"):
		return fmt.Errorf("unknown $schema %q; use draft 4, 6, 7, 2019-09 or 2020-12", draft)
	case draft == "" && isExample(root):
		return errors.New(`it has no keyword that checks anything, such as "type" or "properties"; an example of the answer is not a schema`)
	}
	refs := ResolveRefs(root)
	pointers := pointersIn(root)
	for _, schema := range everySchema(root) {
		if err := check(schema); err != nil {
			return fmt.Errorf("#%s: %w", pointers[schema], err)
		}
		dropNeedless(schema)
		respell(schema)
	}
	return relink(root, refs)
}

// dropBesideRef applies the rule of the older drafts that $ref hides the keywords beside it.
func dropBesideRef(schema *jsontree.Value, isRoot bool) {
	if !schema.Get("$ref").Is(jsontree.String) {
		return
	}
	for _, keyword := range slices.Clone(schema.Keys) {
		isRootID := isRoot && (keyword == "$id" || keyword == "id")
		if !isRootID && !slices.Contains([]string{"$ref", "$defs", "definitions"}, keyword) {
			schema.Take(keyword)
		}
	}
}

// isExample reports whether an object checks nothing, and has more than a generator's schema for any value at all.
func isExample(root *jsontree.Value) bool {
	checks := slices.ContainsFunc(everySchema(root), func(schema *jsontree.Value) bool { return schema.Has(constraints...) })
	return !checks && slices.ContainsFunc(root.Keys, func(key string) bool { return key != "$id" && key != "title" })
}

// check finds the mistakes that the library would report without their fix, or without their place.
func check(schema *jsontree.Value) error {
	types := schema.Get("type").List()
	if name := schema.Get("type"); name != nil && name.Kind != jsontree.Array {
		types = []*jsontree.Value{name}
	}
	for _, name := range types {
		if !slices.Contains([]string{"object", "array", "string", "number", "integer", "boolean", "null"}, name.AsString()) {
			return fmt.Errorf(`unknown type %s; use object, array, string, number, integer, boolean or "null"`, brief(name))
		}
	}
	patterns := slices.Collect(maps.Keys(maps.Collect(schema.Get("patternProperties").Members())))
	for _, pattern := range append(patterns, schema.Get("pattern").AsString()) {
		if _, err := compilePattern(pattern); err != nil {
			return fmt.Errorf("pattern: %w", err)
		}
	}
	return nil
}

// dropNeedless removes what checks nothing, so that the library cannot find fault with how it is written.
func dropNeedless(schema *jsontree.Value) {
	annotations := []string{"$schema", "$vocabulary", "$comment", "title", "description", "default", "examples",
		"deprecated", "readOnly", "writeOnly", "contentEncoding", "contentMediaType", "contentSchema"}
	for _, keyword := range slices.Clone(schema.Keys) {
		value := schema.Get(keyword)
		isEmptyList := value.Is(jsontree.Array) && len(value.Items) == 0
		mayBeEmpty := keyword == "enum" || keyword == "items"
		saysNothing := value.IsNull() || (isEmptyList && !mayBeEmpty)
		if (saysNothing && keyword != "const") || slices.Contains(annotations, keyword) {
			schema.Take(keyword)
		}
	}
	if format := schema.Get("format"); format.Is(jsontree.String) {
		// A generator's own pattern for a time says whether seconds are needed.
		hasOwnPattern := schema.Has("pattern") && strings.HasSuffix(format.Text, "time")
		if hasOwnPattern || formats[format.Text] == "" {
			schema.Take("format")
		}
	}
	for _, list := range []*jsontree.Value{schema.Get("type"), schema.Get("required")} {
		if list.Is(jsontree.Array) {
			list.Items = jsontree.Distinct(list.Items, func(item *jsontree.Value) string { return item.Text })
		}
	}
}

// respell rewrites the keywords that changed between drafts, and those that the library gets wrong.
func respell(schema *jsontree.Value) {
	for flag, bound := range map[string]string{"exclusiveMinimum": "minimum", "exclusiveMaximum": "maximum"} {
		if schema.Get(flag).IsBool(true) && schema.Has(bound) {
			schema.Set(flag, schema.Take(bound))
		} else if schema.Get(flag).Is(jsontree.Boolean) {
			schema.Take(flag)
		}
	}
	additional := schema.Take("additionalItems")
	if schema.Get("items").Is(jsontree.Array) {
		if tuple := schema.Take("items"); len(tuple.Items) > 0 {
			schema.Set("prefixItems", tuple)
		}
		if additional != nil {
			schema.Set("items", additional)
		}
	}
	// OpenAPI 3.0 spells a nullable type this way.
	if name := schema.Get("type").AsString(); name != "" && name != "null" && schema.Get("nullable").IsBool(true) {
		schema.Set("type", jsontree.NewStrings([]string{name, "null"}))
	}
	// The library keeps a count in an int, which a generator's "no limit" can overflow.
	for _, keyword := range []string{"maxLength", "maxItems", "maxProperties", "maxContains"} {
		if count := schema.Get(keyword); count.Is(jsontree.Number) {
			if size, _ := strconv.ParseFloat(count.Text, 64); size > math.MaxInt32 {
				schema.Take(keyword)
			}
		}
	}
	// The library loses the place of a fault in a property's name, but has that of an "allOf" round it.
	if names := schema.Take("propertyNames"); names != nil {
		schema.Set("allOf", jsontree.NewArray(append(schema.Get("allOf").List(), jsontree.NewObject("propertyNames", names))...))
	}
}

// relink makes each reference lead to where its target now is. It refuses one that leads nowhere, or round in a circle.
func relink(root *jsontree.Value, refs Refs) error {
	pointers := pointersIn(root)
	schemas := everySchema(root)
	isSchema := map[*jsontree.Value]bool{root: true}
	for _, schema := range schemas {
		for _, inner := range Subschemas(schema) {
			isSchema[inner] = true
		}
	}
	for _, schema := range schemas {
		for _, keyword := range RefKeywords {
			if ref := schema.Get(keyword); ref.Is(jsontree.String) && !isSchema[refs.target(ref)] {
				return fmt.Errorf("#%s: %s leads nowhere; a $ref must point into the schema itself, so copy its target under $defs", pointers[schema], ref.Text)
			}
		}
	}
	if looping := findLoop(schemas, refs); looping != nil {
		return fmt.Errorf("#%s: its $ref leads back to itself", pointers[looping])
	}
	// Only a $dynamicRef needs ids and anchors. Without one they are left out, since generators repeat and misspell them.
	isDynamic := slices.ContainsFunc(schemas, func(schema *jsontree.Value) bool { return schema.Has("$dynamicRef") })
	for _, schema := range schemas {
		schema.Take("$recursiveAnchor")
		if ref := schema.Take("$recursiveRef"); ref != nil {
			schema.Set("$ref", ref)
		}
		if isDynamic {
			continue
		}
		for _, keyword := range []string{"$id", "$anchor", "$dynamicAnchor"} {
			schema.Take(keyword)
		}
		if ref := schema.Get("$ref"); ref.Is(jsontree.String) {
			ref.Text = "#" + (&url.URL{Fragment: pointers[refs.target(ref)]}).EscapedFragment()
		}
	}
	if isDynamic {
		refs.Repoint(root)
	}
	return nil
}

// findLoop returns a schema whose references come back to their start without going down into the value, or nil.
func findLoop(schemas []*jsontree.Value, refs Refs) *jsontree.Value {
	entered := map[*jsontree.Value]bool{}
	cleared := map[*jsontree.Value]bool{}
	var loops func(schema *jsontree.Value) bool
	loops = func(schema *jsontree.Value) bool {
		if schema == nil || cleared[schema] {
			return false
		}
		if entered[schema] {
			return true
		}
		entered[schema] = true
		sameValue := []*jsontree.Value{schema.Get("not"), schema.Get("if"), schema.Get("then"), schema.Get("else")}
		for _, keyword := range []string{"allOf", "anyOf", "oneOf", "dependentSchemas", "dependencies"} {
			sameValue = append(sameValue, schema.Get(keyword).List()...)
		}
		for _, keyword := range RefKeywords {
			sameValue = append(sameValue, refs.target(schema.Get(keyword)))
		}
		cleared[schema] = !slices.ContainsFunc(sameValue, loops)
		return !cleared[schema]
	}
	if i := slices.IndexFunc(schemas, loops); i >= 0 {
		return schemas[i]
	}
	return nil
}
