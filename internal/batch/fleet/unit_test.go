package fleet

import (
	"bytes"
	"context"
	"encoding/json"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"go.temporal.io/api/common/v1"
	"pgregory.net/rapid"

	"github.com/agentrun/agentrun/internal/batch/driver"
	"github.com/agentrun/agentrun/internal/batch/job"
	"github.com/agentrun/agentrun/internal/batch/jsontree"
	"github.com/agentrun/agentrun/internal/batch/queue"
	"github.com/agentrun/agentrun/internal/batch/results"
	"github.com/agentrun/agentrun/internal/testbed"
)

func TestMain(m *testing.M) { testbed.Main(m) }

func TestOnlyTheFleetLinksTheSDK(t *testing.T) {
	cmd := exec.Command("go", "list", "-buildvcs=false", "-f", `{{.ImportPath}} {{join .Deps " "}}`, "./...")
	cmd.Dir = testbed.Root()
	out, err := cmd.Output()
	if err != nil {
		t.Fatal(err)
	}
	var linking []string
	for line := range strings.Lines(string(out)) {
		if name, deps, _ := strings.Cut(line, " "); strings.Contains(deps, "go.temporal.io/") {
			linking = append(linking, strings.TrimPrefix(name, "github.com/agentrun/agentrun/"))
		}
	}
	if got := strings.Join(linking, " "); got != "cmd/agentrun-batch internal/batch/batchcli internal/batch/fleet" {
		t.Errorf("the SDK is linked by %s", got)
	}
}

func TestAReferenceLeadsOnlyToItsContent(t *testing.T) {
	outer := t.TempDir()
	dir := filepath.Join(outer, "shared")
	secret := []byte("secret")
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	must(os.Mkdir(dir, 0o700))
	must(os.WriteFile(filepath.Join(outer, "secret"), secret, 0o600))
	must(os.Symlink("../secret", filepath.Join(dir, refOf(secret))))
	must(os.WriteFile(filepath.Join(dir, refOf([]byte("meant"))), []byte("other"), 0o600))
	must(syscall.Mkfifo(filepath.Join(dir, refOf(nil)), 0o600))
	s, err := OpenShared(dir)
	must(err)
	ref, err := s.put([]byte("a document"))
	must(err)
	if data, err := s.get(ref, 10); string(data) != "a document" {
		t.Errorf("got %q, %v", data, err)
	}
	for _, bad := range []string{ref, "../secret", filepath.Join(outer, "secret"), "", refOf(secret), refOf([]byte("meant")), refOf(nil)} {
		if data, err := s.get(bad, 9); err == nil {
			t.Errorf("%q gave %q", bad, data)
		}
	}
	// Writing replaces the link, and does not follow it.
	_, err = s.put(secret)
	must(err)
	if data, _ := s.get(refOf(secret), 9); !bytes.Equal(data, secret) {
		t.Errorf("got %q", data)
	}
}

func TestPolicy(t *testing.T) {
	strict := Policy{Agents: []string{"/opt/claude"}, Args: []string{"--effort=low"}}
	open := Policy{Agents: strict.Agents, Tools: true, AnyArgs: true}
	for _, c := range []struct {
		policy Policy
		job    job.Job
		ok     bool
	}{
		{strict, job.Job{Agent: "claude", Args: []string{"--effort=low"}}, true},
		{strict, job.Job{Agent: "claude", Args: []string{"--effort=low", "--tools=Bash"}}, false},
		{strict, job.Job{Agent: "claude", Tools: true}, false},
		{strict, job.Job{Agent: "codex"}, false},
		{open, job.Job{Agent: "/tmp/claude"}, false},
		{open, job.Job{Agent: "claude", Args: []string{"--tools=Bash"}}, false},
		{open, job.Job{Agent: "claude", Args: []string{"--tools=Bash"}, Tools: true}, true},
	} {
		if j, refusal := c.policy.admit(c.job); (refusal == nil) != c.ok || (c.ok && j.Agent != "/opt/claude") {
			t.Errorf("%+v under %+v: %+v, %v", c.job, c.policy, j, refusal)
		}
	}
}

