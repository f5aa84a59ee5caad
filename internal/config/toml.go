package config

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/pelletier/go-toml/v2/unstable"

	"github.com/agentrun/agentrun/internal/disk"
)

const (
	maxFile = 256 << 10
	maxKeys = 100 // in one table
)

// valueKind is a TOML type, as a message names it.
type valueKind string

const (
	isString valueKind = "a string"
	isNumber valueKind = "a number"
	isBool   valueKind = "true or false"
	isDate   valueKind = "a date or time"
	isArray  valueKind = "a list"
	isTable  valueKind = "a table"
)

// value is a TOML value with its place. The library's decoder keeps no places
// and stops at the first wrong type, so the tree is built from its parser.
type value struct {
	kind   valueKind
	at     place
	text   string
	items  []*value
	fields []field
}

type field struct {
	name  string
	at    place
	value *value
}

func (v *value) get(name string) *value {
	if i := slices.IndexFunc(v.fields, func(f field) bool { return f.name == name }); i >= 0 {
		return v.fields[i].value
	}
	return nil
}

func (l *loader) read(path string) ([]byte, bool) {
	data, err := disk.ReadLimited(path, maxFile)
	at := place{path: path}
	switch {
	case errors.Is(err, disk.ErrTooLarge):
		l.fail(at, "the file is larger than "+FormatSize(maxFile), "shorten it: long commands belong in scripts")
	case errors.Is(err, disk.ErrNotRegular):
		l.fail(at, "this is not a regular file", "remove it, or put a TOML file in its place")
	case errors.Is(err, fs.ErrNotExist):
		l.fail(at, "this is a link to a file that does not exist", "repair the link, or remove it")
	case err != nil:
		l.fail(at, "cannot read the file: "+errors.Unwrap(err).Error(), "make it readable, or remove it")
	}
	return data, err == nil
}

type document struct {
	*loader
	file   place
	parser unstable.Parser
}

// parse returns a file's top-level fields, or none if it is not TOML.
func (l *loader) parse(path string, data []byte) []field {
	data = bytes.TrimPrefix(data, []byte("\ufeff"))
	d := &document{loader: l, file: place{path: path, dir: filepath.Dir(path)}}
	d.parser.Reset(data)
	if bytes.HasPrefix(data, []byte("\xff\xfe")) || bytes.HasPrefix(data, []byte("\xfe\xff")) || bytes.IndexByte(data, 0) >= 0 {
		l.fail(d.file, "the file is UTF-16 or binary", "save it as UTF-8")
		return nil
	}
	for i := 0; i < len(data); {
		r, n := utf8.DecodeRune(data[i:])
		if r == utf8.RuneError && n == 1 {
			l.fail(d.place(i), "the file is not UTF-8", "save it as UTF-8")
			return nil
		}
		i += n
	}

	root := &value{kind: isTable}
	table := root
	for d.parser.NextExpression() {
		if n := d.parser.Expression(); n.Kind == unstable.KeyValue {
			d.addPair(table, n)
		} else {
			table = d.openTable(root, n)
		}
	}
	if err := d.parser.Error(); err != nil {
		offset := len(data)
		if syntax, ok := errors.AsType[*unstable.ParserError](err); ok && len(syntax.Highlight) > 0 {
			// The highlight is a slice of data, so their capacities end together.
			offset = min(max(0, cap(data)-cap(syntax.Highlight)), len(data))
		}
		cause := err.Error()
		if r, n := utf8.DecodeRune(data[offset:]); n > 1 {
			// The parser names only the first byte of a pasted quote or no-break space.
			cause = fmt.Sprintf("unexpected character %#U", r)
		}
		l.fail(d.place(offset), "not valid TOML: "+cause, `write key = "text", in straight quotes; put text with a backslash in 'single quotes'`)
		return nil
	}
	return root.fields
}

func (d *document) place(offset int) place {
	at := d.file
	at.before = d.parser.Data()[:offset]
	return at
}

// key returns a field named by n's key. No key of ours has dots, so a dotted one stays whole and is unknown.
func (d *document) key(n *unstable.Node) field {
	var f field
	var parts []string
	for it := n.Key(); it.Next(); {
		if parts == nil {
			f.at = d.place(int(it.Node().Raw.Offset))
		}
		parts = append(parts, string(it.Node().Data))
	}
	f.name = strings.Join(parts, ".")
	return f
}

