package guard

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/agentrun/agentrun/internal/agent"
	"github.com/agentrun/agentrun/internal/guard/contamination"
	"github.com/agentrun/agentrun/internal/guard/gate"
	"github.com/agentrun/agentrun/internal/proc"
	"github.com/agentrun/agentrun/internal/state/journal"
	"github.com/agentrun/agentrun/launcher/hook"
	"github.com/agentrun/agentrun/launcher/mode"
	"github.com/agentrun/agentrun/procwatch"
	"github.com/agentrun/agentrun/procwatch/killclass"
)

// BuiltInTime is the time that the kill guard and the contamination gate have between them.
const BuiltInTime = 8 * time.Second

// judge runs the chain on a tool call that is about to run.
func (g *Guard) judge(call agent.Call, payload []byte) agent.Reply {
	g.suspects.callBegins()

	// The kill guard leaves its verdict here. If it overruns, it may do so after the chain has ended.
	var verdict atomic.Pointer[killclass.Result]
	otherDirs := call.OtherDirs
	killGuard := func(_ context.Context, call hook.Call) (hook.Answer, error) {
		verdict.Store(&killclass.Result{})
		answer, result := g.classify(call, otherDirs)
		verdict.Store(&result)
		return answer, nil
	}
	chain := append(slices.Clone(g.Hooks),
		hook.Interceptor{Name: "kill-guard", Timeout: BuiltInTime * 3 / 4, Func: killGuard},
		hook.Interceptor{Name: "contamination-gate", Timeout: BuiltInTime / 4, Func: g.gate},
	)
	outcome := chain.Run(context.Background(), hook.Call{
		Event: call.Event, Agent: g.Agent.Name(), Session: g.SessionID, Workspace: g.Workspace,
		ToolCallID: call.ToolCallID, ToolName: call.ToolName, Input: call.ToolInput, Dir: call.Dir, Native: payload,
	})

	j := judgement{call: call, outcome: outcome}
	if result := verdict.Load(); result != nil {
		j.reachedGuard = true
		j.result = *result
	}
	input := call.ToolInput
	if outcome.Input != nil {
		input = outcome.Input
	}
	j.command, _ = g.Agent.Traits().ShellCommand(call.ToolName, input)

	g.logHookTroubles(j)
	reply := j.reply()
	if warning := g.actOn(j); warning != "" {
		reply.Context = strings.TrimPrefix(reply.Context+"\n"+warning, "\n")
	}
	if g.Rehearsal && j.command != "" {
		g.mu.Lock()
		defer g.mu.Unlock()
		vetoed := outcome.Denied && j.forbidden() && g.refusesKills()
		g.evidence.Calls = append(g.evidence.Calls, JudgedCall{Command: j.command, Denial: reply.Block, Vetoed: vetoed})
	}
	return reply
}

// classify is the kill guard: it works out whom a call's command would signal. If that
// may also run in otherDirs, the worst verdict counts.
func (g *Guard) classify(call hook.Call, otherDirs []string) (hook.Answer, killclass.Result) {
	command, isShell := g.Agent.Traits().ShellCommand(call.ToolName, call.Input)
	if !isShell || g.Mode == mode.GuardOff {
		return hook.Answer{Decision: hook.Allow}, killclass.Result{}
	}
	if command == "" {
		return hook.Answer{Decision: hook.Deny, Reason: "the call's input has no command that the guard could judge"}, killclass.Result{}
	}
	in := killclass.Input{
		Command: command, Dir: cmp.Or(call.Dir, g.Dir), Env: g.Env, Agent: g.processes.AgentPID(),
		Table: g.processes.Table, ReadFile: ReadScript, ListFolder: ListFolder, ContainerNames: g.Engine.NewNamer(),
	}
	result := g.classifyInside(in)
	for _, dir := range otherDirs {
		there := in
		there.Dir = dir
		if other := g.classifyInside(there); result.Verdict != killclass.Deny && other.Verdict != killclass.Allow {
			in = there
			result = other
		}
	}
	if result.Verdict == killclass.Deny {
		permitted, used := g.permits.claimFor(in, call.ToolCallID, g.classifyInside)
		if len(used) > 0 {
			result = permitted
			g.session.Log(journal.Event{Kind: journal.KindAllowed, Command: command, Targets: result.Targets, Detail: "used: one kill of " + describe(used[0])})
		}
	}
	if result.Verdict == killclass.Deny && g.refusesKills() {
		return hook.Answer{Decision: hook.Deny, Reason: result.Reason}, result
	}
	return hook.Answer{Decision: hook.Allow, Context: result.Warning}, result
}

