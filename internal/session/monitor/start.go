package monitor

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/agentrun/agentrun/internal/guard"
	"github.com/agentrun/agentrun/internal/proc"
	"github.com/agentrun/agentrun/internal/session"
	"github.com/agentrun/agentrun/internal/session/activity"
	"github.com/agentrun/agentrun/launcher/hook"
	"github.com/agentrun/agentrun/launcher/mode"
	"github.com/agentrun/agentrun/procwatch"
	"github.com/agentrun/agentrun/procwatch/killclass/container"
)

// errInterrupted says that the session was told to end before its program had started.
var errInterrupted = errors.New("interrupted")

// start makes all that must exist before the agent does, and then starts the agent.
func (m *monitor) start() (err error) {
	order := m.order
	if err := m.daemons.servers.checkRequired(order.Spec.RequireMCP, m.account); err != nil {
		return err
	}
	if err := m.record.create(order); err != nil {
		m.account.noteUnwritable(err)
	}
	if err := m.folders.create(order); err != nil {
		return err
	}
	if order.Helper != "" {
		if m.binary, err = newBinaryLink(order.Folder, order.Helper); err != nil {
			return err
		}
	}
	guarded := guardedSession{m.account, m.life, m.aborts}
	m.box, err = openSandbox(order, m.account, guarded.Abort)
	if err != nil {
		return err
	}
	if err := writeFiles(order.Files, m.agent, m.confinedEnv()); err != nil {
		return err
	}
	config := guard.Config{
		Terms: order.Terms, Agent: m.agent, SessionID: order.ID, Workspace: order.Workspace, Dir: order.Dir,
		Env: m.env, State: order.State, Hooks: m.hooks(),
		Engine: m.engine(),
	}
	if m.box.hasNamespaces() {
		config.Inside = m.box.inside
		config.Root = m.box.Root
		m.binary.useMount()
	}
	m.guard = guard.New(config, guarded, m.table, guard.SystemClock{})
	m.listener, err = listen(session.SocketIn(order.Folder))
	if err != nil {
		return fmt.Errorf("cannot open the session's socket: %w", err)
	}
	// The sandbox's start may touch the workspace, and so comes before the first snapshot.
	if m.child, err = m.newChild(); err != nil {
		return err
	}
	m.tracker = activity.Start(order, m.agent, programName(order), m.tracked(), &m.parent.interrupts)
	defer m.tracker.ProgramStarted()
	if order.Snapshots && m.parent.interrupts.First() != 0 {
		return errInterrupted
	}
	if m.runs.output, err = newOutput(order, m.agent, m.files.stdout, guarded.Abort); err != nil {
		return err
	}
	err = m.runs.output.withStdout(m.files.stdout, func(stdout uintptr) error {
		return m.child.spawn(m.box, m.command(order.Argv, uintptr(m.files.stdin), stdout))
	})
	if err != nil {
		return err
	}
	m.binary.keep(m.box != nil)
	m.table.watch(procwatch.Session{
		ID: order.ID, Root: os.Getpid(), Agent: m.child.id().PID, Plain: m.agent == nil,
		IsOwn: func(pid int) bool { return m.binary.isKeeper(pid) || m.box.isOwn(pid) }, Network: m.box.network(),
		Servers: order.Servers, Protect: session.CompilePatterns(order.Spec.Protect), OnChange: m.daemonChanged,
	})
	m.record.add(m.child.id())
	// A writer into the agent's stdin must see it close when the agent closes it.
	proc.DropDescriptors(m.files.stdin, m.files.stdout)

	m.runs.checks = m.approvedChecks()
	server := &server{
		order: order, agent: m.agent, guard: m.guard, table: m.table, calls: m.calls, account: m.account,
		checks: m.runs.checks, box: m.box, rescan: m.rescan, daemons: m.daemons, abort: guarded.Abort,
		toolBegins: m.toolBegins, turnEnds: m.turnEnds, send: m.parent.link.Send,
		tracker: m.tracker, exits: m.exits, signals: m.signals,
	}
	go server.serve(m.listener)
	return nil
}

// confinedEnv is the agent's environment as the sandbox, if there is one, leaves it.
func (m *monitor) confinedEnv() []string {
	if m.box == nil {
		return m.env
	}
	return m.box.Environ(m.env)
}

// engine asks a container engine with the agent's environment. The agent may be able to write a folder on
// its PATH, so the client runs in the sandbox.
func (m *monitor) engine() container.Engine {
	if m.box == nil {
		return container.Engine{Env: m.env}
	}
	return container.Engine{Env: m.env, Wrap: m.box.Run}
}

// hooks returns the parent's interceptors, and then the user's and the project's hooks.
func (m *monitor) hooks() hook.Chain {
	var chain hook.Chain
	for i, interceptor := range m.order.Spec.Interceptors {
		interceptor.Func = func(ctx context.Context, call hook.Call) (hook.Answer, error) { return m.parent.ask(ctx, i, call) }
		chain = append(chain, interceptor)
	}
	for _, h := range m.order.Spec.Hooks {
		if h.Env == nil {
			h.Env = []string{} // a gob turns an empty list into nil, which here would mean our own environment
		}
		// The agent can edit a project's hook, so that runs in the sandbox. So does a hook
		// of the user's with the same command line, which is the same program.
		isProjects := slices.ContainsFunc(m.order.Spec.Hooks, func(other hook.Command) bool { return other.Project && slices.Equal(other.Argv, h.Argv) })
		if isProjects && m.box != nil {
			h.Wrap = m.box.Run
		}
		chain = append(chain, h)
	}
	return chain
}

// describe gives the session's terms, for the journal.
func (m *monitor) describe() string {
	shield := mode.ShieldOff
	if m.isShielded() {
		shield = mode.ShieldOn
	}
	terms := []string{"guard=" + string(m.order.Mode), "shield=" + string(shield)}
	if m.box != nil {
		terms = append(terms, m.box.Terms())
	}
	if m.order.Role != "" {
		terms = append(terms, "role="+string(m.order.Role))
	}
	return strings.Join(terms, " ")
}

// guardedSession implements [guard.Session].
type guardedSession struct {
	*account
	*lifecycle
	aborts chan<- string
}

func (s guardedSession) Abort(why string) {
	select {
	case s.aborts <- why:
	default: // an earlier reason is waiting
	}
}
