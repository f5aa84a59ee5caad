package schema

import (
	"cmp"
	"net/url"
	"slices"
	"strings"

	"github.com/agentrun/agentrun/internal/batch/jsontree"
)

// Subschemas returns the schemas that stand directly inside a schema of any draft.
// What stands under "enum", "const" or "default" is data, and is not among them.
func Subschemas(schema *jsontree.Value) []*jsontree.Value {
	var inner []*jsontree.Value
	for keyword, value := range schema.Members() {
		switch keyword {
		case "properties", "patternProperties", "$defs", "definitions", "dependentSchemas", "dependencies":
			inner = append(inner, value.Items...)
		case "allOf", "anyOf", "oneOf", "not", "if", "then", "else", "items", "prefixItems", "additionalItems",
			"unevaluatedItems", "contains", "additionalProperties", "unevaluatedProperties", "propertyNames":
			if value.Kind == jsontree.Array {
				inner = append(inner, value.Items...)
			} else {
				inner = append(inner, value)
			}
		}
	}
	return inner
}

// Types returns the names under "type", which is one or a list.
func Types(schema *jsontree.Value) []string {
	if name := schema.Get("type"); name.Is(jsontree.String) {
		return []string{name.Text}
	}
	return schema.Get("type").Texts()
}

// RefKeywords are those whose value is a reference.
var RefKeywords = []string{"$ref", "$dynamicRef", "$recursiveRef"}

// rootURL is the id of a schema that gives itself none.
const rootURL = "https://schema.invalid/root"

// Refs knows where the references of a schema lead, and can put them
// right after parts of the schema have been moved.
type Refs struct {
	root  *jsontree.Value
	links map[*jsontree.Value]link // by the string that spells the reference
}

// link is where one reference leads.
type link struct {
	target *jsontree.Value
	// resource is the schema from which the reference's JSON pointer counts. It is
	// nil for a reference to an anchor, which moves with its target.
	resource *jsontree.Value
}

// refIndex is what a walk of a schema has to gather before references can be followed.
type refIndex struct {
	named map[string]*jsontree.Value   // schemas by id, or by id#anchor
	bases map[*jsontree.Value]*url.URL // for each reference, the id of the resource that it is in
}

// ResolveRefs follows the references of a schema.
func ResolveRefs(root *jsontree.Value) Refs {
	base, _ := url.Parse(rootURL)
	if id := root.Get("id"); id != nil { // as draft 4 spells $id
		base = resolveID(base, id.Text)
	}
	index := refIndex{named: map[string]*jsontree.Value{base.String(): root}, bases: map[*jsontree.Value]*url.URL{}}
	index.add(root, base)
	refs := Refs{root: root, links: map[*jsontree.Value]link{}}
	for ref, base := range index.bases {
		refs.links[ref] = index.follow(ref.Text, base)
	}
	return refs
}

// resolveID returns the resource that an id or a reference names, without its fragment.
func resolveID(base *url.URL, id string) *url.URL {
	document, _, _ := strings.Cut(id, "#")
	resolved, err := base.Parse(document)
	if err != nil || document == "" {
		return base
	}
	return resolved
}

func (x refIndex) add(schema *jsontree.Value, base *url.URL) {
	if id := schema.Get("$id"); id != nil {
		base = resolveID(base, id.Text)
		if x.named[base.String()] == nil {
			x.named[base.String()] = schema
		}
		if strings.HasPrefix(id.Text, "#") { // as the older drafts spell an anchor
			x.named[base.String()+id.Text] = schema
		}
	}
	for _, keyword := range []string{"$anchor", "$dynamicAnchor"} {
		if anchor := schema.Get(keyword); anchor != nil {
			x.named[base.String()+"#"+anchor.Text] = schema
		}
	}
	for _, keyword := range RefKeywords {
		if ref := schema.Get(keyword); ref != nil {
			x.bases[ref] = base
		}
	}
	for _, inner := range Subschemas(schema) {
		x.add(inner, base)
	}
}

func (x refIndex) follow(ref string, base *url.URL) link {
	id := resolveID(base, ref).String()
	_, fragment, _ := strings.Cut(ref, "#")
	if unescaped, err := url.PathUnescape(fragment); err == nil {
		fragment = unescaped
	}
	if fragment != "" && fragment[0] != '/' {
		return link{target: x.named[id+"#"+fragment]}
	}
	resource := x.named[id]
	// Schemas that were edited by hand mix up the old and the new name for their definitions.
	respelled := strings.NewReplacer("/definitions/", "/$defs/", "/$defs/", "/definitions/").Replace(fragment)
	return link{target: cmp.Or(resource.At(fragment), resource.At(respelled)), resource: resource}
}

// target returns the schema to which a reference leads, or nil. ref is the value of one of [RefKeywords].
func (r Refs) target(ref *jsontree.Value) *jsontree.Value { return r.links[ref].target }

// Alternatives returns these schemas, and all that they stand for through references, unions and "allOf".
func (r Refs) Alternatives(schemas ...*jsontree.Value) (all []*jsontree.Value) {
	var add func(schema *jsontree.Value)
	add = func(schema *jsontree.Value) {
		if schema == nil || slices.Contains(all, schema) {
			return
		}
		all = append(all, schema)
		for _, keyword := range RefKeywords {
			add(r.target(schema.Get(keyword)))
		}
		for _, branch := range slices.Concat(schema.Get("allOf").List(), schema.Get("anyOf").List(), schema.Get("oneOf").List()) {
			add(branch)
		}
	}
	for _, schema := range schemas {
		add(schema)
	}
	return all
}

// Repoint respells each reference so that it leads to its target's place under root,
// which may be a new root with the id of the old one. A reference whose target has
// been removed is removed too.
func (r Refs) Repoint(root *jsontree.Value) {
	pointers := pointersIn(root)
	for schema := range pointers {
		for _, keyword := range RefKeywords {
			ref := schema.Get(keyword)
			link := r.links[ref]
			pointer, kept := pointers[link.target]
			switch {
			case link.target == nil:
			case !kept:
				schema.Take(keyword)
			case link.resource == r.root:
				ref.Text = withFragment(ref.Text, pointer)
			case link.resource != nil:
				ref.Text = withFragment(ref.Text, strings.TrimPrefix(pointer, pointers[link.resource]))
			}
		}
	}
}

// pointersIn returns the JSON pointer of each value under root.
func pointersIn(root *jsontree.Value) map[*jsontree.Value]string {
	pointers := map[*jsontree.Value]string{}
	for pointer, value := range root.All() {
		pointers[value] = pointer
	}
	return pointers
}

func withFragment(ref, pointer string) string {
	document, _, _ := strings.Cut(ref, "#")
	return document + "#" + strings.ReplaceAll(pointer, "%", "%25")
}

// LeadTo reports whether any reference has this target.
func (r Refs) LeadTo(target *jsontree.Value) bool {
	for _, link := range r.links {
		if link.target == target {
			return true
		}
	}
	return false
}
