//go:build bench

package batch_test

import (
	"errors"
	"fmt"
	"slices"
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
}

// TestBenchAgainstParallel compares a batch with the loop that it replaces, on the same prompt and schema, with
// a model that answers at once. They take turns. The loop, whose pace does not depend on their number, gets fewer items.
func TestBenchAgainstParallel(t *testing.T) {
	const rounds = 3
	testbed.Tool(t, "parallel")
	for agent, loop := range map[*testbed.Agent]string{
		&testbed.Claude: `claude -p --output-format json --json-schema "$(cat loop.json)" "Find the number." < {}`,
		&testbed.Codex:  `codex exec --json --output-schema loop.json "Find the number." < {}`,
	} {
		t.Run(agent.Name, func(t *testing.T) {
			contenders := []contender{
				{"GNU parallel", 24, inParallel(loop)},
				{"a batch", 400, asBatch()},
				{"its floor, the warm agents without agentrun", 400, onBareAgents},
				{"a batch with --pack 50", 5000, asBatch("--pack", "50")},
			}
			rates := make([][]float64, len(contenders))
			for round := range rounds {
				for i, c := range contenders {
					o := newOffice(t, *agent)
					work := c.prepare(o, c.items)
					start := time.Now()
					if err := work(); err != nil || len(o.asked) != c.items {
						t.Fatalf("%s: %d items asked: %v", c.name, len(o.asked), err)
					}
					rates[i] = append(rates[i], float64(c.items)/time.Since(start).Seconds())
					if round < rounds-1 {
						continue
					}
					bytes := 0
					for _, req := range o.Model.Requests() {
						bytes += len(req.Body)
					}
					slices.Sort(rates[i])
					rate := rates[i][rounds/2]
					fmt.Printf("batch, %s, -j %d, %s: %.1fx the throughput of parallel (%.1f items/s); %d items in %d requests, %d bytes an item\n",
						agent.Name, benchJobs, c.name, rate/rates[0][rounds/2], rate, c.items, o.Model.Count(), bytes/c.items)
				}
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

// asBatch is a batch over files, which exits 0 only if every row is ok.
func asBatch(flags ...string) func(*office, int) func() error {
	return func(o *office, items int) func() error {
		for n := range items {
			o.Write(name(n), benchText(n))
		}
		return o.work(o.argv(append(flags, "-j", fmt.Sprint(benchJobs))...)...)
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
	const few, many = 5000, 50_000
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
		fmt.Printf("batch, resuming %d finished rows %v: %.2f s, %.1fx its time for %d\n",
			many, flags, took[many][i].Seconds(), took[many][i].Seconds()/took[few][i].Seconds(), few)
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
