package monitor

import (
	"encoding/json"
	"os"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/agentrun/agentrun/internal/disk"
	"github.com/agentrun/agentrun/internal/proc"
	"github.com/agentrun/agentrun/internal/session"
	"github.com/agentrun/agentrun/internal/session/hookclient"
	"github.com/agentrun/agentrun/procwatch"
)

// recorder keeps a session's Record up to date.
type recorder struct {
	mu     sync.Mutex
	record session.Record
	path   string // "" when there is no file
	stale  bool   // the file is behind
}

// create writes the first record, if there is a state folder.
func (r *recorder) create(order *session.Order) error {
	dir := order.State
	if dir == "" {
		return nil
	}
	r.record = session.Record{
		V: 1, Protocol: hookclient.Protocol, Session: order.ID, Agent: programName(order), Workspace: order.Workspace, Started: time.Now(),
		PIDSpace: proc.PIDSpace(), Parent: order.Parent, Monitor: proc.Self(), Folder: order.Folder, Temp: order.Temp, Keep: order.Spec.Keep,
	}
	for _, server := range order.Servers {
		if server.URL != "" {
			r.record.HTTPServers = append(r.record.HTTPServers, server.Name)
		}
	}
	if _, err := dir.Ensure(session.RecordsDir); err != nil {
		return err
	}
	r.path = session.RecordPath(dir, order.ID)
	return r.write()
}

func (r *recorder) write() error {
	data, err := json.Marshal(r.record)
	if err != nil || r.path == "" {
		return err
	}
	return disk.WriteFile(r.path, data)
}

// add records the agent. It leaves the writing to the first scan, which a short run does not wait for.
func (r *recorder) add(agent proc.ID) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.record.Processes = append([]proc.ID{agent}, r.record.Processes...)
	r.stale = true
}

// update records the session's processes, and reports whether they have changed.
func (r *recorder) update(rows []procwatch.Process) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	before := r.record.Processes
	ids := slices.Clone(before[:1])
	seen := map[proc.ID]bool{ids[0]: true}
	for _, p := range rows {
		if id := idOf(p); !seen[id] {
			ids = append(ids, id)
			seen[id] = true
		}
	}
	for _, id := range before {
		if !seen[id] && id.Alive() {
			ids = append(ids, id)
		}
	}
	if slices.Equal(ids, before) && !r.stale {
		return false
	}
	r.record.Processes = ids
	r.stale = false
	_ = r.write() // a full disk has been noted through the journal
	return true
}

// outsideTree returns the recorded processes, on a system where an orphan leaves the tree.
func (r *recorder) outsideTree() []proc.ID {
	r.mu.Lock()
	defer r.mu.Unlock()
	if runtime.GOOS == "linux" {
		return nil
	}
	return r.record.Processes
}

func (r *recorder) remove() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.path != "" {
		_ = os.Remove(r.path)
	}
	r.path = ""
}
