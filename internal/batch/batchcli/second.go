package batchcli

import (
	"cmp"

	"github.com/agentrun/agentrun/internal/batch"
	"github.com/agentrun/agentrun/internal/batch/progress"
	"github.com/agentrun/agentrun/internal/cli/voice"
	"github.com/agentrun/agentrun/internal/diag"
)

// outcome is how the asking has ended.
type outcome struct {
	totals progress.Totals
	stop   *diag.Problem // nil if every item has its row
}

// withSecond has ask get the second answers, if they are wanted and the first ones are there.
func withSecond(b *batch.Batch, first outcome, ask func(*batch.Batch) (outcome, error)) outcome {
	if b.Second == "" || first.stop != nil {
		return first
	}
	second, err := b.OpenSecond(first.totals)
	if err != nil {
		first.stop = &diag.Problem{Message: "no second answers: " + err.Error()}
		return first
	}
	defer second.Close()
	voice.Say("second answers: %d of %d are there already", second.Done, second.Count)
	asked, err := ask(second)
	if err != nil {
		first.stop = &diag.Problem{Message: "no second answers: " + err.Error()}
		return first
	}
	more, stop := b.TakeSecond(second)
	first.totals.Review += more
	first.totals.Spent = first.totals.Spent.Plus(asked.totals.Spent)
	first.totals.Elapsed += asked.totals.Elapsed
	first.stop = cmp.Or(asked.stop, stop)
	return first
}
