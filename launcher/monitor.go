package launcher

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/agentrun/agentrun/internal/diag"
	"github.com/agentrun/agentrun/internal/history"
	"github.com/agentrun/agentrun/internal/proc"
	"github.com/agentrun/agentrun/internal/proc/execve"
	"github.com/agentrun/agentrun/internal/session"
	"github.com/agentrun/agentrun/internal/state/journal"
	"github.com/agentrun/agentrun/preflight"
)

// monitorProcess is a session's monitor, as its parent sees it.
type monitorProcess struct {
	proc.ID
	control *os.File // our end of the control socket
	release func()   // lets the reaper have the pid
}

// startMonitor starts the monitor of a session, whose plan need not be complete yet. The
// monitor makes nothing until it has been sent its descriptors and its order.
func startMonitor(plan *preflight.Plan) (*monitorProcess, error) {
	ours, theirs, err := proc.SocketPair()
	if err != nil {
		return nil, fmt.Errorf("cannot start the session's monitor: %w", err)
	}
	defer theirs.Close()
	const closed = ^uintptr(0)
	files := []uintptr{closed, closed, closed}
	if plan.Spec.Foreground {
		files = proc.PassedOnDescriptors() // the agent gets these too, as from 3<file or <(...)
	}
	argv := session.MonitorArgv(len(files), plan.Guard.Mode, plan.Folder())
	attr := &syscall.ProcAttr{
		Env: []string{"GOMAXPROCS=2", "PATH=/usr/bin:/bin"}, Files: append(files, theirs.Fd()), Sys: &syscall.SysProcAttr{Setsid: true},
	}
	if zone := plan.Spec.Getenv("TZ"); zone != "" { // the end of a limit is read and told in local time
		attr.Env = append(attr.Env, "TZ="+zone)
	}
	proc.OnParentDeath(attr.Sys, syscall.SIGCONT) // a stopped monitor could not clean up
	m := &monitorProcess{control: ours}
	m.ID, m.release, err = forkHelper(plan.Helper, argv, attr)
	if err != nil {
		_ = ours.Close()
		return nil, fmt.Errorf("cannot start the session's monitor, %s: %w", plan.Helper, err)
	}
	return m, nil
}

// startEarly starts the first session's monitor before the plan is complete, if the Spec allows that.
// After a failure it returns nil too: preflight or the session's own start will meet the cause, and name it.
func startEarly(plan *preflight.Plan) *monitorProcess {
	if !plan.Spec.StartsNext || plan.Management || plan.Missing != nil {
		return nil
	}
	m, _ := startMonitor(plan)
	return m
}

// dismiss gets rid of a monitor that has been sent no order.
func (m *monitorProcess) dismiss() {
	_ = m.control.Close()
	_ = m.Signal(syscall.SIGKILL)
	m.reap()
}

func (m *monitorProcess) reap() (status syscall.WaitStatus) {
	defer m.release()
	for {
		if _, err := syscall.Wait4(m.PID, &status, 0, nil); err != syscall.EINTR {
			return status
		}
	}
}

// forkHelper starts the binary that was at path when this process first used it. So an
// upgrade does not come between a program and the monitors of its later sessions.
func forkHelper(path string, argv []string, attr *syscall.ProcAttr) (id proc.ID, release func(), err error) {
	if held := holdHelper(path); held != nil {
		// The child renumbers its descriptors before the exec, and uses those just above them to do so.
		firstUntouched := int(attr.Files[len(attr.Files)-1]) + 2*len(attr.Files) + 2
		if fd, err := unix.FcntlInt(held.Fd(), unix.F_DUPFD_CLOEXEC, firstUntouched); err == nil { // or the limit on them is near
			defer func() { _ = unix.Close(fd) }()
			path = fmt.Sprint("/proc/self/fd/", fd)
		}
	}
	return proc.ForkExec(path, argv, attr)
}

// heldHelpers has an open file for each path of the agentrun binary that this process has used.
var heldHelpers sync.Map

// holdHelper returns nil for a file that can be run only by its path: a script, or any without /proc.
func holdHelper(path string) *os.File {
	if held, ok := heldHelpers.Load(path); ok {
		return held.(*os.File)
	}
	self, err := os.Readlink("/proc/self/exe")
	if err != nil {
		return nil
	}
	source := path
	if strings.TrimSuffix(self, " (deleted)") == path {
		source = "/proc/self/exe"
	} else if execve.IsText(path) {
		return nil
	}
	file, err := os.Open(source)
	if err != nil {
		return nil
	}
	held, _ := heldHelpers.LoadOrStore(path, file)
	return held.(*os.File)
}

// rescue cleans up after a monitor that has died. Until that is reaped, its pid
// still proves which processes are in its kernel session.
func (s *Session) rescue() Result {
	stateDir := s.plan.State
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
