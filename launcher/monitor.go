package launcher

import (
	"fmt"
	"os"
	"slices"
	"syscall"

	"github.com/agentrun/agentrun/internal/proc"
	"github.com/agentrun/agentrun/internal/session"
	"github.com/agentrun/agentrun/internal/session/terminal"
	"github.com/agentrun/agentrun/launcher/mode"
	"github.com/agentrun/agentrun/preflight"
)

// monitorProcess is a session's monitor, as its parent sees it.
type monitorProcess struct {
	proc.ID // zero until it is started
	helper  string
	// control is our end of the control socket, and theirs the monitor's.
	control, theirs *os.File
	release         func() // lets the reaper have the pid
}

// newMonitorProcess returns a monitor that is not started yet. helper is the agentrun binary.
func newMonitorProcess(helper string) (*monitorProcess, error) {
	ours, theirs, err := socketPair()
	if err != nil {
		return nil, fmt.Errorf("cannot start the session's monitor: %w", err)
	}
	return &monitorProcess{helper: helper, control: ours, theirs: theirs}, nil
}

// startEarly starts the first session's monitor before the plan is complete, if the request
// allows that. The monitor makes nothing until it has its order. After a failure it returns
// nil too: preflight or the session's own start will meet the cause, and name it.
func startEarly(outline *preflight.Plan) *monitorProcess {
	if !outline.Spec.StartsNext || outline.Program.Management || outline.Program.Missing != nil {
		return nil
	}
	m, err := newMonitorProcess(outline.Place.Helper)
	if err != nil {
		return nil
	}
	table := newDescriptorTable([3]*os.File{os.Stdin, os.Stdout, os.Stderr}, m.theirs, outline.Spec.Foreground)
	if err := m.fork(table, outline.Guard.Mode, outline.Folder(), &syscall.SysProcAttr{Setsid: true}); err != nil {
		m.dismiss()
		return nil
	}
	return m
}

// startWith starts the monitor with the session's files open, which a monitor of any release
// understands, and writes their numbers into the order. inherits is as for [newDescriptorTable].
func (m *monitorProcess) startWith(files session.Descriptors, order *session.Order, inherits bool) error {
	table := newDescriptorTable(files.Streams, m.theirs, inherits)
	order.PTY = table.add(files.PTY)
	if files.UserTerminal != nil {
		order.UserTerminal = table.add(files.UserTerminal)
	}
	return m.fork(table, order.Mode, string(order.Folder), &syscall.SysProcAttr{Setsid: true, Setctty: true, Ctty: order.PTY})
}

func (m *monitorProcess) fork(table *descriptorTable, guard mode.Guard, folder string, sys *syscall.SysProcAttr) (err error) {
	defer m.theirs.Close()
	proc.OnParentDeath(sys, syscall.SIGCONT) // a stopped monitor could not clean up
	attr := &syscall.ProcAttr{Env: []string{"GOMAXPROCS=2", "PATH=/usr/bin:/bin"}, Files: table.files, Sys: sys}
	m.ID, m.release, err = proc.ForkExec(m.helper, session.MonitorArgv(table.control, guard, folder), attr)
	return err
}

// dismiss gets rid of a monitor that has been sent no order.
func (m *monitorProcess) dismiss() {
	_ = m.control.Close()
	_ = m.theirs.Close()
	if m.PID != 0 {
		_ = m.Signal(syscall.SIGKILL)
		m.reap()
	}
}

func (m *monitorProcess) reap() (status syscall.WaitStatus) {
	defer m.release()
	for {
		if _, err := syscall.Wait4(m.PID, &status, 0, nil); err != syscall.EINTR {
			return status
		}
	}
}

// descriptorTable is what a monitor has open as it starts.
type descriptorTable struct {
	// files has a descriptor of ours for each of the monitor's, by number.
	files   []uintptr
	control int
	// inherited are the numbers that must be left to the files which the agent inherits.
	inherited []int
}

// newDescriptorTable begins with the standard streams and the control socket. With inherits, the
// agent also gets the other files that this process was started with, as from 3<file or <(...).
func newDescriptorTable(streams [3]*os.File, control *os.File, inherits bool) *descriptorTable {
	t := &descriptorTable{}
	if inherits {
		t.inherited = proc.InheritedDescriptors()
	}
	for _, f := range streams {
		t.add(f)
	}
	t.control = t.add(control)
	return t
}

// add returns the number that f will have.
func (t *descriptorTable) add(f *os.File) int {
	for slices.Contains(t.inherited, len(t.files)) {
		t.files = append(t.files, uintptr(len(t.files)))
	}
	t.files = append(t.files, uintptr(terminal.Descriptor(f)))
	return len(t.files) - 1
}

func socketPair() (ours, theirs *os.File, err error) {
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	fds, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err != nil {
		return nil, nil, err
	}
	for _, fd := range fds {
		syscall.CloseOnExec(fd)
	}
	_ = syscall.SetNonblock(fds[0], true)
	return os.NewFile(uintptr(fds[0]), "control"), os.NewFile(uintptr(fds[1]), "control"), nil
}
