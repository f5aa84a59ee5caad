package monitor

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"sync"

	"github.com/agentrun/agentrun/internal/agent"
	"github.com/agentrun/agentrun/internal/contamination"
	"github.com/agentrun/agentrun/internal/gate"
	"github.com/agentrun/agentrun/internal/journal"
	"github.com/agentrun/agentrun/internal/shield"
	"github.com/agentrun/agentrun/internal/state"
	"github.com/agentrun/agentrun/launcher/hook"
	"github.com/agentrun/agentrun/procwatch"
	"github.com/agentrun/agentrun/procwatch/killclass"
)

// RoleReconciler is the role that is exempt from the contamination gate.
const RoleReconciler = "reconciler"

// ReadScript gives the classifier a pid file or a small script.
func ReadScript(path string) ([]byte, error) { return state.ReadLimited(path, killclass.MaxFile) }

// judgement is the built-in participants' work on one call. They may outlive
// the chain, if they overrun.
type judgement struct {
	*session
	lock   sync.Mutex
	asked  bool
	result killclass.Result
}

func (j *judgement) builtIns() hook.Chain {
	return hook.Chain{
		hook.Interceptor{Name: "kill-guard", Timeout: BuiltInTime * 3 / 4, Func: j.killGuard},
		hook.Interceptor{Name: "contamination-gate", Timeout: BuiltInTime / 4, Func: j.gate},
	}
}

// reached reports whether the call got as far as the built-in participants.
func (j *judgement) reached() bool {
	j.lock.Lock()
	defer j.lock.Unlock()
	return j.asked
}

func (j *judgement) verdict() killclass.Result {
	j.lock.Lock()
	defer j.lock.Unlock()
	return j.result
}

func (j *judgement) killGuard(_ context.Context, call hook.Call) (hook.Answer, error) {
	j.lock.Lock()
	j.asked = true
	j.lock.Unlock()
	command, ok := agent.ShellCommand(call.ToolName, call.Input)
	if !ok || j.Guard == "off" {
		return hook.Answer{Decision: hook.Allow}, nil
	}
	if command == "" && call.ToolName == "Bash" {
		return hook.Answer{Decision: hook.Deny, Reason: "the call's input has no command that the guard could judge"}, nil
	}
	result := killclass.Classify(killclass.Input{
		Command: command, Dir: cmp.Or(call.Dir, string(j.Dir)), Env: j.env, Agent: j.watcher.AgentPID(),
		Table: j.watcher.Table, ReadFile: ReadScript,
	})
	j.lock.Lock()
	j.result = result
	j.lock.Unlock()
	if result.Verdict == killclass.Deny && j.enforcing() {
		return hook.Answer{Decision: hook.Deny, Reason: result.Reason}, nil
	}
	return hook.Answer{Decision: hook.Allow, Context: result.Warning}, nil
}

// enforcing reports whether a forbidden kill is stopped, and not only recorded.
func (s *session) enforcing() bool { return s.Ticket == "" && s.Guard != "audit" && s.Guard != "off" }

// contaminates reports whether a forbidden kill, tried or done, marks the workspace.
func (s *session) contaminates() bool {
	return s.Ticket == "" && (s.Guard == "audit" || s.Guard == "strict")
}

func (j *judgement) gate(_ context.Context, call hook.Call) (hook.Answer, error) {
	if markers := j.liveMarkers(); len(markers) > 0 && j.Role != RoleReconciler {
		rules := gate.Rules{Commands: j.GateCommands, Tools: j.GateTools}
		action, gated := rules.Tool(call.ToolName, call.Input)
		if command, ok := agent.ShellCommand(call.ToolName, call.Input); ok {
			action, gated = rules.Command(command, cmp.Or(call.Dir, string(j.Dir)), ReadScript)
		}
		if gated {
			return hook.Answer{Decision: hook.Deny, Reason: contamination.Denial(action, markers)}, nil
		}
	}
	return hook.Answer{Decision: hook.Allow}, nil
}

