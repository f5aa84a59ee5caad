package guard

import (
	"os"
	"slices"

	"github.com/agentrun/agentrun/internal/proc"
	"github.com/agentrun/agentrun/internal/redact"
	"github.com/agentrun/agentrun/procwatch"
)

// stranger is a process that the session did not start, and may end. The user is told if it does.
type stranger struct {
	process procwatch.Process
	command string
	isTold  bool
}

// aimAtStrangers notes those among the targets of a command.
func (g *Guard) aimAtStrangers(pids []int, command string) {
	for _, pid := range pids {
		p, found := g.processes.Find(pid)
		if !found || p.Role != procwatch.Other {
			continue
		}
		g.mu.Lock()
		if !g.strangers[pid].isTold {
			g.strangers[pid] = stranger{process: p, command: command}
		}
		g.mu.Unlock()
	}
}

// signalledStrangers is for a signal that the shield has seen go out, however well the command hid it.
func (g *Guard) signalledStrangers(targets []int) {
	// To find a process's role takes a scan, which a job that ends its many children must not cause.
	pids := slices.DeleteFunc(slices.Clone(targets), func(pid int) bool {
		return slices.ContainsFunc(proc.Ancestors(pid), func(st proc.Stat) bool { return st.PID == os.Getpid() })
	})
	g.mu.Lock()
	command := g.lastCommand
	g.mu.Unlock()
	g.aimAtStrangers(pids, command)
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, pid := range pids {
		g.tellOf(pid)
	}
}

// tellOfStrangers tells of those that have died since a command aimed at them.
func (g *Guard) tellOfStrangers() {
	g.mu.Lock()
	defer g.mu.Unlock()
	for pid, s := range g.strangers {
		if !s.isTold && !g.processes.Alive(s.process) {
			g.tellOf(pid)
		}
	}
}

// tellOf needs mu.
func (g *Guard) tellOf(pid int) {
	const longestCommand = 200
	s, isStranger := g.strangers[pid]
	if !isStranger || s.isTold {
		return
	}
	s.isTold = true
	g.strangers[pid] = s
	by := ""
	if s.command != "" {
		by = ", by `" + redact.Clip(redact.String(s.command), longestCommand) + "`"
	}
	g.session.Note("the session killed %s (pid %d), which it had not started%s", s.process.Name, pid, by)
}
