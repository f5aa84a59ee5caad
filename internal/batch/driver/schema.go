package driver

import (
	"bytes"
	"encoding/json"
	"slices"
	"strings"
)

// SchemaForm is how a schema reaches the model. What the agent gets may be looser
// than the user's schema, against which the caller validates.
type SchemaForm struct {
	Native json.RawMessage // for the agent's own option; nil if it cannot take this schema
	// In that case the schema is put in words: a short one as the Suffix of each prompt,
	// and a long one as a Preface to them all, where the service can cache it.
	Suffix, Preface string

	root    object
	defs    object
	strict  bool
	wrapped bool // the answer is the field "value", since only an object can be the root
	unfit   bool
}

// maxNative keeps a schema below the size limit on one argument.
const maxNative = 100 << 10

// maxSuffix is the most bytes of a schema that follow each prompt.
const maxSuffix = 16 << 10

// Adapt reduces a schema of any draft to the keywords that the agents and their
// services all take, and moves the others into descriptions. strict asks for
// OpenAI's rules: every property is required, and no other is allowed.
func Adapt(schema json.RawMessage, strict bool) SchemaForm {
	var compact bytes.Buffer
	if json.Compact(&compact, schema) != nil {
		return SchemaForm{}
	}
	f := SchemaForm{root: objectOf(compact.Bytes()), strict: strict}
	f.defs = append(objectOf(f.root.get("definitions")), objectOf(f.root.get("$defs"))...)
	f.wrapped = !slices.Equal(types(f.root), []string{"object"}) ||
		slices.ContainsFunc(f.root, func(m member) bool {
			return slices.Contains([]string{"anyOf", "oneOf", "allOf", "$ref", "enum"}, m.key)
		})
	top := objectOf(f.node(compact.Bytes(), 0))
	if f.wrapped {
		top = objectOf(json.RawMessage(`{"type":"object","properties":{"value":` + string(top.raw()) + `},"required":["value"],"additionalProperties":false}`))
	}
	if len(f.defs) > 0 {
		top.set("$defs", f.each(f.defs, 1).raw())
	}
	f.Native = top.raw()
	if !f.unfit && len(f.Native) <= maxNative && !rejected(top, strict) {
		return f
	}
	const request = "Reply with only a JSON value that is valid under "
	words := request + "this JSON Schema:\n" + compact.String()
	if compact.Len() > maxSuffix {
		return SchemaForm{Preface: words, Suffix: "\n\n" + request + "the JSON Schema above."}
	}
	return SchemaForm{Suffix: "\n\n" + words}
}

// types returns the types that a node allows, or that its keywords imply.
func types(n object) []string {
	names := Decode[[]string](n.get("type"))
	if name := Decode[string](n.get("type")); name != "" {
		names = []string{name}
	}
	if names == nil && n.get("properties") != nil {
		names = []string{"object"}
	}
	if names == nil {
		values := Decode[[]any](n.get("enum"))
		if n.get("const") != nil {
			values = []any{Decode[any](n.get("const"))}
		}
		for _, value := range values {
			name := "object"
			switch value.(type) {
			case string:
				name = "string"
			case float64:
				name = "number"
			case bool:
				name = "boolean"
			case nil:
				name = "null"
			case []any:
				name = "array"
			}
			if !slices.Contains(names, name) {
				names = append(names, name)
			}
		}
	}
	if names != nil && Decode[bool](n.get("nullable")) && !slices.Contains(names, "null") {
		names = append(names, "null")
	}
	return names
}

func (f *SchemaForm) each(schemas object, depth int) (out object) {
	for _, m := range schemas {
		out = append(out, member{m.key, f.node(m.value, depth)})
	}
	return out
}

func (f *SchemaForm) node(raw json.RawMessage, depth int) json.RawMessage {
	n := objectOf(raw)
	if n == nil || depth > 30 {
		f.unfit = f.unfit || f.strict || n != nil
		return raw
	}
	var out object
	kinds := types(n)
	if len(kinds) == 1 {
		out.set("type", json.RawMessage(Quote(kinds[0])))
	} else if len(kinds) > 1 {
		out.set("type", stringsOf(kinds))
	}
	var words []string
	if description := Decode[string](n.get("description")); description != "" {
		words = append(words, description)
	}
	for _, m := range n {
		switch m.key {
		case "type", "nullable", "description", "$schema", "$comment", "$defs", "definitions", "$anchor":
		case "$id", "id":
			f.unfit = f.unfit || (depth > 0 && !strings.HasPrefix(Decode[string](m.value), "#"))
		case "$dynamicRef", "$recursiveRef":
			f.unfit = true
		case "$ref":
			ref := Decode[string](m.value)
			if name, ok := defName(ref); ok && f.defs.get(name) != nil {
				ref = "#/$defs/" + name
			} else if ref != "#" || f.wrapped {
				f.unfit = true
			}
			out.set(m.key, json.RawMessage(Quote(ref)))
		case "enum", "required":
			out.set(m.key, m.value)
		case "const":
			out.set("enum", arrayOf([]json.RawMessage{m.value}))
		case "properties":
			out.set(m.key, f.each(objectOf(m.value), depth+1).raw())
		case "anyOf", "oneOf", "allOf":
			branches := Decode[[]json.RawMessage](m.value)
			for i, branch := range branches {
				branches[i] = f.node(branch, depth+1)
			}
			key := "anyOf"
			if m.key == "allOf" && len(branches) > 1 {
				key = m.key
			}
			f.unfit = f.unfit || out.get(key) != nil || (f.strict && (key == "allOf" || n.get("properties") != nil))
			out.set(key, arrayOf(branches))
		case "items":
			if m.value[0] == '[' || n.get("prefixItems") != nil {
				words = append(words, m.key+": "+string(m.value))
			} else {
				out.set(m.key, f.node(m.value, depth+1))
			}
		case "additionalProperties":
			f.unfit = f.unfit || (f.strict && string(m.value) != "false")
			if string(m.value) == "false" && n.get("patternProperties") == nil {
				out.set(m.key, m.value)
			} else if !f.strict && n.get("patternProperties") == nil {
				out.set(m.key, f.node(m.value, depth+1))
			}
		case "patternProperties", "if", "dependencies", "dependentSchemas", "dependentRequired", "maxProperties", "not":
			// These can turn on whether a property is there, and under strict all are.
			f.unfit = f.unfit || f.strict
			fallthrough
		default:
			f.unfit = f.unfit || bytes.Contains(m.value, []byte(`"$ref"`))
			words = append(words, m.key+": "+string(m.value))
		}
	}
	if f.strict {
		if ref := out.get("$ref"); ref != nil { // which may have nothing beside it
			f.unfit = f.unfit || n.get("properties") != nil
			out = object{{"anyOf", arrayOf([]json.RawMessage{object{{"$ref", ref}}.raw()})}}
			if len(words) == 0 {
				return object{{"$ref", ref}}.raw()
			}
		} else {
			f.close(n, &out, kinds)
		}
	}
	if len(words) > 0 {
		out.set("description", json.RawMessage(Quote(strings.Join(words, "; "))))
	}
	return out.raw()
}

