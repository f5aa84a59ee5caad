package journal

import (
	"fmt"
	"sync"
	"time"
)

// How many events a Throttle lets through in an hour: of one sort, and in all.
const (
	maxAlike    = 10
	maxAnySort  = 100
	throttleFor = time.Hour
)

// Throttle thins out a flood of events, which would otherwise push a session's history
// out of its journal. What it holds back is counted. It is safe for concurrent use.
type Throttle struct {
	mu      sync.Mutex
	since   time.Time
	written int
	alike   map[string]int
	// held counts the events that were held back since the last summary, and last is the latest of them.
	held int
	last Event
	// summaryAt is the count at which the next summary is due. It doubles each time.
	summaryAt int
}

// Admit returns what to write for an event that comes now: the event itself, a summary, or nothing.
func (t *Throttle) Admit(e Event, now time.Time) (write []Event) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if now.Sub(t.since) >= throttleFor {
		write = t.summary()
		t.since = now
		t.written = 0
		t.alike = map[string]int{}
		t.summaryAt = maxAnySort
	}
	sort := fmt.Sprint(e.Verdict, e.Signal, e.Targets, e.Command[:min(len(e.Command), maxLabel)])
	if t.written < maxAnySort && t.alike[sort] < maxAlike {
		t.written++
		t.alike[sort]++
		return append(write, e)
	}
	t.held++
	t.last = e
	if t.held < t.summaryAt {
		return write
	}
	t.summaryAt *= 2
	return t.summary()
}

// Flush returns the summary of what is still held back, if anything is.
func (t *Throttle) Flush() []Event {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.summary()
}

func (t *Throttle) summary() []Event {
	if t.held == 0 {
		return nil
	}
	e := t.last
	e.Count = t.held
	e.Detail = fmt.Sprintf("%d more that are not listed; the last: %s", t.held, e.Detail)
	t.held = 0
	return []Event{e}
}
