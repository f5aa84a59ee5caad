package guard

import (
	"cmp"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/agentrun/agentrun/internal/redact"
	"github.com/agentrun/agentrun/internal/state/journal"
	"github.com/agentrun/agentrun/launcher/mode"
	"github.com/agentrun/agentrun/procwatch"
	"github.com/agentrun/agentrun/procwatch/killclass"
)

const (
	// maxWatchedCalls bounds the calls that have reported no end, and maxLosses the deaths that are kept for one.
	maxWatchedCalls = 64
	maxLosses       = 16
	// maxAgentsTargets bounds what is remembered of the signals that the agent has sent.
	maxAgentsTargets = 1024
	// maxQuoted is how much of a command the user is shown.
	maxQuoted = 200
)

// Loss is the death of one of the session's daemons by a signal.
type Loss struct {
	Daemon procwatch.Process
	// Signal names the signal; "" where the kernel does not say how the daemon ended.
	Signal string
	// Unshielded says that no shield would have seen the agent send the signal, and
	// Unanswered that the daemon had never come up.
	Unshielded, Unanswered bool
}

// mayBeAgents reports whether there is reason to think that the agent itself ended a daemon. It gives
// up on a server that does not answer, and ends a thread's copy of a server along with the thread.
func (g *Guard) mayBeAgents(loss Loss) bool {
	return loss.Unshielded && (loss.Unanswered || hasOtherCopy(loss.Daemon, g.processes.Daemons()))
}

func hasOtherCopy(daemon procwatch.Process, live []procwatch.Process) bool {
	return slices.ContainsFunc(live, func(p procwatch.Process) bool {
		sameServer := p.Server != "" && p.Server == daemon.Server
		return sameServer && p.PPID == daemon.PPID && p.PID != daemon.PID
	})
}

// watchedCall is a shell command that was let through.
type watchedCall struct {
	id, command string
	ended       time.Time // zero while it runs
	losses      []Loss
}

// lossLog notes which daemons die during which calls. It holds a death back until the
// agent calls its hook again: one that the agent's own exit explains is followed by no such call.
type lossLog struct {
	clock Clock

	mu    sync.Mutex
	calls []*watchedCall
	// agentsTargets are the pids that the shield has seen the agent signal.
	agentsTargets []int
}

func (l *lossLog) callBegins(id, command string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.calls = append(l.calls[max(0, len(l.calls)+1-maxWatchedCalls):], &watchedCall{id: id, command: command})
}

func (l *lossLog) callEnded(id string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, c := range l.calls {
		if c.id == id && c.ended.IsZero() {
			c.ended = l.clock.Now()
		}
	}
}

func (l *lossLog) agentSignalled(pids []int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.agentsTargets = append(l.agentsTargets, pids...)
	l.agentsTargets = l.agentsTargets[max(0, len(l.agentsTargets)-maxAgentsTargets):]
}

// note puts a death down to each call that runs, or else to one that has only just ended: a signal takes a moment to work.
func (l *lossLog) note(loss Loss) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if slices.Contains(l.agentsTargets, loss.Daemon.PID) {
		return
	}
	during := slices.DeleteFunc(slices.Clone(l.calls), func(c *watchedCall) bool { return !c.ended.IsZero() })
	if len(during) == 0 {
		during = slices.DeleteFunc(slices.Clone(l.calls), l.isLongOver)
	}
	for _, c := range during {
		if len(c.losses) < maxLosses {
			c.losses = append(c.losses, loss)
		}
	}
}

func (l *lossLog) isLongOver(c *watchedCall) bool {
	return !c.ended.IsZero() && l.clock.Now().Sub(c.ended) > signalTakes
}

// callLoss is a death, with the command during which it came.
type callLoss struct {
	Loss
	command string
}

func (l *lossLog) takeAll() []callLoss   { return l.take(true) }
func (l *lossLog) takeEnded() []callLoss { return l.take(false) }

// take returns the deaths during the calls that have ended or, with all, during any. Each comes once, with the latest of its calls.
func (l *lossLog) take(all bool) (taken []callLoss) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, c := range slices.Backward(l.calls) {
		if c.ended.IsZero() && !all {
			continue
		}
		for _, loss := range slices.Clone(c.losses) {
			taken = append(taken, callLoss{loss, c.command})
			for _, other := range l.calls {
				other.losses = slices.DeleteFunc(other.losses, func(noted Loss) bool { return isSame(noted.Daemon, loss.Daemon) })
			}
		}
	}
	l.calls = slices.DeleteFunc(l.calls, l.isLongOver)
	return taken
}

func (l *lossLog) clear() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.calls = nil
}

// DaemonLost is told at once of a daemon's death by a signal. It does not call the process table.
func (g *Guard) DaemonLost(loss Loss) {
	if !g.permits.excuses(loss.Daemon) {
		g.losses.note(loss)
	}
	if loss.Unshielded && !loss.Unanswered {
		g.suspects.noteKilled(loss.Daemon)
	}
}

// AgentLost draws the consequences of the agent's own death by a signal, which ends every call.
func (g *Guard) AgentLost() {
	g.BlameDeaths()
	g.reportLosses(g.losses.takeAll())
}

// reportLosses tells the user, the journal and the model.
func (g *Guard) reportLosses(losses []callLoss) {
	for _, loss := range losses {
		how := "died"
		if loss.Signal != "" {
			how = "died by " + loss.Signal
		}
		what := redact.Printable(fmt.Sprintf("the MCP server %q (pid %d) %s", cmp.Or(loss.Daemon.Server, loss.Daemon.Name), loss.Daemon.PID, how))
		command := redact.Printable(redact.Clip(redact.String(loss.command), maxQuoted))
		g.session.Log(journal.Event{
			Kind: journal.KindDaemonLost, PID: loss.Daemon.PID, Server: loss.Daemon.Server, Signal: loss.Signal, Command: loss.command, Ticket: g.Ticket,
		})
		g.session.Warn("%s during the command `%s`", what, command)
		remark := VetoWarn + what + " during the command `" + command + "`, and its tools are gone. " +
			"Do not run that again if it was the cause. Tell the user, who can reconnect the server (/mcp)."
		strict := g.Mode == mode.GuardStrict && g.Ticket == ""
		if strict && loss.Signal != "" && !g.mayBeAgents(loss.Loss) {
			g.markers.add(killclass.ManualDaemonKill, loss.command, what+" during this command")
			remark += " The workspace is now marked as contaminated; say so in your final report."
		}
		g.Remark(remark)
	}
}
