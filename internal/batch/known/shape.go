package known

import (
	"slices"
	"strings"

	"github.com/agentrun/agentrun/internal/batch/compare"
	"github.com/agentrun/agentrun/internal/batch/jsontree"
	"github.com/agentrun/agentrun/internal/batch/schema"
)

// shape is what a schema says of one place in an answer.
type shape struct {
	refs         schema.Refs
	alternatives []*jsontree.Value
}

func shapeOf(source []byte) (shape, error) {
	if len(source) == 0 {
		source = []byte(`{"type":"string"}`)
	}
	root, err := schema.Parse(source)
	if err != nil {
		return shape{}, err
	}
	refs := schema.ResolveRefs(root)
	return shape{refs, refs.Alternatives(root)}, nil
}

func (s shape) below(inner func(*jsontree.Value) *jsontree.Value) shape {
	var schemas []*jsontree.Value
	for _, one := range s.alternatives {
		schemas = append(schemas, inner(one))
	}
	return shape{s.refs, s.refs.Alternatives(schemas...)}
}

func (s shape) field(name string) shape {
	return s.below(func(one *jsontree.Value) *jsontree.Value { return one.Get("properties").Get(name) })
}

func (s shape) element() shape {
	return s.below(func(one *jsontree.Value) *jsontree.Value { return one.Get("items") })
}

func (s shape) allows(kinds ...string) bool {
	return slices.ContainsFunc(s.alternatives, func(one *jsontree.Value) bool {
		types := schema.Types(one)
		for _, choice := range one.Get("enum").List() {
			types = append(types, choice.Kind.String())
		}
		return slices.ContainsFunc(types, func(name string) bool { return slices.Contains(kinds, name) })
	})
}

func (s shape) isDate() bool {
	return slices.ContainsFunc(s.alternatives, func(one *jsontree.Value) bool { return one.Get("format").AsString() == "date" })
}

func (s shape) names() (names []string) {
	for _, one := range s.alternatives {
		for name := range one.Get("properties").Members() {
			names = append(names, name)
		}
	}
	return names
}

func (s shape) lists(name string) bool { return slices.Contains(s.names(), name) }

func (s shape) isObject() bool { return s.allows("object") || s.names() != nil }

// step is one of a path into an answer, with the shape of the place that it leads to.
type step struct {
	kind  stepKind
	name  string // of a field
	shape shape
}

type stepKind int

const (
	stay stepKind = iota
	intoField
	intoElement
)

// pathOf returns the place that a column or a key names, or nil. A name with dots is that of an exploded table.
func (s shape) pathOf(name string) []step {
	if name == compare.WholeAnswer && !s.isObject() {
		return []step{{shape: s}}
	}
	if path := s.pathBelow(name); path != nil {
		return path
	}
	if rest, found := strings.CutPrefix(name, compare.WholeAnswer+"."); found {
		return s.pathBelow(rest)
	}
	return nil
}

func (s shape) pathBelow(name string) []step {
	if s.allows("array") && !s.element().allows("array") {
		if rest := s.element().pathBelow(name); rest != nil {
			return append([]step{{kind: intoElement}}, rest...)
		}
	}
	names := s.names()
	if slices.Contains(names, name) || (names == nil && s.allows("object")) {
		return []step{{intoField, name, s.field(name)}}
	}
	plain := strings.NewReplacer("_", " ", "-", " ")
	for _, own := range names {
		if strings.EqualFold(plain.Replace(own), plain.Replace(name)) {
			return []step{{intoField, own, s.field(own)}}
		}
		if rest, found := strings.CutPrefix(name, own+"."); found {
			if path := s.field(own).pathBelow(rest); path != nil {
				return append([]step{{kind: intoField, name: own}}, path...)
			}
		}
	}
	return nil
}
