package procwatch

import (
	"cmp"
	"os"

	"github.com/agentrun/agentrun/internal/proc"
)

// outsideView gives roles to processes that are not the session's.
type outsideView struct {
	w         *Watcher
	hosts     map[proc.ID]bool
	stats     map[int]proc.Stat
	seen      map[int]*member
	listeners map[proc.ID]string
}

// outside returns a view over all. It reads any other process when that is asked for.
func (w *Watcher) outside(all []proc.Stat) *outsideView {
	v := &outsideView{
		w: w, hosts: map[proc.ID]bool{}, listeners: w.httpListeners(),
		stats: make(map[int]proc.Stat, len(all)), seen: make(map[int]*member, len(all)),
	}
	for _, st := range all {
		v.stats[st.PID] = st
	}
	for _, st := range proc.Ancestors(cmp.Or(w.session.Root, os.Getpid())) {
		v.hosts[st.ID] = true
	}
	return v
}

// member returns a process with its role; nil if it has gone.
func (v *outsideView) member(pid int) *member {
	if m := v.seen[pid]; m != nil {
		return m
	}
	d, ok := v.details(pid)
	if !ok {
		return nil
	}
	m := &member{details: d, role: Other}
	v.seen[pid] = m
	if !m.kernel {
		m.argv = commandLine(pid)
		v.assignRole(m, cmp.Or(v.member(m.PPID), &member{}))
	}
	return m
}

func (v *outsideView) details(pid int) (d details, ok bool) {
	st, ok := v.stats[pid]
	if !ok && pid > 0 {
		st, ok = proc.Read(pid)
	}
	if !ok {
		return d, false
	}
	if known := v.w.outsiders[st.ID]; known.isCurrent(st) {
		return known, true
	}
	return readDetails(st)
}

func (v *outsideView) assignRole(m, parent *member) {
	w := v.w
	m.session = cmp.Or(proc.MonitoredSession(m.Name, m.argv), parent.session)
	server, listens := v.listeners[m.ID]
	switch {
	case m.isSupervisor() || m.PID == w.session.Root:
		m.role = Supervisor
	case m.agent() != nil:
		m.role = Agent
	case v.hosts[m.ID]:
		m.role = Host
	case listens || w.protects(m):
		m.becomeDaemon()
		m.server = server
	case w.isOfAnotherDaemon(m, parent):
		m.role = MCP
		m.server = parent.server
	case m.session != "" && m.session != w.session.ID:
		m.role = Neighbour
	}
}

// isOfAnotherDaemon reports whether an outside process is another agent's daemon, or a part of one.
func (w *Watcher) isOfAnotherDaemon(m, parent *member) bool {
	if parent.role == Agent {
		return looksLikeDaemon(m, parent)
	}
	// A match of Protect does not pass its role on.
	return parent.role == MCP && !w.protects(parent)
}
