package fleet

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/worker"

	"github.com/agentrun/agentrun/internal/batch/driver"
	"github.com/agentrun/agentrun/internal/batch/input"
	"github.com/agentrun/agentrun/internal/batch/job"
	"github.com/agentrun/agentrun/internal/batch/jsontree"
	"github.com/agentrun/agentrun/internal/batch/results"
	"github.com/agentrun/agentrun/internal/redact"
	"github.com/agentrun/agentrun/launcher"
)

// Worker is one machine's part in a fleet.
type Worker struct {
	Base   launcher.Spec // this machine's options
	Policy Policy
	Jobs   int
	Shared *Shared
	Say    func(line string)
}

// WithoutTemporal returns env without the variables that would let an agent
// reach the server, even where it inherits the environment.
func WithoutTemporal(env []string) []string {
	return slices.DeleteFunc(slices.Clone(env), func(pair string) bool { return strings.HasPrefix(pair, "TEMPORAL_") })
}

// Work takes items until drain is closed, and then finishes the attempts under
// way. The end of ctx hands those back, and must not come before drain.
func (c *Client) Work(ctx context.Context, drain <-chan struct{}, w Worker) error {
	ctx, abort := context.WithCancel(ctx)
	defer abort()
	pages := &pageCache{temporal: c.temporal, byID: map[string]*page{}}
	r := &attempter{Worker: w, client: c, ctx: ctx, drain: drain, pages: pages, slots: newSlotSupplier(w.Jobs), pools: &pools{base: w.Base, warn: w.Say},
		secrets: secretsOf(slices.Concat(os.Environ(), w.Base.SetEnv))}
	defer r.pools.trim(0)

	fatal := make(chan error, 2)
	onFatal := func(err error) { fatal <- err }
	worker.SetStickyWorkflowCacheSize(2048)
	flows := worker.New(c.temporal, string(c.Queue), worker.Options{
		OnFatalError: onFatal, WorkerStopTimeout: callTimeout, StickyScheduleToStartTimeout: 2 * time.Second,
		MaxConcurrentWorkflowTaskPollers: 8, MaxConcurrentActivityTaskPollers: 4,
		DeadlockDetectionTimeout: 5 * time.Second, // agents may leave this process little of the machine
	})
	registerWorkflows(flows)
	steps := control{c, pages}
	flows.RegisterActivityWithOptions(steps.dispatch, activity.RegisterOptions{Name: dispatchActivity})
	flows.RegisterActivityWithOptions(steps.audit, activity.RegisterOptions{Name: auditActivity})
	flows.RegisterActivityWithOptions(steps.withdraw, activity.RegisterOptions{Name: withdrawActivity})
	flows.RegisterActivityWithOptions(steps.sweep, activity.RegisterOptions{Name: sweepActivity})

	unused, err := worker.NewFixedSizeSlotSupplier(2)
	if err != nil {
		return err
	}
	tuner, err := worker.NewCompositeTuner(worker.CompositeTunerOptions{ActivitySlotSupplier: r.slots,
		WorkflowSlotSupplier: unused, LocalActivitySlotSupplier: unused, NexusSlotSupplier: unused, SessionActivitySlotSupplier: unused})
	if err != nil {
		return err
	}
	attempts := worker.New(c.temporal, c.Queue.attempts(), worker.Options{
		OnFatalError: onFatal, WorkerStopTimeout: hold, DisableWorkflowWorker: true, Tuner: tuner, MaxConcurrentActivityTaskPollers: min(w.Jobs, 4),
	})
	attempts.RegisterActivityWithOptions(r.attempt, activity.RegisterOptions{Name: attemptActivity})

	if err := flows.Start(); err != nil {
		return err
	}
	defer flows.Stop()
	if err := attempts.Start(); err != nil {
		return err
	}
	defer attempts.Stop()
	w.Say(fmt.Sprintf("worker %s takes up to %d items at once from the queue %s at %s", c.identity, w.Jobs, c.Queue, c.Address))
	select {
	case <-drain:
		w.Say("finishing the attempts under way; a second signal hands them to other workers")
		return nil
	case err := <-fatal:
		abort()
		return fmt.Errorf("the server at %s ended this worker: %w", c.Address, err)
	}
}

type attempter struct {
	Worker
	client *Client
	ctx    context.Context
	drain  <-chan struct{}
	pages  *pageCache
	slots  *slotSupplier
	pools  *pools

	secrets secrets
}

// attempt is the activity. It sends heartbeats by hand, because the SDK's end
// the activity when the server is away for a moment or the item is withdrawn,
// and an attempt that is paid for should outlive both. It ends early only once
// the server has no use for its result.
func (r *attempter) attempt(actx context.Context, it item) (verdict, error) {
	ctx, cancel := context.WithCancel(r.ctx)
	defer cancel()
	token := activity.GetInfo(actx).TaskToken
	defer keepCalling(func() {
		beat, done := context.WithTimeout(ctx, callTimeout)
		defer done()
		if err := r.client.temporal.RecordActivityHeartbeat(beat, token); isNotFound(err) {
			cancel()
		}
	})()
	v, err := r.run(ctx, it)
	if err != nil && ctx.Err() != nil {
		v = verdict{Returned: true}
		err = nil
	}
	v.Worker = r.client.identity
	if v.Refusal != nil {
		v.Refusal.Reason = redact.Clip(r.secrets.message("worker "+v.Worker+" "+v.Refusal.Reason), 4000)
	}
	return v, err
}

