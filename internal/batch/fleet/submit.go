package fleet

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"iter"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"go.temporal.io/sdk/client"
	"golang.org/x/sync/errgroup"

	"github.com/agentrun/agentrun/internal/batch"
	"github.com/agentrun/agentrun/internal/batch/driver"
	"github.com/agentrun/agentrun/internal/batch/job"
	"github.com/agentrun/agentrun/internal/batch/jsontree"
	"github.com/agentrun/agentrun/internal/batch/progress"
	"github.com/agentrun/agentrun/internal/batch/queue"
	"github.com/agentrun/agentrun/internal/batch/results"
	"github.com/agentrun/agentrun/internal/diag"
)

// maxServerAway is how long a submitter waits for a server that has gone away.
const maxServerAway = 5 * time.Minute

// Submission is a batch that runs on a fleet, as one submitter sees it. Any
// number may follow the same batch, each with its own output.
type Submission struct {
	Name string
	// Attached says that the batch was there already.
	Attached bool

	client *Client
	batch  *batch.Batch
	shared *Shared
	tasks  iter.Seq2[job.Task, error]
	job    job.Job
	round  round
	limits limits
	start  Progress
	meter  *progress.Meter

	stopped atomic.Bool // the batch takes no more items
	sent    atomic.Bool // the server has all of them
	away    atomic.Bool
	lost    atomic.Int64 // items that ended without a row

	mu     sync.Mutex
	wanted []wanted // in input order
	listed bool     // wanted has had every item
}

// wanted is an item whose row is to come from the fleet.
type wanted struct {
	slot
	id string
}

// Submit starts b, which has been resumed, or attaches to it and gives it these limits.
func (c *Client) Submit(ctx context.Context, b *batch.Batch, shared *Shared) (*Submission, error) {
	// The name is the same for the same items and job, on any machine.
	s := &Submission{Name: b.Digest[:16], client: c, batch: b, shared: shared, tasks: b.Pending(), job: b.Job,
		limits: limits{Window: b.Jobs, Limits: b.Limits}}
	tasks, done := b.Tasks()
	return s, s.submit(ctx, tasks, done)
}

// submit starts the workflow for so many tasks, of which some were done earlier.
func (s *Submission) submit(ctx context.Context, items, earlier int) error {
	c := s.client
	b := s.batch
	s.job.Agent = filepath.Base(s.job.Agent)
	if data, err := jsontree.Marshal(s.job); err != nil || len(data) > maxJob {
		return fmt.Errorf("the schema, the instructions and the agent's arguments have more than %d KiB together", maxJob>>10)
	}
	s.round = round{Queue: c.Queue, Batch: s.Name, Nonce: rand.Text()[:12]}
	host, _ := os.Hostname()
	out, _ := filepath.Abs(b.Out)
	l := batchState{V: 1, Round: s.round, Limits: s.limits, Streaks: queue.NewStreaks(),
		Progress: Progress{V: 1, Nonce: s.round.Nonce, Out: host + ":" + out, Started: time.Now().UTC(), Items: items, Earlier: earlier}}

	ctx, cancel := context.WithTimeout(ctx, 4*callTimeout)
	defer cancel()
	var err error
	hasWork := b.Done < b.Count
	if hasWork {
		_, err = c.temporal.SignalWithStartWorkflow(ctx, s.round.batchID(), limitsSignal, l.Limits,
			client.StartWorkflowOptions{TaskQueue: string(c.Queue), Memo: l.memo()}, batchType, l)
	}
	if err == nil {
		_, err = c.describe(ctx, s.round.batchID(), &s.start)
	}
	if err != nil && (hasWork || !isNotFound(err)) {
		return fmt.Errorf("cannot submit to %s: %w", c.Address, err)
	}
	s.Attached = s.start.Nonce != s.round.Nonce
	s.round.Nonce = s.start.Nonce
	s.stopped.Store(s.start.Stop != nil || s.start.Finished)
	return nil
}

