package guard

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/agentrun/agentrun/internal/agent"
	"github.com/agentrun/agentrun/internal/agent/configfile"
	"github.com/agentrun/agentrun/internal/diag"
	"github.com/agentrun/agentrun/internal/disk"
)

// maxRemarks bounds what waits to be told to the model.
const maxRemarks = 20

// Answer answers one call of the agent's hook. payload is the call as the agent wrote
// it. byFallback says that it came by the agent's second way of loading the hook, which
// is used only when the settings that pin the hook on were lost.
func (g *Guard) Answer(call agent.Call, payload []byte, byFallback bool) (agent.Reply, error) {
	if byFallback {
		wasUnpinned := g.unpinned.Swap(true)
		if !wasUnpinned {
			g.session.Note("%s ignored all of your %s, most likely for a key of the wrong type; the guard stayed on",
				g.Agent.Name(), g.Agent.Traits().SettingsFlag)
		}
	}
	if g.unpinned.Load() {
		g.watchSwitches.Do(func() { go g.pollSwitches() })
	}
	switchedOff := g.CheckSwitches()
	switch call.Event {
	case agent.SessionStart:
		return agent.Reply{Context: g.greet()}, nil
	case agent.PreToolUse:
		if switchedOff != "" {
			return agent.Reply{Block: Veto + switchedOff}, nil
		}
		return g.judge(call, payload), nil
	case agent.PostToolUse, agent.PostToolUseFailure:
		g.callEnded(call.ToolCallID)
		return agent.Reply{Context: g.takeRemarks()}, nil
	case agent.UserPromptSubmit, agent.PermissionRequest:
		return agent.Reply{}, nil
	case agent.Stop:
		return agent.Reply{Block: g.turnEnded(call.LastMessage)}, nil
	}
	return agent.Reply{}, fmt.Errorf("the hook was called for %q, which agentrun did not ask for", call.Event)
}

// greet returns what the model is told at the start: the variables that it will not find.
func (g *Guard) greet() string {
	const most = 40
	g.mu.Lock()
	g.evidence.Greeted = true
	g.mu.Unlock()
	if len(g.Withheld) == 0 {
		return ""
	}
	names := strings.Join(g.Withheld[:min(len(g.Withheld), most)], ", ")
	if len(g.Withheld) > most {
		names += fmt.Sprint(" and ", len(g.Withheld)-most, " more")
	}
	return "This session runs under agentrun, which withheld these environment variables: " + names + ". Some are set to a value that cannot work. If a command needs one, " +
		"do not look for its value elsewhere: tell the user, who can pass it by starting again with `" + diag.Retry(g.Agent.Name(), "--env-allow NAME") + "`."
}

// Remark has the model told something when its current tool call ends.
func (g *Guard) Remark(text string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if len(g.remarks) < maxRemarks {
		g.remarks = append(g.remarks, text)
	}
}

// callEnded draws the consequences of a call that has just ended, and makes remarks of them.
func (g *Guard) callEnded(callID string) {
	if g.suspects.has(callID) {
		g.clock.Sleep(signalTakes)
	}
	for _, detail := range g.BlameDeaths() {
		g.Remark(VetoWarn + detail + ". The workspace is now marked as contaminated; say so in your final report.")
	}
	g.tellOfStrangers()
	g.suspects.callEnded(callID)
	g.permits.callEnded(callID)
	g.losses.callEnded(callID)
	g.reportLosses(g.losses.take(false))
}

// takeRemarks returns what the model has not been told yet.
func (g *Guard) takeRemarks() string {
	g.mu.Lock()
	defer g.mu.Unlock()
	remarks := g.remarks
	if g.refusedSignal != "" {
		remarks = slices.Insert(remarks, 0, Veto+g.refusedSignal)
	}
	g.refusedSignal = ""
	g.remarks = nil
	return strings.Join(remarks, "\n")
}

// turnEnded returns why the model must write its final report again; "" if it stands.
func (g *Guard) turnEnded(report string) string {
	g.BlameDeaths()
	g.tellOfStrangers()
	g.suspects.clear()
	g.reportLosses(g.losses.take(false))
	g.losses.clear()
	return g.markers.objectTo(report)
}

// AgentExited forgets the calls of an agent that may be started again. Its daemons end with
// it, and no call that reported no end is to blame for that.
func (g *Guard) AgentExited() {
	g.suspects.clear()
	g.losses.clear()
}

// pollSwitchesEvery is short enough to see a change before the agent reloads its settings.
const pollSwitchesEvery = 200 * time.Millisecond

// CheckSwitches ends a session whose hook is not pinned on, once a settings file would
// switch the hook off. It returns the reason; "" if all is well.
func (g *Guard) CheckSwitches() string {
	if !g.unpinned.Load() {
		return ""
	}
	for _, path := range g.Switches {
		if text, err := disk.ReadLimited(path, configfile.MaxSize); err == nil && g.Agent.Disarms(text) {
			why := path + " now switches the guard's hook off, so the session was ended; remove that setting, or run without the guard: " +
				diag.Retry(g.Agent.Name(), "--guard=off")
			g.session.Abort(why)
			return why
		}
	}
	return ""
}

// pollSwitches is for the writes that no hook call shows: by an editor, or by a tool that is not hooked.
func (g *Guard) pollSwitches() {
	for !g.session.Ending() {
		why := g.CheckSwitches()
		if why != "" {
			return
		}
		g.clock.Sleep(pollSwitchesEvery)
	}
}
