package schema

import (
	"fmt"
	"net/url"
	"reflect"
	"strconv"
	"strings"
)

// identity tells one node of a schema from an equal one elsewhere.
type identity uintptr

func identityOf(n node) identity { return identity(reflect.ValueOf(n).Pointer()) }

// reference is one $ref or $dynamicRef.
type reference struct {
	from    identity
	keyword string
}

// links says where the references of a schema lead.
type links struct {
	targets map[reference]any     // a node or a boolean
	bases   map[identity]*url.URL // the id of the resource that each node is in
	named   map[string]node       // by id, or by id#anchor
	nodes   []placed
}

type placed struct {
	node
	path string
}

func refKeywords() []string { return []string{"$ref", "$dynamicRef"} }

// link resolves the references of a translated schema.
func link(root node) (*links, error) {
	l := &links{targets: map[reference]any{}, bases: map[identity]*url.URL{}, named: map[string]node{}}
	if err := l.index(root, "#", &url.URL{}); err != nil {
		return nil, err
	}
	for _, n := range l.nodes {
		for _, keyword := range refKeywords() {
			ref, ok := n.node[keyword].(string)
			if !ok {
				continue
			}
			target := l.resolve(l.bases[identityOf(n.node)], ref)
			if target == nil {
				return nil, fmt.Errorf("%s: %s leads nowhere; a $ref must point into the schema itself, so copy its target under $defs", n.path, ref)
			}
			l.targets[reference{identityOf(n.node), keyword}] = target
		}
	}
	return l, l.refuseLoops()
}

func (l *links) index(n node, path string, base *url.URL) error {
	if id, ok := n["$id"].(string); ok {
		own, err := base.Parse(id)
		if err != nil {
			return fmt.Errorf("%s: $id: %w", path, err)
		}
		own.Fragment = ""
		base = own
		if l.named[base.String()] == nil {
			l.named[base.String()] = n
		}
	}
	for _, key := range []string{"$anchor", "$dynamicAnchor"} {
		if anchor, ok := n[key].(string); ok {
			l.named[base.String()+"#"+anchor] = n
		}
	}
	l.bases[identityOf(n)] = base
	l.nodes = append(l.nodes, placed{n, path})
	return children(n, func(at string, child node, _ bool) error { return l.index(child, path+"/"+at, base) })
}

// resolve returns the subschema that ref names, or nil.
func (l *links) resolve(base *url.URL, ref string) any {
	document, fragment, _ := strings.Cut(ref, "#")
	if unescaped, err := url.PathUnescape(fragment); err == nil {
		fragment = unescaped
	}
	if document != "" {
		var err error
		base, err = base.Parse(document)
		if err != nil {
			return nil
		}
	}
	var target any = l.named[base.String()]
	if fragment != "" && fragment[0] != '/' {
		target = l.named[base.String()+"#"+fragment]
	} else {
		steps := strings.Split(fragment, "/")[1:]
		for i, step := range steps {
			// The older drafts' list under "items" has been renamed.
			if step == "items" && i+1 < len(steps) && descend(descend(target, "prefixItems"), steps[i+1]) != nil {
				step = "prefixItems"
			}
			target = descend(target, strings.NewReplacer("~1", "/", "~0", "~").Replace(step))
		}
	}
	switch target := target.(type) {
	case bool:
		return target
	case node:
		if l.bases[identityOf(target)] != nil {
			return target
		}
	}
	return nil
}

func descend(value any, step string) any {
	switch value := value.(type) {
	case node:
		return value[step]
	case []any:
		if i, err := strconv.Atoi(step); err == nil && i >= 0 && i < len(value) {
			return value[i]
		}
	}
	return nil
}

// follow returns the target of a reference of n. scope has the resources that
// validation has entered, of which the outermost with that anchor takes a $dynamicRef.
func (l *links) follow(n node, keyword string, scope []*url.URL) any {
	target := l.targets[reference{identityOf(n), keyword}]
	if keyword == "$ref" {
		return target
	}
	_, anchor, _ := strings.Cut(n[keyword].(string), "#")
	if static, ok := target.(node); !ok || static["$dynamicAnchor"] != anchor {
		return target
	}
	for _, base := range scope {
		if outer := l.named[base.String()+"#"+anchor]; outer["$dynamicAnchor"] == anchor {
			return outer
		}
	}
	return target
}

// refuseLoops refuses references that come back to their start without going down
// into the value: validation would never end.
func (l *links) refuseLoops() error {
	open := map[identity]bool{}
	done := map[identity]bool{}
	var loops func(n node) bool
	loops = func(n node) bool {
		id := identityOf(n)
		if done[id] || open[id] {
			return !done[id]
		}
		open[id] = true
		found := false
		for _, keyword := range refKeywords() {
			if target, ok := l.targets[reference{id, keyword}].(node); ok {
				found = found || loops(target)
			}
		}
		_ = children(n, func(_ string, child node, inPlace bool) error {
			found = found || (inPlace && loops(child))
			return nil
		})
		done[id] = true
		return found
	}
	for _, n := range l.nodes {
		if loops(n.node) {
			return fmt.Errorf("%s: its $ref leads back to itself", n.path)
		}
	}
	return nil
}

// escape spells a name as a step of a JSON pointer.
func escape(name string) string {
	return strings.ReplaceAll(strings.ReplaceAll(name, "~", "~0"), "/", "~1")
}