// Follow sends the items that the server lacks, records rows until the batch
// ends, and calls the batch's Finish. It returns nil if every item has its row.
// The end of ctx detaches.
func (s *Submission) Follow(ctx context.Context, meter *progress.Meter) *diag.Problem {
	defer context.AfterFunc(ctx, s.batch.Interrupt)()
	s.meter = meter
	last := s
	end, err := s.exchange(ctx)
	for more := true; more && err == nil; {
		var next *Submission
		next, end, err = last.followUp(ctx, end)
		more = next != last
		last = next
	}
	if problem := s.batch.Finish(meter.Add); problem != nil {
		return problem
	}
	return last.conclude(ctx, end, err)
}

// exchange sends tasks and records rows until the workflow ends, and returns its last state.
func (s *Submission) exchange(ctx context.Context) (end Progress, err error) {
	if s.batch.Done == s.batch.Count {
		end = s.start
		end.Stop = nil
		return end, nil
	}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return s.upload(ctx) })
	group.Go(func() (err error) {
		end, err = s.collect(ctx)
		return err
	})
	err = group.Wait()
	return end, err
}

// conclude releases a workflow whose rows are safe, and says why work is left.
func (s *Submission) conclude(ctx context.Context, end Progress, err error) *diag.Problem {
	if refusal, isRefusal := errors.AsType[queue.Refusal](err); isRefusal {
		// The workers must not go on paying for answers that the output will not take.
		_, _, _ = s.client.Cancel(ctx, s.Name)
		return &refusal.Problem
	}
	if err != nil {
		if ctx.Err() != nil {
			err = errors.New("interrupted")
		}
		return &diag.Problem{Message: err.Error(), Fix: s.hintAfterDetach()}
	}
	if end.Finished {
		s.release(ctx)
	}
	if lost := s.lost.Load(); lost > 0 && end.Stop == nil {
		return &diag.Problem{Message: fmt.Sprintf("the server has no answer for %d items: they were not sent, were ended by hand or by another batch, or have outlived the namespace's retention", lost)}
	}
	return end.Stop.problem()
}

func (s *Submission) hintAfterDetach() string {
	what := "the fleet goes on with the batch"
	if !s.sent.Load() {
		what = "the fleet goes on with the items that were sent"
	}
	return fmt.Sprintf("%s, and keeps each answer for %.0f hours; to end it: agentrun-fleet cancel %s", what, s.client.Retention.Hours(), s.Name)
}

// release closes the round, so that the same command starts another. The rows
// are safe whether or not that works.
func (s *Submission) release(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, 2*callTimeout)
	defer cancel()
	c := s.client
	id := s.round.batchID()
	var p Progress
	e, err := c.describe(ctx, id, &p)
	stillOurs := err == nil && e.running() && p.Nonce == s.round.Nonce
	if !stillOurs {
		return
	}
	if err := c.temporal.SignalWorkflow(ctx, id, e.run, collectedSignal, nil); err != nil {
		return
	}
	// Only a worker can act on the signal, and none may be running.
	if err := c.awaitEnd(ctx, id, e.run, callTimeout/2); err != nil {
		_ = c.temporal.TerminateWorkflow(ctx, id, e.run, "its rows were collected")
	}
}

// awaitEnd waits for a run of a workflow to end, or with run "" for the whole workflow.
func (c *Client) awaitEnd(ctx context.Context, id, run string, most time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, most)
	defer cancel()
	for {
		e, err := c.describe(ctx, id, new(Progress))
		replaced := run != "" && e.run != run
		if err == nil && (replaced || !e.running()) {
			return nil
		}
		if err := sleep(ctx, 50*time.Millisecond); err != nil {
			return err
		}
	}
}

