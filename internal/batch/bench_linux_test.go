//go:build bench

package batch_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/agentrun/agentrun/internal/testbed"
)

// TestBenchAgainstParallel compares a batch with the loop that it replaces, on
// the same prompt and schema, with a model that answers at once.
func TestBenchAgainstParallel(t *testing.T) {
	const items, jobs = 400, "4"
	testbed.Tool(t, "parallel")
	for _, c := range []struct {
		agent testbed.Agent
		loop  string
	}{
		{testbed.Claude, `claude -p --output-format json --json-schema "$(cat loop.json)" "Find the number." < {}`},
		{testbed.Codex, `codex exec --json --output-schema loop.json "Find the number." < {}`},
	} {
		measure := func(argv func(*office) []string) (o *office, rate, bytes float64) {
			o = newOffice(t, c.agent, make([]string, items)...)
			// claude refuses the draft that schema.json names.
			o.Write("loop.json", `{"type":"object","required":["n"],"properties":{"n":{"type":"integer","minimum":0},"on":{"type":"string"}}}`)
			start := time.Now()
			if out, err := o.Command(argv(o)...).CombinedOutput(); err != nil || len(o.asked) != items {
				t.Fatalf("%v, %d items asked: %.2000s", err, len(o.asked), out)
			}
			rate = items / time.Since(start).Seconds()
			for _, req := range o.Model.Requests() {
				bytes += float64(len(req.Body)) / items
			}
			return o, rate, bytes
		}
		_, peerRate, peerBytes := measure(func(*office) []string {
			return []string{"sh", "-c", `parallel --will-cite -j "$1" "$2" ::: in/* > loop.out`, "sh", jobs, c.loop}
		})
		o, rate, bytes := measure(func(o *office) []string { return o.argv("-j", jobs) })
		o.allRight(items)
		fmt.Printf("batch, %s, %d items, -j %s: %.1fx the throughput of parallel (%.1f against %.1f items/s), %.3fx its request bytes (%.0f against %.0f)\n",
			c.agent.Name, items, jobs, rate/peerRate, rate, peerRate, bytes/peerBytes, bytes, peerBytes)
	}
}
