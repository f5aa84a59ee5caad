package configfile

import (
	"bytes"
	"encoding/json"
	"errors"
	"strings"

	"github.com/agentrun/agentrun/internal/disk"
	"github.com/agentrun/agentrun/internal/stream"
)

// Object is a JSON object whose keys are matched exactly, as the agents match
// them, and whose values pass through untouched.
type Object map[string]json.RawMessage

// Field decodes the value that a path of keys leads to; a missing or mistyped one is the zero value.
func Field[T any](o Object, key string, inner ...string) T {
	if len(inner) > 0 {
		return Field[T](Field[Object](o, key), inner[0], inner[1:]...)
	}
	var value, zero T
	if raw, ok := o[key]; ok && json.Unmarshal(raw, &value) != nil {
		return zero
	}
	return value
}

// Set encodes value under key.
func (o Object) Set(key string, value any) { o[key] = Encode(value) }

// Child returns the object under key, or a new one.
func (o Object) Child(key string) Object {
	if child := Field[Object](o, key); child != nil {
		return child
	}
	return Object{}
}

// Encode marshals a value of ours, which cannot fail.
func Encode(value any) []byte {
	text, _ := stream.JSON(value)
	return text
}

// ParseObject parses a JSON object. Its faults never quote the text, which may
// hold secrets.
func ParseObject(data []byte) (Object, *Fault) {
	switch {
	case IsUTF16(data):
		return nil, &Fault{What: "saved as UTF-16, not UTF-8"}
	case len(bytes.TrimSpace(data)) == 0:
		return nil, &Fault{What: "empty, which is not JSON"}
	}
	var o Object
	err := json.Unmarshal(data, &o)
	if err == nil && o != nil {
		return o, nil
	}
	syntax, ok := errors.AsType[*json.SyntaxError](err)
	if !ok {
		return nil, FaultAt(data, 0, "not a JSON object")
	}
	if strings.HasPrefix(syntax.Error(), "unexpected end") {
		return nil, FaultAt(data, len(data), "the JSON ends too early")
	}
	at := max(int(syntax.Offset)-1, 0)
	before := bytes.TrimRight(data[:at], " \t\r\n")
	switch c := data[at]; {
	case (c == '}' || c == ']') && bytes.HasSuffix(before, []byte{','}):
		return nil, FaultAt(data, len(before)-1, "trailing comma")
	case c == '/' || c == '#':
		return nil, FaultAt(data, at, "comment, which JSON does not allow")
	case c == '\'' || bytes.HasPrefix(data[at:], []byte("“")):
		return nil, FaultAt(data, at, `JSON needs plain double quotes (")`)
	case c == '"':
		return nil, FaultAt(data, at, "missing comma or colon")
	}
	return nil, FaultAt(data, at, "not valid JSON")
}

// ReadObject reads a JSON file. A missing one gives neither object nor fault.
func ReadObject(path string, limit int64) (Object, []byte, *Fault) {
	data, err := Read(path, limit)
	if disk.IsMissing(err) {
		return nil, nil, nil
	}
	if err != nil {
		return nil, nil, &Fault{What: "cannot be read: " + disk.Cause(err)}
	}
	o, f := ParseObject(data)
	return o, data, f
}
