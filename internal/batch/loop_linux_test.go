package batch_test

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/agentrun/agentrun/internal/batch/job"
	"github.com/agentrun/agentrun/internal/testbed"
	"github.com/agentrun/agentrun/internal/verify/model"
)

// command is a batch of one item at a time, with nothing but its agent and output.
func (o *office) command(flags ...string) []string {
	return append([]string{"agentrun", "batch", "--agent", o.agent, "--out", "out.jsonl", "-j", "1"}, flags...)
}

// listing returns "id=output" for each row, or "id!class".
func (o *office) listing() string {
	var rows []string
	for _, row := range o.rows() {
		if row.Error != nil {
			rows = append(rows, row.ID+"!"+class(row))
		} else {
			rows = append(rows, row.ID+"="+string(row.Output))
		}
	}
	return strings.Join(rows, " ")
}

func (o *office) wantRows(requests int, listing string) {
	o.t.Helper()
	if got := o.listing(); got != listing || o.Model.Count() != requests {
		o.t.Fatalf("after %d requests the rows are\n%s\nwant %d and\n%s", o.Model.Count(), got, requests, listing)
	}
}

func numbered(ns ...int) (records string) {
	for _, n := range ns {
		records += fmt.Sprintf(`{"text":"DOC-%d-END","shop":"s%d"}`+"\n", n, n)
	}
	return records
}

func TestTrialCorrectionAndFullRun(t *testing.T) {
	testbed.Each(t, testbed.Newest, func(t *testing.T, agent testbed.Agent) {
		o := newOffice(t, agent)
		run := func(flags ...string) testbed.Result {
			t.Helper()
			return o.run(0, o.command(append([]string{"--prompt", "Find: {{.text}}", "--schema", "schema.json", "--records", "r.jsonl", "--csv", "t.csv"}, flags...)...))
		}
		o.Write("r.jsonl", numbered(1, 2, 3, 4, 1))
		r := run("--limit", "2")
		o.wantRows(2, `1={"n":1} 2={"n":2}`)
		wantIn(t, r.Stderr, "projected for all 5 items, going by 2: 60 tokens", "time ", o.Model.Last().Model)
		if got := o.rows()[0].Model; got != o.Model.Last().Model {
			t.Errorf("the row names the model %q", got)
		}

		before := o.text()
		wantIn(t, run("--dry-run", "--redo", "2").Stdout, "5 items\n2 done, 3 to do, 0 unusable", "2: new", "1: named by --redo")
		if o.text() != before {
			t.Error("a dry run changed the output")
		}
		run("--only", "[3]", "--redo", "2")
		run("--copy-fields", "shop")
		const all = `1={"n":1} 2={"n":2} 3={"n":3} 4={"n":4} 5={"n":1}`
		o.wantRows(5, all)
		wantIn(t, o.Read("t.csv"), "id,status,shop,n,error_class", "\n2,ok,s2,2,", "\n4,ok,s4,4,", "\n5,ok,s1,1,,,0,")

		// A subset takes the numbers of other records, whose answers come back with them.
		o.Write("r.jsonl", numbered(4))
		wantIn(t, run().Stderr, "also has 3 rows")
		o.wantRows(5, `1={"n":4} 2={"n":2} 3={"n":3} 5={"n":1}`)
		wantIn(t, o.Read("t.csv"), "\n2,ok,s2,2,not in input,")
		run("--prune")
		o.wantRows(5, `1={"n":4}`)
		o.Write("r.jsonl", numbered(1, 2, 3, 4, 1))
		run()
		o.wantRows(5, all)
		if o.Exists("out.jsonl.kept") {
			t.Error("answers are kept aside that are in use")
		}
	})
}

