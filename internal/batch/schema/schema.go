// Package schema validates answers against a JSON Schema of draft 4, 6, 7,
// 2019-09 or 2020-12.
//
// Numbers are compared exactly, every fault is named by its place in the answer,
// and patterns may look around. A $ref must point into the schema itself. The
// formats date, time, date-time, email and uuid are checked; others are not.
package schema

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
)

// MaxSize is the most bytes in a schema.
const MaxSize = 1 << 20

// Schema is a compiled schema. It is safe for concurrent use.
type Schema struct {
	root     node
	patterns map[string]matcher
	links    *links
}

// Compile checks and compiles a schema.
func Compile(source []byte) (*Schema, error) {
	if len(source) > MaxSize {
		return nil, fmt.Errorf("the schema is larger than %d MiB", MaxSize>>20)
	}
	if err := json.Unmarshal(source, new(json.RawMessage)); err != nil {
		if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
			return nil, fmt.Errorf("line %d: not valid JSON: %w", 1+bytes.Count(source[:syntax.Offset], []byte("\n")), err)
		}
		return nil, err
	}
	value, _ := parse(source)
	root, ok := value.(node)
	if !ok {
		return nil, errors.New(`a schema must be a JSON object, such as {"type": "object", "properties": {...}}`)
	}
	t := translator{root: root, patterns: map[string]matcher{}}
	if err := t.translate(); err != nil {
		return nil, err
	}
	links, err := link(root)
	if err != nil {
		return nil, err
	}
	return &Schema{root: root, patterns: t.patterns, links: links}, nil
}

// Bare returns the schema inside the wrappers that the model services' own
// libraries put round one, such as {"name": ..., "schema": ...}. It returns any
// other text as it is.
func Bare(source []byte) []byte {
	var fields map[string]json.RawMessage
	if json.Unmarshal(source, &fields) != nil {
		return source
	}
	for key, value := range fields {
		namesWrapper := key == "type" && (string(value) == `"json_schema"` || string(value) == `"function"`)
		if constrains(key) && !namesWrapper {
			return source
		}
	}
	for _, key := range []string{"schema", "json_schema", "response_format", "format", "function", "parameters", "input_schema"} {
		if bytes.HasPrefix(fields[key], []byte("{")) {
			return Bare(fields[key])
		}
	}
	return source
}

// Lacks reports whether the schema lists an answer's fields, and name is not among them.
func (s *Schema) Lacks(name string) bool {
	properties, listed := s.root["properties"].(node)
	for _, key := range []string{"$ref", "allOf", "anyOf", "oneOf", "if", "patternProperties"} {
		if s.root[key] != nil {
			return false
		}
	}
	return listed && properties[name] == nil
}

func parse(data []byte) (value any, err error) {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	if err := decoder.Decode(&value); err != nil {
		return nil, err
	}
	if _, err := decoder.Token(); err != io.EOF {
		return nil, errors.New("more follows the JSON value")
	}
	return value, nil
}

// Validate returns nil if answer is valid. Its error has a line for each fault,
// such as "/lines/3/qty: must be above 0", and is short enough to show to a model.
func (s *Schema) Validate(answer json.RawMessage) error {
	value, err := parse(answer)
	if err != nil {
		return fmt.Errorf("not valid JSON: %w", err)
	}
	v := validation{Schema: s}
	found := v.check(s.root, value, "")
	if v.abandoned != nil {
		return errors.New(v.abandoned.String())
	}
	return report(found.faults)
}

// Unwrap returns the JSON value in a reply: all of it, or the content of its
// one fenced block.
func Unwrap(reply string) (json.RawMessage, error) {
	whole := bytes.TrimSpace([]byte(reply))
	if json.Valid(whole) {
		return whole, nil
	}
	var blocks [][]byte
	start := -1
	at := 0
	for line := range bytes.Lines(whole) {
		// No line of JSON starts with a backtick, so such a line is a fence.
		if fence := bytes.HasPrefix(bytes.TrimSpace(line), []byte("```")); fence && start < 0 {
			start = at + len(line)
		} else if fence {
			blocks = append(blocks, whole[start:at])
			start = -1
		}
		at += len(line)
	}
	if len(blocks) > 1 {
		return nil, fmt.Errorf("the reply has %d fenced blocks, not one JSON value", len(blocks))
	}
	if len(blocks) == 1 {
		whole = blocks[0]
	} else if inner, ok := bytes.CutPrefix(whole, []byte("```")); ok && bytes.HasSuffix(inner, []byte("```")) {
		whole = bytes.TrimPrefix(inner[:len(inner)-3], []byte("json"))
	}
	var value json.RawMessage
	if err := json.Unmarshal(whole, &value); err != nil {
		return nil, fmt.Errorf("the reply is not JSON: %w", err)
	}
	return value, nil
}
