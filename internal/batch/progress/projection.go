package progress

import (
	"fmt"
	"time"
)

// Projection is what a whole input would take, going by a trial.
type Projection struct {
	Items    int // in the input
	Measured int // in the trial
	Tokens   int64
	Priced   bool
	CostUSD  float64
	Time     time.Duration // 0 if this run has asked nothing
}

func (p Projection) String() string {
	cost := "cost not reported"
	duration := "time not measured in this run"
	if p.Priced {
		cost = "cost " + dollars(p.CostUSD)
	}
	if p.Time > 0 {
		duration = "time " + max(p.Time.Round(time.Second), time.Second).String()
	}
	return fmt.Sprintf("projected for all %d items, going by %d: %d tokens, %s, %s", p.Items, p.Measured, p.Tokens, cost, duration)
}
