package procwatch

import (
	"slices"
	"strings"

	"github.com/agentrun/agentrun/internal/agent"
	"github.com/agentrun/agentrun/internal/agent/registry"
	"github.com/agentrun/agentrun/internal/environ"
	"github.com/agentrun/agentrun/internal/proc"
)

// assignRoles works out the roles of the session's own processes from the top
// down. It does so anew on each scan, since a process may first be seen between
// its fork and its exec. Only an orphan keeps the role it had.
//
// Both agents start a tool's shell in a session of its own, and keep their MCP
// daemons in theirs. That is what tells the two apart, whatever they run.
func (w *Watcher) assignRoles() {
	byPID := make(map[int]*member, len(w.members))
	for _, m := range w.members {
		byPID[m.PID] = m
	}
	agents := w.agentChain(byPID)
	var toName []*member
	for _, m := range w.members {
		parent := byPID[m.PPID]
		switch {
		case agents[m]:
			m.become(Agent)
		case m.isOrphanedDaemon(parent), m.isNamedDaemon():
			// A daemon keeps its role when its parent dies, and once it has a name.
		case parent == nil && m.role != "":
			// Any other process that outlives its parent was left behind by a tool call.
			m.become(Job)
		case w.isAgentsHelper(m, parent):
			m.become(Agent)
		case w.isDaemon(m, byPID[w.session.Agent], parent):
			m.becomeDaemon()
			m.unmarked = lacksAgentsMark(m, parent)
			toName = append(toName, m)
		case w.passesDaemonOn(parent):
			m.role = MCP
			m.top = parent.top
			m.contained = parent.contained
		default:
			m.become(Job)
		}
		if m.role == Job && w.protects(m) {
			m.becomeDaemon()
		}
	}
	w.name(toName)
	w.adoptContainers(byPID)
	for _, m := range w.members {
		if m.top != nil {
			m.server = m.top.server
		}
	}
}

// become gives a process a role in which it is no part of a daemon.
func (m *member) become(role Role) {
	m.role = role
	m.top = nil
	m.server = ""
	m.contained = false
}

// becomeDaemon makes a process the outermost one of a daemon.
func (m *member) becomeDaemon() {
	m.role = MCP
	m.top = m
}

func (m *member) isOrphanedDaemon(parent *member) bool { return parent == nil && m.top != nil }

func (m *member) isNamedDaemon() bool { return m.top == m && m.server != "" }

// passesDaemonOn reports whether the children of a process are parts of its daemon. Those of
// our own MCP server, which are the checks that it runs, and those of a match of Protect are jobs.
func (w *Watcher) passesDaemonOn(m *member) bool {
	if m == nil || m.top == nil {
		return false
	}
	return !m.isSupervisor() && !w.protects(m.top)
}

// agentChain returns the process that was spawned and, where that is a wrapper,
// those on the way down to the agent proper.
func (w *Watcher) agentChain(byPID map[int]*member) map[*member]bool {
	spawned := byPID[w.session.Agent]
	chain := map[*member]bool{spawned: true}
	if spawned == nil || w.session.Plain {
		return chain
	}
	for _, m := range w.members {
		if m == spawned || m.PGID != spawned.PGID || m.agent() == nil {
			continue
		}
		var path []*member
		at := m
		for ; at != nil && at != spawned; at = byPID[at.PPID] {
			if w.configured(at) && !at.hasArgumentsOf(spawned) {
				break
			}
			path = append(path, at)
		}
		for _, step := range path {
			chain[step] = chain[step] || at == spawned
		}
	}
	return chain
}

// isAgentsHelper recognises a part of the agent, such as codex-code-mode-host.
func (w *Watcher) isAgentsHelper(m, parent *member) bool {
	if w.session.Plain || parent == nil {
		return false
	}
	return parent.role == Agent && m.SID == parent.SID && registry.IsHelper(m.Name)
}

// isDaemon reports whether a process is the outermost one of a daemon. Only a child of
// the agent can be, or an orphan that was never seen with a parent.
func (w *Watcher) isDaemon(m, spawned, parent *member) bool {
	if parent != nil && parent.role != Agent {
		return false
	}
	// The agent, which may have ended, is in the kernel session that Root leads.
	session := w.session.Root
	if spawned != nil {
		session = spawned.SID
	}
	if w.session.Plain || m.SID != session {
		return false
	}
	if m.hasArgumentsOf(parent) {
		return false
	}
	return w.configured(m) || (parent != nil && looksLikeDaemon(m, parent))
}

// hasArgumentsOf reports whether a process ends its command line with all the arguments of an agent's process, which
// may be nil. So do the program behind a wrapper, and a fork until its exec. Those arguments may well name
// a server, in a setting or in the prompt, which does not make the process that server.
func (m *member) hasArgumentsOf(agent *member) bool {
	if agent == nil || len(agent.argv) < 2 {
		return false
	}
	arguments := agent.argv[1:]
	if isInterpreter := len(identifyingWords(agent.argv[:1])) == 0; isInterpreter {
		arguments = arguments[1:] // less the script
	}
	at := len(m.argv) - len(arguments)
	return len(arguments) > 0 && at > 0 && slices.Equal(m.argv[at:], arguments)
}

// looksLikeDaemon recognises the servers that no file of ours names: those of
// other agents, and those that the SDK or a plugin brings.
func looksLikeDaemon(m, parent *member) bool {
	if m.SID != parent.SID {
		return false
	}
	// A server reads a pipe or a socket, and so may a process whose input is hidden.
	kind, _, _ := strings.Cut(stdinOf(m.PID), ":")
	if !slices.Contains([]string{"pipe", "socket", ""}, kind) {
		return false
	}
	// A shell here is a daemon's wrapper or a hook.
	return !proc.IsShellCommand(m.argv) || startedAsDaemon(m, parent)
}

// startedAsDaemon looks for the agent's mark: claude gives its daemons a
// variable, and codex gives each a process group.
func startedAsDaemon(m, parent *member) bool {
	if a := parent.agent(); a != nil && a.Traits().DaemonVariable != "" {
		return environ.Has(environOf(m.PID), a.Traits().DaemonVariable)
	}
	return m.PGID == m.PID
}

// lacksAgentsMark reports whether a known agent has started a process otherwise than it starts its daemons.
func lacksAgentsMark(m, parent *member) bool {
	return parent != nil && parent.agent() != nil && !startedAsDaemon(m, parent)
}

// agent returns the agent that a process runs; nil if it is none.
func (m *member) agent() agent.Agent {
	if proc.StandsFor(m.argv) {
		return nil
	}
	return registry.Running(m.Name, m.argv)
}

func (m *member) isSupervisor() bool {
	return m.Name == "agentrun" || m.Name == "agentrun-fleet" || proc.StandsFor(m.argv)
}

func (w *Watcher) protects(m *member) bool { return proc.Matches(w.session.Protect, m.argv) }
