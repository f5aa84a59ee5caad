// Package schema validates answers against a JSON Schema of draft 4, 6, 7,
// 2019-09 or 2020-12.
//
// Patterns are Go's, so they have no look-around or back-references, and a
// $ref must point into the schema itself. The formats date, time, date-time,
// email and uuid are checked; others are not.
package schema

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/big"
	"net/url"
	"strings"

	"github.com/google/jsonschema-go/jsonschema"
)

// MaxSize is the most bytes in a schema.
const MaxSize = 1 << 20

// Schema is a compiled schema. It is safe for concurrent use.
type Schema struct {
	source   []byte
	resolved *jsonschema.Resolved
	steps    []json.Number // the values of multipleOf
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
	s := &Schema{source: source}
	var err error
	s.resolved, s.steps, err = compile(source, nil)
	return s, err
}

// compile translates source and resolves it. numbers are those of the answer
// at hand, if any: see [translator.multipleOf].
func compile(source []byte, numbers []json.Number) (*jsonschema.Resolved, []json.Number, error) {
	value, _ := parse(source)
	root, ok := value.(node)
	if !ok {
		return nil, nil, errors.New(`a schema must be a JSON object, such as {"type": "object", "properties": {...}}`)
	}
	t := translator{root: root, numbers: numbers}
	if err := t.translate(); err != nil {
		return nil, nil, err
	}
	translated, err := json.Marshal(root)
	if err != nil {
		return nil, nil, err
	}
	var parsed jsonschema.Schema
	if err := json.Unmarshal(translated, &parsed); err != nil {
		if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
			return nil, nil, fmt.Errorf("%q cannot be a JSON %s", wrong.Field[strings.LastIndex(wrong.Field, ".")+1:], wrong.Value)
		}
		return nil, nil, err
	}
	resolved, err := parsed.Resolve(&jsonschema.ResolveOptions{Loader: func(u *url.URL) (*jsonschema.Schema, error) {
		return nil, errors.New("a $ref must point into the schema itself; copy its target under $defs")
	}})
	return resolved, t.steps, err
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

// Validate returns nil if answer is valid, or an error short enough to show to a model.
func (s *Schema) Validate(answer json.RawMessage) error {
	value, err := parse(answer)
	if err != nil {
		return fmt.Errorf("not valid JSON: %w", err)
	}
	var odd []json.Number
	value = native(value, func(n json.Number) {
		for _, step := range s.steps {
			if !multiple(n, step) {
				odd = append(odd, n)
				return
			}
		}
	})
	resolved := s.resolved
	if len(odd) > 0 {
		if resolved, _, err = compile(s.source, odd); err != nil {
			return err
		}
	}
	if err := resolved.Validate(value); err != nil {
		return errors.New(shorten(err.Error()))
	}
	return nil
}

// native replaces each json.Number, which the validator takes for a string.
func native(value any, visit func(json.Number)) any {
	switch v := value.(type) {
	case json.Number:
		visit(v)
		f, _ := v.Float64()
		return max(-1e308, min(f, 1e308))
	case node:
		for key, child := range v {
			v[key] = native(child, visit)
		}
	case []any:
		for i, child := range v {
			v[i] = native(child, visit)
		}
	}
	return value
}

func multiple(n, step json.Number) bool {
	// The exact value of a number such as 1e999999 is slow to work out.
	if i := strings.IndexAny(string(n), "eE"); len(n) > 400 || i >= 0 && len(n)-i > 5 {
		return false
	}
	a, okA := new(big.Rat).SetString(string(n))
	b, okB := new(big.Rat).SetString(string(step))
	return okA && okB && a.Quo(a, b).IsInt()
}

// shorten keeps the innermost place in the validator's message, and cuts the
// middle out of a long one, where the value is.
func shorten(message string) string {
	place := ""
	for {
		rest, ok := strings.CutPrefix(message, "validating ")
		here, rest, found := strings.Cut(rest, ": ")
		if !ok || !found {
			break
		}
		// The place of one of our own additions is the schema that it was added to.
		if _, step, ok := strings.Cut(here, "/"+stepPrefix); ok {
			return fmt.Sprintf("%s: the number is not a multiple of %s", trimAdded(place), step)
		}
		if _, format, ok := strings.Cut(here, "/"+formatPrefix); ok {
			value, _, _ := strings.Cut(strings.TrimPrefix(rest, "pattern: "), " does not match")
			return fmt.Sprintf("%s: %.100s is not in the format %q", trimAdded(place), value, format)
		}
		place, message = here, rest
	}
	if len(message) > 800 {
		message = strings.ToValidUTF8(message[:400]+" ... "+message[len(message)-400:], "")
	}
	return place + ": " + message
}

func trimAdded(place string) string {
	if i := strings.LastIndex(place, "/allOf/"); i > 0 {
		return place[:i]
	}
	return "root"
}

// Unwrap returns the JSON value in a reply: all of it, or the content of its
// one fenced block.
func Unwrap(reply string) (json.RawMessage, error) {
	whole := bytes.TrimSpace([]byte(strings.TrimPrefix(reply, "\ufeff")))
	if json.Valid(whole) {
		return whole, nil
	}
	var blocks [][]byte
	start, at := -1, 0
	for line := range bytes.Lines(whole) {
		// No line of JSON starts with a backtick, so such a line is a fence.
		if fence := bytes.HasPrefix(bytes.TrimSpace(line), []byte("```")); fence && start < 0 {
			start = at + len(line)
		} else if fence {
			blocks, start = append(blocks, whole[start:at]), -1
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
