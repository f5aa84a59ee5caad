package schema

import (
	"bytes"
	"encoding/json"
	"slices"
	"strings"

	"github.com/agentrun/agentrun/internal/batch/jsontree"
)

// Form is how a schema reaches the model. What the agent gets may be looser
// than the user's schema, against which the caller validates.
type Form struct {
	Native json.RawMessage // for the agent's own option; nil if it cannot take this schema
	// In that case the schema is put in words: a short one as the Suffix of each prompt,
	// and a long one as a Preface to them all, where the service can cache it.
	Suffix, Preface string

	root    *jsontree.Value
	refs    Refs
	defs    *jsontree.Value // the root's definitions, under either of their names
	strict  bool
	wrapped bool // the answer is the field "value", since only an object can be the root
	unfit   bool // the reduced schema would not mean what the user's does
}

// maxNative keeps a schema below the size limit on one argument.
const maxNative = 100 << 10

// maxSuffix is the most bytes of a schema that follow each prompt.
const maxSuffix = 16 << 10

// Adapt reduces a schema of any draft to the keywords that the agents and their
// services all take, and moves the others into descriptions. strict asks for
// OpenAI's rules: every property is required, and no other is allowed.
func Adapt(source json.RawMessage, strict bool) Form {
	root, err := jsontree.Parse(source)
	if err != nil {
		return Form{}
	}
	f := Form{root: root, refs: ResolveRefs(root), defs: &jsontree.Value{Kind: jsontree.Object}, strict: strict}
	for _, keyword := range []string{"definitions", "$defs"} {
		for name, definition := range root.Get(keyword).Members() {
			f.defs.Set(name, definition)
		}
	}
	f.wrapped = !slices.Equal(impliedTypes(root), []string{"object"}) || root.Has("anyOf", "oneOf", "allOf", "$ref", "enum")
	top := f.reduce(root, 0)
	if f.wrapped {
		value := top
		top, _ = jsontree.Parse([]byte(`{"type":"object","properties":{},"required":["value"],"additionalProperties":false}`))
		top.Get("properties").Set("value", value)
	}
	if len(f.defs.Keys) > 0 {
		top.Set("$defs", f.reduceEach(f.defs, 1))
	}
	f.Native = top.JSON()
	if !f.unfit && len(f.Native) <= maxNative && !isRejected(top, strict) {
		return f
	}
	const request = "Reply with only a JSON value that is valid under "
	compact := root.JSON()
	words := request + "this JSON Schema:\n" + string(compact)
	if len(compact) > maxSuffix {
		return Form{Preface: words, Suffix: "\n\n" + request + "the JSON Schema above."}
	}
	return Form{Suffix: "\n\n" + words}
}

// impliedTypes returns the types that a schema names, or else that its keywords imply.
func impliedTypes(schema *jsontree.Value) []string {
	names := Types(schema)
	if names == nil && schema.Has("properties") {
		names = []string{"object"}
	}
	if names == nil {
		values := schema.Get("enum").List()
		if schema.Has("const") {
			values = []*jsontree.Value{schema.Get("const")}
		}
		for _, value := range values {
			if !slices.Contains(names, value.Kind.String()) {
				names = append(names, value.Kind.String())
			}
		}
	}
	if names != nil && schema.Get("nullable").IsBool(true) && !slices.Contains(names, "null") {
		names = append(names, "null")
	}
	return names
}

// unfitIf marks the schema as one that has to go in the prompt.
func (f *Form) unfitIf(reason bool) { f.unfit = f.unfit || reason }

// reduceEach reduces an object of named schemas.
func (f *Form) reduceEach(schemas *jsontree.Value, depth int) *jsontree.Value {
	out := &jsontree.Value{Kind: jsontree.Object}
	for name, schema := range schemas.Members() {
		out.Add(name, f.reduce(schema, depth))
	}
	return out
}

func (f *Form) reduce(schema *jsontree.Value, depth int) *jsontree.Value {
	const deepest = 30
	if !schema.Is(jsontree.Object) || depth > deepest {
		f.unfitIf(f.strict || schema.Is(jsontree.Object))
		return schema
	}
	out := &jsontree.Value{Kind: jsontree.Object}
	types := impliedTypes(schema)
	if len(types) == 1 {
		out.Set("type", jsontree.NewString(types[0]))
	} else if len(types) > 1 {
		out.Set("type", jsontree.NewStrings(types))
	}
	var words []string
	if description := schema.Get("description").AsString(); description != "" {
		words = append(words, description)
	}
	for keyword, value := range schema.Members() {
		if taken := f.reduceKeyword(schema, keyword, out, depth); !taken {
			text := string(value.JSON())
			f.unfitIf(keyword != "items" && strings.Contains(text, `"$ref"`))
			words = append(words, keyword+": "+text)
		}
	}
	switch ref := out.Get("$ref"); {
	case f.strict && ref != nil: // which may have nothing beside it
		f.unfitIf(schema.Has("properties"))
		out = jsontree.NewObject("$ref", ref)
		if len(words) > 0 {
			out = jsontree.NewObject("anyOf", jsontree.NewArray(out))
		}
	case f.strict && !out.Has("anyOf"):
		f.applyStrictRules(schema, out, types)
	}
	if len(words) > 0 {
		out.Set("description", jsontree.NewString(strings.Join(words, "; ")))
	}
	return out
}

