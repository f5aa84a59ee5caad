package codex

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/agentrun/agentrun/internal/agent"
	"github.com/agentrun/agentrun/internal/agent/cmdline"
)

// resumption is for a session whose draft is complete, but for the flags that go after the last subcommand.
func (s *setup) resumption(d *draft) agent.Resumption {
	if !s.is("exec") || slices.Contains(s.command, "review") {
		return agent.Resumption{WhyNot: "a review"}
	}
	// `exec` takes all that `exec resume` does, and more, so the user's flags go between the two.
	at := slices.IndexFunc(d.Line, func(w cmdline.Word) bool { return w.Flag == "" }) + 1
	flags := agent.WithoutOperands(d.Line[at:], len(s.command)-1)
	// These choose or prepare the conversation, which happens once.
	before := slices.Concat(d.Line[:at], flags).WithoutFlags("--last", "--all", "--image", "--worktree")
	before = slices.Concat(before, cmdline.Line{cmdline.Operand("resume")}, d.flags)
	output := agent.OneAnswer
	if d.Line.Has("--json", "--experimental-json") {
		output = agent.Events
	}
	return agent.NewResumption(before, cmdline.Line{cmdline.Operand("-")}, output, "--ephemeral --cloud")
}

// ReadEvent implements [agent.Agent]. The runs appear as one turn of one thread.
func (Agent) ReadEvent(line []byte, run int) (agent.EventKind, []byte) {
	var event struct {
		Type string `json:"type"`
	}
	_ = json.Unmarshal(line, &event) // what is not JSON is passed on
	switch event.Type {
	case "thread.started", "turn.started":
		return agent.Opening, line
	case "turn.completed", "turn.failed", "error":
		return agent.Closing, line
	case "item.started", "item.updated", "item.completed":
		if run > 0 { // each run numbers its items from 0
			const id = `"id":"item_`
			line = bytes.Replace(line, []byte(id), fmt.Append(nil, id, run, "_"), 1)
		}
		return agent.Work, line
	}
	return agent.Remark, line
}

// JoinClosings implements [agent.Agent]. codex counts the tokens of the whole thread.
func (Agent) JoinClosings(_, latest []byte, _ bool) []byte { return latest }
