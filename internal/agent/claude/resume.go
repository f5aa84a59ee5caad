package claude

import (
	"encoding/json"
	"slices"
	"strconv"
	"strings"

	"github.com/agentrun/agentrun/internal/agent"
	"github.com/agentrun/agentrun/internal/agent/cmdline"
)

// resumption is for a session with this whole command line.
func resumption(line cmdline.Line) agent.Resumption {
	// These choose or prepare the conversation, which happens once.
	flags := agent.WithoutOperands(line, 0).WithoutFlags("--continue", "--resume", "--fork-session", "--session-id", "--from-pr", "--teleport",
		"--resume-session-at", "--resume-drops-turn", "--rewind-files", "--file", "--prefill", "--worktree")
	output := agent.OneAnswer
	switch line.Last("--output-format") {
	case "json":
		output = agent.OneResult
	case "stream-json":
		output = agent.Events
	}
	const budgetFlag = "--max-budget-usd"
	var budget agent.Budget
	if usd, err := strconv.ParseFloat(strings.TrimSpace(line.Last(budgetFlag)), 64); err == nil {
		budget = agent.Budget{Flag: budgetFlag, USD: usd}
		flags = flags.WithoutFlags(budgetFlag)
	}
	r := agent.NewResumption(cmdline.Line{cmdline.Option("--resume")}, flags, output, "--no-session-persistence --bare --safe-mode --sdk-url")
	r.Budget = budget
	return r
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
