//go:build stress

package batch_test

import (
	"bufio"
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/agentrun/agentrun/internal/proc"
	"github.com/agentrun/agentrun/internal/testbed"
	"github.com/agentrun/agentrun/internal/verify/model"
)

func TestStressFaultsAndKills(t *testing.T) {
	const items = 1000
	kinds := []string{"invalid", "prose", "empty", "cut", "drop", "max_tokens", "500", "fenced", "refusal", "429", "hang"}
	random := rand.New(rand.NewPCG(1, 2))
	faults := make([]string, items)
	for i, n := range random.Perm(items)[:items/5] {
		// The last two cost seconds each, so there are fewer of them.
		faults[n] = "once " + kinds[i%9]
		if i < 10 {
			faults[n] = "once " + kinds[9+i%2]
		}
	}
	for _, agent := range testbed.Newest {
		t.Run(agent.Pin, func(t *testing.T) {
			o := newOffice(t, agent, faults...)
			o.Model.Record(false)
			argv := o.argv("-j", "8", "--item-timeout", "15s")
			paid := map[int]int{} // the requests of each item that had an answer on disk at a kill
			for _, rows := range []int{200, 500, 800} {
				p := o.Start(o.Command(argv...))
				for p.Alive() && strings.Count(o.text(), `"status":"ok"`) < rows {
					time.Sleep(50 * time.Millisecond)
				}
				_ = p.Signal(syscall.SIGKILL)
				if p.Wait().Code != 137 {
					t.Fatalf("it ended by itself: %s", p.Stderr())
				}
				testbed.Eventually(t, "the agents to end", func() bool { return len(o.Processes()) == 0 })
				text := o.text()
				for n := range items {
					if _, known := paid[n]; !known && strings.Contains(text, fmt.Sprintf(`"output":{"n":%d},`, n)) {
						paid[n] = o.count(n)
					}
				}
			}
			// A refusal is not retried within a run, so one more may be due.
			if out, _ := o.Command(argv...).CombinedOutput(); strings.Contains(string(out), "refused") {
				o.run(0, argv)
			}
			o.allRight(items)
			for n, count := range paid {
				if o.count(n) != count {
					t.Errorf("item %d was paid for again", n)
				}
			}
			fmt.Printf("%s: %d right rows after 3 SIGKILLs, from %d requests\n", agent.Pin, items, o.Model.Count())
		})
	}
}

func TestStressHugeAnswer(t *testing.T) {
	answer := strings.Repeat("one hundred MB, all ", 5<<20) + "end"
	for _, agent := range testbed.Newest {
		t.Run(agent.Pin, func(t *testing.T) {
			b := testbed.New(t, agent, func(model.Request) model.Reply { return model.Text(answer) })
			b.Write("doc", "text")
			out, err := b.Command(testbed.Agentrun(t), "batch", "--agent", agent.Name, "--prompt", "p", "--retries", "0", "--out", "out", "doc").CombinedOutput()
			if err != nil || !strings.Contains(b.Read("out"), `"output":"`+answer+`"`) {
				t.Errorf("%v: %s", err, out)
			}
		})
	}
}

func TestStressMemory(t *testing.T) {
	peak := func(items, size int) float64 {
		o := withStandIn(t)
		file, err := os.Create(o.Path("records.jsonl"))
		if err != nil {
			t.Fatal(err)
		}
		defer os.Remove(file.Name())
		w := bufio.NewWriter(file)
		pad := strings.Repeat("x", size)
		for n := range items {
			fmt.Fprintf(w, `{"text":"DOC-%d-END; %s"}`+"\n", n, pad)
		}
		if err := w.Flush(); err != nil || file.Close() != nil {
			t.Fatal(err)
		}
		p := o.Start(o.Command("agentrun", "batch", "--prompt", "p", "--schema", "schema.json", "--out", "out.jsonl", "-j", "8", "--records", "records.jsonl"))
		var most uint64
		for ; p.Alive(); time.Sleep(10 * time.Millisecond) {
			if stat, ok := proc.Read(p.PID); ok {
				most = max(most, stat.RSS)
			}
		}
		if r := p.Wait(); r.Code != 0 || len(o.rows()) != items {
			t.Fatal(r)
		}
		fmt.Printf("%7d items, %4d MB of documents: peak %.0f MB\n", items, items*size/1e6, float64(most)/1e6)
		return float64(most)
	}
	for _, items := range []int{10_000, 100_000} {
		if small, large := peak(items, 100), peak(items, 10_000); large > 1.5*small {
			t.Errorf("at %d items, memory grows with the documents", items)
		}
	}
}
