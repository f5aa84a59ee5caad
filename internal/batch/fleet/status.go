package fleet

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/taskqueue/v1"
	"go.temporal.io/api/workflowservice/v1"

	"github.com/agentrun/agentrun/internal/diag"
)

// Status is a fleet at one moment.
type Status struct {
	Queue   Queue         `json:"queue"`
	Rate    Rate          `json:"rate"`
	Workers []string      `json:"workers"`
	Batches []BatchStatus `json:"batches"`
}

// BatchStatus is the latest round of a batch.
type BatchStatus struct {
	Name string `json:"name"`
	// State is running, waiting or stopping; uncollected; or finished, stopped or cancelled.
	State   string    `json:"state"`
	Reason  string    `json:"reason,omitempty"`
	Out     string    `json:"out"`
	Started time.Time `json:"started"`
	Items   int       `json:"items"`
	OK      int       `json:"ok"`
	Review  int       `json:"review"`
	Failed  int       `json:"failed"`
	Reused  int       `json:"reused"`
	Open    int       `json:"open"`
	Tokens  int64     `json:"tokens"`
	CostUSD float64   `json:"cost_usd"`
}

// statusOf puts a batch's progress in words. open says whether its workflow is.
func statusOf(name string, p Progress, open bool) BatchStatus {
	s := BatchStatus{Name: name, State: "running", Out: p.Out, Started: p.Started, Items: p.Items, OK: p.OK, Review: p.Review, Failed: p.Failed,
		Reused: p.Earlier + p.Reused, Open: len(p.Open), Tokens: p.Tokens, CostUSD: p.Cost}
	if p.Stop != nil {
		s.Reason = p.Stop.Reason
	}
	switch {
	case open && p.Finished:
		s.State = "uncollected"
		s.Reason = cmp.Or(s.Reason, "run its submit command again to get the rows")
	case open && p.Stop != nil:
		s.State = "stopping"
	case open && p.Pause != nil:
		s.State = "waiting"
		s.Reason = fmt.Sprintf("worker %s met a rate or usage limit: %s", p.Pause.Worker, p.Pause.Message)
	case open && p.AwaitsPage && len(p.Open) == 0:
		s.State = "waiting"
		s.Reason = "its submit command has not sent the remaining items"
	case open:
	case p.Cancelled:
		s.State = "cancelled"
		s.Reason = ""
	case p.Stop != nil || !p.Finished:
		s.State = "stopped"
		s.Reason = cmp.Or(s.Reason, "its workflow was ended from outside")
	default:
		s.State = "finished"
	}
	return s
}

// recent is how many runs of batches that have ended are looked at.
const recent = 20

// Status describes the named batches, or else those that are open or ended lately.
func (c *Client) Status(ctx context.Context, names ...string) (Status, error) {
	ctx, cancel := context.WithTimeout(ctx, 4*callTimeout)
	defer cancel()
	s := Status{Queue: c.Queue, Batches: []BatchStatus{}}
	var err error
	s.Workers, err = c.Workers(ctx)
	if err == nil {
		s.Rate, _, err = c.Rate(ctx)
	}
	if err == nil && len(names) == 0 {
		names, err = c.list(ctx)
	}
	if err != nil {
		return s, fmt.Errorf("the queue %s: %w", c.Queue, err)
	}
	for _, name := range names {
		p, e, err := c.lookUp(ctx, name)
		if err != nil {
			return s, err
		}
		s.Batches = append(s.Batches, statusOf(name, p, e.running()))
	}
	return s, nil
}

func (c *Client) lookUp(ctx context.Context, name string) (p Progress, e execution, err error) {
	if e, err = c.describe(ctx, c.Queue.batchID(name), &p); isNotFound(err) {
		err = diag.Errorf("`agentrun-fleet status` lists them", "the queue %s has no batch %.100q", c.Queue, name)
	}
	return p, e, err
}

func (c *Client) list(ctx context.Context) (names []string, err error) {
	for _, part := range []struct {
		filter string
		most   int32
	}{{"ExecutionStatus = 'Running'", 1000}, {"ExecutionStatus != 'Running' AND ExecutionStatus != 'ContinuedAsNew'", recent}} {
		found, err := c.temporal.ListWorkflow(ctx, &workflowservice.ListWorkflowExecutionsRequest{PageSize: part.most,
			Query: fmt.Sprintf("WorkflowType = '%s' AND TaskQueue = '%s' AND %s", batchType, c.Queue, part.filter)})
		if err != nil {
			return nil, err
		}
		for _, run := range found.GetExecutions() {
			if name := strings.TrimPrefix(run.GetExecution().GetWorkflowId(), c.Queue.batchID("")); !slices.Contains(names, name) {
				names = append(names, name)
			}
		}
	}
	return names, nil
}

// Workers returns those that have asked for work lately. A request lasts a
// minute, so one that has died stays on the list a little longer than that.
func (c *Client) Workers(ctx context.Context) ([]string, error) {
	about, err := c.describeQueue(ctx, string(c.Queue), enums.TASK_QUEUE_TYPE_ACTIVITY)
	workers := []string{}
	for _, poller := range about.GetPollers() {
		if time.Since(poller.GetLastAccessTime().AsTime()) < 3*time.Minute {
			workers = append(workers, poller.GetIdentity())
		}
	}
	slices.Sort(workers)
	return workers, err
}

