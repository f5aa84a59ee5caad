package guard

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/agentrun/agentrun/internal/seccomp"
	"github.com/agentrun/agentrun/internal/state/journal"
	"github.com/agentrun/agentrun/launcher/mode"
	"github.com/agentrun/agentrun/procwatch"
	"github.com/agentrun/agentrun/procwatch/killclass"
)

// ShieldPolicy returns the rules by which the shield judges the signals that the session sends.
func (g *Guard) ShieldPolicy() seccomp.Policy {
	return seccomp.Policy{
		Protected: g.Protects,
		Agent:     func(pid int) bool { return g.find(pid).Role == procwatch.Agent },
		Refuse:    g.refuseSignal,
		Passed:    g.signalPassed,
	}
}

// Protects reports whether the session must not signal a process.
func (g *Guard) Protects(pid int) bool { return !g.session.Over() && g.find(pid).Role.Protected() }

func (g *Guard) find(pid int) procwatch.Process {
	p, _ := g.processes.Find(pid)
	return p
}

// signalPassed notes whom the agent signals: a daemon that it ends itself is no loss.
func (g *Guard) signalPassed(a seccomp.Attempt) {
	if a.Sender == g.processes.AgentPID() {
		g.losses.agentSignalled(a.Targets)
	}
	if slices.Contains([]unix.Signal{unix.SIGHUP, unix.SIGINT, unix.SIGQUIT, unix.SIGABRT, unix.SIGKILL, unix.SIGTERM}, a.Signal) {
		g.signalledStrangers(a.Targets)
	}
}

// refusesSignals reports whether a forbidden signal is stopped. With the guard off there is a shield only in a sandbox, which promises one.
func (g *Guard) refusesSignals() bool {
	return g.refusesKills() || (g.Mode == mode.GuardOff && g.Ticket == "")
}

// classOf returns the class of a signal to these protected processes.
func classOf(targets []procwatch.Process) string {
	class := killclass.NeighbourKill
	for _, p := range targets {
		if p.Role == procwatch.MCP {
			class = killclass.ManualDaemonKill
		} else if p.Role != procwatch.Neighbour {
			return killclass.AgentKill
		}
	}
	return class
}

// refuseSignal applies the guard's mode to a signal for a protected process, and
// reports whether to refuse it.
func (g *Guard) refuseSignal(a seccomp.Attempt) bool {
	g.mu.Lock()
	command := g.lastCommand
	marked := g.lastMarked
	g.mu.Unlock()
	e := journal.Event{
		Kind: journal.KindShield, Verdict: string(killclass.Allow), PID: a.Sender, Targets: a.Targets,
		Signal: unix.SignalName(a.Signal), Command: command, Ticket: g.Ticket,
	}
	if len(a.Targets) == 0 {
		e.Detail = "agentrun was out of file descriptors, and could not tell whom a signal would hit"
		g.session.Warn("%s", e.Detail)
		return g.settleSignal(a, e, ", so the signal was refused. Close some connections or files, and try again.")
	}
	var targets []procwatch.Process
	var names []string
	for _, pid := range a.Targets {
		p := g.find(pid)
		p.PID = pid
		targets = append(targets, p)
		if p.Role == procwatch.Neighbour {
			names = append(names, describe(p)+" of session "+p.Session)
		} else {
			names = append(names, describe(p))
		}
	}
	isForbidden := func(p procwatch.Process) bool { return !g.mayEndContainer(a.Sender, p) }
	if !slices.ContainsFunc(targets, isForbidden) {
		return false
	}
	sender := g.find(a.Sender).Name
	e.Class = classOf(targets)
	e.Detail = fmt.Sprintf("%s (pid %d) sent %s to %s", sender, a.Sender, e.Signal, strings.Join(names, ", "))
	allowed := g.permits.spend(targets)
	if allowed {
		e.Detail += ", as the user had allowed"
		g.session.Log(e)
		return false
	}
	refuse := g.settleSignal(a, e, fmt.Sprintf(", which is protected, so the signal was refused. Do not try another way; `agentrun stop PID` ends a job of your own. "+
		"If that process really must end, ask the user to run `agentrun allow --kill %d %s` in a terminal of their own.", a.Targets[0], g.SessionID))
	if g.marksKills() && !marked {
		g.markers.add(e.Class, cmp.Or(command, sender), e.Detail)
	}
	return refuse
}

// mayEndContainer reports whether target is in a daemon's container that sender may end. The daemon
// may, as it may end a child. So may the command for which the user has allowed the daemon's kill.
// And anyone may once the daemon has gone, since the container then serves nobody.
func (g *Guard) mayEndContainer(sender int, target procwatch.Process) bool {
	if target.ContainerOf == 0 {
		return false
	}
	from := g.find(sender)
	client, isConnected := g.processes.Find(target.ContainerOf)
	isSameDaemon := from.Role == procwatch.MCP && from.Server == target.Server
	return !isConnected || isSameDaemon || g.permits.excuses(client)
}

// settleSignal journals a signal, and reports whether it is refused. If so, the model is told its detail and this advice.
func (g *Guard) settleSignal(a seccomp.Attempt, e journal.Event, advice string) (refuse bool) {
	if g.refusesSignals() {
		e.Verdict = string(killclass.Deny)
		g.mu.Lock()
		g.refusedSignal = e.Detail + advice
		g.mu.Unlock()
	}
	g.session.Log(e)
	return g.refusesSignals()
}
