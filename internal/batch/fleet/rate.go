package fleet

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/taskqueue/v1"
	"go.temporal.io/api/workflowservice/v1"
)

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
