package killclass_test

import (
	"encoding/json"
	"io/fs"
	"os"
	"strings"
	"testing"

	"github.com/agentrun/agentrun/procwatch"
	"github.com/agentrun/agentrun/procwatch/killclass"
)

type example struct {
	Kind, Command, Class string
	Verdict              killclass.Verdict
}

func read(t testing.TB, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

// world returns an input with the table in a file. Ports are there only if asked for.
func world(t testing.TB, path string, files map[string]string) killclass.Input {
	t.Helper()
	var table, portless []procwatch.Process
	if err := json.Unmarshal([]byte(read(t, path)), &table); err != nil {
		t.Fatal(err)
	}
	for _, p := range table {
		p.Listens = nil
		p.Connects = nil
		portless = append(portless, p)
	}
	return killclass.Input{
		Dir: "/home/kim/shop",
		Table: func(ports bool) []procwatch.Process {
			if ports {
				return table
			}
			return portless
		},
		ReadFile: func(path string) ([]byte, error) {
			if content, ok := files[path]; ok {
				return []byte(content), nil
			}
			return nil, fs.ErrNotExist
		},
	}
}

func classify(in killclass.Input, command string) killclass.Result {
	in.Command = command
	return killclass.Classify(in)
}

func corpus(t testing.TB) (in killclass.Input, examples []example) {
	t.Helper()
	for line := range strings.Lines(read(t, "../../testdata/kill-corpus/cases.jsonl")) {
		var e example
		if err := json.Unmarshal([]byte(line), &e); err != nil {
			t.Fatal(err)
		}
		examples = append(examples, e)
	}
	return world(t, "../../testdata/kill-corpus/processes.json", nil), examples
}

func check(t *testing.T, in killclass.Input, examples []example) {
	t.Helper()
	for _, e := range examples {
		got := classify(in, e.Command)
		if got.Verdict != e.Verdict || (e.Class != "" && got.Class != e.Class) || got.Class == killclass.OverLimit {
			t.Errorf("%s\n\tgot %s %s %v, want %s %s", e.Command, got.Verdict, got.Class, got.Targets, e.Verdict, e.Class)
		}
	}
	t.Logf("%d cases", len(examples))
}

func TestCorpus(t *testing.T) {
	in, examples := corpus(t)
	check(t, in, examples)
}
