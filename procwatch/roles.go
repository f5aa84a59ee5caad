package procwatch

import (
	"cmp"
	"strings"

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
	var tops []*member
	for _, m := range w.members {
		parent := byPID[m.PPID]
		switch {
		case agents[m]:
			m.role = Agent
			m.top = nil
			m.server = ""
		case parent == nil && m.role == MCP && m.top != nil, m.top == m && m.server != "":
		case parent == nil && m.role != "":
			m.role = Job
			m.top = nil
		case parent != nil && parent.role == Agent && w.isAgentsHelper(m, parent):
			m.role = Agent
			m.top = nil
		case parent == nil || parent.role == Agent:
			m.role = Job
			m.top = nil
			if w.isDaemon(m, byPID[w.session.Agent], parent) {
				m.role, m.top = MCP, m
				tops = append(tops, m)
				m.unmarked = parent != nil && registry.Running(parent.Name, parent.argv) != nil && !startedAsDaemon(m, parent)
			}
		// The checks that our own MCP server runs are the session's jobs.
		case parent.role == MCP && parent.top != nil && !isSupervisor(parent) && !w.protects(parent.top):
			m.role = MCP
			m.top = parent.top
		default:
			m.role = Job
			m.top = nil
			m.server = ""
		}
		if m.role == Job && w.protects(m) {
			m.role, m.top = MCP, m
		}
	}
	w.name(tops)
	for _, m := range w.members {
		if m.top != nil {
			m.server = m.top.server
		}
	}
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
		if m == spawned || m.PGID != spawned.PGID || registry.Running(m.Name, m.argv) == nil {
			continue
		}
		var path []*member
		at := m
		for ; at != nil && at != spawned && !w.configured(at); at = byPID[at.PPID] {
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
	return !w.session.Plain && m.SID == parent.SID && registry.IsHelper(m.Name)
}

// isDaemon judges a child of the agent, or, with no parent, an orphan that was
// never seen with one.
func (w *Watcher) isDaemon(m, spawned, parent *member) bool {
	// The agent, which may have ended, is in the kernel session that Root leads.
	session := w.session.Root
	if spawned != nil {
		session = spawned.SID
	}
	if w.session.Plain || m.SID != session {
		return false
	}
	return w.configured(m) || (parent != nil && looksLikeDaemon(m, parent))
}

// looksLikeDaemon recognises the servers that no file of ours names: those of
// other agents, and those that the SDK or a plugin brings.
func looksLikeDaemon(m, parent *member) bool {
	if m.SID != parent.SID {
		return false
	}
	if in := stdinOf(m.PID); in != "" && !strings.HasPrefix(in, "pipe:") && !strings.HasPrefix(in, "socket:") {
		return false
	}
	// A shell here is a daemon's wrapper or a hook.
	return !proc.IsShellCommand(m.argv) || startedAsDaemon(m, parent)
}

// startedAsDaemon looks for the agent's mark: claude gives its daemons a
// variable, and codex gives each a process group.
func startedAsDaemon(m, parent *member) bool {
	if a := registry.Running(parent.Name, parent.argv); a != nil && a.Traits().DaemonVariable != "" {
		return environ.Has(proc.Environ(m.PID), a.Traits().DaemonVariable)
	}
	return m.PGID == m.PID
}

func isSupervisor(m *member) bool { return m.Name == "agentrun" || m.Name == "agentrun-fleet" }

func (w *Watcher) protects(m *member) bool { return proc.Matches(w.session.Protect, m.argv) }

// outsideView gives roles to processes that are not the session's.
type outsideView struct {
	w         *Watcher
	hosts     map[proc.ID]bool
	stats     map[int]proc.Stat
	seen      map[int]*member
	listeners map[proc.ID]string
}

// outside returns a view over all, or, if that is nil, over /proc as it is asked.
func (w *Watcher) outside(all []proc.Stat) *outsideView {
	v := &outsideView{w: w, hosts: w.hosts(), stats: make(map[int]proc.Stat, len(all)), seen: map[int]*member{}, listeners: w.httpListeners()}
	for _, st := range all {
		v.stats[st.PID] = st
	}
	return v
}

func (v *outsideView) member(st proc.Stat) *member {
	if m := v.seen[st.PID]; m != nil {
		return m
	}
	m := &member{Stat: st, role: Other}
	v.seen[st.PID] = m
	if st.Kernel {
		return m
	}
	m.argv = proc.Argv(st.PID)
	parent := &member{}
	if above, ok := v.stats[st.PPID]; ok {
		parent = v.member(above)
	} else if above, ok := proc.Read(st.PPID); ok {
		parent = v.member(above)
	}
	m.session = cmp.Or(proc.MonitoredSession(m.Name, m.argv), parent.session)
	server, listens := v.listeners[st.ID]
	switch {
	case isSupervisor(m) || st.PID == v.w.session.Root:
		m.role = Supervisor
	case registry.Running(m.Name, m.argv) != nil:
		m.role = Agent
	case v.hosts[st.ID]:
		m.role = Host
	case listens || v.w.protects(m):
		m.role, m.top, m.server = MCP, m, server
	case parent.role == MCP && !v.w.protects(parent), parent.role == Agent && looksLikeDaemon(m, parent):
		m.role = MCP
		m.server = parent.server
	case m.session != "" && m.session != v.w.session.ID:
		m.role = Neighbour
	}
	return m
}
