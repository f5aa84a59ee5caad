package fleet

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/agentrun/agentrun/internal/batch/driver"
	"github.com/agentrun/agentrun/internal/batch/queue"
	"github.com/agentrun/agentrun/internal/batch/results"
)

// unpricedItems is how many items run under a budget before the price of one is known.
const unpricedItems = 4

// ledger is all that a batch knows, and makes its decisions. It is the input of
// each run of the workflow, and its size depends only on the window.
type ledger struct {
	V        int      `json:"v"`
	Round    round    `json:"round"`
	Limits   limits   `json:"limits"`
	Progress Progress `json:"progress"`
	Open     []slot   `json:"open,omitempty"`

	Exhausted bool `json:"exhausted,omitempty"` // every item has been started
	Dropped   bool `json:"dropped,omitempty"`   // one has ended without its final row
	Withdrawn bool `json:"withdrawn,omitempty"`
	Failures  int  `json:"failures,omitempty"` // items in a row, towards an outage
	// Rejections is nil in a batch that began under a version which did not count them, so that it replays as it ran.
	Rejections *queue.Rejections `json:"rejections,omitempty"`
}

func (l *ledger) halt(stop *Stop) {
	if l.Progress.Stop == nil {
		l.Progress.Stop = stop
	}
}

// room returns how many items may start now. Under a budget, no more are open
// than it would pay for at the mean price so far.
func (l *ledger) room() int {
	p := &l.Progress
	window := float64(l.Limits.Window)
	if p.Stop != nil || l.Exhausted {
		return 0
	}
	afford := func(budget, spent float64) {
		if ended := float64(p.OK + p.Failed); budget > 0 && spent > 0 && ended > 0 {
			window = min(window, math.Ceil((budget-spent)*ended/spent))
		} else if budget > 0 {
			window = min(window, unpricedItems)
		}
	}
	afford(l.Limits.MaxCost, p.Cost)
	afford(float64(l.Limits.MaxTokens), float64(p.Tokens))
	return max(0, int(window)-len(l.Open))
}

func (l *ledger) started(d dispatched) {
	p := &l.Progress
	l.Open = append(l.Open, d.Started...)
	p.Page = d.Page
	p.Next = d.Next
	p.Starved = d.Starved
	p.Reused = p.Reused + d.Reused
	l.Exhausted = d.Exhausted
}

// drop forgets items that ended without a report.
func (l *ledger) drop(gone []slot) {
	before := len(l.Open)
	l.Open = slices.DeleteFunc(l.Open, func(s slot) bool { return slices.Contains(gone, s) })
	l.Dropped = l.Dropped || len(l.Open) < before
}

func (l *ledger) settle(r report, now time.Time) {
	p := &l.Progress
	at := slices.IndexFunc(l.Open, func(s slot) bool { return s.Number == r.Owner.Number })
	if at < 0 || r.Owner.Nonce != l.Round.Nonce {
		return
	}
	p.Cost = p.Cost + r.Cost
	p.Tokens = p.Tokens + r.Tokens
	repeat := l.Open[at].Repeat
	failure := cmp.Or(r.Failure, &results.Error{})
	if r.Done {
		l.Open = slices.Delete(l.Open, at, at+1)
	}
	switch {
	case r.Refusal != nil:
		l.halt(r.Refusal)
	case r.Cut:
	case r.Limit != nil:
		since := now
		if p.Pause != nil {
			since = p.Pause.Since
		}
		p.Pause = &Pause{Worker: r.Worker, Message: r.Limit.Message, Until: now.Add(r.Limit.Wait), Since: since}
	case failure.Class == driver.Auth:
		l.Dropped = true
		l.halt(&Stop{Reason: fmt.Sprintf("the credential of worker %s was refused (auth): %s", r.Worker, failure.Message),
			Fix: "on that worker, log in again or check the API key and its balance; or stop it"})
	case failure.Class == driver.ModelNotFound:
		l.Dropped = true
		l.halt(stopOf(queue.UnknownModel(failure.Message)))
	case failure.Class == driver.BadInput && l.Rejections != nil:
		p.Pause = nil
		if !repeat {
			l.halt(stopOf(l.Rejections.Add(failure.Message)))
		}
	case failure.Class == driver.Server, failure.Class == driver.Crashed, failure.Class == driver.Timeout:
		p.Pause = nil
		if r.Done && !repeat {
			l.Failures++
		}
		if l.Failures >= queue.Outage {
			l.halt(&Stop{Reason: fmt.Sprintf("%d items in a row have failed, the last on worker %s with %s: %s", l.Failures, r.Worker, failure.Class, failure.Message),
				Fix: "check the agent, the model's name and the workers' network"})
		}
	default:
		p.Pause = nil
		l.Failures = 0
		if l.Rejections != nil && queue.EndsRejections(failure.Class) {
			l.Rejections = &queue.Rejections{}
		}
	}
	switch {
	case r.Cut:
		l.Dropped = true
	case r.Done && r.Failure == nil:
		p.OK++
	case r.Done:
		p.Failed++
	}
}

// review stops the batch if it has reached a limit, and otherwise returns how
// long it can wait for a report before it would.
func (l *ledger) review(now time.Time) time.Duration {
	switch p := &l.Progress; {
	case p.Stop != nil:
	case l.Limits.MaxCost > 0 && p.Cost >= l.Limits.MaxCost:
		l.halt(&Stop{Reason: fmt.Sprintf("this run has reached --max-cost %g", l.Limits.MaxCost)})
	case l.Limits.MaxTokens > 0 && p.Tokens >= l.Limits.MaxTokens:
		l.halt(&Stop{Reason: fmt.Sprintf("this run has reached --max-tokens %d", l.Limits.MaxTokens)})
	case p.Pause != nil:
		// The end that one worker was told says nothing of another's credential,
		// so only the time that has passed counts.
		if left := l.Limits.MaxWait - now.Sub(p.Pause.Since); left > 0 {
			return left
		}
		l.halt(&Stop{Reason: fmt.Sprintf("a rate or usage limit outlasts --max-wait %s: %s", l.Limits.MaxWait, p.Pause.Message),
			Fix: "try later, or raise --max-wait"})
	}
	return math.MaxInt64
}

func (l *ledger) over() bool { return len(l.Open) == 0 && (l.Exhausted || l.Progress.Stop != nil) }

func (l *ledger) finish() {
	p := &l.Progress
	if l.Exhausted && !l.Dropped {
		p.Stop = nil // it came when nothing was left
	}
	p.Finished = true
	p.Starved = false
	p.Pause = nil
}

func (l *ledger) memo() map[string]any {
	p := l.Progress
	for _, s := range l.Open {
		p.Open = append(p.Open, s.Number)
	}
	return map[string]any{memoKey: p}
}
