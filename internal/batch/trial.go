package batch

import (
	"fmt"
	"time"

	"github.com/agentrun/agentrun/internal/batch/progress"
	"github.com/agentrun/agentrun/internal/batch/results"
)

// Project scales a finished trial up to the whole input, or to the whole shard, in a line for the
// user. run is the account of this run. The line is "" if the trial has no answer to go by.
func (b *Batch) Project(run progress.Totals) string {
	requests := map[string]bool{} // by key, since identical items are asked once
	var spent results.Row
	items := 0
	measured := 0
	for _, it := range b.items {
		if !b.Pick.Shard.Has(it.id) {
			continue
		}
		items++
		if it.fault == nil {
			requests[it.key] = true
		}
		if !it.picked {
			continue
		}
		row, found, _ := b.file.Row(it.id) // one that cannot be read is not measured
		if found && row.Key == it.key && row.Usage.Total() > 0 {
			measured++
			spent = spent.Plus(row)
		}
	}
	if measured == 0 {
		return ""
	}
	scale := float64(len(requests)) / float64(measured)
	cost := "cost not reported"
	if spent.CostUSD != nil {
		cost = "cost " + progress.Dollars(spent.Cost()*scale)
	}
	duration := "time not measured in this run"
	if run.Asked > 0 {
		// A trial of fewer items than run at once has left some of them unused. A fleet's are not known.
		unused := 1.0
		if !b.Remote {
			unused = float64(min(b.Jobs, len(requests))) / float64(min(b.Jobs, run.Asked))
		}
		whole := time.Duration(float64(run.Elapsed) * float64(len(requests)) / float64(run.Asked) / unused)
		duration = "time " + max(whole.Round(time.Second), time.Second).String()
	}
	tokens := int64(float64(spent.Usage.Total())*scale + 0.5)
	return fmt.Sprintf("projected for all %d items, going by %d: %d tokens, %s, %s", items, measured, tokens, cost, duration)
}
