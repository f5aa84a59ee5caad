package claude

import (
	"bytes"
	"encoding/json"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/agentrun/agentrun/internal/agent"
	"github.com/agentrun/agentrun/internal/disk"
)

type transcriptLine struct {
	Type       string    `json:"type"`
	Time       time.Time `json:"timestamp"`
	IsAPIError bool      `json:"isApiErrorMessage"`
	Message    struct {
		ID      string `json:"id"`
		Content []struct {
			Type    string          `json:"type"`
			Text    string          `json:"text"`
			CallID  string          `json:"tool_use_id"`
			IsError bool            `json:"is_error"`
			Content json.RawMessage `json:"content"`
		} `json:"content"`
		Usage struct {
			Input        int64 `json:"input_tokens"`
			CacheWritten int64 `json:"cache_creation_input_tokens"`
			CacheRead    int64 `json:"cache_read_input_tokens"`
			Output       int64 `json:"output_tokens"`
		} `json:"usage"`
	} `json:"message"`
	// These two are on a line of the type "cost-state", and count the subagents too.
	TotalCostUSD *float64 `json:"totalCostUSD"`
	ModelUsage   map[string]struct {
		Input        int64 `json:"inputTokens"`
		CacheWritten int64 `json:"cacheCreationInputTokens"`
		CacheRead    int64 `json:"cacheReadInputTokens"`
		Output       int64 `json:"outputTokens"`
	} `json:"modelUsage"`
}

// ReadTranscript implements [agent.Agent].
func (Agent) ReadTranscript(text []byte) agent.TranscriptLine {
	var line transcriptLine
	_ = json.Unmarshal(text, &line) // a prompt's content is a string, and the rest is read all the same
	used := line.Message.Usage
	read := agent.TranscriptLine{
		Message: line.Message.ID, TotalCostUSD: line.TotalCostUSD, Results: map[string]agent.Outcome{},
		Usage: agent.Usage{Input: used.Input + used.CacheWritten + used.CacheRead, Cached: used.CacheRead, Output: used.Output},
	}
	if line.ModelUsage != nil {
		var total agent.Usage
		for _, m := range line.ModelUsage {
			total = total.Plus(agent.Usage{Input: m.Input + m.CacheWritten + m.CacheRead, Cached: m.CacheRead, Output: m.Output})
		}
		read.TotalUsage = &total
	}
	if line.IsAPIError {
		read.TurnCut = line.Time
	}
	for _, part := range line.Message.Content {
		switch {
		case line.Type == "user" && strings.HasPrefix(part.Text, "[Request interrupted by user"):
			read.TurnCut = line.Time
		case part.Type != "tool_result":
		case !part.IsError:
			read.Results[part.CallID] = agent.Ran
		case bytes.HasPrefix(part.Content, []byte(`"Exit code `)):
			read.Results[part.CallID] = agent.Failed
		default:
			read.Results[part.CallID] = agent.Blocked
		}
	}
	return read
}

// IdleSince implements [agent.Agent]. A turn that is interrupted before its first answer leaves no
// line in the transcript, but claude keeps a file with the status of each of its processes.
func (Agent) IdleSince(transcript string) time.Time {
	const maxStatusFile = 1 << 20
	if transcript == "" {
		return time.Time{}
	}
	conversation := strings.TrimSuffix(filepath.Base(transcript), ".jsonl")
	folder := filepath.Join(filepath.Dir(transcript), "..", "..", "sessions")
	names, _ := fs.Glob(os.DirFS(folder), "*.json")
	var since time.Time
	for _, name := range names {
		var process struct {
			Conversation string `json:"sessionId"`
			Status       string `json:"status"`
			UpdatedAt    int64  `json:"statusUpdatedAt"`
		}
		data, _ := disk.ReadLimited(filepath.Join(folder, name), maxStatusFile)
		if json.Unmarshal(data, &process) != nil || process.Conversation != conversation {
			continue
		}
		if process.Status != "idle" {
			return time.Time{}
		}
		since = time.UnixMilli(process.UpdatedAt)
	}
	return since
}