// retryWhileAway repeats a call while the server is away.
func (s *Submission) retryWhileAway(ctx context.Context, call func(context.Context) error) error {
	for start := time.Now(); ; {
		err := call(ctx)
		if !s.away.Load() {
			start = time.Now() // the call may have waited long for an item
		}
		switch {
		case ctx.Err() != nil:
			return ctx.Err()
		case !isTemporary(err):
			if wasAway := s.away.Swap(false); wasAway {
				s.meter.Say("the server is back")
			}
			return err
		case time.Since(start) > maxServerAway:
			return fmt.Errorf("cannot reach Temporal at %s: %w", s.client.Address, err)
		}
		if wasAway := s.away.Swap(true); !wasAway {
			s.meter.Say(fmt.Sprintf("cannot reach Temporal at %s, and will try for %s: %v", s.client.Address, maxServerAway, err))
		}
		if err := sleep(ctx, time.Second); err != nil {
			return err
		}
	}
}

func (s *Submission) describe(ctx context.Context, id string, memo any) (e execution, err error) {
	err = s.retryWhileAway(ctx, func(ctx context.Context) (err error) {
		ctx, cancel := context.WithTimeout(ctx, callTimeout)
		defer cancel()
		e, err = s.client.describe(ctx, id, memo)
		return err
	})
	return e, err
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// record keeps a row. paid says whether what it cost belongs to this run.
func (s *Submission) record(row results.Row, paid bool) error {
	err := s.batch.Record(row, func(row results.Row) {
		if !paid {
			row.Attempts = 0
			row.Usage = driver.Usage{}
			row.CostUSD = nil
		}
		s.meter.Add(row)
	})
	if err != nil {
		return fmt.Errorf("cannot write a row: %w", err)
	}
	return nil
}

// followUps returns the tasks that were not known when the pages were sent, and what they do: those that
// follow from the answers for chunks and packs, or else those of the items whose converters were slow.
func (s *Submission) followUps() (tasks []job.Task, purpose string, err error) {
	for {
		tasks, err = s.batch.FollowUps(s.meter.Add)
		if err != nil || len(tasks) > 0 || !s.batch.HasLate() {
			return tasks, fmt.Sprintf("has %d requests that follow from the answers for chunks or packs", len(tasks)), err
		}
		for task, err := range s.batch.Late() {
			if err != nil {
				return nil, "", err
			}
			tasks = append(tasks, task)
		}
		if len(tasks) > 0 {
			return tasks, "does the items whose converters were slow", nil
		}
	}
}

// followUp runs those tasks as a further batch, once the workflow has ended in the state end.
// It returns the last submission, and how that ended.
func (s *Submission) followUp(ctx context.Context, end Progress) (*Submission, Progress, error) {
	if end.Stop != nil {
		_, err := s.batch.FollowUps(s.meter.Add)
		return s, end, err
	}
	tasks, purpose, err := s.followUps()
	if err != nil || len(tasks) == 0 {
		return s, end, err
	}
	end.Stop = stopOf(s.limits.CheckBudget(end.Cost, end.Tokens))
	if end.Stop != nil {
		return s, end, nil
	}
	left := s.limits
	left.MaxCost = max(0, left.MaxCost-end.Cost)
	left.MaxTokens = max(0, left.MaxTokens-end.Tokens)
	name := sha256.New()
	for _, task := range tasks {
		fmt.Fprintln(name, s.Name, task.Key)
	}
	next := &Submission{
		Name:   fmt.Sprintf("%.8x", name.Sum(nil)),
		client: s.client, batch: s.batch, shared: s.shared, job: s.job, limits: left, meter: s.meter,
		tasks: func(yield func(job.Task, error) bool) {
			for _, task := range tasks {
				if !yield(task, nil) {
					return
				}
			}
		},
	}
	if err := next.submit(ctx, len(tasks), 0); err != nil {
		return s, end, err
	}
	// The answers so far are on disk.
	s.release(ctx)
	next.lost.Store(s.lost.Load())
	s.meter.Say("batch " + next.Name + " " + purpose)
	end, err = next.exchange(ctx)
	return next, end, err
}
