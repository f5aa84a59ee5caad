package fleet

import (
	"context"
	"fmt"
	"sync"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/client"
)

// putPage stores a page as the input of a workflow whose start is delayed. That
// needs no worker, and the server keeps it whatever the retention. The first
// page of a number stands.
func (c *Client) putPage(ctx context.Context, r round, n int, p page) error {
	p.V = 1
	_, err := c.temporal.ExecuteWorkflow(ctx, client.StartWorkflowOptions{
		ID: r.pageID(n), TaskQueue: string(c.Queue), StartDelay: hold, Memo: map[string]any{memoKey: p.extent},
		WorkflowIDReusePolicy: enums.WORKFLOW_ID_REUSE_POLICY_REJECT_DUPLICATE, WorkflowExecutionErrorWhenAlreadyStarted: true,
	}, pageType, p)
	if isAlreadyStarted(err) {
		return nil
	}
	return err
}

// maxCachedPages is how many pages a worker keeps.
const maxCachedPages = 32

// pageCache reads pages, which never change. Items run in the order of their pages,
// so few are in use at once, and a cache that is full can simply start anew.
type pageCache struct {
	temporal client.Client

	mu   sync.Mutex
	byID map[string]*page
}

func (l *pageCache) read(ctx context.Context, id string) (*page, error) {
	l.mu.Lock()
	cached := l.byID[id]
	l.mu.Unlock()
	if cached != nil {
		return cached, nil
	}
	events := l.temporal.GetWorkflowHistory(ctx, id, "", false, enums.HISTORY_EVENT_FILTER_TYPE_ALL_EVENT)
	if !events.HasNext() {
		return nil, fmt.Errorf("%s has no history", id)
	}
	first, err := events.Next()
	if err != nil {
		return nil, err
	}
	p := new(page)
	if err := payloads().FromPayloads(first.GetWorkflowExecutionStartedEventAttributes().GetInput(), p); err != nil || p.V != 1 {
		return nil, fmt.Errorf("%s is not a page that this version of agentrun-fleet can read", id)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.byID) == maxCachedPages {
		clear(l.byID)
	}
	l.byID[id] = p
	return p, nil
}