func (r *attempter) run(ctx context.Context, it item) (verdict, error) {
	select {
	case <-r.drain:
		return verdict{Returned: true}, nil
	default:
	}
	if r.slots.paused() {
		return verdict{Returned: true}, nil
	}
	asked, e, err := r.load(ctx, it)
	if err != nil {
		return verdict{}, err
	}
	j, refusal := r.Policy.admit(asked)
	if refusal != nil {
		return verdict{Refusal: refusal}, nil
	}
	pool, release, err := r.pools.get(it.Round, j)
	defer release()
	var o job.Outcome
	start := time.Now()
	task := r.task(asked, it, e)
	if err == nil {
		o, err = pool.Try(ctx, task)
	}
	if ctx.Err() != nil && err != nil {
		return verdict{}, err
	} else if err != nil {
		return verdict{Refusal: &Stop{Reason: "cannot run this job: " + strings.Join(strings.Fields(err.Error()), " "),
			Fix: "correct the job, or see `agentrun preflight " + asked.Agent + "` on that worker"}}, nil
	}
	if task.Fault != nil {
		o.Tally = it.Tally
	}
	// An agent's error can quote the credential that it was refused, and a tool can print it.
	r.secrets.mask(&o)
	if o.Limit == nil {
		r.slots.addAnswer(start)
		v := r.pack(o)
		v.At = start
		return v, nil
	}
	pause, slots := r.slots.addLimit(start, o.Limit.Wait)
	o.Limit.Wait = pause
	if slots > 0 {
		r.Say(fmt.Sprintf("rate limit: pausing for %s, then running %d at once (%s)", pause.Round(time.Second), slots, o.Limit.Message))
	}
	v := r.pack(o)
	v.At = time.Now()
	return v, nil
}

func (r *attempter) load(ctx context.Context, it item) (job.Job, entry, error) {
	head, errHead := r.pages.read(ctx, it.Round.pageID(jobPage))
	p, errPage := r.pages.read(ctx, it.Round.pageID(it.Page))
	if err := errors.Join(errHead, errPage); err != nil {
		return job.Job{}, entry{}, err
	}
	at, found := p.find(it.Slot.Number)
	if !found || head.Job == nil {
		return job.Job{}, entry{}, errors.New("the item is not in its batch's pages")
	}
	return *head.Job, p.Entries[at], nil
}

func (r *attempter) task(j job.Job, it item, e entry) job.Task {
	task := it.task()
	if err := r.unpack(e, &task); err != nil {
		task.Fault = &results.Error{Class: driver.BadInput, Message: fmt.Sprintf(
			"worker %s cannot read this large document: %v; give the submitter and every worker the same --shared-dir", r.client.identity, err)}
		return task
	}
	// Other batches will take this answer for that of the key.
	if j.Keys()(cmp.Or(task.Identity, task.Prompt)) != task.Key {
		task.Fault = &results.Error{Class: driver.BadInput, Message: "the prompt does not match the item's key; use one version of agentrun-fleet everywhere"}
	}
	return task
}

// unpack gives a task the prompt and the material of its entry.
func (r *attempter) unpack(e entry, task *job.Task) error {
	task.Prompt = e.Prompt + string(e.Bytes)
	task.Material = e.Material
	if e.Ref != "" {
		data, err := r.Shared.get(e.Ref, input.MaxItem)
		if err != nil {
			return err
		}
		task.Prompt = string(data)
	}
	if e.MaterialRef == "" {
		return nil
	}
	data, err := r.Shared.get(e.MaterialRef, maxMaterial)
	if err != nil {
		return err
	}
	return json.Unmarshal(data, &task.Material)
}

// pack makes an outcome fit a payload.
func (r *attempter) pack(o job.Outcome) verdict {
	data, _ := jsontree.Marshal(o.Row) // the runner has parsed the output
	if len(data) <= MaxInline {
		return verdict{Outcome: o}
	}
	ref, err := r.Shared.put(data)
	raw := o.Row.Raw + string(o.Row.Output)
	o.Row.Output = nil
	o.Row.Raw = ""
	o.Row.Evidence = nil
	if err != nil {
		o.Row.Raw = redact.Clip(raw, MaxInline/16)
	}
	if err != nil && o.Row.Error == nil {
		o.Row.Status = results.Failed
		o.Row.Error = &results.Error{Class: driver.TooLong, Message: fmt.Sprintf(
			"the answer has %d bytes, over the %d MiB that Temporal carries, and worker %s cannot store it: %v; give the submitter and every worker the same --shared-dir",
			len(data), MaxInline>>20, r.client.identity, err)}
	}
	return verdict{Outcome: o, Ref: ref}
}