func (d *document) addField(table *value, f field) {
	switch {
	case table.get(f.name) != nil:
		d.fail(f.at, fmt.Sprintf("%q is given twice", f.name), "remove one")
	case len(table.fields) == maxKeys:
		d.fail(f.at, fmt.Sprintf("more than %d keys in one table", maxKeys), "remove those that agentrun does not know")
	default:
		table.fields = append(table.fields, f)
	}
}

func (d *document) addPair(table *value, n *unstable.Node) {
	f := d.key(n)
	f.value = d.convert(n.Value(), f.at)
	d.addField(table, f)
}

func (d *document) openTable(root *value, n *unstable.Node) *value {
	f := d.key(n)
	table := &value{kind: isTable, at: f.at}
	if n.Kind == unstable.Table {
		f.value = table
	} else if list := root.get(f.name); list != nil && list.kind == isArray {
		list.items = append(list.items, table)
		return table
	} else {
		f.value = &value{kind: isArray, at: f.at, items: []*value{table}}
	}
	d.addField(root, f)
	return table
}

func (d *document) convert(n *unstable.Node, at place) *value {
	if n.Raw.Length > 0 {
		at = d.place(int(n.Raw.Offset))
	}
	v := &value{kind: isDate, at: at, text: string(n.Data)}
	switch n.Kind {
	case unstable.String:
		v.kind = isString
	case unstable.Bool:
		v.kind = isBool
	case unstable.Integer, unstable.Float:
		v.kind = isNumber
		v.text = strings.ReplaceAll(v.text, "_", "")
		if i, err := strconv.ParseInt(v.text, 0, 64); err == nil {
			v.text = strconv.FormatInt(i, 10)
		}
	case unstable.Array:
		v.kind = isArray
		for it := n.Children(); it.Next(); {
			v.items = append(v.items, d.convert(it.Node(), at))
		}
	case unstable.InlineTable:
		v.kind = isTable
		for it := n.Children(); it.Next(); {
			d.addPair(v, it.Node())
		}
	}
	return v
}

// scalars returns those of f's values whose type suits kind. A list of one may be written without brackets.
func (l *loader) scalars(f field, kind Kind) []*value {
	values := []*value{f.value}
	if kind.IsList() && f.value.kind == isArray {
		values = f.value.items
	}
	want := isString
	also := isString
	example := `["a", "b"]`
	switch kind {
	case Choice:
		also = isBool
		example = `"word"`
	case Bool:
		want = isBool
		example = "true"
	case Duration:
		also = isNumber
		example = `"90s"`
	case Size:
		also = isNumber
		example = `"512MiB"`
	case Turns:
		want = isNumber
		also = isBool
		example = "2"
	case Ports:
		want = isNumber
		example = "[5432]"
	}
	var valid []*value
	for _, v := range values {
		if v.kind == want || v.kind == also {
			valid = append(valid, v)
		} else {
			l.fail(v.at, fmt.Sprintf("%s: expected %s, found %s", f.name, want, v.kind), fmt.Sprintf("write it as %s = %s", f.name, example))
		}
	}
	return valid
}

// text returns f's value, which must be a string that is not blank.
func (l *loader) text(f field) string {
	switch v := f.value; {
	case v.kind != isString:
		l.fail(v.at, fmt.Sprintf("%s: expected a string, found %s", f.name, v.kind), fmt.Sprintf(`write it as %s = "text"`, f.name))
	case strings.TrimSpace(v.text) == "":
		l.fail(v.at, f.name+": the value is empty", "give one")
	default:
		// TOML keeps a multi-line string's line ends, and a shell takes a CR for part of a word.
		return strings.ReplaceAll(v.text, "\r\n", "\n")
	}
	return ""
}

func (l *loader) argv(f field) []string {
	var argv []string
	for _, v := range f.value.items {
		if v.kind == isString {
			argv = append(argv, strings.ReplaceAll(v.text, "\r\n", "\n"))
		}
	}
	if len(argv) == 0 || argv[0] == "" || len(argv) != len(f.value.items) {
		l.fail(f.at, "the command must be a list of strings: the program, then its arguments",
			`write it as command = ["./script", "argument"], or ["sh", "-c", "a shell line"]`)
	}
	return argv
}
