package fleet

import (
	"context"
	"sync"
	"time"

	"go.temporal.io/sdk/worker"

	"github.com/agentrun/agentrun/internal/batch/job"
)

// maxPause bounds a worker's pause. It then tries one item, since the limit may
// have been lifted, or have concerned only one model.
const maxPause = 15 * time.Minute

// gate hands out a worker's slots. The SDK takes one before it asks the server
// for an attempt, so a paused worker leaves the items to the others.
type gate struct {
	jobs int

	mu      sync.Mutex
	changed chan struct{} // closed and replaced when a slot may have come free
	held    int
	allowed int // halved by a limit
	credit  int // answers since it last changed
	streak  int // pauses with no answer between them
	began   time.Time
	resume  time.Time
}

func newGate(jobs int) *gate { return &gate{jobs: jobs, allowed: jobs, changed: make(chan struct{})} }

// ReserveSlot implements worker.SlotSupplier.
func (g *gate) ReserveSlot(ctx context.Context, _ worker.SlotReservationInfo) (*worker.SlotPermit, error) {
	for {
		g.mu.Lock()
		pause, changed := time.Until(g.resume), g.changed
		if pause <= 0 && g.held < g.allowed {
			g.held++
			g.mu.Unlock()
			return &worker.SlotPermit{}, nil
		}
		g.mu.Unlock()
		var over <-chan time.Time
		if pause > 0 {
			over = time.After(pause)
		}
		select {
		case <-over:
		case <-changed:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// TryReserveSlot declines eager attempts, which would get round the queue's rate.
func (*gate) TryReserveSlot(worker.SlotReservationInfo) *worker.SlotPermit { return nil }

// MarkSlotUsed implements worker.SlotSupplier.
func (*gate) MarkSlotUsed(worker.SlotMarkUsedInfo) {}

// MaxSlots implements worker.SlotSupplier.
func (g *gate) MaxSlots() int { return g.jobs }

// ReleaseSlot implements worker.SlotSupplier.
func (g *gate) ReleaseSlot(worker.SlotReleaseInfo) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.held--
	close(g.changed)
	g.changed = make(chan struct{})
}

// paused is for an attempt that came through a request made before the pause.
func (g *gate) paused() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return time.Now().Before(g.resume)
}

// answered takes note of an attempt, begun at start, that met no limit.
func (g *gate) answered(start time.Time) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if start.After(g.began) {
		g.streak = 0
		if g.credit++; g.credit >= g.allowed {
			g.allowed, g.credit = min(g.allowed+1, g.jobs), 0
		}
	}
}

// limited takes note of one that did. It returns what is left of the pause, and
// the slots after it, or 0 if the attempt only met a limit that was known.
func (g *gate) limited(start time.Time, named time.Duration) (pause time.Duration, slots int) {
	g.mu.Lock()
	defer g.mu.Unlock()
	now := time.Now()
	if start.After(g.began) {
		g.streak++
		g.began, g.allowed, g.credit = now, max(1, g.allowed/2), 0
		if slots = g.allowed; named == 0 {
			named = job.LimitBackoff(g.streak)
		}
	}
	if until := now.Add(min(named, maxPause)); until.After(g.resume) {
		g.resume = until
	}
	return max(0, g.resume.Sub(now)), slots
}