// reduceKeyword adds to out what the services take of one keyword. If it is not taken, it has to be put in words.
func (f *Form) reduceKeyword(schema *jsontree.Value, keyword string, out *jsontree.Value, depth int) (taken bool) {
	value := schema.Get(keyword)
	switch keyword {
	case "type", "nullable", "description", "$schema", "$comment", "$defs", "definitions", "$anchor":
	case "$id", "id":
		f.unfitIf(depth > 0 && !strings.HasPrefix(value.AsString(), "#"))
	case "$dynamicRef", "$recursiveRef":
		f.unfit = true
	case "$ref":
		out.Set(keyword, jsontree.NewString(f.reduceRef(value)))
	case "enum", "required":
		out.Set(keyword, value)
	case "const":
		out.Set("enum", jsontree.NewArray(value))
	case "properties":
		out.Set(keyword, f.reduceEach(value, depth+1))
	case "anyOf", "oneOf", "allOf":
		branches := jsontree.NewArray()
		for _, branch := range value.Items {
			branches.Items = append(branches.Items, f.reduce(branch, depth+1))
		}
		if keyword != "allOf" || len(branches.Items) < 2 {
			keyword = "anyOf"
		}
		f.unfitIf(out.Has(keyword))
		f.unfitIf(f.strict && (keyword == "allOf" || schema.Has("properties")))
		out.Set(keyword, branches)
	case "items":
		if value.Is(jsontree.Array) || schema.Has("prefixItems") {
			return false
		}
		out.Set(keyword, f.reduce(value, depth+1))
	case "additionalProperties":
		f.unfitIf(f.strict && !value.IsBool(false))
		switch {
		case schema.Has("patternProperties"): // which is put in words, so that it cannot say what is additional
		case value.IsBool(false):
			out.Set(keyword, value)
		default:
			out.Set(keyword, f.reduce(value, depth+1))
		}
	case "patternProperties", "if", "dependencies", "dependentSchemas", "dependentRequired", "maxProperties", "not":
		// These can turn on whether a property is there, and under strict all are.
		f.unfitIf(f.strict)
		return false
	default:
		return false
	}
	return true
}

// reduceRef respells a reference. The services follow one only to the root, or to a definition by its plain name.
func (f *Form) reduceRef(ref *jsontree.Value) string {
	target := f.refs.target(ref)
	if i := slices.Index(f.defs.Items, target); i >= 0 && strings.HasSuffix(ref.Text, "/"+f.defs.Keys[i]) {
		return "#/$defs/" + f.defs.Keys[i]
	}
	f.unfitIf(target != f.root || f.wrapped)
	return "#"
}

// applyStrictRules changes out, the reduced form of schema. An optional property becomes one that may be null.
func (f *Form) applyStrictRules(schema, out *jsontree.Value, types []string) {
	properties := out.Get("properties")
	isFreeArray := slices.Contains(types, "array") && !out.Has("items")
	isFreeObject := slices.Contains(types, "object") && len(properties.List()) == 0
	f.unfitIf(types == nil || isFreeArray || isFreeObject)
	if len(properties.List()) == 0 {
		return
	}
	for i, name := range properties.Keys {
		if f.nullMeansAbsent(schema, name) {
			null := jsontree.NewObject("type", jsontree.NewString("null"))
			properties.Items[i] = jsontree.NewObject("anyOf", jsontree.NewArray(properties.Items[i], null))
		}
	}
	for _, name := range schema.Get("required").Texts() {
		f.unfitIf(!properties.Has(name))
	}
	out.Set("required", jsontree.NewStrings(properties.Keys))
	out.Set("additionalProperties", &jsontree.Value{Kind: jsontree.Boolean, Text: "false"})
}

// nullMeansAbsent reports whether a property is optional, and takes no null of its own.
func (f *Form) nullMeansAbsent(schema *jsontree.Value, name string) bool {
	takesNull := func(alternative *jsontree.Value) bool {
		enum := alternative.Get("enum")
		enumAllows := enum.IsNull() || slices.ContainsFunc(enum.Items, (*jsontree.Value).IsNull)
		return enumAllows && slices.Contains(impliedTypes(alternative), "null")
	}
	isRequired := slices.Contains(schema.Get("required").Texts(), name)
	return !isRequired && !slices.ContainsFunc(f.refs.Alternatives(schema.Get("properties").Get(name)), takesNull)
}

