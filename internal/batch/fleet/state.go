package fleet

import (
	"math"
	"slices"
	"time"

	"github.com/agentrun/agentrun/internal/batch/queue"
	"github.com/agentrun/agentrun/internal/diag"
)

// unpricedItems is how many items run under a budget before the price of one is known.
const unpricedItems = 4

// batchState is all that a batch knows, and makes its decisions. It is the input of
// each run of the workflow, and its size depends only on the window.
type batchState struct {
	V        int      `json:"v"`
	Round    round    `json:"round"`
	Limits   limits   `json:"limits"`
	Progress Progress `json:"progress"`
	Open     []slot   `json:"open,omitempty"`

	Exhausted bool `json:"exhausted,omitempty"` // every item has been started
	Dropped   bool `json:"dropped,omitempty"`   // one has ended without its final row
	Withdrawn bool `json:"withdrawn,omitempty"`
	// PausedAt is the At of the report that gave the Progress its Pause.
	PausedAt time.Time `json:"paused_at,omitzero"`
	queue.Streaks
}

// halt starts no more items, unless stop is nil. The first reason is the one that counts.
func (l *batchState) halt(stop *diag.Problem) {
	if l.Progress.Stop == nil {
		l.Progress.Stop = stopOf(stop)
	}
}

// room returns how many items may start now. Under a budget, no more are open
// than it would pay for at the mean price so far.
func (l *batchState) room() int {
	p := &l.Progress
	window := float64(l.Limits.Window)
	if p.Stop != nil || l.Exhausted {
		return 0
	}
	narrowTo := func(budget, spent float64) {
		ended := float64(p.OK + p.Review + p.Failed)
		priceIsKnown := spent > 0 && ended > 0
		if budget > 0 && priceIsKnown {
			window = min(window, math.Ceil((budget-spent)*ended/spent))
		} else if budget > 0 {
			window = min(window, unpricedItems)
		}
	}
	narrowTo(l.Limits.MaxCost, p.Cost)
	narrowTo(float64(l.Limits.MaxTokens), float64(p.Tokens))
	return max(0, int(window)-len(l.Open))
}

func (l *batchState) addStarted(d dispatched) {
	p := &l.Progress
	l.Open = append(l.Open, d.Started...)
	p.Page = d.Page
	p.Next = d.Next
	p.AwaitsPage = d.AwaitsPage
	p.Reused += d.Reused
	l.Exhausted = d.Exhausted
}

// drop forgets items that ended without a report.
func (l *batchState) drop(gone []slot) {
	before := len(l.Open)
	l.Open = slices.DeleteFunc(l.Open, func(s slot) bool { return slices.Contains(gone, s) })
	l.Dropped = l.Dropped || len(l.Open) < before
}

func (l *batchState) addReport(r report, now time.Time) {
	p := &l.Progress
	at := slices.IndexFunc(l.Open, func(s slot) bool { return s.Number == r.Owner.Number })
	if at < 0 || r.Owner.Nonce != l.Round.Nonce {
		return
	}
	p.Cost += r.Cost
	p.Tokens += r.Tokens
	repeat := l.Open[at].Repeat
	if r.Done {
		l.Open = slices.Delete(l.Open, at, at+1)
	}
	switch {
	case r.Refusal != nil:
		l.halt(r.Refusal.problem())
	case r.Cut:
	case r.Limit != nil:
		since := now
		if p.Pause != nil {
			since = p.Pause.Since
		}
		p.Pause = &Pause{Worker: r.Worker, Message: r.Limit.Message, Until: now.Add(r.Limit.Wait), Since: since}
		l.PausedAt = r.At
	default:
		verdict := l.Add(queue.Attempt{Failure: r.Failure, Final: r.Done, Repeat: repeat, Worker: r.Worker})
		l.halt(verdict.Stop)
		precedesPause := p.Pause != nil && p.Pause.Worker == r.Worker && r.At.Before(l.PausedAt)
		if verdict.Hopeless {
			l.Dropped = true
		} else if !precedesPause {
			p.Pause = nil
		}
	}
	switch {
	case r.Cut:
		l.Dropped = true
	case r.Done && r.Review:
		p.Review++
	case r.Done && r.Failure == nil:
		p.OK++
	case r.Done:
		p.Failed++
	}
}

// enforceLimits stops the batch if it has reached a limit, and otherwise returns how
// long it can wait for a report before it would.
func (l *batchState) enforceLimits(now time.Time) time.Duration {
	p := &l.Progress
	l.halt(l.Limits.CheckBudget(p.Cost, p.Tokens))
	if p.Stop == nil && p.Pause != nil {
		// The end that one worker was told says nothing of another's credential,
		// so only the time that has passed counts.
		if left := l.Limits.MaxWait - now.Sub(p.Pause.Since); left > 0 {
			return left
		}
		l.halt(l.Limits.WaitedTooLong(p.Pause.Message))
	}
	return math.MaxInt64
}

func (l *batchState) over() bool { return len(l.Open) == 0 && (l.Exhausted || l.Progress.Stop != nil) }

func (l *batchState) finish() {
	p := &l.Progress
	if l.Exhausted && !l.Dropped {
		p.Stop = nil // it came when nothing was left
	}
	p.Finished = true
	p.AwaitsPage = false
	p.Pause = nil
}

func (l *batchState) memo() map[string]any {
	p := l.Progress
	for _, s := range l.Open {
		p.Open = append(p.Open, s.Number)
	}
	return map[string]any{memoKey: p}
}
