package batchcli

import (
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/urfave/cli/v2"

	"github.com/agentrun/agentrun/internal/cli/batchflags"
)

func TestOptions(t *testing.T) {
	for line, want := range map[string]string{
		"--prompt p -o o a b":                        "[a b] [] 4 false {0 0}",
		"--prompt p -o o --records r -- --effort x":  "[] [--effort x] 4 false {0 0}",
		"--prompt p -o o a -- -c k -- z":             "[a] [-c k -- z] 4 false {0 0}",
		"a --prompt p b -o=o -j 8 --fresh -- --jobs": "[a b] [--jobs] 8 true {0 0}",
		"-j 2 --prompt p --dry-run - --shard 4/4":    "[-] [] 2 false {4 4}",
		"--prompt p -o o a --efort x":                "unknown option --efort",
		"--prompt p -o o a -j":                       "-j needs a value",
		"--prompt p -o o a -j 0":                     "-j must be",
		"--prompt p -o o --shard 5/4 a":              "--shard 5/4",
		"--prompt p -o o --max-cost 0 a":             "greater than 0",
		"--prompt p -o o --schema= a":                "--schema is empty",
		"--prompt p --prompt-file f -o o a":          "either --prompt or",
		"--prompt p a":                               "--out results.jsonl",
	} {
		var got string
		app := cli.App{Writer: io.Discard, Commands: []*cli.Command{{Name: "batch", Flags: batchflags.Flags(), Action: func(c *cli.Context) error {
			o, err := optionsOf(c)
			got = fmt.Sprint(o.Input.Paths, o.Job.Args, o.Jobs, o.Job.Fresh, o.Pick.Shard)
			return err
		}}}}
		if err := app.Run(strings.Fields("agentrun batch " + line)); err != nil {
			got = err.Error()
		}
		if !strings.Contains(got, want) {
			t.Errorf("%s: got %s, want %s", line, got, want)
		}
	}
}

func TestAgain(t *testing.T) {
	for _, key := range [][]string{{"--api-key", "made-up"}, {"--api-key=made-up"}, {"-api-key", "made-up"}} {
		if got := commandToRepeat(append([]string{"agentrun-fleet", "submit"}, key...)); got != "" {
			t.Errorf("a key is repeated in %s", got)
		}
	}
	if got, want := commandToRepeat([]string{"agentrun", "--out=a.jsonl", "it's $(x)", "", "*.txt"}), `agentrun --out=a.jsonl 'it'\''s $(x)' '' '*.txt'`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func FuzzParseShard(f *testing.F) {
	f.Add("3/4")
	f.Add("-1/0")
	f.Fuzz(func(t *testing.T, text string) {
		if shard, err := parseShard(text); err == nil && (shard.Count < 1 || shard.Index < 0 || shard.Index > shard.Count) {
			t.Fatalf("%q gives %+v", text, shard)
		}
	})
}
