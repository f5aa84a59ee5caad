// Package monitor is the process between agentrun and the agent. It leads the
// session on the pty, adopts its orphans, answers its hook, and ends all of it
// when the agent ends or its own parent dies.
//
// This file takes a session through its states, start.go makes its parts, and each part has a file. For
// a headless agent, runs.go decides what follows its exit: a wait for a limit, the checks, or another run.
package monitor

import (
	"errors"
	"net"
	"os"
	"os/signal"
	"slices"
	"strconv"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/agentrun/agentrun/internal/agent"
	"github.com/agentrun/agentrun/internal/agent/registry"
	"github.com/agentrun/agentrun/internal/guard"
	"github.com/agentrun/agentrun/internal/proc"
	"github.com/agentrun/agentrun/internal/session"
	"github.com/agentrun/agentrun/internal/session/activity"
	"github.com/agentrun/agentrun/internal/state/journal"
	"github.com/agentrun/agentrun/launcher/mode"
	"github.com/agentrun/agentrun/procwatch"
)

// spareThreads covers the system calls that can block at one time: the waits for
// the agent, the shield and teardown, and reads of /proc for scans and verdicts.
const spareThreads = 10

// Main runs `agentrun monitor` with the arguments after that name.
func Main(args []string) error {
	control := -1
	if len(args) == 3 {
		control, _ = strconv.Atoi(args[0])
	}
	if control < 3 || syscall.SetNonblock(control, true) != nil {
		return errors.New("the monitor is started by agentrun itself")
	}
	syscall.CloseOnExec(control)
	proc.SetOwnName()
	proc.Seal()
	proc.PutOffFirstCollection()
	// These two take a while, during which the order is read.
	var preparing sync.WaitGroup
	preparing.Go(func() { proc.ReserveThreads(spareThreads) })
	signals := make(chan os.Signal, 8)
	preparing.Go(func() { catchEndingSignals(signals) })
	_ = proc.Adopt() // where there are no subreapers, teardown goes by what the watcher saw

	link := session.NewToParent(os.NewFile(uintptr(control), "control"))
	descriptors, err := link.ReceiveDescriptors()
	if errors.Is(err, session.ErrOtherRelease) {
		return errors.New("this agentrun binary is of another release than the program that uses it; install the same one")
	}
	if err != nil {
		return nil // the parent has died, and nothing has been made yet
	}
	order, err := link.ReceiveOrder()
	if err != nil {
		return nil // likewise
	}
	files, err := install(descriptors)
	if err != nil {
		link.Send(session.Outcome{Failure: "cannot give the monitor its terminal and streams: " + err.Error()})
		return nil
	}
	preparing.Wait()
	newMonitor(&order, files, link, signals).run()
	return nil
}

func catchEndingSignals(c chan<- os.Signal) {
	for _, sig := range []os.Signal{syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM} {
		if !signal.Ignored(sig) { // or the agent would not inherit what nohup did
			signal.Notify(c, sig)
		}
	}
}

// monitor holds the parts of one session.
type monitor struct {
	order   *session.Order
	files   openFiles
	agent   agent.Agent // nil for an ordinary program
	env     []string
	life    *lifecycle
	account *account
	grace   *grace
	parent  *parent
	table   *processTable
	calls   *hookCalls
	folders folders
	exits   *daemonExits
	signals chan os.Signal
	record  recorder
	daemons *daemonScan
	// aborts carries the guard's reason for ending the session, and rescan a request for a scan soon.
	aborts chan string
	rescan chan struct{}
	// toolBegins says that a tool call has been answered, and turnEnds that the agent has been let stop.
	toolBegins, turnEnds chan struct{}
	// headStart has the goroutine that may take the last snapshot while the agent exits.
	headStart sync.WaitGroup

	// These are set while the session is preparing.
	box      *confinement // nil outside a sandbox
	binary   *binaryLink  // nil if the agent runs nothing of ours
	guard    *guard.Guard
	listener net.Listener
	tracker  *activity.Tracker
	child    *child
	runs     *runs
}

func newMonitor(order *session.Order, files openFiles, link session.ToParent, signals chan os.Signal) *monitor {
	m := &monitor{
		order: order, files: files, agent: registry.Named(order.Agent), env: order.Env,
		account: newAccount(order), grace: &grace{length: order.Spec.Grace},
		table: newProcessTable(), aborts: make(chan string, 1), rescan: make(chan struct{}, 1), signals: signals,
		toolBegins: make(chan struct{}, 1), turnEnds: make(chan struct{}, 1),
	}
	m.exits = &daemonExits{log: m.account.Log}
	m.life = &lifecycle{complain: m.account.Note}
	m.parent = newParent(link, files.userTerminal, m.grace)
	m.daemons = &daemonScan{table: m.table, servers: newServerCheck(order), account: m.account}
	m.calls = newHookCalls(order.HookExpectation, m.agent, m.env)
	m.runs = &runs{monitor: m, began: time.Now()}
	return m
}

