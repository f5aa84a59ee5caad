package batch_test

import (
	"bufio"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/agentrun/agentrun/internal/batch/job"
	"github.com/agentrun/agentrun/internal/batch/runner"
	"github.com/agentrun/agentrun/internal/testbed"
	"github.com/agentrun/agentrun/launcher"
)

const standInFlag = "-stand-in"

// standIn speaks claude's protocol with no model behind it, for the faults that
// claude cannot be made to show, and for runs too large for it.
func standIn() {
	if slices.Contains(os.Args, "--version") {
		fmt.Println("2.1.358 (Claude Code)")
		return
	}
	session := 1
	seen := 0
	deaf := false
	result := func(text string) {
		fmt.Printf(`{"type":"result","subtype":"success","stop_reason":"end_turn","session_id":"%d","result":%s}`+"\n", session, strconv.Quote(text))
	}
	for in := json.NewDecoder(bufio.NewReader(os.Stdin)); ; {
		var m struct {
			Message struct{ Content json.RawMessage }
		}
		if in.Decode(&m) != nil {
			return
		}
		if string(m.Message.Content) == `"/clear"` {
			if !deaf {
				session = session + 1
				seen = 0
			}
			result("")
			continue
		}
		found := document.FindStringSubmatch(string(m.Message.Content))
		answer := `{"n":` + found[1] + `}`
		seen++
		if seen > 1 {
			answer = "this conversation holds another item"
		}
		switch found[3] {
		case "silent":
			return
		case "half":
			fmt.Print(`{"type":"result","subtype":"success","result":"{`)
			return
		case "hang":
			time.Sleep(time.Hour)
		case "huge":
			fmt.Println(`{"type":"result","subtype":"success","stop_reason":"end_turn","result":"{\"n\":0,\"pad\":\"` + strings.Repeat("x", 100<<20) + `\"}"}`)
			continue
		case "background":
			fmt.Println(`{"type":"system","subtype":"task_started","task_id":"t"}`)
			result("started")
			fmt.Println(`{"type":"system","subtype":"task_notification","task_id":"t"}`)
		case "deaf":
			deaf = true
		}
		result(answer)
		switch found[3] {
		case "fail":
			fmt.Fprintln(os.Stderr, "last words")
			os.Exit(3)
		case "linger":
			time.Sleep(time.Hour)
		}
	}
}

func withStandIn(t testing.TB, faults ...string) *office {
	testbed.Isolated(t)
	o := newOffice(t, testbed.None, faults...)
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	o.agent = o.Script(o.Bin+"/claude", "exec "+testbed.Quote(self, standInFlag)+` "$@"`)
	o.Setenv("ANTHROPIC_API_KEY", testbed.Key)
	o.Setenv("GORACE", "atexit_sleep_ms=0")
	return o
}

func TestExitStatusEnvelopeAndContent(t *testing.T) {
	t.Parallel()
	o := withStandIn(t, "always silent", "always half", "always fail", "always linger", "always background")
	o.Write(name(5), "\x00\x01\x02\x03\x04\x05\x06\x07\x08")
	o.Write(name(6), strings.Repeat("x", 5<<20))
	o.run(1, o.argv("--fresh", "--retries", "0"))
	var got []string
	for _, row := range o.rows() {
		got = append(got, class(row))
	}
	if want := "empty truncated crashed ok ok bad_input too_long"; strings.Join(got, " ") != want {
		t.Errorf("got %v, want %s", got, want)
	}
	wantIn(t, o.text(), "status 3: last words")
}

// Wrappers take one prompt, and some read to the end of their input first.
func TestAgentsThatTakeOneItem(t *testing.T) {
	t.Parallel()
	const answer = `[[ $text =~ DOC-([0-9]+) ]] || exit 0; n=${BASH_REMATCH[1]}
		echo '{"type":"result","subtype":"success","result":"{\"n\":'$n'}"}'; `
	for script, want := range map[string]string{
		`read -r text; ` + answer + `exit $((n == 0 ? 3 : 0))`: "crashed ok ok",
		`text=$(cat); ` + answer + `exit $((n == 1 ? 3 : 0))`:  "ok crashed ok",
		`read -r text; ` + answer + `sleep 3600 &`:             "ok ok ok", // which holds the output open
	} {
		t.Run(want, func(t *testing.T) {
			t.Parallel()
			o := withStandIn(t, "", "", "")
			o.Script(o.agent, `[[ " $* " == *" -p "* ]] || exit 0; `+script)
			r := o.Run(o.argv("-j", "1", "--retries", "0")...)
			var got []string
			for _, row := range o.rows() {
				got = append(got, class(row))
			}
			wantIn(t, r.Stderr, "a process of its own")
			if strings.Join(got, " ") != want || len(o.Processes()) > 0 {
				t.Errorf("got %v, and left %v: %s", got, o.Processes(), r)
			}
		})
	}
}