// Restore turns an answer in this form back into one in the user's own schema.
func (f Form) Restore(answer json.RawMessage) json.RawMessage {
	mayHavePadding := f.strict && bytes.Contains(answer, []byte("null"))
	if !f.wrapped && !mayHavePadding {
		return answer
	}
	value, err := jsontree.Parse(answer)
	if err != nil {
		return answer
	}
	if f.wrapped && slices.Equal(value.Keys, []string{"value"}) {
		value = value.Items[0]
	}
	if mayHavePadding {
		f.dropPadding(value, f.root)
	}
	return value.JSON()
}

// dropPadding removes the nulls that stand for absent properties. It goes by the first alternative that the value can be.
func (f *Form) dropPadding(value, schema *jsontree.Value) {
	if len(value.Items) == 0 {
		return
	}
	for _, alternative := range f.refs.Alternatives(schema) {
		if items := alternative.Get("items"); value.Is(jsontree.Array) && items.Is(jsontree.Object) {
			for _, element := range value.Items {
				f.dropPadding(element, items)
			}
			return
		}
		properties := alternative.Get("properties")
		isUnlisted := func(name string) bool { return !properties.Has(name) }
		if !value.Is(jsontree.Object) || slices.ContainsFunc(value.Keys, isUnlisted) {
			continue
		}
		for _, name := range slices.Clone(value.Keys) {
			if field := value.Get(name); field.IsNull() && f.nullMeansAbsent(alternative, name) {
				value.Take(name)
			} else {
				f.dropPadding(field, properties.Get(name))
			}
		}
		return
	}
}

// What OpenAI's service takes in a schema.
const (
	maxLevels     = 10
	maxEnumValues = 1000
	maxProperties = 5000
	// An enum of more than longEnum values may have longEnumBytes of text.
	longEnum      = 250
	longEnumBytes = 15_000
)

// measures has what the services limit in a reduced schema.
type measures struct {
	refs                   Refs
	levels                 map[*jsontree.Value]int // of each schema that has been measured
	enumValues, properties int
	oddKey, bulkyEnum      bool
	longNumber             bool // in an enum
	oddLiteral             bool // a key or an enum's value has a quotation mark or a line end
}

// isRejected reports whether the service would refuse a reduced schema, or the agent
// would alter it. strict picks OpenAI's rules over Anthropic's.
func isRejected(native *jsontree.Value, strict bool) bool {
	m := measures{refs: ResolveRefs(native), levels: map[*jsontree.Value]int{}}
	levels := m.add(native)
	for _, definition := range native.Get("$defs").List() {
		m.add(definition)
	}
	if !strict {
		return m.oddKey || m.longNumber
	}
	hasTooMany := m.enumValues > maxEnumValues || m.properties > maxProperties
	isOdd := m.bulkyEnum || m.oddLiteral
	return levels > maxLevels || hasTooMany || isOdd
}

// add counts what is in a schema, and returns its levels of objects and arrays.
// A definition counts once, and as nothing within itself.
func (m *measures) add(schema *jsontree.Value) (levels int) {
	if levels, seen := m.levels[schema]; seen || schema == nil {
		return levels
	}
	m.levels[schema] = 0
	enum := schema.Get("enum")
	m.enumValues += len(enum.List())
	m.bulkyEnum = m.bulkyEnum || (len(enum.List()) > longEnum && len(enum.JSON()) > longEnumBytes)
	m.longNumber = m.longNumber || enum.HasLongNumber()
	m.oddLiteral = m.oddLiteral || slices.ContainsFunc(enum.Texts(), isOddLiteral)
	for key, property := range schema.Get("properties").Members() {
		m.properties++
		m.oddLiteral = m.oddLiteral || isOddLiteral(key)
		m.oddKey = m.oddKey || !plainKey(key)
		levels = max(levels, 1+m.add(property))
	}
	for _, keyword := range []string{"items", "additionalProperties"} {
		if inner := schema.Get(keyword); inner.Is(jsontree.Object) {
			levels = max(levels, 1+m.add(inner))
		}
	}
	for _, branch := range slices.Concat(schema.Get("anyOf").List(), schema.Get("allOf").List()) {
		levels = max(levels, m.add(branch))
	}
	levels = max(levels, m.add(m.refs.target(schema.Get("$ref"))))
	m.levels[schema] = levels
	return levels
}

func isOddLiteral(text string) bool { return strings.ContainsAny(text, "\"\n\r") }

// plainKey reports whether Anthropic's service takes a property of this name.
func plainKey(key string) bool {
	const allowed = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.-"
	return key != "" && len(key) <= 64 && strings.Trim(key, allowed) == ""
}
