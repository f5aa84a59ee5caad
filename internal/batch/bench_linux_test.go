//go:build bench

package batch_test

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/agentrun/agentrun/internal/batch/driver"
	"github.com/agentrun/agentrun/internal/batch/job"
	"github.com/agentrun/agentrun/internal/batch/runner"
	"github.com/agentrun/agentrun/internal/testbed"
)

const benchJobs = 4

// contender is a way to have so many items answered.
type contender struct {
	name  string
	items int
	// prepare writes the input, and returns the work that is timed.
	prepare func(o *office, items int) func() error
	target  float64 // times the throughput of the loop; 0 is none
}

// effort is what some items have taken.
type effort struct {
	items, requests, bytes int
	seconds                float64
}

func (e effort) rate() float64 { return float64(e.items) / e.seconds }

func (e effort) String() string {
	return fmt.Sprintf("%.1f items/s, %.1f requests/s, %d bytes an item", e.rate(), float64(e.requests)/e.seconds, e.bytes/e.items)
}

// addRun has a contender do its items.
func (e *effort) addRun(t *testing.T, agent testbed.Agent, c contender) {
	o := newOffice(t, agent)
	work := c.prepare(o, c.items)
	start := time.Now()
	if err := work(); err != nil || len(o.asked) != c.items {
		t.Fatalf("%s: %d items asked: %v", c.name, len(o.asked), err)
	}
	e.seconds += time.Since(start).Seconds()
	e.items += c.items
	for _, req := range o.Model.Requests() {
		e.requests++
		e.bytes += len(req.Body)
	}
}

// TestBenchAgainstParallel compares a batch with the loop that it replaces, on the same prompt and schema, with a model that
// answers at once. The loop, whose pace does not depend on their number, gets a few items before the batches and a few after.
func TestBenchAgainstParallel(t *testing.T) {
	testbed.Tool(t, "parallel")
	packed := asBatch("--pack", "50")
	for _, race := range []struct {
		agent      testbed.Agent
		loop       string
		contenders []contender
	}{
		{testbed.Claude, `claude -p --output-format json --json-schema "$(cat loop.json)" "Find the number." < {}`, []contender{
			{"a claude batch", 100, asBatch(), 0},
			{"a claude batch", 1000, asBatch(), 10},
			{"its floor: the warm agents without agentrun", 1000, onBareAgents, 0},
			{"a claude batch with `--pack 50`", 2000, packed, 100},
			{"a claude batch with `--pack 50`", 20_000, packed, 100},
		}},
		{testbed.Codex, `codex exec --json --output-schema loop.json "Find the number." < {}`, []contender{
			{"a codex batch", 200, asBatch(), 0},
			{"a codex batch with `--pack 50`", 2000, packed, 0},
		}},
	} {
		t.Run(race.agent.Name, func(t *testing.T) {
			loop := contender{name: "GNU parallel", items: 6 * benchJobs, prepare: inParallel(race.loop)}
			var peer effort
			efforts := make([]effort, len(race.contenders))
			peer.addRun(t, race.agent, loop)
			for i, c := range race.contenders {
				efforts[i].addRun(t, race.agent, c)
			}
			peer.addRun(t, race.agent, loop)
			for i, c := range race.contenders {
				ours := efforts[i]
				ratio := ours.rate() / peer.rate()
				row := testbed.Row{Work: fmt.Sprintf("%s, %d items in %d requests", c.name, c.items, ours.requests), Ours: ours.String(),
					Peer: fmt.Sprintf("%s, %s", loop.name, peer), Ratio: fmt.Sprintf("%.1f× the throughput", ratio), Met: ratio >= c.target}
				if c.target > 0 {
					row.Target = fmt.Sprintf("≥ %g×", c.target)
				}
				row.Print()
			}
		})
	}
}

func benchText(n int) string { return fmt.Sprintf("DOC-%d-END", n) }

// work returns that of running argv.
func (o *office) work(argv ...string) func() error {
	return func() error {
		if out, err := o.Command(argv...).CombinedOutput(); err != nil {
			return fmt.Errorf("%w: %.2000s", err, out)
		}
		return nil
	}
}

func inParallel(loop string) func(*office, int) func() error {
	return func(o *office, items int) func() error {
		for n := range items {
			o.Write(name(n), benchText(n))
		}
		// claude refuses the draft that schema.json names.
		o.Write("loop.json", `{"type":"object","required":["n"],"properties":{"n":{"type":"integer","minimum":0},"on":{"type":"string"}}}`)
		return o.work("sh", "-c", `parallel --will-cite -j "$1" "$2" ::: in/* > loop.out`, "sh", fmt.Sprint(benchJobs), loop)
	}
}

