package batch

import (
	"time"

	"github.com/agentrun/agentrun/internal/batch/progress"
)

// Project scales a finished trial up to the whole input, or to the whole shard. run
// is the account of this run. ok is false if the trial has no answer to go by.
func (b *Batch) Project(run progress.Totals) (p progress.Projection, ok bool) {
	requests := map[string]bool{} // by key, since identical items are asked once
	var tokens int64
	var cost float64
	measured := 0
	for i, it := range b.items {
		if !b.Pick.Shard.Has(it.id) {
			continue
		}
		p.Items++
		if b.faults[i] == nil {
			requests[it.key] = true
		}
		if !it.picked {
			continue
		}
		row, found, _ := b.file.Row(it.id) // one that cannot be read is not measured
		if found && row.Key == it.key && row.Usage.Total() > 0 {
			measured++
			tokens += row.Usage.Total()
			cost += row.Cost()
			p.Priced = p.Priced || row.CostUSD != nil
		}
	}
	if measured == 0 {
		return p, false
	}
	scale := float64(len(requests)) / float64(measured)
	p.Measured = measured
	p.Tokens = int64(float64(tokens)*scale + 0.5)
	p.CostUSD = cost * scale
	if run.Asked > 0 {
		// A trial of fewer items than run at once has left some of them unused. A fleet's are not known.
		unused := 1.0
		if !b.Remote {
			unused = float64(min(b.Jobs, len(requests))) / float64(min(b.Jobs, run.Asked))
		}
		p.Time = time.Duration(float64(run.Elapsed) * float64(len(requests)) / float64(run.Asked) / unused)
	}
	return p, true
}
