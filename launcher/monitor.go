package launcher

import (
	"fmt"
	"os"
	"strings"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/agentrun/agentrun/internal/proc"
	"github.com/agentrun/agentrun/internal/proc/execve"
	"github.com/agentrun/agentrun/internal/session"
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
	proc.OnParentDeath(attr.Sys, syscall.SIGCONT) // a stopped monitor could not clean up
	m := &monitorProcess{control: ours}
	m.ID, m.release, err = proc.Claim(func() (int, error) { return forkHelper(plan.Helper, argv, attr) })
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
func forkHelper(path string, argv []string, attr *syscall.ProcAttr) (pid int, err error) {
	held := holdHelper(path)
	if held == nil {
		return syscall.ForkExec(path, argv, attr)
	}
	// The child renumbers its descriptors before the exec, and uses those just above them to do so.
	firstUntouched := int(attr.Files[len(attr.Files)-1]) + 2*len(attr.Files) + 2
	fd, err := unix.FcntlInt(held.Fd(), unix.F_DUPFD_CLOEXEC, firstUntouched)
	if err != nil {
		return syscall.ForkExec(path, argv, attr) // the limit on descriptors is near
	}
	defer func() { _ = unix.Close(fd) }()
	return syscall.ForkExec(fmt.Sprint("/proc/self/fd/", fd), argv, attr)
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