// asBatch is a batch over records, which exits 0 only if every row is ok.
func asBatch(flags ...string) func(*office, int) func() error {
	return func(o *office, items int) func() error {
		var records strings.Builder
		for n := range items {
			fmt.Fprintf(&records, "{\"text\":%q}\n", benchText(n))
		}
		o.Write("r.jsonl", records.String())
		options := []string{"--prompt", "Find the number.\n\n{{.text}}", "--schema", "schema.json", "--records", "r.jsonl", "-j", fmt.Sprint(benchJobs)}
		return o.work(o.command(append(options, flags...)...)...)
	}
}

// onBareAgents starts the agents as a batch does, and only feeds them: nothing is supervised, checked or stored.
func onBareAgents(o *office, items int) func() error {
	agentDriver, err := runner.DriverFor(job.Job{Agent: o.agent})
	if err != nil {
		o.t.Fatal(err)
	}
	plan := agentDriver.Plan(driver.Setup{Schema: []byte(numberSchema), Dir: o.Path("."), Env: o.Command(o.agent).Env,
		Ask: func(args ...string) string { return o.Run(append([]string{o.agent}, args...)...).Stdout }})
	for path, data := range plan.Files {
		o.Write(strings.TrimPrefix(path, o.Path(".")+"/"), string(data))
	}
	feed := func(first int, started func()) error {
		defer started()
		cmd := o.Command(append([]string{o.agent}, plan.Args...)...)
		cmd.Env = append(cmd.Env, plan.SetEnv...)
		in, errIn := cmd.StdinPipe()
		out, errOut := cmd.StdoutPipe()
		if err := errors.Join(errIn, errOut, cmd.Start()); err != nil {
			return err
		}
		session := plan.Attach(driver.Conn{In: in, Out: out})
		var err error
		for n := first; n < items && err == nil; n += benchJobs {
			if err = session.Reset(); err == nil {
				started()
				_, err = session.Ask("Find the number.\n\n" + benchText(n))
			}
		}
		return errors.Join(err, in.Close(), cmd.Wait())
	}
	return func() error {
		var agents errgroup.Group
		for first := range benchJobs {
			ready := make(chan struct{})
			agents.Go(func() error { return feed(first, sync.OnceFunc(func() { close(ready) })) })
			if first == 0 {
				<-ready // two that set up a new home at once can fail
			}
		}
		return agents.Wait()
	}
}

// TestBenchFinishedRows times what a user does with a finished job, at two sizes. None of it asks the model.
func TestBenchFinishedRows(t *testing.T) {
	steps := [][]string{{}, {"--csv", "t.csv"}, {"--xlsx", "t.xlsx"}, {"--html", "t.html"}, {"--truth", "truth.csv"},
		{"--check", ".net + .tax == .total"}, {"--corrections", "t.copy.csv"}}
	took := map[int][]time.Duration{}
	const few, many = 2000, 20_000
	for _, items := range []int{few, many} {
		o := newOffice(t, testbed.Claude)
		o.writeFinishedJob(items)
		for _, flags := range steps {
			if o.Exists("t.csv") {
				o.Write("t.copy.csv", strings.Replace(o.Read("t.csv"), ",0.25,", ",0.50,", 100))
			}
			work := o.work(o.command(append(flags, "--prompt", "{{.text}}", "--schema", "schema.json", "--records", "r.csv")...)...)
			start := time.Now()
			if err := work(); err != nil || o.Model.Count() > 0 {
				t.Fatalf("%v: %d requests: %v", flags, o.Model.Count(), err)
			}
			took[items] = append(took[items], time.Since(start))
		}
	}
	for i, flags := range steps {
		work := fmt.Sprintf("a batch of %d finished rows, run again", many)
		if len(flags) > 0 {
			work += " with `" + flags[0] + "`"
		}
		testbed.Compare(work, took[many][i].Seconds(), fmt.Sprint(few, " rows"), took[few][i].Seconds(), 0)
	}
}

func (o *office) writeFinishedJob(items int) {
	var records, truth, rows strings.Builder
	records.WriteString("text,shop\n")
	truth.WriteString("id,total,on\n")
	keyOf := job.Job{Agent: o.agent, Schema: []byte(sumSchema)}.Keys()
	for n := 1; n <= items; n++ {
		text := fmt.Sprintf("Order %d of 2 March 2026 came to %[1]d.25 EUR with tax and was delivered to the back door as agreed", n)
		fmt.Fprintf(&records, "%s,shop %d\n", text, n%50)
		fmt.Fprintf(&truth, "%d,%[1]d.25,2026-03-02\n", n)
		fmt.Fprintf(&rows, `{"v":1,"id":"%d","status":"ok","output":{"net":%[1]d,"tax":0.25,"total":%[1]d.25,"on":"2026-03-02"},"error":null,"attempts":1,`+
			`"usage":{"input_tokens":612,"output_tokens":48,"cache_read_tokens":0,"cache_write_tokens":0},"cost_usd":0.0034,"model":"m","key":%q}`+"\n", n, keyOf(text))
	}
	o.Write("schema.json", sumSchema)
	o.Write("r.csv", records.String())
	o.Write("truth.csv", truth.String())
	o.Write("out.jsonl", rows.String())
}
