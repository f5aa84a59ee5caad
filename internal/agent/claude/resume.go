package claude

import (
	"encoding/json"
	"slices"

	"github.com/agentrun/agentrun/internal/agent"
	"github.com/agentrun/agentrun/internal/agent/cmdline"
)

// resumption is for a session with this whole command line.
func resumption(line cmdline.Line) agent.Resumption {
	// These choose or prepare the conversation, which happens once.
	flags := agent.WithoutOperands(line, 0).WithoutFlags("--continue", "--resume", "--fork-session", "--session-id", "--from-pr", "--teleport",
		"--resume-session-at", "--resume-drops-turn", "--rewind-files", "--file", "--prefill", "--worktree")
	output := agent.OneAnswer
	if line.Last("--output-format") == "stream-json" {
		output = agent.Events
	}
	return agent.NewResumption(cmdline.Line{cmdline.Option("--resume")}, flags, output, "--no-session-persistence --bare --safe-mode --sdk-url")
}

// ReadEvent implements [agent.Agent].
func (Agent) ReadEvent(line []byte, _ int) (agent.EventKind, []byte) {
	var event struct {
		Type string `json:"type"`
	}
	_ = json.Unmarshal(line, &event) // what is not JSON is passed on
	switch {
	case event.Type == "result":
		return agent.Closing, line
	case slices.Contains([]string{"assistant", "user", "stream_event"}, event.Type):
		return agent.Work, line
	}
	return agent.Remark, line
}