func (m *monitor) run() {
	stop := make(chan struct{})
	go m.parent.listen(stop)
	if err := m.start(); err != nil {
		close(stop)
		if err == errInterrupted {
			m.account.update(func(o *session.Outcome) { o.Forwarded = m.parent.interrupts.First() })
		} else {
			m.account.fail(err)
		}
		m.life.moveTo(over)
		m.close()
		if m.tracker != nil {
			m.tracker.Pause()
			m.finishTracking(m.account.snapshot())
		}
		m.box.conclude(m.account, m.order, false)
		m.folders.removeTemp()
		m.record.remove()
		m.parent.link.Send(m.account.snapshot())
		return
	}
	m.life.moveTo(running)
	m.parent.link.Send(session.Started{Agent: m.child.id()})
	m.account.Log(journal.Event{Kind: journal.KindLaunch, Agent: programName(m.order), PID: m.child.id().PID, Ticket: m.order.Ticket, Detail: m.describe()})
	var tidying sync.WaitGroup
	tidying.Go(func() { tidyState(m.order.State, m.account) })

	scanner := &scanner{daemons: m.daemons, record: &m.record, calls: m.calls, child: m.child, guard: m.guard, rescan: m.rescan}
	teardown := &teardown{
		order: m.order, files: m.files, agent: m.agent, env: m.env, child: m.child, table: m.table,
		record: &m.record, calls: m.calls, grace: m.grace, account: m.account, box: m.box,
	}
	m.supervise(scanner, teardown, stop)

	wasBetweenRuns := m.life.current() == betweenRuns
	m.life.moveTo(tearingDown)
	m.close()
	m.headStart.Wait()
	m.tracker.Pause()
	if !wasBetweenRuns {
		m.concludeServers()
	}
	spared := teardown.run()
	m.runs.output.finish(m.account)
	m.daemons.containers.stop(m.engine(), m.order.Dir, m.account)
	m.account.flush()
	m.life.moveTo(over)
	m.calls.warnIfNone(m.account, m.grace.begun())
	needsMonitor := m.child.shield != nil || m.box != nil
	lingers := spared.usedElsewhere || (needsMonitor && len(teardown.remaining()) > 0)
	m.box.conclude(m.account, m.order, lingers)
	if !spared.endHookWork {
		m.folders.removeTemp()
	}
	tidying.Wait()
	m.account.update(func(o *session.Outcome) { o.Contaminated = m.guard.Contaminated() })
	m.finishTracking(m.account.snapshot())
	m.record.remove()

	outcome := m.account.snapshot()
	outcome.Evidence = m.guard.Evidence()
	outcome.Lingers = lingers
	outcome.Notes = slices.Concat(outcome.Notes, m.runs.closingLines, m.tracker.DoubtsAboutPass())
	m.parent.link.Send(outcome)
	m.parent.awaitTerminal()
	if outcome.Lingers {
		m.life.moveTo(lingering)
		teardown.linger(spared)
	}
	if spared.endHookWork {
		m.folders.removeTemp()
	}
}

// concludeServers comes once after each run of the agent.
func (m *monitor) concludeServers() {
	m.exits.sessionEnds()
	if len(m.order.Servers) > 0 {
		m.daemons.scan()
		m.daemons.servers.conclude(m.account)
	}
}

func (m *monitor) finishTracking(o session.Outcome) {
	m.wrapUp()
	m.tracker.Finish(o.Code(), m.runs.describeEnding(o))
}

// wrapUp takes the last snapshot. A Ctrl-C meanwhile comes by the pty, where the agent no longer is to take it.
func (m *monitor) wrapUp() {
	done := make(chan struct{})
	defer close(done)
	if m.order.Snapshots && m.child != nil && m.child.hasUser {
		_ = m.child.bringForward(os.Getpid())
	}
	go func() {
		select {
		case sig := <-m.signals:
			m.parent.interrupts.Signal(sig.(syscall.Signal))
		case <-done:
		}
	}()
	m.tracker.WrapUp()
}

// showWait passes progress on to the user, unless the agent has the screen.
func (m *monitor) showWait(line string) {
	hasScreen := m.life.current() == running && m.agent != nil && !m.order.Headless
	if !hasScreen {
		m.parent.link.Send(session.Waiting{Line: line})
	}
}

