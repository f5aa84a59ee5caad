//go:build bench

package batch_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/agentrun/agentrun/internal/testbed"
)

// TestBenchAgainstParallel compares a batch with the loop that it replaces, on
// the same prompt and schema, with a model that answers at once. They take turns: in each
// round the batch does all items, and the loop, whose pace does not depend on their number, a share.
func TestBenchAgainstParallel(t *testing.T) {
	const items, rounds, jobs = 400, 5, "4"
	testbed.Tool(t, "parallel")
	for _, c := range []struct {
		agent testbed.Agent
		loop  string
	}{
		{testbed.Claude, `claude -p --output-format json --json-schema "$(cat loop.json)" "Find the number." < {}`},
		{testbed.Codex, `codex exec --json --output-schema loop.json "Find the number." < {}`},
	} {
		measure := func(items int, argv func(*office) []string) (o *office, rate, bytes float64) {
			o = newOffice(t, c.agent, make([]string, items)...)
			// claude refuses the draft that schema.json names.
			o.Write("loop.json", `{"type":"object","required":["n"],"properties":{"n":{"type":"integer","minimum":0},"on":{"type":"string"}}}`)
			start := time.Now()
			if out, err := o.Command(argv(o)...).CombinedOutput(); err != nil || len(o.asked) != items {
				t.Fatalf("%v, %d items asked: %.2000s", err, len(o.asked), out)
			}
			rate = float64(items) / time.Since(start).Seconds()
			for _, req := range o.Model.Requests() {
				bytes += float64(len(req.Body)) / float64(items)
			}
			return o, rate, bytes
		}
		var rates, peerRates []float64
		var bytes, peerBytes float64
		for range rounds {
			_, peerRate, peerSize := measure(items/rounds, func(*office) []string {
				return []string{"sh", "-c", `parallel --will-cite -j "$1" "$2" ::: in/* > loop.out`, "sh", jobs, c.loop}
			})
			o, rate, size := measure(items, func(o *office) []string { return o.argv("-j", jobs) })
			o.allRight(items)
			rates = append(rates, rate)
			peerRates = append(peerRates, peerRate)
			bytes = size
			peerBytes = peerSize
		}
		slices.Sort(rates)
		slices.Sort(peerRates)
		rate := rates[rounds/2]
		peerRate := peerRates[rounds/2]
		fmt.Printf("batch, %s, %d items, -j %s: %.1fx the throughput of parallel (%.1f against %.1f items/s), %.3fx its request bytes (%.0f against %.0f)\n",
			c.agent.Name, items, jobs, rate/peerRate, rate, peerRate, bytes/peerBytes, bytes, peerBytes)
	}
}
