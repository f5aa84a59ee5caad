package compat

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/agentrun/agentrun/internal/testbed"
)

// A scenario uses agentrun as a program would, and notes the outcome of each step.
// The release played it for the recording, and this tree plays it for the check.
type scenario func(t *testing.T, seen outcomes)

// scenarios are recorded as outputs/NAME.json.
var scenarios = map[string]scenario{
	"launch":    playLaunches,
	"preflight": playPreflight,
	"classify":  playClassify,
	"ps":        playLiveSession,
	"ci":        playChecks,
	"incident":  playIncident,
	"verify":    playVerify,
	"batch":     playBatch,
	"fleet":     playFleet,
}

// outcome is what a program can rely on after one step.
type outcome struct {
	Exit *int `json:"exit,omitempty"`
	// Keys has the type of each value in the JSON, by a path such as .markers[].id.
	Keys map[string]string `json:"keys,omitempty"`
	// Words has the values of the vocabulary's keys, as in .verdict=deny.
	Words []string `json:"words,omitempty"`
}

// vocabulary names the keys whose values programs compare, and the scenario decides.
var vocabulary = []string{"class", "error_type", "event", "kind", "queue", "role", "state", "status", "tool_name", "trust", "verdict"}

// outcomes are by the name of the step.
type outcomes map[string]outcome

// exit notes how a command ended.
func (seen outcomes) exit(step string, result testbed.Result) {
	seen[step] = outcome{Exit: &result.Code}
}

// printed notes how a command ended, and the JSON that it printed.
func (seen outcomes) printed(t *testing.T, step string, result testbed.Result) {
	t.Helper()
	if result.Stdout == "" {
		t.Fatalf("%s printed no JSON: %v", step, result)
	}
	o := outcomeOf(t, result.Stdout)
	o.Exit = &result.Code
	seen[step] = o
}

// outcomeOf describes one or more JSON values.
func outcomeOf(t *testing.T, text string) outcome {
	t.Helper()
	o := outcome{Keys: map[string]string{}}
	for _, value := range decodeAll[any](t, text) {
		o.note("", value)
	}
	slices.Sort(o.Words)
	o.Words = slices.Compact(o.Words)
	return o
}

func (o *outcome) note(path string, value any) {
	switch value := value.(type) {
	case map[string]any:
		o.Keys[path] = "object"
		for key, inner := range value {
			o.note(path+"."+key, inner)
			if word, isText := inner.(string); isText && slices.Contains(vocabulary, key) {
				o.Words = append(o.Words, path+"."+key+"="+word)
			}
		}
	case []any:
		o.Keys[path] = "array"
		for _, inner := range value {
			o.note(path+"[]", inner)
		}
	case string:
		o.Keys[path] = "string"
	case float64:
		o.Keys[path] = "number"
	case bool:
		o.Keys[path] = "boolean"
	case nil:
		if o.Keys[path] == "" {
			o.Keys[path] = "null"
		}
	}
}

// drops returns what the released outcome has and the current one lacks. A key
// that was null may gain a value.
func (o outcome) drops(released outcome) (breaks []string) {
	if released.Exit != nil && o.Exit != nil && *o.Exit != *released.Exit {
		breaks = append(breaks, fmt.Sprintf("the exit code changed from %d to %d", *released.Exit, *o.Exit))
	}
	if released.Exit != nil && o.Exit == nil {
		breaks = append(breaks, "the exit code is no longer noted")
	}
	for path, was := range released.Keys {
		now := o.Keys[path]
		if now == "" {
			breaks = append(breaks, fmt.Sprintf("the key %s is gone", path))
		} else if now != was && was != "null" {
			breaks = append(breaks, fmt.Sprintf("the key %s changed from %s to %s", path, was, now))
		}
	}
	for _, word := range released.Words {
		if !slices.Contains(o.Words, word) {
			breaks = append(breaks, fmt.Sprintf("%s is gone; there are %q", word, o.Words))
		}
	}
	return breaks
}

func checkOutputs(t *testing.T, file string) (breaks []string) {
	name := strings.TrimSuffix(filepath.Base(file), ".json")
	play, exists := scenarios[name]
	if !exists {
		t.Fatalf("the scenario %s is gone", name)
	}
	seen := outcomes{}
	play(t, seen)
	for step, released := range decode[outcomes](t, readFile(t, file)) {
		for _, broken := range seen[step].drops(released) {
			breaks = append(breaks, step+": "+broken)
		}
	}
	return breaks
}