// supervise returns when the agent has ended and will not be resumed, or could not be ended.
func (m *monitor) supervise(scanner *scanner, teardown *teardown, stop chan struct{}) {
	defer close(stop)
	go scanner.run(stop)
	if m.order.Spec.MaxMemory > 0 {
		limit := &memoryLimit{bytes: uint64(m.order.Spec.MaxMemory), table: m.table, guard: m.guard, account: m.account}
		go limit.enforce(stop)
	}
	folder := &folderKeeper{dir: m.order.Dir, session: m.tracked(), tracker: m.tracker}
	if m.agent != nil && m.agent.Traits().HookNeedsFolder && m.order.Armed {
		go folder.keep(m.toolBegins, stop)
		defer folder.removeStandIn()
	}
	if m.endsWithAgent() {
		m.headStart.Go(func() { m.wrapUpDuringExit(teardown, folder, stop) })
	}
	s := &supervisor{
		timedOut: after(m.order.Spec.Timeout), life: m.life, grace: m.grace, account: m.account, send: m.parent.link.Send,
		statuses: m.child.statuses, requests: m.parent.requests, signals: m.signals, aborts: m.aborts,
		stalled: m.tracker.Stalled, stallTimeout: m.order.Spec.StallTimeout, looped: m.tracker.Looped,
		signalAgent: m.child.signal, agentAlive: func() bool { return m.child.id().Alive() },
		admitAgent: func(stop syscall.Signal) bool {
			return folder.hasStopped(stop) || scanner.admit(m.child.id().PID, stop)
		},
		finishesTurn: func() bool { return m.order.OutlivesTerminal && m.tracker.IsWorking() },
		endAll: func() {
			m.removePrivateFolder() // whoever ends us may not wait for the rest
			teardown.endAll()
		},
	}
	defer close(m.child.forks)
	for {
		end, ok := s.run()
		if !ok {
			return
		}
		m.logExit(end)
		if !m.runs.next(end, s, teardown) {
			m.parent.link.Send(session.Exited{})
			return
		}
	}
}

// logExit journals the agent's end.
func (m *monitor) logExit(end agentEnd) {
	e := journal.Event{Kind: journal.KindExit, Agent: programName(m.order), PID: m.child.id().PID}
	describeExit(&e, end.status)
	if end.forwarded != 0 || m.life.current() == ending {
		e.Recent = []journal.Recent{} // nobody wonders who ended it
	} else if e.Signal != "" {
		m.table.Scan()
		m.exits.agentGoesOn() // an agent that is killed does not stop its daemons
	}
	switch {
	case end.forwarded != 0:
		e.Detail = "after agentrun was sent " + unix.SignalName(end.forwarded)
	case m.life.current() == ending:
		e.Detail = "ended by agentrun"
	case e.Signal != "":
		m.table.Scan()
		m.guard.AgentLost() // the kill may have taken the agent along with the daemon
	}
	m.account.Log(e)
}

// daemonChanged journals a daemon's start or end, and has the guard look into an early end.
func (m *monitor) daemonChanged(c procwatch.Change) {
	e := journal.Event{Kind: journal.KindDaemonStart, PID: c.Daemon.PID, Server: c.Daemon.Server, Detail: c.Daemon.Name}
	if c.Ended {
		e.Kind = journal.KindDaemonExit
	}
	if c.Status != nil {
		describeExit(&e, *c.Status)
	}
	if c.Ended {
		m.daemons.containers.daemonEnded(e)
	}
	switch {
	case c.Ended && m.life.Ending():
		m.exits.sessionEnds()
	case c.Ended:
		answered := m.daemons.servers.ended(e)
		if e.Signal != "" || c.Status == nil {
			m.guard.DaemonLost(guard.Loss{Daemon: c.Daemon, Signal: e.Signal, Unshielded: !m.isShielded(), Unanswered: !answered})
		}
		go m.guard.DaemonEnded()
		wake(m.rescan)
	}
	if c.Ended {
		m.exits.hold(e)
	} else {
		m.account.Log(e)
	}
}

// close takes the socket and the private folder away.
func (m *monitor) close() {
	if m.listener != nil {
		_ = m.listener.Close()
	}
	m.removePrivateFolder()
}

func (m *monitor) removePrivateFolder() {
	m.binary.close()
	m.folders.removePrivate()
}

func (m *monitor) isShielded() bool { return m.child.shield != nil && m.order.Shield != mode.ShieldOff }
