package schema

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"
)

// node is a schema as decoded JSON; its shape varies with the draft.
type node = map[string]any

// translator rewrites a schema of any draft as draft 2020-12, in place.
type translator struct {
	root node
	// loneRefs is set for the drafts in which $ref hides the keywords beside it.
	loneRefs bool
	patterns map[string]matcher
	checks   int // keywords seen that constrain a value
}

func (t *translator) translate() error {
	draft, _ := t.root["$schema"].(string)
	has := func(names ...string) bool {
		return slices.ContainsFunc(names, func(name string) bool { return strings.Contains(draft, name) })
	}
	t.loneRefs = has("draft-04", "draft-05", "draft-06", "draft-07")
	if draft != "" && !t.loneRefs && !has("2019-09", "2020-12", "json-schema.org/schema") {
		return fmt.Errorf("unknown $schema %q; use draft 4, 6, 7, 2019-09 or 2020-12", draft)
	}
	if id, ok := t.root["id"].(string); ok && t.root["$id"] == nil {
		t.root["$id"] = id
	}
	if id, ok := t.root["$id"].(string); ok {
		// References are resolved against an absolute id.
		if u, err := url.Parse(id); err != nil || !u.IsAbs() {
			t.root["$id"] = "https://schema.invalid/" + strings.TrimLeft(strings.TrimSuffix(id, "#"), "/#")
		}
	} else {
		t.root["$id"] = "https://schema.invalid/root"
	}
	// A generator's schema for any value at all has a $schema or a title, and no more.
	anyValue := draft != "" || len(t.root) == 1 || (len(t.root) == 2 && t.root["title"] != nil)
	if err := t.schema(t.root, "#"); err != nil {
		return err
	}
	if t.checks == 0 && !anyValue {
		return errors.New(`it has no keyword that checks anything, such as "type" or "properties"; an example of the answer is not a schema`)
	}
	return nil
}

// constrains reports whether a keyword shows its object to be a schema.
func constrains(key string) bool {
	return slices.Contains([]string{"type", "properties", "required", "items", "prefixItems", "enum", "const", "$ref", "allOf", "anyOf", "oneOf",
		"not", "if", "pattern", "patternProperties", "additionalProperties", "minimum", "maximum", "minLength", "maxLength", "minItems", "minProperties"}, key)
}

func merge(n node, key string, more node) {
	into, ok := n[key].(node)
	if !ok {
		into = node{}
		n[key] = into
	}
	for name, value := range more {
		into[name] = value
	}
}