func TestASampleIsStableAndTwinsAreAskedOnce(t *testing.T) {
	t.Parallel()
	o := withStandIn(t, make([]string, 40)...)
	sampled := func(flags ...string) (ids []string) {
		os.Remove(o.Path("out.jsonl"))
		o.run(0, o.argv(flags...))
		for _, row := range o.rows() {
			ids = append(ids, row.ID)
		}
		return ids
	}
	few, more := sampled("--sample", "3"), sampled("--sample", "6", "--prompt", "Another.")
	if len(few) != 3 || len(more) != 6 || few[2] == name(2) || slices.ContainsFunc(few, func(id string) bool { return !slices.Contains(more, id) }) {
		t.Errorf("the samples are %v and %v", few, more)
	}
	o.Write(name(1), o.Read(name(0)))
	sampled("--only", "*000[01].txt")
	if rows := o.rows(); o.listing() != name(0)+`={"n":0} `+name(1)+`={"n":0}` || rows[1].Attempts != 0 {
		t.Errorf("got %s", o.text())
	}
	wantIn(t, o.run(125, o.argv("--redo", "nothing*")).Stderr, "no item has such an id")
}

func TestAnotherPathGivesNoSecondRow(t *testing.T) {
	t.Parallel()
	o := withStandIn(t, "", "")
	for _, prompt := range []string{"Find the number.", "In {{.id}}: {{.text}}"} {
		for _, folder := range []string{"in", o.Path("in")} {
			o.run(0, o.command("--prompt", prompt, "--schema", "schema.json", folder))
			if got := o.listing(); got != folder+`/0000.txt={"n":0} `+folder+`/0001.txt={"n":1}` {
				t.Errorf("%q over %s: %s", prompt, folder, got)
			}
		}
	}
}

func TestAMovedFolderGivesNoSecondRow(t *testing.T) {
	t.Parallel()
	o := withStandIn(t, "", "")
	run := func(args ...string) {
		o.run(0, o.command(append([]string{"--prompt", "In {{.id}}: {{.text}}", "--schema", "schema.json"}, args...)...))
	}
	run("in")
	o.run(0, []string{"mv", "in", "moved"})
	run("--limit", "1", "moved")
	if got := o.listing(); got != `moved/0000.txt={"n":0} in/0001.txt={"n":1}` {
		t.Errorf("after a trial: %s", got)
	}
	o.Write("moved/0001.txt", "DOC-2-END")
	run("moved")
	if got := o.listing(); got != `moved/0000.txt={"n":0} moved/0001.txt={"n":2} in/0001.txt={"n":1}` {
		t.Errorf("with another document of the same name: %s", got)
	}
}

func TestAChangedInputStops(t *testing.T) {
	testbed.Each(t, testbed.Newest, func(t *testing.T, agent testbed.Agent) {
		// The padding keeps later records out of what has been read ahead.
		padded := func(ns ...int) string {
			return strings.ReplaceAll(numbered(ns...), `"shop"`, `"pad":"`+strings.Repeat("x", 200<<10)+`","shop"`)
		}
		for _, c := range [][2]string{{padded(1, 2, 3, 4), padded(1, 2, 3)}, {padded(1, 2, 3, 4), padded(1, 2, 4, 3)}, {numbered(1), numbered(2)}} {
			o := newOffice(t, agent)
			path := o.Write("r.jsonl", c[0])
			rewrite := func(int) <-chan struct{} {
				if len(o.asked) == 1 {
					file, _ := os.OpenFile(path, os.O_WRONLY, 0)
					defer file.Close()
					_, _ = file.WriteString(c[1])
					_ = file.Truncate(int64(len(c[1])))
				}
				return nil
			}
			o.change(func() { o.hold = rewrite })
			wantIn(t, o.run(75, o.command("--prompt", "{{.text}}", "--schema", "schema.json", "--records", "r.jsonl")).Stderr, "the input changed")
			for _, row := range o.rows() {
				if string(row.Output) != `{"n":`+row.ID+`}` {
					t.Errorf("record %s has the answer %s", row.ID, row.Output)
				}
			}
		}
	})
}

