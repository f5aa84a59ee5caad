package schema

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// node is a schema as decoded JSON; its shape varies with the draft.
type node = map[string]any

// The names under $defs of what the translation adds.
const (
	stepPrefix   = "agentrun-multiple-of-"
	formatPrefix = "agentrun-format-"
)

// translator rewrites a schema of any draft as draft 2020-12, in place.
type translator struct {
	root    node
	numbers []json.Number
	// loneRefs is set for the drafts in which $ref hides the keywords beside it.
	loneRefs bool
	steps    []json.Number
	added    node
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
		// The validator wants an absolute id, by which references may name the root.
		if u, err := url.Parse(id); err != nil || !u.IsAbs() {
			t.root["$id"] = "https://schema.invalid/" + strings.TrimLeft(strings.TrimSuffix(id, "#"), "/#")
		}
	} else {
		t.root["$id"] = "https://schema.invalid/root"
	}
	keys := len(t.root)
	t.added = node{}
	if err := t.schema(t.root, "#"); err != nil {
		return err
	}
	if t.checks == 0 && keys > 1 {
		return errors.New(`it has no keyword that checks anything, such as "type" or "properties"; an example of the answer is not a schema`)
	}
	merge(t.root, "$defs", t.added)
	return t.loops()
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
				found[key+"/"+name] = child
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
	if err := patterns(n); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	for _, key := range []string{"type", "properties", "required", "items", "prefixItems", "enum", "const", "$ref", "allOf", "anyOf", "oneOf",
		"not", "if", "pattern", "patternProperties", "additionalProperties", "minimum", "maximum", "minLength", "maxLength", "minItems", "minProperties"} {
		if _, ok := n[key]; ok {
			t.checks++
		}
	}
	err := children(n, func(at string, child node, _ bool) error { return t.schema(child, path+"/"+at) })
	if err != nil {
		return err
	}
	if format, _ := n["format"].(string); formatPattern(format) != "" {
		t.also(n, formatPrefix+format, node{"pattern": formatPattern(format)})
	}
	return t.multipleOf(n, path)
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

// patterns respells the \uXXXX of JavaScript, and refuses what Go cannot match.
func patterns(n node) error {
	pattern, ok := n["pattern"].(string)
	if !ok {
		return nil
	}
	pattern = regexp.MustCompile(`\\u[0-9a-fA-F]{4}|\\.`).ReplaceAllStringFunc(pattern, func(escape string) string {
		if len(escape) == 6 && escape[1] == 'u' {
			return `\x{` + escape[2:] + `}`
		}
		return escape
	})
	if _, err := regexp.Compile(pattern); err != nil {
		return fmt.Errorf("pattern: %w; look-around and back-references are not supported", err)
	}
	n["pattern"] = pattern
	return nil
}

// also makes n require a further schema, under a name that shows in errors.
func (t *translator) also(n node, name string, extra node) {
	t.added[name] = extra
	all, _ := n["allOf"].([]any)
	n["allOf"] = append(all, node{"$ref": strings.TrimSuffix(t.root["$id"].(string), "#") + "#/$defs/" + name})
}

// multipleOf replaces that keyword, which the validator works out in binary
// floating point, where 19.99 is no multiple of 0.01. In its place goes a ban on
// those numbers of the answer at hand that exact arithmetic finds wanting.
func (t *translator) multipleOf(n node, path string) error {
	step, ok := n["multipleOf"].(json.Number)
	if !ok {
		return nil
	}
	if f, err := step.Float64(); err != nil || f <= 0 {
		return fmt.Errorf("%s: multipleOf must be greater than 0", path)
	}
	delete(n, "multipleOf")
	if !slices.Contains(t.steps, step) {
		t.steps = append(t.steps, step)
	}
	var banned []any
	for _, number := range t.numbers {
		if !multiple(number, step) {
			banned = append(banned, native(number, func(json.Number) {}))
		}
	}
	if len(banned) > 0 {
		t.also(n, stepPrefix+string(step), node{"not": node{"enum": banned}})
	}
	return nil
}

func formatPattern(format string) string {
	const (
		leapYear = `(\d\d(0[48]|[2468][048]|[13579][26])|([02468][048]|[13579][26])00)`
		date     = `(\d{4}-((0[1-9]|1[0-2])-(0[1-9]|1\d|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)|` + leapYear + `-02-29)`
		clock    = `([01]\d|2[0-3]):[0-5]\d:([0-5]\d|60)(\.\d+)?([Zz]|[+-]([01]\d|2[0-3]):[0-5]\d)?`
	)
	switch format {
	case "date":
		return "^" + date + "$"
	case "time":
		return "^" + clock + "$"
	case "date-time":
		return "^" + date + "[Tt ]" + clock + "$"
	case "email":
		return `^[^@\s]+@[^@\s]+$`
	case "uuid":
		return `^[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}$`
	}
	return ""
}

// loops refuses references that come back to their start without going down
// into the value: validation would never end.
func (t *translator) loops() error {
	nodes, byName := map[string]node{}, map[string]string{}
	var index func(path string, n node, base string)
	bases := map[string]string{}
	index = func(path string, n node, base string) {
		if id, ok := n["$id"].(string); ok {
			base, byName[strings.TrimSuffix(id[strings.LastIndex(id, "/")+1:], "#")] = path, path
		}
		for _, key := range []string{"$anchor", "$dynamicAnchor"} {
			if anchor, ok := n[key].(string); ok {
				byName["#"+anchor] = path
			}
		}
		nodes[path], bases[path] = n, base
		_ = children(n, func(at string, child node, _ bool) error { index(path+"/"+at, child, base); return nil })
	}
	index("#", t.root, "#")
	target := func(from, ref string) string {
		document, fragment, _ := strings.Cut(ref, "#")
		fragment, _ = url.PathUnescape(fragment)
		if fragment != "" && fragment[0] != '/' {
			return byName["#"+fragment]
		}
		base := bases[from]
		if document != "" {
			base = byName[document[strings.LastIndex(document, "/")+1:]]
		}
		return base + strings.NewReplacer("~1", "/", "~0", "~").Replace(fragment)
	}
	open, done := map[string]bool{}, map[string]bool{}
	var follow func(path string) error
	follow = func(path string) error {
		if done[path] {
			return nil
		} else if open[path] {
			return fmt.Errorf("%s: its $ref leads back to itself", path)
		}
		open[path] = true
		defer func() { done[path] = true }()
		for _, key := range []string{"$ref", "$dynamicRef"} {
			if ref, ok := nodes[path][key].(string); ok {
				if err := follow(target(path, ref)); err != nil {
					return err
				}
			}
		}
		return children(nodes[path], func(at string, _ node, inPlace bool) error {
			if !inPlace {
				return nil
			}
			return follow(path + "/" + at)
		})
	}
	for path := range nodes {
		if err := follow(path); err != nil {
			return err
		}
	}
	return nil
}
