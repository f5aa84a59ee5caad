package codex

import (
	"encoding/json"
	"regexp"
	"strings"
	"sync"
	"time"

	"github.com/agentrun/agentrun/internal/agent"
)

type transcriptLine struct {
	Time    time.Time `json:"timestamp"`
	Payload struct {
		Type   string `json:"type"`
		CallID string `json:"call_id"`
		Output string `json:"output"`
		Info   struct {
			Total *agent.Usage `json:"total_token_usage"`
		} `json:"info"`
	} `json:"payload"`
}

// commandStatus matches the line, ahead of a command's output, that says how it stands.
var commandStatus = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?m)^(?:Process running|(?:Process exited with code|Exit code:) (-?\d+))`)
})

// ReadTranscript implements [agent.Agent].
func (Agent) ReadTranscript(text []byte) agent.TranscriptLine {
	var line transcriptLine
	_ = json.Unmarshal(text, &line) // an MCP tool's output is a list, and the rest is read all the same
	read := agent.TranscriptLine{TotalUsage: line.Payload.Info.Total}
	switch event := line.Payload; event.Type {
	case "function_call", "custom_tool_call":
		read.Began = event.CallID
	case "function_call_output", "custom_tool_call_output":
		read.Results = map[string]agent.Outcome{event.CallID: outcomeIn(event.Output)}
	case "turn_aborted", "task_complete":
		read.TurnCut = line.Time
	}
	return read
}

func outcomeIn(output string) agent.Outcome {
	head, _, _ := strings.Cut(output, "\nOutput:")
	status := commandStatus().FindStringSubmatch(head)
	switch {
	case status == nil:
		return agent.Blocked
	case status[1] == "" || status[1] == "0":
		return agent.Ran
	}
	return agent.Failed
}

// IdleSince implements [agent.Agent]. codex's transcript has the end of every turn.
func (Agent) IdleSince(string) time.Time { return time.Time{} }