func TestFilesInTheAgentsArguments(t *testing.T) {
	testbed.Each(t, testbed.Newest, func(t *testing.T, agent testbed.Agent) {
		o := newOffice(t, agent, "")
		args := map[string][]string{"claude": {"--system-prompt-file", "rules.md"}, "codex": {"-c", "model_instructions_file=rules.md"}}[agent.Name]
		argv := o.argv(append([]string{"--"}, args...)...)
		wantIn(t, o.run(125, argv).Stderr, "rules.md")

		// A row of the first release has a key without the file.
		o.Write("rules.md", "First rules.")
		key := job.Job{Agent: agent.Name, Schema: []byte(numberSchema), Args: args}.Keys()("Find the number.\n\nDOC-0-END")
		o.Write("out.jsonl", fmt.Sprintf(`{"v":1,"id":%q,"status":"ok","output":{"n":7},"attempts":1,"key":%q}`+"\n", name(0), key))
		wantIn(t, o.run(0, argv).Stderr, "--redo")
		o.wantRows(0, name(0)+`={"n":7}`)

		o.Write("rules.md", "Second rules.")
		o.run(0, argv)
		o.wantRows(1, name(0)+`={"n":0}`)
		wantIn(t, o.Model.Last().System, "Second rules.")
	})
}

// cached returns what a service writes to its cache: for Anthropic's, the request up
// to its last breakpoint, and for OpenAI's, which charges nothing for that, all that is before the item.
func cached(t *testing.T, req model.Request) string {
	var body struct {
		Tools, Instructions, Text json.RawMessage
		System                    []json.RawMessage
		Messages                  []struct{ Content json.RawMessage }
	}
	if err := json.Unmarshal(req.Body, &body); err != nil {
		t.Fatal(err)
	}
	if req.Protocol == model.Responses {
		before, _, _ := strings.Cut(req.User, "DOC-")
		return string(body.Tools) + string(body.Text) + req.System + before
	}
	blocks := body.System
	for _, message := range body.Messages {
		var content []json.RawMessage
		_ = json.Unmarshal(message.Content, &content) // a string has no breakpoint
		blocks = append(blocks, content...)
	}
	prefix := string(body.Tools)
	upToBreakpoint := ""
	for _, block := range blocks {
		prefix += string(block)
		if strings.Contains(string(block), `"cache_control"`) {
			upToBreakpoint = prefix
		}
	}
	return upToBreakpoint
}

func TestInstructionsComeBeforeACacheBreakpoint(t *testing.T) {
	testbed.Each(t, testbed.Agents, func(t *testing.T, agent testbed.Agent) {
		o := newOffice(t, agent, "")
		o.Write(name(1), "DOC-1-END, which is longer than the other")
		o.Write(name(2), "DOC-2-END")
		task := strings.Repeat("Find the number with care. ", 20)
		o.Write("system.txt", "House rules, and examples.")
		argv := o.argv("-j", "1", "--system-file", "system.txt", "--prompt", task+"\n\n{{.text}}")
		o.run(0, argv)
		o.allRight(3)
		requests := o.Model.Requests()
		for _, req := range requests {
			if strings.Contains(cached(t, req), "DOC-") {
				t.Errorf("an item is written to the cache: %s", req.Body)
			}
		}
		// The first request of a process lacks the lines that clearing its conversation leaves.
		first := cached(t, requests[1])
		second := cached(t, requests[2])
		if first != second || strings.Count(string(requests[0].Body), task) != 1 {
			t.Errorf("the requests begin\n%s\n%s", first, second)
		}
		wantIn(t, first, "House rules, and examples.", task)
		o.Write("system.txt", "Other rules.")
		wantIn(t, o.run(0, append(argv, "--dry-run")).Stdout, "0 done, 3 to do")
	})
}

func TestInstructionsInAFullSessionUnderALogin(t *testing.T) {
	testbed.Each(t, testbed.Newest, func(t *testing.T, agent testbed.Agent) {
		o := newOffice(t, agent, "")
		if agent.Name == "claude" {
			o.Unsetenv("ANTHROPIC_API_KEY")
			o.Setenv("CLAUDE_CODE_OAUTH_TOKEN", "made-up-token")
		}
		argv := o.argv("--tools", "--system-file", o.Write("system.txt", "House rules."))
		o.run(0, slices.Insert(argv, 1, "--sandbox=best-effort"))
		wantIn(t, cached(t, o.Model.Last()), "House rules.")
		if agent.Name == "claude" {
			wantIn(t, o.Model.Last().System, "x-anthropic-billing-header")
		}
	})
}