func TestAHungProcessCostsTheNextItemNothing(t *testing.T) {
	t.Parallel()
	o := withStandIn(t, "", "always linger", "")
	o.run(0, o.argv("-j", "1", "--retries", "0", "--item-timeout", "12s"))
	o.allRight(3)
}

func TestRowsOnStandardOutput(t *testing.T) {
	t.Parallel()
	o := withStandIn(t, make([]string, 30)...)
	argv := []string{"agentrun", "batch", "-j4", "--prompt", "Find the number.", "--schema", "schema.json", "--csv", "table.csv", "in"}
	// Its standard input stays open and idle, and its output lies among the items.
	if r := o.Run(append([]string{"bash", "-c", `mkfifo idle; "$@" 0<>idle >in/rows && mv in/rows out.jsonl`, "bash"}, argv...)...); r.Code != 0 {
		t.Fatal(r)
	}
	o.allRight(30)
	if strings.Count(o.Read("table.csv"), ",ok,") != 30 {
		t.Errorf("the table is %s", o.Read("table.csv"))
	}
	wantIn(t, o.run(0, o.argv()).Stderr, "30 from earlier runs")

	o.Write("out.jsonl", o.run(0, append(argv, "--shard", "0/2")).Stdout+o.run(0, append(argv, "--shard", "1/2")).Stdout)
	if n := len(o.rows()); n != 30 {
		t.Errorf("the shards printed %d rows", n)
	}
	o.Write(name(0), "DOC-0-END always hang")
	o.Write(name(29), "DOC-29-END always silent")
	p := o.Start(o.Command(append(argv, "--retries", "0", "-j", "2")...))
	testbed.Eventually(t, "the last item", func() bool { return strings.Contains(p.Stderr(), "first failure") })
	_ = p.Signal(syscall.SIGINT)
	if r := p.Wait(); r.Code != 75 || strings.Count(r.Stdout, "\n") != 29 {
		t.Errorf("the rows behind an unfinished item were lost: %s", r)
	}
}

func TestItemTimeout(t *testing.T) {
	t.Parallel()
	o := withStandIn(t, "always hang")
	o.run(1, o.argv("--item-timeout", "200ms", "--retries", "1"))
	if row := o.rows()[0]; class(row) != "timeout" || row.Attempts != 2 {
		t.Errorf("got %s", o.text())
	}
}

func TestDoubtfulIsolationEndsWarmProcesses(t *testing.T) {
	t.Parallel()
	o := withStandIn(t, "always deaf", "always deaf", "always deaf")
	wantIn(t, o.run(0, o.argv("-j", "1", "--retries", "0")).Stderr, "a process of its own")
	o.allRight(3)
}

func TestAHugeAnswerIsReadWhole(t *testing.T) {
	t.Parallel()
	o := withStandIn(t, "always huge")
	o.run(0, o.argv())
	if text := o.text(); !strings.Contains(text, `"output":{"n":0,"pad":"`+strings.Repeat("x", 100<<20)+`"}`) {
		t.Errorf("the row has %d bytes", len(text))
	}
}

func TestAFullDiskStopsAndResumes(t *testing.T) {
	t.Parallel()
	o := withStandIn(t, make([]string, 60)...)
	o.Write("disk/.keep", "")
	// A mount namespace of its own gives the output a disk of two pages.
	script := `mount -t tmpfs -o size=8k none disk || exit 99; "$@"; code=$?; cp disk/out.jsonl .; exit $code`
	r := o.Run(append([]string{"unshare", "--map-root-user", "--mount", "sh", "-c", script, "sh"}, o.argv("--out", "disk/out.jsonl")...)...)
	if !o.Exists("out.jsonl") && (r.Code == 99 || strings.HasPrefix(r.Stderr, "unshare:")) {
		testbed.Missing(t, "a small file system: %s", r.Stderr)
	}
	wantIn(t, r.Stderr, "no space left")
	if r.Code != 75 || len(o.rows()) < 30 {
		t.Fatalf("%d rows, %s", len(o.rows()), r)
	}
	o.run(0, o.argv())
	o.allRight(60)
}

