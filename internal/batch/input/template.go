package input

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"text/template"
	"text/template/parse"

	"github.com/agentrun/agentrun/internal/batch/jsontree"
	"github.com/agentrun/agentrun/internal/stream"
)

// Template is a parsed prompt.
type Template struct {
	text   string
	parsed *template.Template
	// appends is set when no placeholder uses the item.
	appends bool
	fields  []string   // the top-level fields that it names
	paths   [][]string // the same, each with the steps below it
	whole   bool       // it uses the item as a whole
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
	t := &Template{text: text, parsed: parsed, appends: true}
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
			args := command.Args
			indexesDot := len(args) > 2 && args[0].String() == "index" && args[1].Type() == parse.NodeDot
			if top && indexesDot {
				if name, ok := args[2].(*parse.StringNode); ok {
					t.use([]string{name.Text})
					args = args[3:]
				}
			}
			for _, arg := range args {
				t.survey(arg, top)
			}
		}
	case *parse.FieldNode:
		t.appends = false
		if top {
			t.use(n.Ident)
		}
	case *parse.DotNode:
		t.appends = false
		t.whole = t.whole || top
	case *parse.VariableNode:
		t.appends = false
		if n.Ident[0] == "$" && len(n.Ident) > 1 {
			t.use(n.Ident[1:])
		} else if n.Ident[0] == "$" {
			t.whole = true
		}
	}
}

func (t *Template) use(path []string) {
	t.appends = false
	t.fields = append(t.fields, path[0])
	t.paths = append(t.paths, path)
}

// names reports whether the prompt names a top-level field.
func (t *Template) names(field string) bool { return slices.Contains(t.fields, field) }

// sendsContent reports whether the prompt has more of an item than its id.
func (t *Template) sendsContent(idField string) bool {
	return t.appends || t.whole || slices.ContainsFunc(t.fields, func(name string) bool { return name != "id" && name != idField })
}

// Literals returns the text with which every prompt begins, and the number of
// bytes of the template's other text, which follows something of the item.
func (t *Template) Literals() (lead string, later int) {
	if t.parsed.Tree == nil {
		return "", 0
	}
	for i, node := range t.parsed.Root.Nodes {
		text, ok := node.(*parse.TextNode)
		switch {
		case !ok:
		case i == 0:
			lead = string(text.Text)
		default:
			later += len(text.Text)
		}
	}
	if t.appends && len(t.parsed.Root.Nodes) == 1 {
		lead = strings.TrimRight(lead, "\n") + "\n\n"
	}
	return lead, later
}

// fill renders the prompt of the item at where; whole is what a prompt with no placeholder gets.
// An error that is no [fault] concerns the whole input.
func (t *Template) fill(where string, fields object, whole string) (string, error) {
	out := stream.Buffer{HeadSize: MaxItem, OnOverflow: func() error { return tooLong("the prompt", MaxItem) }}
	err := t.parsed.Execute(&out, fields)
	prompt := out.Head()
	if err == nil && t.appends {
		prompt = append(bytes.TrimRight(prompt, "\n"), "\n\n"...)
		prompt = append(prompt, whole...)
		if len(prompt) > MaxItem {
			err = tooLong("the prompt", MaxItem)
		}
	}
	switch {
	case errors.Is(err, ErrTooLong):
		return "", err
	case err != nil:
		return "", cmp.Or(t.checkFields(where, fields), fmt.Errorf("%s: %s", where, strings.TrimPrefix(err.Error(), "template: ")))
	case bytes.IndexByte(prompt, 0) >= 0:
		return "", unusable("binary data, not text")
	case len(bytes.TrimSpace(prompt)) == 0:
		return "", unusable("the prompt comes out empty")
	}
	return string(prompt), nil
}

// checkFields returns an error if the prompt names a field that an item lacks.
func (t *Template) checkFields(where string, fields object) error {
	for _, name := range t.fields {
		if _, ok := fields[name]; !ok {
			return missing(where, "the prompt", name, fields)
		}
	}
	return nil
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
				value = v[i]
				found = true
			}
		}
		if !found {
			return nil, fmt.Errorf("missing field %q", fmt.Sprint(key))
		}
	}
	return value, nil
}

// The values of a record as the prompt's template gets them, which finds a field only in a map. It prints the
// first two as JSON with sorted keys, and null as nothing. The keys of stored rows depend on that spelling.
type (
	object map[string]any
	list   []any
	null   string
)

func (o object) String() string           { return compact(o) }
func (l list) String() string             { return compact(l) }
func (null) MarshalJSON() ([]byte, error) { return []byte("null"), nil }

func compact(value any) string {
	text, _ := jsontree.Marshal(value) // decoded JSON always encodes
	return string(text)
}

// printable gives JSON the types above. A number is a [json.Number].
func printable(value *jsontree.Value) any {
	switch value.Kind {
	case jsontree.Null:
		return null("")
	case jsontree.Boolean:
		return value.IsBool(true)
	case jsontree.Number:
		return json.Number(value.Text)
	case jsontree.String:
		return value.Text
	case jsontree.Array:
		elements := make(list, len(value.Items))
		for i, item := range value.Items {
			elements[i] = printable(item)
		}
		return elements
	}
	fields := make(object, len(value.Keys))
	for key, item := range value.Members() {
		fields[key] = printable(item)
	}
	return fields
}

// at returns the value at a path of names, or nil.
func (o object) at(path []string) any {
	var value any = o
	for _, name := range path {
		inner, _ := value.(object)
		value = inner[name]
	}
	return value
}

// find returns a field by its name, by that in another case, or by a path with dots; or else nil.
func (o object) find(name string) any {
	if value, ok := o[name]; ok {
		return value
	}
	for _, key := range slices.Sorted(maps.Keys(o)) {
		if strings.EqualFold(key, name) {
			return o[key]
		}
	}
	return o.at(strings.Split(name, "."))
}

// copied returns a JSON object of these fields in this order, with null for those that o lacks.
func (o object) copied(names []string) json.RawMessage {
	if len(names) == 0 {
		return nil
	}
	members := make([]string, len(names))
	for i, name := range names {
		members[i] = compact(name) + ":" + compact(o.find(name))
	}
	return json.RawMessage("{" + strings.Join(members, ",") + "}")
}

// empty reports whether a value has nothing but white space and nulls in it.
func empty(value any) bool {
	filled := func(member any) bool { return !empty(member) }
	switch v := value.(type) {
	case nil, null:
		return true
	case string:
		return strings.TrimSpace(v) == ""
	case list:
		return !slices.ContainsFunc(v, filled)
	case object:
		return !slices.ContainsFunc(slices.Collect(maps.Values(v)), filled)
	}
	return false
}