// conclude journals the call and draws the consequences of its verdict, before
// it runs. It returns remarks for the model.
func (j *judgement) conclude(p agent.Payload, command string, outcome hook.Outcome) []string {
	result := j.verdict()
	if command == "" && !outcome.Denied {
		return nil
	}
	e := journal.Event{
		Kind: journal.KindCommand, Tool: p.ToolName, Command: command,
		Verdict: cmp.Or(string(result.Verdict), "allow"), Class: result.Class, Targets: result.Targets,
	}
	forbidden := result.Verdict == killclass.Deny
	var details []string
	switch {
	case outcome.Denied:
		e.Verdict, details = "deny", []string{outcome.Reason}
	case forbidden:
		details = []string{"ran all the same: " + result.Reason}
	case result.Foreign:
		details = []string{"signals processes that are not this session's"}
	case result.Verdict == killclass.Ambiguous:
		details = []string{result.Reason}
	}
	if outcome.Ask != "" {
		details = append(details, outcome.Ask)
	}
	if result.SanctionedRecovery {
		details = append(details, "sanctioned_recovery")
	}
	if e.Detail = strings.Join(details, "; "); forbidden || result.Verdict == killclass.Ambiguous || len(result.Targets) > 0 {
		e.Ticket = j.Ticket
	}
	j.log(e)

	// A command that is too large to judge may hold no kill at all.
	marks := forbidden && result.Class != killclass.OverLimit && j.contaminates() && (j.enforcing() || !outcome.Denied)
	if !outcome.Denied {
		j.commandRuns(command, marks)
	}
	if marks {
		j.contaminate(result.Class, command, result.Reason)
	}
	switch {
	case outcome.Denied || j.Ticket != "":
	case marks:
		return []string{VetoWarn + result.Reason + "\nThe guard is in audit mode, so the command runs, and the workspace is now marked as contaminated."}
	case forbidden || result.Verdict == killclass.Ambiguous:
		j.suspect(p.ToolCallID, command)
	}
	return nil
}

func (s *session) shieldPolicy() shield.Policy {
	return shield.Policy{
		Protected: s.protected,
		Agent:     func(pid int) bool { return s.find(pid).Role == procwatch.Agent },
		Refuse:    s.refuseSignal,
	}
}

func (s *session) find(pid int) procwatch.Process {
	<-s.ready
	p, _ := s.watcher.Find(pid)
	return p
}

func (s *session) protected(pid int) bool { return !s.over.Load() && s.find(pid).Role.Protected() }

// refuseSignal applies the guard's mode to a signal that the shield caught.
func (s *session) refuseSignal(a shield.Attempt) bool {
	class := killclass.ManualDaemonKill
	var victims []string
	for _, pid := range a.Targets {
		p := s.find(pid)
		if victims = append(victims, fmt.Sprintf("%s %s (pid %d)", p.Role, cmp.Or(p.Server, p.Name), pid)); p.Role != procwatch.MCP {
			class = killclass.AgentKill
		}
	}
	command, marked := s.lastCommand()
	e := journal.Event{
		Kind: journal.KindShield, Verdict: "allow", Class: class, PID: a.Sender, Targets: a.Targets, Signal: signalName(a.Signal), Command: command, Ticket: s.Ticket,
		Detail: fmt.Sprintf("%s (pid %d) sent %s to %s", s.find(a.Sender).Name, a.Sender, signalName(a.Signal), strings.Join(victims, ", ")),
	}
	// With the guard off there is a shield only in a sandbox, which promises one.
	refuse := s.enforcing() || (s.Guard == "off" && s.Ticket == "")
	if refuse {
		e.Verdict = "deny"
		s.refusedSignal(e.Detail)
	}
	s.log(e)
	if s.contaminates() && !marked {
		s.contaminate(class, cmp.Or(command, s.find(a.Sender).Name), e.Detail)
	}
	return refuse
}