func TestShardsJoin(t *testing.T) {
	t.Parallel()
	for _, first := range []int{0, 1} {
		o := withStandIn(t, make([]string, 20)...)
		for i := first; i < first+3; i++ {
			o.run(0, o.argv("-j", "1", "--shard", fmt.Sprintf("%d/3", i), "--out", fmt.Sprint("part", i)))
			o.Append("out.jsonl", o.Read(fmt.Sprint("part", i)))
		}
		if n := len(o.rows()); n != 20 {
			t.Errorf("the shards have %d rows", n)
		}
		wantIn(t, o.run(0, o.argv()).Stderr, "20 from earlier runs")
		o.allRight(20)
	}
}

func TestOnlyWhatChangedIsDoneAgain(t *testing.T) {
	t.Parallel()
	o := withStandIn(t, "", "", "")
	o.run(0, o.argv())
	o.Append(name(1), "more")
	wantIn(t, o.run(0, o.argv()).Stderr, "3 of 3 ok (2 from earlier runs)")
	o.Write("in/twin", o.Read(name(0)))
	if err := os.Rename(o.Path(name(2)), o.Path("in/moved")); err != nil {
		t.Fatal(err)
	}
	wantIn(t, o.run(0, o.argv()).Stderr, "4 of 4 ok (4 from earlier runs)")
	for _, change := range [][]string{{"--prompt", "Another."}, {"--model", "m"}, {"--schema", o.Write("other.json", `{"type":"object"}`)}} {
		wantIn(t, o.run(0, o.argv()).Stderr, "4 from earlier runs")
		wantIn(t, o.run(0, o.argv(change...)).Stderr, "4 of 4 ok\n")
	}
	if n := len(o.rows()); n != 4 {
		t.Errorf("%d rows, want one an id", n)
	}
}

func TestRefusalsSpendNothing(t *testing.T) {
	t.Parallel()
	o := withStandIn(t)
	o.Script(o.agent, `[[ " $* " == *" -p "* ]] && touch `+o.Path("started"))
	o.Write("r.csv", "k,v\na,1\nb,2\na,3\n")
	o.Write("mine.txt", "my notes\n")
	for says, flags := range map[string][]string{
		`r.csv:4 (record 3): duplicate id "a"`: {"--id-field", "k"},
		`missing field "w"`:                    {"--prompt", "{{.w}}"},
		"not the output of a batch":            {"--out", "mine.txt"},
		"not the table of a batch":             {"--csv", "mine.txt"},
		"--schema mine.txt: line 1":            {"--schema", "mine.txt"},
		"--agent gemini":                       {"--agent", "gemini"},
		"unknown option":                       {"--no-such-flag"},
	} {
		wantIn(t, o.run(125, append([]string{"agentrun", "batch", "--prompt", "p", "--out", "out.jsonl", "--records", "r.csv"}, flags...)).Stderr, says)
	}
	if o.Exists("started") || o.Exists("out.jsonl") || o.Read("mine.txt") != "my notes\n" {
		t.Error("a refused run left its mark")
	}
}

func TestRetriesOnAPool(t *testing.T) {
	t.Parallel()
	o := withStandIn(t)
	base := launcher.Spec{}
	base.Env = o.Env
	base.Helper = testbed.Agentrun(t)
	pool, err := runner.Open(t.Context(), base,
		job.Job{Agent: o.agent, Schema: []byte(`{"properties":{"n":{"maximum":1}}}`), Retries: 2})
	if err != nil {
		t.Fatal(err)
	}
	defer pool.Close()
	for prompt, want := range map[string]string{"DOC-1-END": "ok 1", "DOC-2-END": "invalid_output 3"} {
		out := job.Outcome{Retry: true}
		err := error(nil)
		for err == nil && out.Retry {
			out, err = pool.Try(t.Context(), job.Task{ID: "a", Prompt: prompt, Tally: out.Tally})
		}
		if got := fmt.Sprint(class(out.Row), " ", out.Row.Attempts); err != nil || !out.Final() || got != want {
			t.Errorf("%s: got %s, %v", prompt, got, err)
		}
	}
}

func TestTheBar(t *testing.T) {
	t.Parallel()
	o := withStandIn(t, "", "always silent", "always hang")
	term := o.Terminal()
	term.Line(testbed.Quote(o.argv("--retries", "0")...) + `; echo "status $?"`)
	wantIn(t, term.WaitFor("2/3, "), "66% |", " left, 1 failed, $0.0000")
	term.Keys("C-c")
	screen := term.WaitFor("status 75")
	wantIn(t, screen, "1 of 3 ok, 1 failed (1 empty), 1 not done")
	if strings.Contains(screen, "66%") {
		t.Errorf("the bar was left behind:\n%s", screen)
	}
}