func FuzzRate(f *testing.F) {
	for _, text := range []string{"5", "0.5/s", "50/m", "1/h", "none", "0", "NaN", "-1/s", "1e99", "5/d"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		rate, err := ParseRate(text)
		if err != nil {
			return
		}
		again, err := ParseRate(rate.String())
		if err != nil || (rate > 0) == (text == "none") || math.Abs(float64(again-rate)) > float64(rate)/1000 {
			t.Errorf("%q is %s, which is %v, %v", text, rate, again, err)
		}
	})
}

func memoOf(data []byte) *common.Memo {
	return &common.Memo{Fields: map[string]*common.Payload{memoKey: {Data: data}}}
}

func TestOnlyABatchsMemoIsProgress(t *testing.T) {
	for text, ok := range map[string]bool{`{"v":1,"open":[1,2]}`: true, `{"v":1,"open":[2,1]}`: false, `{"v":2}`: false, `{"until":5}`: false, `null`: false, ``: false} {
		if err := decodeMemo("id", memoOf([]byte(text)), new(Progress)); (err == nil) != ok {
			t.Errorf("%s: %v", text, err)
		}
	}
	if decodeMemo("id", nil, new(owner)) == nil {
		t.Error("a workflow without a memo has an owner")
	}
}

func FuzzMemo(f *testing.F) {
	l := batchState{Open: []slot{{Number: 3}, {Number: 7}}, Progress: Progress{V: 1, Next: 8, Cost: 0.5, Pause: &Pause{Worker: "w"}, Stop: &Stop{Reason: "r"}}}
	whole, _ := jsontree.Marshal(l.memo()[memoKey])
	for _, text := range []string{string(whole), `{"v":1,"finished":true}`, `{"v":2}`, `{"until":5,"last":true}`, `{"nonce":"a","n":1}`, `null`, `[`, ``} {
		f.Add([]byte(text))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		for _, memo := range []any{new(owner), new(extent)} {
			if decodeMemo("id", memoOf(data), memo) == nil && !json.Valid(data) {
				t.Errorf("%q is a %T", data, memo)
			}
		}
		var p, again Progress
		if decodeMemo("id", memoOf(data), &p) != nil {
			return
		}
		if p.V != 1 || !slices.IsSorted(p.Open) {
			t.Errorf("%q gave %+v", data, p)
		}
		written, err := jsontree.Marshal(p)
		if err != nil {
			return // Go reads some times that it will not write
		}
		err = decodeMemo("id", memoOf(written), &again)
		was := statusOf("b", p, true)
		is := statusOf("b", again, true)
		if is.Started.Equal(was.Started) {
			is.Started = was.Started
		}
		if err != nil || !reflect.DeepEqual(was, is) {
			t.Errorf("%q is %+v, and then %+v, %v", data, was, is, err)
		}
	})
}

func TestOnlyTheWorkersSecretsAreMaskedInAnAnswer(t *testing.T) {
	file := t.TempDir()
	s := secretsOf([]string{"A_TOKEN=made-up-made-up-1", "B_TOKEN=made-up-made-up-1-longer", "PASSWORD=made-up\\made-up-2", "PIN_SECRET=1234567890123456",
		"API_KEY=none", "CITY=a-long-name-of-a-city", "GOOGLE_APPLICATION_CREDENTIALS=" + file})
	kept := `"none a-long-name-of-a-city password=hunter2 ` + file + `"`
	for output, want := range map[string]string{
		`["made-up-made-up-1-longer","made-up\\made-up-2"]`: `["[REDACTED]","[REDACTED]"]`, kept: kept, `1234567890123456`: ``,
	} {
		o := job.Outcome{Row: results.Row{Status: results.OK, Output: json.RawMessage(output)}}
		s.mask(&o)
		if string(o.Row.Output) != want || (o.Row.Status == results.OK) != (want != "") {
			t.Errorf("%s became %s %s", output, o.Row.Status, o.Row.Output)
		}
	}
	const key = "made-up-made-up-1"
	o := job.Outcome{Row: results.Row{Raw: key, Error: &results.Error{Class: driver.InvalidOutput, Message: key}}, Tally: job.Tally{Feedback: key}, Limit: &job.Limit{Message: key}}
	s.mask(&o)
	if data, _ := jsontree.Marshal(o); bytes.Contains(data, []byte(key)) {
		t.Errorf("%s", data)
	}
}

func TestAPausedWorkerAsksForNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := newSlotSupplier(4)
		start := time.Now()
		free := func() (n int) {
			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			defer cancel()
			for ; ; n++ {
				if _, err := g.ReserveSlot(ctx, nil); err != nil {
					break
				}
			}
			for range n {
				g.ReleaseSlot(nil)
			}
			return n
		}
		if n := free(); n != 4 {
			t.Errorf("%d slots at first", n)
		}
		g.addLimit(start, time.Minute)
		if pause, slots := g.addLimit(start, 0); pause != time.Minute || slots != 0 || free() != 0 {
			t.Errorf("a second attempt at the same limit: %s, %d", pause, slots)
		}
		time.Sleep(time.Minute)
		for _, want := range []int{2, 2, 3, 3, 3, 4, 4, 4, 4, 4} {
			if n := free(); n != want {
				t.Errorf("%d slots, want %d", n, want)
			}
			g.addAnswer(time.Now())
		}
	})
}

// At one price an item, a budget is overshot by less than an item, once the first items, which run
// before a price is known, are paid for.
func TestABudgetBoundsTheWindow(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		price := rapid.Int64Range(1, 50).Draw(t, "price")
		budget := rapid.Int64Range(1, 5000).Draw(t, "budget")
		l := batchState{Limits: limits{Window: rapid.IntRange(1, 256).Draw(t, "window"), Limits: queue.Limits{MaxTokens: budget}}}
		for next := 0; !l.over(); l.enforceLimits(time.Time{}) {
			for range l.room() {
				l.Open = append(l.Open, slot{Number: next})
				next++
			}
			if len(l.Open) == 0 || len(l.Open) > l.Limits.Window {
				t.Fatalf("%d open", len(l.Open))
			}
			r := report{Owner: owner{Number: l.Open[next%len(l.Open)].Number}, Tokens: price, Done: true}
			l.addReport(r, time.Time{})
			l.addReport(r, time.Time{}) // a report that comes twice counts once
		}
		if spent := l.Progress.Tokens; spent < budget || spent >= max(budget, unpricedItems*price)+price {
			t.Fatalf("spent %d", spent)
		}
	})
}

func TestOnlyAnAnswerFromAfterALimitEndsThePause(t *testing.T) {
	met := time.Unix(1000, 0)
	for began, wantsPause := range map[time.Time]bool{met.Add(-time.Second): true, met.Add(time.Second): false} {
		l := batchState{Open: []slot{{Number: 0}, {Number: 1}}}
		l.addReport(report{Owner: owner{Number: 1}, Worker: "a", Limit: &job.Limit{Wait: time.Hour}, At: met}, met)
		l.addReport(report{Worker: "a", Done: true, At: began}, met)
		if (l.Progress.Pause != nil) != wantsPause {
			t.Errorf("after an answer that began at %v, the pause is %v", began, l.Progress.Pause)
		}
	}
}

func TestAnOutageStopsABatch(t *testing.T) {
	for _, repeat := range []bool{false, true} {
		var l batchState
		for n := range queue.Outage {
			if l.Progress.Stop != nil {
				t.Fatalf("stopped after %d", n)
			}
			l.Open = []slot{{Repeat: repeat}}
			l.addReport(report{Done: true, Failure: &results.Error{Class: driver.Server}}, time.Time{})
		}
		if (l.Progress.Stop == nil) != repeat {
			t.Errorf("items that failed before: %v; stop: %v", repeat, l.Progress.Stop)
		}
	}
}

// The manual's figures for a million items rest on these sizes.
func TestTheStateOfABatchIsSmall(t *testing.T) {
	l := batchState{Progress: Progress{Items: 1e6, Next: 1e6}}
	for n := range queue.MaxJobs {
		l.Open = append(l.Open, slot{Number: 1e6 - n, Key: job.Job{}.Keys()(""), Repeat: true})
	}
	state, _ := jsontree.Marshal(l)
	memo, _ := jsontree.Marshal(l.memo())
	if len(state) > 70<<10 || len(memo) > 8<<10 {
		t.Errorf("%d bytes of state, and %d of memo", len(state), len(memo))
	}
}