func defName(ref string) (string, bool) {
	if name, ok := strings.CutPrefix(ref, "#/$defs/"); ok {
		return name, true
	}
	return strings.CutPrefix(ref, "#/definitions/")
}

// close applies the strict rules to out, the translation of n. An optional
// property becomes one that may be null.
func (f *SchemaForm) close(n object, out *object, kinds []string) {
	properties := objectOf(out.get("properties"))
	if out.get("anyOf") != nil {
		return
	}
	if kinds == nil || (slices.Contains(kinds, "array") && out.get("items") == nil) || (slices.Contains(kinds, "object") && len(properties) == 0) {
		f.unfit = true
	}
	if len(properties) == 0 {
		return
	}
	var names []string
	for i, p := range properties {
		names = append(names, p.key)
		if f.padded(n, p.key) {
			properties[i].value = json.RawMessage(`{"anyOf":[` + string(p.value) + `,{"type":"null"}]}`)
		}
	}
	for _, name := range Decode[[]string](n.get("required")) {
		f.unfit = f.unfit || !slices.Contains(names, name)
	}
	out.set("properties", properties.raw())
	out.set("required", stringsOf(names))
	out.set("additionalProperties", json.RawMessage("false"))
}

// padded reports whether null stands for the absence of a property of n.
func (f *SchemaForm) padded(n object, name string) bool {
	property := objectOf(n.get("properties")).get(name)
	return property != nil && !slices.Contains(Decode[[]string](n.get("required")), name) &&
		!slices.ContainsFunc(f.alternatives(objectOf(property), map[string]bool{}), func(a object) bool {
			enum := Decode[[]any](a.get("enum"))
			return slices.Contains(types(a), "null") && (enum == nil || slices.Contains(enum, nil))
		})
}

// alternatives returns the nodes that n stands for, through references and unions.
func (f *SchemaForm) alternatives(n object, followed map[string]bool) []object {
	all := []object{n}
	if ref := Decode[string](n.get("$ref")); ref != "" && !followed[ref] {
		followed[ref] = true
		target := f.root
		if name, ok := defName(ref); ok {
			target = objectOf(f.defs.get(name))
		}
		all = append(all, f.alternatives(target, followed)...)
	}
	for _, key := range []string{"anyOf", "oneOf", "allOf"} {
		for _, branch := range Decode[[]json.RawMessage](n.get(key)) {
			all = append(all, f.alternatives(objectOf(branch), followed)...)
		}
	}
	return all
}

// Restore turns an answer in this form back into one in the user's own schema.
func (f SchemaForm) Restore(answer json.RawMessage) json.RawMessage {
	if f.wrapped {
		if o := objectOf(answer); len(o) == 1 && o[0].key == "value" {
			answer = o[0].value
		}
	}
	if f.strict {
		answer = f.unpad(answer, f.root)
	}
	return answer
}

// unpad removes the nulls that stand for absent properties.
func (f *SchemaForm) unpad(value json.RawMessage, n object) json.RawMessage {
	if !bytes.Contains(value, []byte("null")) || (value[0] != '{' && value[0] != '[') {
		return value
	}
	fields := objectOf(value)
	for _, a := range f.alternatives(n, map[string]bool{}) {
		if items := objectOf(a.get("items")); value[0] == '[' && items != nil {
			elements := Decode[[]json.RawMessage](value)
			for i, element := range elements {
				elements[i] = f.unpad(element, items)
			}
			return arrayOf(elements)
		}
		properties := objectOf(a.get("properties"))
		if fields == nil || properties == nil || slices.ContainsFunc(fields, func(m member) bool { return properties.get(m.key) == nil }) {
			continue
		}
		kept := object{}
		for _, m := range fields {
			if string(m.value) != "null" || !f.padded(a, m.key) {
				kept = append(kept, member{m.key, f.unpad(m.value, objectOf(properties.get(m.key)))})
			}
		}
		return kept.raw()
	}
	return value
}