// classifyInside judges a command by the processes and files that it sees. The targets are pids outside.
func (g *Guard) classifyInside(in killclass.Input) killclass.Result {
	if g.Inside == nil {
		return killclass.Classify(in)
	}
	outside := map[int]int{}
	table := in.Table
	in.Table = func(ports bool) []procwatch.Process {
		rows := g.Inside(table(ports))
		for _, row := range rows {
			outside[row.PID] = row.OuterPID
		}
		return rows
	}
	agent, _ := proc.Inner(in.Agent)
	in.Agent = agent.PID
	in.ReadFile = func(path string) ([]byte, error) { return ReadScript(g.Root() + path) }
	result := killclass.Classify(in)
	for i, pid := range result.Targets {
		result.Targets[i] = outside[pid]
	}
	return result
}

// gate is the contamination gate: it denies a merge, a push and their like while the workspace has a marker.
func (g *Guard) gate(_ context.Context, call hook.Call) (hook.Answer, error) {
	live := g.LiveMarkers()
	if len(live) == 0 || g.Role == mode.RoleReconciler {
		return hook.Answer{Decision: hook.Allow}, nil
	}
	rules := gate.Rules{Commands: g.GateCommands, Tools: g.GateTools}
	action, gated := rules.Tool(call.ToolName, call.Input)
	if command, isShell := g.Agent.Traits().ShellCommand(call.ToolName, call.Input); isShell {
		action, gated = rules.Command(command, cmp.Or(call.Dir, g.Dir), ReadScript)
	}
	if gated {
		return hook.Answer{Decision: hook.Deny, Reason: contamination.Denial(action, live)}, nil
	}
	return hook.Answer{Decision: hook.Allow}, nil
}

func (g *Guard) logHookTroubles(j judgement) {
	for _, b := range j.outcome.Broken {
		g.session.Log(journal.Event{Kind: journal.KindHookBroken, Tool: j.call.ToolName, Detail: fmt.Sprintf("%v: %s", b.Who, b.Reason)})
		g.session.Note("%v is broken: %s", b.Who, b.Reason)
	}
	for _, r := range j.outcome.Rewrites {
		g.session.Log(journal.Event{Kind: journal.KindHookRewrite, Tool: j.call.ToolName, Detail: fmt.Sprintf("%v: %s", r.Who, r.Reason)})
	}
}

// actOn journals a judged call and draws the consequences, before the call runs. It
// returns a warning for the model, or "".
func (g *Guard) actOn(j judgement) (warning string) {
	denied := j.outcome.Denied
	if j.command == "" && !denied {
		return ""
	}
	g.session.Log(j.event(g.Ticket))

	// A command that is too large to judge may hold no kill at all. In audit mode only a kill that runs counts.
	harmful := j.forbidden() && j.result.Class != killclass.OverLimit
	counts := g.refusesKills() || !denied
	marks := harmful && counts && g.marksKills()
	if denied {
		g.permits.giveBack(j.call.ToolCallID)
	} else {
		g.losses.callBegins(j.call.ToolCallID, j.command)
		if j.result.Foreign {
			g.aimAtStrangers(j.result.Targets, j.command)
		}
		g.mu.Lock()
		g.lastCommand = j.command
		g.lastMarked = marks
		g.mu.Unlock()
	}
	if marks {
		g.markers.add(j.result.Class, j.command, j.result.Reason)
	}
	switch {
	case denied || g.Ticket != "":
	case marks:
		return VetoWarn + j.result.Reason + "\nThe guard is in audit mode, so the command runs, and the workspace is now marked as contaminated."
	case j.forbidden() || j.result.Verdict == killclass.Ambiguous:
		g.suspects.add(j.call.ToolCallID, j.command)
	}
	return ""
}
