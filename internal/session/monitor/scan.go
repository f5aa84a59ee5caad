package monitor

import (
	"encoding/json"
	"os"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/agentrun/agentrun/internal/disk"
	"github.com/agentrun/agentrun/internal/guard"
	"github.com/agentrun/agentrun/internal/proc"
	"github.com/agentrun/agentrun/internal/session"
	"github.com/agentrun/agentrun/internal/session/hookclient"
	"github.com/agentrun/agentrun/procwatch"
)

// processTable is the session's view of the processes, and implements [guard.Processes].
// The shield may ask before the agent's pid is known, and then waits for it.
type processTable struct {
	ready   chan struct{}
	watcher *procwatch.Watcher
	// hadDaemons says that the watcher has reported a daemon.
	hadDaemons atomic.Bool
}

func newProcessTable() *processTable { return &processTable{ready: make(chan struct{})} }

// watch starts to follow a session.
func (t *processTable) watch(s procwatch.Session) {
	if onChange := s.OnChange; onChange != nil {
		s.OnChange = func(c procwatch.Change) {
			t.hadDaemons.Store(true)
			onChange(c)
		}
	}
	t.watcher = procwatch.NewWatcher(s)
	close(t.ready)
}

func (t *processTable) whenReady() *procwatch.Watcher {
	<-t.ready
	return t.watcher
}

func (t *processTable) Scan() []procwatch.Process              { return t.whenReady().Scan() }
func (t *processTable) Find(pid int) (procwatch.Process, bool) { return t.whenReady().Find(pid) }
func (t *processTable) Daemons() []procwatch.Process           { return t.whenReady().Daemons() }
func (t *processTable) AgentPID() int                          { return t.whenReady().AgentPID() }
func (t *processTable) Alive(p procwatch.Process) bool         { return idOf(p).Alive() }

// Table returns no process if some could not be read: to the classifier a part of the table would look like all of it.
func (t *processTable) Table(ports bool) []procwatch.Process {
	sight := proc.Look()
	rows := t.whenReady().Table(ports)
	if sight.Failed() {
		return nil
	}
	return rows
}

func idOf(p procwatch.Process) proc.ID { return proc.ID{PID: p.PID, Start: p.Start} }

// The pause between two scans starts short, and doubles for as long as nothing happens.
const (
	firstPause = 25 * time.Millisecond
	// pauseAfterCall follows a hook call, and pauseAfterChange is the most after a scan that found a change.
	pauseAfterCall   = 100 * time.Millisecond
	pauseAfterChange = 500 * time.Millisecond
	idlePause        = 2 * time.Second
)

// scanner looks at the session's processes again and again, for all that depends on that.
type scanner struct {
	daemons *daemonScan
	record  *recorder
	calls   *hookCalls
	child   *child
	guard   *guard.Guard
	rescan  chan struct{}
}

func (s *scanner) run(stop <-chan struct{}) {
	proc.FreeStartUpMemory()
	pause := firstPause
	for {
		select {
		case <-stop:
			return
		case <-s.rescan:
			pause = pauseAfterCall
			continue
		case <-time.After(pause):
		}
		rows := s.daemons.scan()
		pause = min(2*pause, idlePause)
		if changed := s.record.update(rows); changed {
			pause = min(pause, pauseAfterChange)
		}
		s.calls.lookForWork(rows)
		s.admitReaders(rows)
		s.guard.CheckSwitches()
	}
}

// askForScan has the scanner look soon.
func askForScan(rescan chan<- struct{}) {
	select {
	case rescan <- struct{}{}:
	default: // it has been asked already
	}
}

// admitReaders finds the processes that the kernel has stopped for using the pty.
func (s *scanner) admitReaders(rows []procwatch.Process) {
	for _, p := range rows {
		if s.child.hasUser || p.SID != os.Getpid() || p.PGID == s.child.id().PID {
			continue
		}
		if st, ok := proc.Read(p.PID); ok && s.admit(st.PGID, st.Stopped) {
			return // one group at a time can have the pty
		}
	}
}

// admit gives the pty to a process group that the signal stop has stopped for using it
// from the background, as an MCP server may, and reports whether it did. With no terminal
// behind the pty nobody else would, and bare the program's open of /dev/tty would have
// failed at once.
func (s *scanner) admit(group int, stop syscall.Signal) bool {
	usedPTY := stop == syscall.SIGTTIN || stop == syscall.SIGTTOU
	if s.child.hasUser || !usedPTY {
		return false
	}
	if err := s.child.bringForward(group); err != nil {
		return false
	}
	_ = syscall.Kill(-group, syscall.SIGCONT)
	askForScan(s.rescan)
	return true
}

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
