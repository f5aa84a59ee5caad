package fleet

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/client"
	"golang.org/x/sync/errgroup"
)

// control holds the activities by which a batch acts on its pages and items.
// Items are not its children, whose results would be copied into its history.
type control struct {
	*Client
	pages *pageCache
}

// dispatch asks for up to Count items to be started, from number Next on.
type dispatch struct {
	Round round `json:"round"`
	Page  int   `json:"page"`
	Next  int   `json:"next"`
	Count int   `json:"count"`
}

type dispatched struct {
	Started    []slot `json:"started,omitempty"`
	Reused     int    `json:"reused,omitempty"`
	Page       int    `json:"page"`
	Next       int    `json:"next"`
	AwaitsPage bool   `json:"starved,omitempty"`
	Exhausted  bool   `json:"exhausted,omitempty"`
}

// openItems is some of a batch's open items.
type openItems struct {
	Round round  `json:"round"`
	Slots []slot `json:"slots"`
	Kill  bool   `json:"kill,omitempty"`
}

type sweep struct {
	Round round `json:"round"`
	From  int   `json:"from"`
	Count int   `json:"count"`
}

// keepCalling calls beat, which sends an activity's heartbeat, now and then until it is stopped.
func keepCalling(beat func()) (stop func()) {
	done := make(chan struct{})
	go func() {
		tick := time.NewTicker(heartbeatEvery)
		defer tick.Stop()
		for {
			select {
			case <-tick.C:
				beat()
			case <-done:
				return
			}
		}
	}()
	return func() { close(done) }
}

// filterSlots calls f on several at once, and returns those for which it was true.
func filterSlots(ctx context.Context, slots []slot, f func(slot) (bool, error)) ([]slot, error) {
	defer keepCalling(func() { activity.RecordHeartbeat(ctx) })()
	var group errgroup.Group
	group.SetLimit(8)
	chosen := make([]bool, len(slots))
	for i, s := range slots {
		group.Go(func() (err error) {
			chosen[i], err = f(s)
			return err
		})
	}
	err := group.Wait()
	var some []slot
	for i, s := range slots {
		if chosen[i] {
			some = append(some, s)
		}
	}
	return some, err
}

func (c control) dispatch(ctx context.Context, order dispatch) (dispatched, error) {
	d := dispatched{Page: order.Page, Next: order.Next}
	p, err := c.pages.read(ctx, order.Round.pageID(order.Page))
	d.AwaitsPage = isNotFound(err)
	if d.AwaitsPage {
		return d, nil
	} else if err != nil {
		return d, err
	}
	from, _ := p.find(order.Next)
	to := min(from+order.Count, len(p.Entries))
	var slots []slot
	for _, e := range p.Entries[from:to] {
		slots = append(slots, e.slot)
	}
	if to < len(p.Entries) {
		d.Next = p.Entries[to].Number
	} else {
		d.Page++
		d.Next = max(d.Next, p.Until)
		d.Exhausted = p.Last
	}
	again := activity.GetInfo(ctx).Attempt > 1
	d.Started, err = filterSlots(ctx, slots, func(s slot) (bool, error) {
		// An earlier try of this activity may have started it, and it may have failed since.
		if again {
			if _, ours, err := c.owned(ctx, order.Round, s); ours || err != nil {
				return ours, err
			}
		}
		at, _ := p.find(s.Number)
		it := item{V: 1, Round: order.Round, Page: order.Page, Slot: s, Tally: p.Entries[at].Tally}
		reuse := enums.WORKFLOW_ID_REUSE_POLICY_ALLOW_DUPLICATE_FAILED_ONLY
		if s.Redo {
			reuse = enums.WORKFLOW_ID_REUSE_POLICY_ALLOW_DUPLICATE
		}
		_, err := c.temporal.ExecuteWorkflow(ctx, client.StartWorkflowOptions{
			ID: c.Queue.itemID(s.Key), TaskQueue: string(c.Queue), Memo: map[string]any{memoKey: it.owner()},
			WorkflowIDReusePolicy: reuse, WorkflowExecutionErrorWhenAlreadyStarted: true,
		}, itemType, it)
		if isAlreadyStarted(err) {
			return false, nil
		}
		return err == nil, err
	})
	d.Reused = len(slots) - len(d.Started)
	return d, err
}

// owned reports whether the latest run of an item is the one that r started for s.
func (c control) owned(ctx context.Context, r round, s slot) (execution, bool, error) {
	var o owner
	e, err := c.describe(ctx, c.Queue.itemID(s.Key), &o)
	if isNotFound(err) {
		return e, false, nil
	}
	return e, o == owner{r.Nonce, s.Number}, err
}

// audit returns the items that have ended.
func (c control) audit(ctx context.Context, r openItems) ([]slot, error) {
	return filterSlots(ctx, r.Slots, func(s slot) (bool, error) {
		e, ours, err := c.owned(ctx, r.Round, s)
		return !ours || !e.running(), err
	})
}

func (c control) withdraw(ctx context.Context, r openItems) error {
	_, err := filterSlots(ctx, r.Slots, func(s slot) (bool, error) {
		e, ours, err := c.owned(ctx, r.Round, s)
		id := c.Queue.itemID(s.Key)
		if ours && e.running() && r.Kill {
			err = c.temporal.TerminateWorkflow(ctx, id, "", "its batch was cancelled")
		} else if ours && e.running() {
			err = c.temporal.CancelWorkflow(ctx, id, "")
		}
		if isNotFound(err) {
			err = nil
		}
		return false, err
	})
	return err
}

// sweep closes pages, which leaves them to the namespace's retention, and
// reports whether there may be more.
func (c control) sweep(ctx context.Context, s sweep) (bool, error) {
	defer keepCalling(func() { activity.RecordHeartbeat(ctx) })()
	for n := s.From; n < s.From+s.Count; n++ {
		e, err := c.describe(ctx, s.Round.pageID(n), new(extent))
		if isNotFound(err) {
			return false, nil
		} else if err == nil && e.running() {
			err = c.temporal.TerminateWorkflow(ctx, s.Round.pageID(n), "", "its batch has ended")
		}
		if err != nil {
			return false, fmt.Errorf("page %d: %w", n, err)
		}
	}
	return true, nil
}

// find returns the place of the first entry with at least this number.
func (p *page) find(number int) (int, bool) {
	return slices.BinarySearchFunc(p.Entries, number, func(e entry, n int) int { return cmp.Compare(e.Number, n) })
}
