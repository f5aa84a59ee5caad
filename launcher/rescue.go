package launcher

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/agentrun/agentrun/internal/diag"
	"github.com/agentrun/agentrun/internal/history"
	"github.com/agentrun/agentrun/internal/proc"
	"github.com/agentrun/agentrun/internal/session"
	"github.com/agentrun/agentrun/internal/state/journal"
)

// rescue cleans up after a monitor that has died. Until that is reaped, its pid
// still proves which processes are in its kernel session.
func (s *Session) rescue() Result {
	stateDir := s.plan.Place.State
	record, ok := session.ReadRecord(stateDir, s.order.ID)
	if !ok {
		record = session.Record{Session: s.order.ID, Monitor: s.monitor.ID, Folder: s.order.Folder, Temp: s.order.Temp, Keep: s.order.Spec.Keep}
	}
	if len(record.Processes) == 0 {
		record.Processes = []proc.ID{s.agent}
	}
	proc.Await([]proc.ID{s.monitor.ID}, time.Now().Add(proc.Grace)) // its orphans move when it is all gone
	self, _ := proc.Read(os.Getpid())
	ending := record.Sweep(stateDir, func() []proc.ID {
		var found []proc.ID
		for _, st := range proc.All() {
			// Children that we had before, as after `exec agentrun`, are not the session's.
			isNewChild := st.PPID == self.PID && st.SID != self.SID && st.Start >= s.monitor.Start
			adopted := s.plan.Spec.Foreground && isNewChild
			if adopted || st.SID == s.monitor.PID {
				found = append(found, st.ID)
			}
		}
		return found
	})
	status := s.monitor.reap()
	how := fmt.Sprint("exited with ", status.ExitStatus())
	e := journal.Event{Kind: journal.KindExit, PID: s.monitor.PID}
	if status.Signaled() {
		e.Signal = unix.SignalName(status.Signal())
		how = "was killed by " + e.Signal
	}
	e.Detail = "the session's monitor " + how
	s.log(e)
	r := Result{Code: diag.ExitRefused, Err: errors.New(e.Detail + ", so the session was ended")}
	if s.agent.PID == 0 && status.Exited() {
		r.Err = fmt.Errorf("%w; if %s is of another release than the program that uses it, install the same one", r.Err, s.plan.Helper)
	}
	// What shares the monitor's kernel session with an agent is the agent's own.
	left := slices.DeleteFunc(ending.Ended, func(st proc.Stat) bool { return s.order.KnownInstall && st.SID == s.monitor.PID })
	if len(left) > 0 {
		r.Notes = []string{session.LeftoverNote(left, s.order.Agent)}
	}
	r.Notes = append(r.Notes, history.Conclude(stateDir, s.order.ID, s.plan.Spec.Env, r.Code, "failed: "+e.Detail)...)
	return r
}
