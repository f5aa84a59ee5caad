package evidence

import (
	"net/url"
	"strings"
)

// Subschemas returns the schemas that stand directly inside a schema of any draft.
// What stands under "enum", "const" or "default" is data, and is not among them.
func Subschemas(schema *Value) []*Value {
	var inner []*Value
	for i, keyword := range schema.Keys {
		value := schema.Items[i]
		switch keyword {
		case "properties", "patternProperties", "$defs", "definitions", "dependentSchemas", "dependencies":
			inner = append(inner, value.Items...)
		case "allOf", "anyOf", "oneOf", "not", "if", "then", "else", "items", "prefixItems", "additionalItems",
			"unevaluatedItems", "contains", "additionalProperties", "unevaluatedProperties", "propertyNames":
			if value.Kind == Array {
				inner = append(inner, value.Items...)
			} else {
				inner = append(inner, value)
			}
		}
	}
	return inner
}

func refKeywords() []string { return []string{"$ref", "$dynamicRef", "$recursiveRef"} }

// Refs remembers where the references of a schema lead, so that they can be put
// right after parts of the schema have been moved.
type Refs struct {
	root  *Value
	links map[*Value]link // by the string that spells the reference
}

// link is where one reference leads.
type link struct {
	target *Value
	// resource is the schema from which the reference's JSON pointer counts. It is
	// nil for a reference to an anchor, which moves with its target.
	resource *Value
}

// refIndex is what a walk of a schema has to gather before references can be followed.
type refIndex struct {
	named map[string]*Value   // schemas by id, or by id#anchor
	bases map[*Value]*url.URL // for each reference, the id of the resource that it is in
}

// ResolveRefs follows the references of a schema.
func ResolveRefs(root *Value) Refs {
	base := &url.URL{Scheme: "https", Host: "schema.invalid", Path: "/root"}
	if id := root.Get("id"); id != nil { // as draft 4 spells $id
		base = resolveID(base, id.Text)
	}
	index := refIndex{named: map[string]*Value{base.String(): root}, bases: map[*Value]*url.URL{}}
	index.add(root, base)
	refs := Refs{root: root, links: map[*Value]link{}}
	for ref, base := range index.bases {
		refs.links[ref] = index.follow(ref.Text, base)
	}
	return refs
}

// resolveID returns the resource that an id or a reference names, without its fragment.
func resolveID(base *url.URL, id string) *url.URL {
	document, _, _ := strings.Cut(id, "#")
	resolved, err := base.Parse(document)
	if err != nil {
		return base
	}
	return resolved
}

func (x refIndex) add(schema *Value, base *url.URL) {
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
	for _, keyword := range refKeywords() {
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
	return link{target: resource.At(fragment), resource: resource}
}

// Targets returns the schemas to which the references in schema itself lead.
func (r Refs) Targets(schema *Value) []*Value {
	var targets []*Value
	for _, keyword := range refKeywords() {
		if target := r.links[schema.Get(keyword)].target; target != nil {
			targets = append(targets, target)
		}
	}
	return targets
}

// Repoint respells each reference so that it leads to its target's place under root,
// which may be a new root with the id of the old one. A reference whose target has
// been removed is removed too.
func (r Refs) Repoint(root *Value) {
	pointers := map[*Value]string{}
	for pointer, value := range root.All() {
		pointers[value] = pointer
	}
	for schema := range pointers {
		for _, keyword := range refKeywords() {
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

func withFragment(ref, pointer string) string {
	document, _, _ := strings.Cut(ref, "#")
	return document + "#" + strings.ReplaceAll(pointer, "%", "%25")
}

// leadTo reports whether any reference has this target.
func (r Refs) leadTo(target *Value) bool {
	for _, link := range r.links {
		if link.target == target {
			return true
		}
	}
	return false
}
