package guard

import (
	"cmp"
	"fmt"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/agentrun/agentrun/internal/config/mode"
	"github.com/agentrun/agentrun/internal/guard/shield"
	"github.com/agentrun/agentrun/internal/state/journal"
	"github.com/agentrun/agentrun/procwatch"
	"github.com/agentrun/agentrun/procwatch/killclass"
)

// ShieldPolicy returns the rules by which the shield judges the signals that the session sends.
func (g *Guard) ShieldPolicy() shield.Policy {
	return shield.Policy{
		Protected: g.Protects,
		Agent:     func(pid int) bool { return g.find(pid).Role == procwatch.Agent },
		Refuse:    g.refuseSignal,
	}
}

// Protects reports whether the session must not signal a process.
func (g *Guard) Protects(pid int) bool { return !g.session.Over() && g.find(pid).Role.Protected() }

func (g *Guard) find(pid int) procwatch.Process {
	p, _ := g.processes.Find(pid)
	return p
}

// refuseSignal applies the guard's mode to a signal for a protected process, and
// reports whether to refuse it.
func (g *Guard) refuseSignal(a shield.Attempt) bool {
	class := killclass.ManualDaemonKill
	var targets []string
	for _, pid := range a.Targets {
		p := g.find(pid)
		targets = append(targets, fmt.Sprintf("%s %s (pid %d)", p.Role, cmp.Or(p.Server, p.Name), pid))
		if p.Role != procwatch.MCP {
			class = killclass.AgentKill
		}
	}
	sender, signal := g.find(a.Sender).Name, unix.SignalName(a.Signal)
	detail := fmt.Sprintf("%s (pid %d) sent %s to %s", sender, a.Sender, signal, strings.Join(targets, ", "))
	// With the guard off there is a shield only in a sandbox, which promises one.
	refuse := g.refusesKills() || (g.Mode == mode.GuardOff && g.Ticket == "")

	verdict := killclass.Allow
	g.mu.Lock()
	command, marked := g.lastCommand, g.lastMarked
	if refuse {
		verdict = killclass.Deny
		g.refusedSignal = detail
	}
	g.mu.Unlock()

	g.session.Log(journal.Event{
		Kind: journal.KindShield, Verdict: string(verdict), Class: class, PID: a.Sender, Targets: a.Targets,
		Signal: signal, Command: command, Ticket: g.Ticket, Detail: detail,
	})
	if g.marksKills() && !marked {
		g.markers.add(class, cmp.Or(command, sender), detail)
	}
	return refuse
}
