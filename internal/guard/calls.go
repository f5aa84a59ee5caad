package guard

import (
	"cmp"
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

// No hook follows a call that succeeds. So what the model must hear of one takes the place of its next call, or of its turn's end.
const (
	putOff      = "AGENTRUN-WAIT: this call has not run, so that you read the above first. Make it again if it is still what you want."
	answerAgain = "Now give your final answer again, whole, with what the user must know of this."
)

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
			return agent.Reply{Block: Veto + switchedOff, Denier: "agentrun"}, nil
		}
		g.review(g.losses.takeAll)
		news, isUrgent := g.takeNews()
		if isUrgent {
			return agent.Reply{Block: news + "\n" + putOff}, nil
		}
		reply := g.judge(call, payload)
		reply.Context = strings.TrimSpace(news + "\n" + reply.Context)
		return reply, nil
	case agent.PostToolUse, agent.PostToolUseFailure:
		g.CallEnded(call.ToolCallID, true)
		g.review(g.losses.takeEnded)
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

// Remark has the model told something before its next tool call runs.
func (g *Guard) Remark(text string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if len(g.remarks) < maxRemarks {
		g.remarks = append(g.remarks, text)
	}
}

// CallEnded takes in the end of a tool call. hasRun is false if it was denied, or was cut short as when the agent exits.
func (g *Guard) CallEnded(callID string, hasRun bool) {
	g.losses.callEnded(callID)
	if hasRun {
		g.suspects.callEnded(callID)
		g.permits.callEnded(callID)
	}
}

// review draws the consequences of the calls so far, and makes remarks of them.
func (g *Guard) review(takeLosses func() []callLoss) {
	g.clock.Sleep(g.suspects.timeForSignals())
	g.BlameDeaths()
	g.tellOfStrangers()
	g.reportLosses(takeLosses())
}

// takeNews is takeRemarks for a moment at which the model can be stopped to read them. It is never
// stopped twice in a row, since a job that makes news all the time would keep it from any work.
func (g *Guard) takeNews() (news string, isUrgent bool) {
	news = g.takeRemarks()
	g.mu.Lock()
	defer g.mu.Unlock()
	g.hasJustStopped = news != "" && !g.hasJustStopped
	return news, g.hasJustStopped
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
	g.review(g.losses.takeAll)
	g.suspects.clear()
	g.losses.clear()
	objection := g.markers.objectTo(report)
	if news, isUrgent := g.takeNews(); isUrgent {
		return news + "\n" + cmp.Or(objection, answerAgain)
	} else if news != "" {
		g.Remark(news)
	}
	return objection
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
