package fleet

import (
	"reflect"
	"slices"
	"time"

	"go.temporal.io/sdk/interceptor"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	"github.com/agentrun/agentrun/internal/diag"
)

const (
	// maxEvents is where a workflow continues as new, unless the server asks
	// sooner. A worker that takes one over replays up to this many.
	maxEvents = 2000
	// perActivity is the most workflows that one activity of a batch touches.
	perActivity = 32
	// auditEvery is how often a batch looks for items that someone ended by hand.
	auditEvery = time.Minute
)

// batchWorkflow does one thing at a time, and reads reports only in between.
// So the report of an item never comes before the news that it was started.
func batchWorkflow(parent workflow.Context, l batchState) error {
	// A cancelled batch has work left to do.
	ctx, _ := workflow.NewDisconnectedContext(parent)
	ctx = workflow.WithActivityOptions(ctx, workflow.ActivityOptions{
		StartToCloseTimeout: 2 * time.Minute, HeartbeatTimeout: heartbeatTimeout,
		RetryPolicy: &temporal.RetryPolicy{InitialInterval: 200 * time.Millisecond, MaximumInterval: 10 * time.Second},
	})
	b := &batchRun{batchState: l, parent: parent, ctx: ctx, auditAt: workflow.Now(ctx).Add(auditEvery),
		reports: workflow.GetSignalChannel(ctx, reportSignal), limits: workflow.GetSignalChannel(ctx, limitsSignal)}
	for {
		b.receive()
		now := workflow.Now(ctx)
		longestWait := min(b.enforceLimits(now), b.auditAt.Sub(now))
		if b.over() {
			return b.end()
		}
		// A request to cancel does not pass to the next run, but receive has put it in the state.
		if historyTooLong(ctx) {
			return workflow.NewContinueAsNewError(ctx, batchType, b.batchState)
		}
		err := b.publish()
		switch {
		case err != nil:
		case b.Progress.Stop != nil && !b.Withdrawn:
			err = b.withdraw()
		case !now.Before(b.auditAt):
			err = b.audit()
		case b.room() == 0:
			b.wait(longestWait)
		case now.Before(b.dispatchAt):
			b.wait(min(longestWait, b.dispatchAt.Sub(now)))
		default:
			err = b.dispatch()
		}
		if err != nil {
			return err
		}
	}
}

func historyTooLong(ctx workflow.Context) bool {
	info := workflow.GetInfo(ctx)
	return info.GetContinueAsNewSuggested() || info.GetCurrentHistoryLength() > maxEvents
}

type batchRun struct {
	batchState
	parent, ctx     workflow.Context
	reports, limits workflow.ReceiveChannel

	published           map[string]any
	auditAt, dispatchAt time.Time
	pageWait            time.Duration // the last wait for a page
}

func (b *batchRun) newlyCancelled() bool { return b.parent.Err() != nil && !b.Progress.Cancelled }

func (b *batchRun) receive() {
	for {
		var r report
		if received := b.reports.ReceiveAsync(&r); received {
			b.addReport(r, workflow.Now(b.ctx))
			continue
		}
		var l limits
		if received := b.limits.ReceiveAsync(&l); !received {
			break
		}
		// A submitter has attached, and will send any page that is missing.
		b.Limits = l
		b.pageWait = 0
		b.dispatchAt = time.Time{}
	}
	if b.newlyCancelled() {
		b.Progress.Cancelled = true
		b.Withdrawn = false
		b.halt(&diag.Problem{Message: "the batch was cancelled"})
	}
}

func (b *batchRun) wait(most time.Duration) {
	ctx, cancel := workflow.WithCancel(b.ctx)
	defer cancel()
	_, _ = workflow.AwaitWithTimeout(ctx, most, func() bool { return b.reports.Len()+b.limits.Len() > 0 || b.newlyCancelled() })
}

func (b *batchRun) publish() error {
	memo := b.memo()
	if reflect.DeepEqual(memo, b.published) {
		return nil
	}
	b.published = memo
	return workflow.UpsertMemo(b.ctx, memo)
}

