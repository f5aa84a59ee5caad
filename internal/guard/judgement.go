package guard

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/agentrun/agentrun/internal/agent"
	"github.com/agentrun/agentrun/internal/state/journal"
	"github.com/agentrun/agentrun/launcher/hook"
	"github.com/agentrun/agentrun/procwatch/killclass"
)

// judgement is what the chain made of one tool call.
type judgement struct {
	call    agent.Call
	outcome hook.Outcome
	// command is the call's command line after any rewrite; "" for a tool that has none.
	command string
	// reachedGuard says that no hook denied the call before the kill guard saw it, and
	// result is then the kill guard's finding.
	reachedGuard bool
	result       killclass.Result
}

func (j judgement) forbidden() bool { return j.result.Verdict == killclass.Deny }

// reply words the judgement for the agent.
func (j judgement) reply() agent.Reply {
	o := j.outcome
	notices := slices.Clone(o.Notices)
	for _, b := range o.Broken {
		notices = append(notices, fmt.Sprintf("agentrun: %v is broken: %s", b.Who, b.Reason))
	}
	var rewrites []string
	for _, r := range o.Rewrites {
		rewrites = append(rewrites, strings.TrimSuffix(fmt.Sprintf("This call was rewritten by %v: %s", r.Who, r.Reason), ": "))
	}
	reply := agent.Reply{Ask: o.Ask, Input: o.Input, Notice: strings.Join(notices, "\n")}
	if !o.Denied {
		reply.Context = strings.Join(slices.Concat(o.Context, rewrites), "\n")
		return reply
	}
	reason := o.Reason
	reply.Denier = "the " + o.Denial.Who.String()
	if j.reachedGuard {
		reply.Denier = "agentrun's " + strings.ReplaceAll(o.Denial.Who.Name, "-", " ")
		reason = Veto + o.Denial.Reason + "\n(denied by " + o.Denial.Who.String() + ")"
	}
	reply.Block = strings.Join(append([]string{reason}, rewrites...), "\n")
	return reply
}

// event words the judgement for the journal. An operator's ticket is noted where it bears on the call.
func (j judgement) event(ticket string) journal.Event {
	result := j.result
	ambiguous := j.result.Verdict == killclass.Ambiguous
	e := journal.Event{
		Kind: journal.KindCommand, Tool: j.call.ToolName, Command: j.command, Call: j.call.ToolCallID,
		Verdict: string(cmp.Or(result.Verdict, killclass.Allow)), Class: result.Class, Targets: result.Targets,
	}
	var details []string
	switch {
	case j.outcome.Denied:
		e.Verdict = string(killclass.Deny)
		details = []string{j.outcome.Reason}
	case j.forbidden():
		details = []string{journal.RanAllTheSame + result.Reason}
	case result.Foreign:
		details = []string{"signals processes that are not this session's"}
	case ambiguous:
		details = []string{result.Reason}
	}
	if j.outcome.Ask != "" {
		details = append(details, j.outcome.Ask)
	}
	if result.SanctionedRecovery {
		details = append(details, "sanctioned_recovery")
	}
	e.Detail = strings.Join(details, "; ")
	if j.forbidden() || ambiguous || len(result.Targets) > 0 {
		e.Ticket = ticket
	}
	return e
}

// Evidence is what the guard saw of its hook, for `agentrun verify`.
type Evidence struct {
	// Greeted says that the agent's SessionStart call arrived.
	Greeted bool
	Calls   []JudgedCall
}

// JudgedCall is a shell command that the hook was asked about.
type JudgedCall struct {
	Command string
	Denial  string // "" if it was let through
	Vetoed  bool   // the kill guard denied it
}
