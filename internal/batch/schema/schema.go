// Package schema is what a batch does with a JSON Schema of draft 4, 6, 7, 2019-09 or 2020-12:
// it validates answers, follows references, and reduces the schema to what a model service takes.
//
// A library validates. This package gives it every schema as draft 2020-12, bounds its work on
// one answer, and words its faults for a model. Numbers are compared exactly, and patterns may
// look around. A $ref must point into the schema itself. The formats date, time, date-time,
// email and uuid are checked; others are not.
package schema

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/agentrun/agentrun/internal/batch/jsontree"
)

// MaxSize is the most bytes in a schema.
const MaxSize = 1 << 20

// Schema is a compiled schema. It is safe for concurrent use.
type Schema struct {
	root     *jsontree.Value // as draft 2020-12
	compiled *jsonschema.Schema

	// The library gives its callbacks no state of their own, so it validates one answer at a time.
	mu     sync.Mutex
	budget budget
}

// Parse reads a schema as a tree.
func Parse(source []byte) (*jsontree.Value, error) {
	if len(source) > MaxSize {
		return nil, fmt.Errorf("the schema is larger than %d MiB", MaxSize>>20)
	}
	if syntax, ok := errors.AsType[*json.SyntaxError](json.Unmarshal(source, new(json.RawMessage))); ok {
		return nil, fmt.Errorf("line %d: not valid JSON: %w", 1+bytes.Count(source[:syntax.Offset], []byte("\n")), syntax)
	}
	root, err := jsontree.Parse(source)
	if err == nil && root.Kind != jsontree.Object {
		return nil, errors.New(`a schema must be a JSON object, such as {"type": "object", "properties": {...}}`)
	}
	return root, err
}

// Compile checks and compiles a schema.
func Compile(source []byte) (*Schema, error) {
	root, err := Parse(source)
	if err != nil {
		return nil, err
	}
	if err := upgrade(root); err != nil {
		return nil, err
	}
	s := &Schema{root: root}
	counted, _ := jsontree.Parse(root.JSON()) // a copy, since messages quote the schema
	for _, inner := range everySchema(counted) {
		if inner.Has(RefKeywords...) && !inner.Has("format") {
			inner.Set("format", jsontree.NewString(anyFormat))
		}
	}
	s.budget = budgetFor(source)
	document, err := s.budget.forLibrary(counted, 0)
	if err != nil {
		return nil, fmt.Errorf("the schema %w", err)
	}
	compiler := jsonschema.NewCompiler()
	compiler.DefaultDraft(jsonschema.Draft2020)
	compiler.UseLoader(nil) // no files, and no network
	compiler.UseRegexpEngine(s.budget.pattern)
	compiler.AssertFormat()
	for name := range formats {
		compiler.RegisterFormat(s.budget.format(name))
	}
	if err := compiler.AddResource(rootURL, document); err != nil {
		return nil, err
	}
	s.compiled, err = compiler.Compile(rootURL)
	if err != nil {
		return nil, badSchema(err)
	}
	return s, nil
}

// Bare returns the schema inside the wrappers that the model services' own
// libraries put round one, such as {"name": ..., "schema": ...}. It returns any
// other text as it is.
func Bare(source []byte) []byte {
	var fields map[string]json.RawMessage
	if _, err := jsontree.Parse(source); err != nil || json.Unmarshal(source, &fields) != nil {
		return source // of which Compile says what is wrong
	}
	for key, value := range fields {
		namesWrapper := key == "type" && (string(value) == `"json_schema"` || string(value) == `"function"`)
		if slices.Contains(constraints, key) && !namesWrapper {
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
	hasOthers := s.root.Has("$ref", "allOf", "anyOf", "oneOf", "if", "patternProperties")
	return !hasOthers && s.root.Has("properties") && !s.root.Get("properties").Has(name)
}

// Validate returns nil if answer is valid. Its error has a line for each fault,
// such as "/lines/3/qty: must be above 0", and is short enough to show to a model.
func (s *Schema) Validate(answer json.RawMessage) error {
	tree, err := jsontree.Parse(answer)
	if err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.budget = budgetFor(answer)
	value, err := s.budget.forLibrary(tree, 0)
	if err != nil {
		return fmt.Errorf("the answer: %w", err)
	}
	err = s.compiled.Validate(value)
	if s.budget.exceeded != nil {
		// What the library made of the checks that were cut short means nothing, above all under a "not".
		return fmt.Errorf("the answer: %w", s.budget.exceeded)
	}
	if invalid, ok := errors.AsType[*jsonschema.ValidationError](err); ok {
		return report(s.faultsOf(invalid), tree)
	}
	return err
}

// Unwrap returns the JSON value in a reply: all of it, or the content of its
// one fenced block. It refuses a repeated key, so that all that reads the value later sees the same.
func Unwrap(reply string) (json.RawMessage, error) {
	value := bytes.TrimSpace([]byte(reply))
	_, err := jsontree.Parse(value)
	if err != nil && !errors.Is(err, jsontree.ErrRepeatedKey) {
		value, err = unfence(value)
		if err == nil {
			_, err = jsontree.Parse(value)
		}
	}
	if err != nil {
		return nil, err
	}
	return value, nil
}

// unfence returns the JSON in a reply's one fenced block.
func unfence(whole []byte) (json.RawMessage, error) {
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