func (b *batchRun) dispatch() error {
	var d dispatched
	order := dispatch{Round: b.Round, Page: b.Progress.Page, Next: b.Progress.Next, Count: min(b.room(), perActivity)}
	if err := workflow.ExecuteActivity(b.ctx, dispatchActivity, order).Get(b.ctx, &d); err != nil {
		return err
	}
	b.addStarted(d)
	b.pageWait = min(max(2*b.pageWait, 100*time.Millisecond), 30*time.Second)
	if d.AwaitsPage {
		b.dispatchAt = workflow.Now(b.ctx).Add(b.pageWait)
	} else {
		b.pageWait = 0
	}
	return nil
}

// withdraw takes the open items off the queue. Attempts under way are paid
// for, and so finish, unless the batch was cancelled.
func (b *batchRun) withdraw() error {
	open := slices.Clone(b.Open)
	kill := b.Progress.Cancelled
	var calls []workflow.Future
	for some := range slices.Chunk(open, perActivity) {
		calls = append(calls, workflow.ExecuteActivity(b.ctx, withdrawActivity, openItems{Round: b.Round, Slots: some, Kill: kill}))
	}
	for _, call := range calls {
		if err := call.Get(b.ctx, nil); err != nil {
			return err
		}
	}
	b.Withdrawn = true
	b.receive()
	if kill {
		b.drop(open)
	}
	return nil
}

func (b *batchRun) audit() error {
	for some := range slices.Chunk(slices.Clone(b.Open), 8*perActivity) {
		var ended []slot
		if err := workflow.ExecuteActivity(b.ctx, auditActivity, openItems{Round: b.Round, Slots: some}).Get(b.ctx, &ended); err != nil {
			return err
		}
		// An item reports before it ends, so any report of these has arrived.
		b.receive()
		b.drop(ended)
	}
	b.auditAt = workflow.Now(b.ctx).Add(auditEvery)
	return nil
}

// end frees the pages, and stays open until the rows are collected, so that the
// same command attaches to this round and does not retry its failures unasked.
func (b *batchRun) end() error {
	if err := b.publish(); err != nil {
		return err
	}
	more := true
	for from := jobPage; more; from += 8 * perActivity {
		if err := workflow.ExecuteActivity(b.ctx, sweepActivity, sweep{b.Round, from, 8 * perActivity}).Get(b.ctx, &more); err != nil {
			return err
		}
	}
	b.finish()
	if err := b.publish(); err != nil {
		return err
	}
	if !b.Progress.Cancelled {
		collected := workflow.GetSignalChannel(b.ctx, collectedSignal)
		_, _ = workflow.AwaitWithTimeout(b.parent, hold, func() bool { return collected.Len() > 0 })
		collected.ReceiveAsync(nil)
	}
	b.receive()
	return b.parent.Err()
}

// pageWorkflow runs only for a page that was never swept, once its start delay is over.
func pageWorkflow(workflow.Context, page) error { return nil }

// NewReplayer returns a replayer with the workflows and the encoding of a
// worker. It shows whether this version can take over a history.
func NewReplayer(interceptors ...interceptor.WorkerInterceptor) (worker.WorkflowReplayer, error) {
	replayer, err := worker.NewWorkflowReplayerWithOptions(worker.WorkflowReplayerOptions{DataConverter: payloads(), Interceptors: interceptors})
	if err != nil {
		return nil, err
	}
	registerWorkflows(replayer)
	return replayer, nil
}

func registerWorkflows(registry worker.WorkflowRegistry) {
	registry.RegisterWorkflowWithOptions(batchWorkflow, workflow.RegisterOptions{Name: batchType})
	registry.RegisterWorkflowWithOptions(itemWorkflow, workflow.RegisterOptions{Name: itemType})
	registry.RegisterWorkflowWithOptions(pageWorkflow, workflow.RegisterOptions{Name: pageType})
}
