package input

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"text/template"
	"text/template/parse"

	"github.com/agentrun/agentrun/internal/stream"
)

// Template is a parsed prompt.
type Template struct {
	parsed *template.Template
	// appends is set when no placeholder uses the item.
	appends bool
	fields  []string // the top-level fields that it names
}

// ParseTemplate parses a prompt; name says where it came from.
func ParseTemplate(name, text string) (*Template, error) {
	if strings.TrimSpace(text) == "" {
		return nil, fmt.Errorf("%s is empty", name)
	}
	parsed, err := template.New(name).Option("missingkey=error").Funcs(template.FuncMap{"index": index}).Parse(text)
	if err != nil {
		return nil, fmt.Errorf(`%s; write a field as {{.name}} or {{index . "Two words"}}, and two plain braces as {{"{{"}}`,
			strings.TrimPrefix(err.Error(), "template: "))
	}
	t := &Template{parsed: parsed, appends: true}
	if parsed.Tree != nil {
		t.survey(parsed.Root, true)
	}
	return t, nil
}

// survey notes what node takes from the item. Dot is the item where top is set.
func (t *Template) survey(node parse.Node, top bool) {
	branch := func(b *parse.BranchNode, inner bool) {
		t.survey(b.Pipe, top)
		t.survey(b.List, inner)
		if b.ElseList != nil {
			t.survey(b.ElseList, top)
		}
	}
	switch n := node.(type) {
	case *parse.ListNode:
		for _, child := range n.Nodes {
			t.survey(child, top)
		}
	case *parse.ActionNode:
		t.survey(n.Pipe, top)
	case *parse.TemplateNode:
		if n.Pipe != nil {
			t.survey(n.Pipe, top)
		}
	case *parse.IfNode:
		branch(&n.BranchNode, top)
	case *parse.RangeNode:
		branch(&n.BranchNode, false)
	case *parse.WithNode:
		branch(&n.BranchNode, false)
	case *parse.ChainNode:
		t.survey(n.Node, top)
	case *parse.PipeNode:
		for _, command := range n.Cmds {
			if a := command.Args; top && len(a) > 2 && a[0].String() == "index" && a[1].Type() == parse.NodeDot {
				if name, ok := a[2].(*parse.StringNode); ok {
					t.fields = append(t.fields, name.Text)
				}
			}
			for _, arg := range command.Args {
				t.survey(arg, top)
			}
		}
	case *parse.FieldNode:
		t.appends = false
		if top {
			t.fields = append(t.fields, n.Ident[0])
		}
	case *parse.DotNode, *parse.VariableNode:
		t.appends = false
	}
}

// fill renders the item's prompt; whole is what a prompt with no placeholder gets.
func (t *Template) fill(item Item, fields object, whole string) (Item, error) {
	out := stream.Buffer{HeadSize: MaxItem, OnOverflow: func() error { return tooLong("the prompt") }}
	err := t.parsed.Execute(&out, fields)
	prompt := out.Head()
	if err == nil && t.appends {
		prompt = append(bytes.TrimRight(prompt, "\n"), "\n\n"...)
		prompt = append(prompt, whole...)
		if len(prompt) > MaxItem {
			err = tooLong("the prompt")
		}
	}
	switch {
	case errors.Is(err, ErrTooLong):
		item.Fault = err
	case err != nil:
		for _, name := range t.fields {
			if _, ok := fields[name]; !ok {
				return item, missing(item.Where, "the prompt", name, fields)
			}
		}
		return item, fmt.Errorf("%s: %s", item.Where, strings.TrimPrefix(err.Error(), "template: "))
	case bytes.IndexByte(prompt, 0) >= 0:
		item.Fault = unusable("binary data, not text")
	case len(bytes.TrimSpace(prompt)) == 0:
		item.Fault = unusable("the prompt comes out empty")
	default:
		item.Prompt = string(prompt)
	}
	return item, nil
}

func missing(where, user, name string, fields object) error {
	return fmt.Errorf("%s: missing field %q, which %s uses; the fields here are %.400s",
		where, name, user, fmt.Sprintf("%q", slices.Sorted(maps.Keys(fields))))
}

// index replaces the built-in function, which yields "<no value>" for a missing key.
func index(value any, keys ...any) (any, error) {
	for _, key := range keys {
		found := false
		switch v := value.(type) {
		case object:
			value, found = v[fmt.Sprint(key)]
		case list:
			if i, ok := key.(int); ok && i >= 0 && i < len(v) {
				value, found = v[i], true
			}
		}
		if !found {
			return nil, fmt.Errorf("missing field %q", fmt.Sprint(key))
		}
	}
	return value, nil
}

// The values of a record. A template prints the first two as JSON, and null as nothing.
type (
	object map[string]any
	list   []any
	null   string
)

func (o object) String() string           { return compact(o) }
func (l list) String() string             { return compact(l) }
func (null) MarshalJSON() ([]byte, error) { return []byte("null"), nil }

func compact(value any) string {
	var out strings.Builder
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value) // decoded JSON always encodes
	return strings.TrimSuffix(out.String(), "\n")
}

// printable gives decoded JSON the types above.
func printable(value any) any {
	switch v := value.(type) {
	case nil:
		return null("")
	case map[string]any:
		for key, child := range v {
			v[key] = printable(child)
		}
		return object(v)
	case []any:
		for i, child := range v {
			v[i] = printable(child)
		}
		return list(v)
	}
	return value
}