// children calls visit for each subschema. inPlace marks those that apply to
// the same value as n does.
func children(n node, visit func(path string, child node, inPlace bool) error) error {
	for key, value := range n {
		inPlace := slices.Contains([]string{"allOf", "anyOf", "oneOf", "not", "if", "then", "else", "dependentSchemas"}, key)
		found := node{}
		switch key {
		case "properties", "patternProperties", "$defs", "dependentSchemas":
			named, _ := value.(node)
			for name, child := range named {
				found[key+"/"+escape(name)] = child
			}
		case "allOf", "anyOf", "oneOf", "prefixItems":
			listed, _ := value.([]any)
			for i, child := range listed {
				found[key+"/"+strconv.Itoa(i)] = child
			}
		case "items", "additionalProperties", "unevaluatedProperties", "unevaluatedItems", "contains", "propertyNames", "not", "if", "then", "else":
			found[key] = value
		}
		for path, child := range found {
			if child, ok := child.(node); ok {
				if err := visit(path, child, inPlace); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

func (t *translator) schema(n node, path string) error {
	delete(n, "$schema")
	delete(n, "$vocabulary")
	delete(n, "$recursiveAnchor")
	if ref, ok := n["$recursiveRef"]; ok {
		n["$ref"] = ref
	}
	if old, ok := n["definitions"].(node); ok {
		merge(n, "$defs", old)
		delete(n, "definitions")
	}
	if ref, ok := n["$ref"].(string); ok {
		n["$ref"] = renameDefinitions(ref)
		for key := range n {
			if t.loneRefs && key != "$ref" && key != "$defs" && (key != "$id" || path != "#") {
				delete(n, key)
			}
		}
	}
	if id, ok := n["$id"].(string); ok && len(id) > 1 && id[0] == '#' {
		// Generators write a node's own path here, which names nothing new.
		delete(n, "$id")
		if id[1] != '/' {
			n["$anchor"] = id[1:]
		}
	}
	upgrade(n)
	if err := checkTypes(n); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	if err := checkKeywords(n); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	if err := t.compilePatterns(n); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	for key := range n {
		if constrains(key) {
			t.checks++
		}
	}
	return children(n, func(at string, child node, _ bool) error { return t.schema(child, path+"/"+at) })
}

// renameDefinitions follows the move of "definitions" to "$defs", and leaves a
// property of that name alone.
func renameDefinitions(ref string) string {
	base, pointer, ok := strings.Cut(ref, "#/")
	if !ok {
		return ref
	}
	parts := strings.Split(pointer, "/")
	for i := 0; i < len(parts); i++ {
		switch parts[i] {
		case "definitions", "$defs":
			parts[i] = "$defs"
			i++
		case "properties", "patternProperties":
			i++
		}
	}
	return base + "#/" + strings.Join(parts, "/")
}

// upgrade respells the keywords that changed between drafts.
func upgrade(n node) {
	for flag, bound := range map[string]string{"exclusiveMinimum": "minimum", "exclusiveMaximum": "maximum"} {
		if exclusive, ok := n[flag].(bool); ok {
			delete(n, flag)
			if exclusive && n[bound] != nil {
				n[flag] = n[bound]
				delete(n, bound)
			}
		}
	}
	if tuple, ok := n["items"].([]any); ok {
		n["prefixItems"] = tuple
		delete(n, "items")
		if n["additionalItems"] != nil {
			n["items"] = n["additionalItems"]
		}
	}
	delete(n, "additionalItems")
	dependencies, _ := n["dependencies"].(node)
	for name, value := range dependencies {
		if _, names := value.([]any); names {
			merge(n, "dependentRequired", node{name: value})
		} else {
			merge(n, "dependentSchemas", node{name: value})
		}
	}
	delete(n, "dependencies")
	// OpenAPI 3.0 spells a nullable type this way.
	if name, ok := n["type"].(string); ok && n["nullable"] == true {
		n["type"] = []any{name, "null"}
	}
}

func checkTypes(n node) error {
	value, ok := n["type"]
	if !ok {
		return nil
	}
	names, ok := value.([]any)
	if !ok {
		names = []any{value}
	}
	for _, name := range names {
		switch name {
		case "object", "array", "string", "number", "integer", "boolean", "null":
		default:
			return fmt.Errorf("unknown type %q; use object, array, string, number, integer, boolean or null", fmt.Sprint(name))
		}
	}
	return nil
}

// checkKeywords refuses a keyword whose value is of the wrong type, which would check nothing.
func checkKeywords(n node) error {
	for key, value := range n {
		var allowed string
		switch key {
		case "minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf", "minLength", "maxLength",
			"minItems", "maxItems", "minProperties", "maxProperties", "minContains", "maxContains":
			allowed = "number"
		case "required", "enum", "allOf", "anyOf", "oneOf", "prefixItems":
			allowed = "array"
		case "properties", "patternProperties", "$defs", "dependentSchemas", "dependentRequired":
			allowed = "object"
		case "pattern", "format", "$ref", "$dynamicRef", "$id", "$anchor", "$dynamicAnchor":
			allowed = "string"
		case "uniqueItems":
			allowed = "boolean"
		case "items", "additionalProperties", "unevaluatedProperties", "unevaluatedItems", "contains", "propertyNames", "not", "if", "then", "else":
			allowed = "object boolean"
		}
		if allowed == "" || value == nil {
			continue
		}
		if !strings.Contains(allowed, typeOf(value)) {
			return fmt.Errorf("%q cannot be a JSON %s", key, typeOf(value))
		}
		if err := checkMembers(key, value); err != nil {
			return err
		}
	}
	if step, ok := n["multipleOf"].(json.Number); ok && compare(step, "0") <= 0 {
		return errors.New("multipleOf must be greater than 0")
	}
	return nil
}

// checkMembers is checkKeywords for what a keyword lists.
func checkMembers(key string, value any) error {
	members, _ := value.([]any)
	allowed := "object boolean"
	switch key {
	case "required":
		allowed = "string"
	case "allOf", "anyOf", "oneOf", "prefixItems":
	case "properties", "patternProperties", "$defs", "dependentSchemas":
		members = slices.Collect(maps.Values(value.(node)))
	case "dependentRequired":
		members = slices.Collect(maps.Values(value.(node)))
		allowed = "array"
	default:
		return nil
	}
	for _, member := range members {
		if member != nil && !strings.Contains(allowed, typeOf(member)) {
			return fmt.Errorf("%q cannot hold a JSON %s", key, typeOf(member))
		}
	}
	return nil
}

func (t *translator) compilePatterns(n node) error {
	byName, _ := n["patternProperties"].(node)
	patterns := slices.Collect(maps.Keys(byName))
	if pattern, ok := n["pattern"].(string); ok {
		patterns = append(patterns, pattern)
	}
	if format, _ := n["format"].(string); formatPattern(format) != "" {
		patterns = append(patterns, formatPattern(format))
	}
	for _, pattern := range patterns {
		if t.patterns[pattern] != nil {
			continue
		}
		match, err := compilePattern(pattern)
		if err != nil {
			return fmt.Errorf("pattern: %w", err)
		}
		t.patterns[pattern] = match
	}
	return nil
}
