package fleet

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"syscall"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/client"

	"github.com/agentrun/agentrun/internal/disk"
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

// Shared is the directory that holds what is too large for a payload. A
// reference is the SHA-256 of the content, and is also the file's name. So none
// can name a path, and none gives its holder anything that they did not have.
// A nil Shared has and takes nothing.
type Shared struct{ root disk.Folder }

var errNoShared = errors.New("there is no --shared-dir")

// OpenShared opens dir, which must exist. For "" it returns nil.
func OpenShared(dir string) (*Shared, error) {
	if dir == "" {
		return nil, nil
	}
	root, err := disk.OpenFolder(dir)
	if err != nil {
		return nil, fmt.Errorf("--shared-dir %s: %w; name a folder that the submitter and every worker can write to", dir, errors.Unwrap(err))
	}
	return &Shared{root}, nil
}

func refOf(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:])
}

// put returns once data is on disk under its reference.
func (s *Shared) put(data []byte) (string, error) {
	if s == nil {
		return "", errNoShared
	}
	ref := refOf(data)
	if err := s.root.WriteDurable(ref, data, 0o666); err != nil {
		return "", fmt.Errorf("--shared-dir %s: %w", s.root.Name(), err)
	}
	return ref, nil
}

// get returns the content that ref stands for, which must have at most limit bytes.
func (s *Shared) get(ref string, limit int64) ([]byte, error) {
	if len(ref) != 2*sha256.Size || strings.Trim(ref, "0123456789abcdef") != "" {
		return nil, fmt.Errorf("%.100q is not a reference", ref)
	}
	if s == nil {
		return nil, errNoShared
	}
	// Without O_NONBLOCK, a named pipe would hold the open for ever.
	file, err := s.root.OpenFile(ref, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, fmt.Errorf("--shared-dir %s: %w", s.root.Name(), err)
	}
	defer file.Close()
	if info, err := file.Stat(); err == nil && info.Mode().IsRegular() && info.Size() <= limit {
		data := make([]byte, info.Size())
		if _, err := io.ReadFull(file, data); err == nil && refOf(data) == ref {
			return data, nil
		}
	}
	return nil, fmt.Errorf("--shared-dir %s: the file %s is not what was written", s.root.Name(), ref)
}