// Cancel ends a batch and the attempts under way. It returns the batch's state
// then, which is still open if no worker has acted on the request yet.
func (c *Client) Cancel(ctx context.Context, name string) (_ BatchStatus, ended bool, _ error) {
	ctx, cancel := context.WithTimeout(ctx, 8*callTimeout)
	defer cancel()
	p, e, err := c.lookUp(ctx, name)
	id := c.Queue.batchID(name)
	if err == nil && e.running() {
		if err = c.temporal.CancelWorkflow(ctx, id, ""); err == nil || isNotFound(err) {
			_ = c.awaitEnd(ctx, id, "", 3*callTimeout) // the state says whether it has
			p, e, err = c.lookUp(ctx, name)
		}
	}
	return statusOf(name, p, e.running()), !e.running(), err
}

// Rate is attempts a second over a whole fleet. 0 is no limit.
type Rate float32

// ParseRate reads "none", or a number with an optional /s, /m or /h.
func ParseRate(text string) (Rate, error) {
	if text == "none" {
		return 0, nil
	}
	count, unit, _ := strings.Cut(text, "/")
	n, err := strconv.ParseFloat(count, 64)
	// An unknown unit has no seconds, which gives a rate that is out of range.
	n /= map[string]float64{"": 1, "s": 1, "sec": 1, "m": 60, "min": 60, "h": 3600, "hour": 3600}[unit]
	if err != nil || !(n >= 1.0/3600 && n <= 10000) {
		return 0, fmt.Errorf("--rate %.100s: write a rate from 1/h to 10000/s, such as 5/s or 50/m, or none", text)
	}
	return Rate(n), nil
}

func (r Rate) String() string {
	switch {
	case r == 0:
		return "none"
	case r >= 1:
		return fmt.Sprintf("%.5g/s", r)
	case r*60 >= 1:
		return fmt.Sprintf("%.5g/m", r*60)
	}
	return fmt.Sprintf("%.5g/h", r*3600)
}

// ceilingNote is the reason that the server keeps with a rate.
const ceilingNote = "agentrun-fleet: the workers allow %g"

// Rate returns the queue's rate, and the highest that its workers allow.
func (c *Client) Rate(ctx context.Context) (rate, ceiling Rate, err error) {
	about, err := c.describeQueue(ctx, c.Queue.attempts(), enums.TASK_QUEUE_TYPE_ACTIVITY)
	limit := about.GetConfig().GetQueueRateLimit()
	_, _ = fmt.Sscanf(limit.GetMetadata().GetReason(), ceilingNote, &ceiling)
	return Rate(limit.GetRateLimit().GetRequestsPerSecond()), ceiling, err
}

// SetRate has the server hand out attempts no faster than rate, until that is
// changed. An operator's rate is also the highest that a submitter can set.
//
// The rate that a worker can send with its polls would not do: each poll
// replaces it, so one worker without the option would lift it for all.
func (c *Client) SetRate(ctx context.Context, rate Rate, operator bool) error {
	ctx, cancel := context.WithTimeout(ctx, 2*callTimeout)
	defer cancel()
	now, was, err := c.Rate(ctx)
	ceiling := was
	switch {
	case err != nil:
		return fmt.Errorf("cannot read the rate of the queue %s: %w", c.Queue, err)
	case operator:
		ceiling = rate
	case rate == 0:
		rate = ceiling
	case ceiling > 0 && rate > ceiling:
		return fmt.Errorf("--rate %s is more than the %s that the workers allow", rate, ceiling)
	}
	if rate == now && ceiling == was {
		return nil
	}
	update := &workflowservice.UpdateTaskQueueConfigRequest_RateLimitUpdate{Reason: fmt.Sprintf(ceilingNote, float32(ceiling))}
	if rate > 0 {
		update.RateLimit = &taskqueue.RateLimit{RequestsPerSecond: float32(rate)}
	}
	_, err = c.temporal.WorkflowService().UpdateTaskQueueConfig(ctx, &workflowservice.UpdateTaskQueueConfigRequest{
		Namespace: c.Namespace, Identity: c.identity, TaskQueue: c.Queue.attempts(), TaskQueueType: enums.TASK_QUEUE_TYPE_ACTIVITY, UpdateQueueRateLimit: update,
	})
	if err != nil {
		return fmt.Errorf("cannot set --rate, which needs a server that has `temporal task-queue config`: %w", err)
	}
	return nil
}

func (c *Client) describeQueue(ctx context.Context, name string, kind enums.TaskQueueType) (*workflowservice.DescribeTaskQueueResponse, error) {
	return c.temporal.WorkflowService().DescribeTaskQueue(ctx, &workflowservice.DescribeTaskQueueRequest{
		Namespace: c.Namespace, TaskQueue: &taskqueue.TaskQueue{Name: name, Kind: enums.TASK_QUEUE_KIND_NORMAL}, TaskQueueType: kind, ReportConfig: true,
	})
}
