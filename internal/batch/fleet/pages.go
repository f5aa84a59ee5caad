package fleet

import (
	"context"
	"fmt"
	"slices"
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

// pageCache reads pages, which never change, and keeps the latest used.
type pageCache struct {
	temporal client.Client

	mu     sync.Mutex
	recent []cachedPage
}

type cachedPage struct {
	id string
	*page
}

func (l *pageCache) read(ctx context.Context, id string) (*page, error) {
	if p := l.touch(id, nil); p != nil {
		return p, nil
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
	return l.touch(id, p), nil
}

// touch moves the page with this id to the front, or else puts p there.
func (l *pageCache) touch(id string, p *page) *page {
	l.mu.Lock()
	defer l.mu.Unlock()
	if at := slices.IndexFunc(l.recent, func(s cachedPage) bool { return s.id == id }); at >= 0 {
		p = l.recent[at].page
		l.recent = slices.Delete(l.recent, at, at+1)
	}
	if p != nil {
		l.recent = slices.Insert(l.recent[:min(len(l.recent), maxCachedPages-1)], 0, cachedPage{id, p})
	}
	return p
}
