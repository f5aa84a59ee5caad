package monitor

import (
	"sync/atomic"

	"github.com/agentrun/agentrun/internal/proc"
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
