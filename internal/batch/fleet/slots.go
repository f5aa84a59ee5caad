package fleet

import (
	"context"
	"sync"
	"time"

	"go.temporal.io/sdk/worker"

	"github.com/agentrun/agentrun/internal/agent/fault"
	"github.com/agentrun/agentrun/internal/batch/queue"
)

// maxPause bounds a worker's pause. It then tries one item, since the limit may
// have been lifted, or have concerned only one model.
const maxPause = 15 * time.Minute

// slotSupplier hands out a worker's slots. The SDK takes one before it asks the server
// for an attempt, so a paused worker leaves the items to the others.
type slotSupplier struct {
	jobs int

	mu      sync.Mutex
	changed chan struct{} // closed and replaced when a slot may have come free
	held    int
	pace    queue.Pace
	began   time.Time // when the last pause did
	resume  time.Time
}

func newSlotSupplier(jobs int) *slotSupplier {
	return &slotSupplier{jobs: jobs, pace: queue.NewPace(jobs), changed: make(chan struct{})}
}

// ReserveSlot implements worker.SlotSupplier.
func (s *slotSupplier) ReserveSlot(ctx context.Context, _ worker.SlotReservationInfo) (*worker.SlotPermit, error) {
	for {
		s.mu.Lock()
		pause := time.Until(s.resume)
		changed := s.changed
		if pause <= 0 && s.held < s.pace.Allowed() {
			s.held++
			s.mu.Unlock()
			return &worker.SlotPermit{}, nil
		}
		s.mu.Unlock()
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
func (*slotSupplier) TryReserveSlot(worker.SlotReservationInfo) *worker.SlotPermit { return nil }

// MarkSlotUsed implements worker.SlotSupplier.
func (*slotSupplier) MarkSlotUsed(worker.SlotMarkUsedInfo) {}

// MaxSlots implements worker.SlotSupplier.
func (s *slotSupplier) MaxSlots() int { return s.jobs }

// ReleaseSlot implements worker.SlotSupplier.
func (s *slotSupplier) ReleaseSlot(worker.SlotReleaseInfo) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.held--
	close(s.changed)
	s.changed = make(chan struct{})
}

// paused is for an attempt that came through a request made before the pause.
func (s *slotSupplier) paused() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return time.Now().Before(s.resume)
}

// addAnswer takes note of an attempt, begun at start, that met no limit.
func (s *slotSupplier) addAnswer(start time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if start.After(s.began) {
		s.pace.AddAnswer()
	}
}

// addLimit takes note of one that did. It returns what is left of the pause, and
// the slots after it, or 0 if the attempt only met a limit that was known.
func (s *slotSupplier) addLimit(start time.Time, named time.Duration) (pause time.Duration, slots int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := time.Now()
	if start.After(s.began) {
		inARow := s.pace.AddPause()
		s.began = now
		slots = s.pace.Allowed()
		if named == 0 {
			named = fault.LimitBackoff(inARow)
		}
	}
	if until := now.Add(min(named, maxPause)); until.After(s.resume) {
		s.resume = until
	}
	return max(0, s.resume.Sub(now)), slots
}
