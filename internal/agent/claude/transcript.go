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

// Who can deny a call in claude.
const (
	byPermissions = Name + "'s permission system"
	byHook        = "a hook that " + Name + " ran"
)

// part is one of a message's content.
type part struct {
	Type string `json:"type"`
	Text string `json:"text"`
	// A call has the next three, and its result the rest.
	ID      string          `json:"id"`
	Tool    string          `json:"name"`
	Input   json.RawMessage `json:"input"`
	CallID  string          `json:"tool_use_id"`
	IsError bool            `json:"is_error"`
	Content json.RawMessage `json:"content"`
}

// parts is a message's content, which may be written as a bare string.
type parts []part

func (p *parts) UnmarshalJSON(data []byte) error {
	if bytes.HasPrefix(data, []byte(`"`)) {
		*p = parts{{Type: "text"}}
		return json.Unmarshal(data, &(*p)[0].Text)
	}
	_ = json.Unmarshal(data, (*[]part)(p)) // beside a field of another type, the rest is read all the same
	return nil
}

type transcriptLine struct {
	Type       string    `json:"type"`
	Time       time.Time `json:"timestamp"`
	IsAPIError bool      `json:"isApiErrorMessage"`
	// Queued is a prompt as it was given, on a line of the type "queue-operation".
	Queued     string `json:"content"`
	Attachment struct {
		Type string `json:"type"`
	} `json:"attachment"`
	// Older versions record no Permission.
	Permission struct {
		Decision string `json:"decision"`
	} `json:"permissionDecision"`
	Message struct {
		ID      string `json:"id"`
		Model   string `json:"model"`
		Content parts  `json:"content"`
		Usage   struct {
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
	if bytes.HasPrefix(text, []byte(`{"type":"api-request`)) { // these are most of the bytes, and a tool call waits
		return agent.TranscriptLine{}
	}
	var line transcriptLine
	_ = json.Unmarshal(text, &line) // beside a field of another type, the rest is read all the same
	used := line.Message.Usage
	read := agent.TranscriptLine{
		Time: line.Time, Message: line.Message.ID, TotalCostUSD: line.TotalCostUSD,
		Usage: agent.Usage{Input: used.Input + used.CacheWritten + used.CacheRead, Cached: used.CacheRead, Output: used.Output},
	}
	if line.ModelUsage != nil {
		var total agent.Usage
		for _, m := range line.ModelUsage {
			total = total.Plus(agent.Usage{Input: m.Input + m.CacheWritten + m.CacheRead, Cached: m.CacheRead, Output: m.Output})
		}
		read.TotalUsage = &total
	}
	if line.Type == "queue-operation" {
		read.Prompt = line.Queued
	}
	if line.Attachment.Type == "max_turns_reached" {
		read.Error = "it reached its --max-turns"
	}
	for _, part := range line.Message.Content {
		switch {
		case part.Type == "tool_use":
			read.Requests = append(read.Requests, agent.Request{ID: part.ID, Tool: part.Tool, Input: string(part.Input)})
		case part.Type == "tool_result":
			read.Results = append(read.Results, resultOf(part, line.Permission.Decision))
		case line.IsAPIError:
			read.TurnCut = line.Time
			read.Error = part.Text
		case line.Type == "user" && strings.HasPrefix(part.Text, "[Request interrupted by user"):
			read.TurnCut = line.Time
		case line.Type == "assistant" && line.Message.Model != "<synthetic>":
			read.Answer += part.Text
		}
	}
	return read
}

// resultOf reads a tool's result. Where no decision is recorded, an error that has no other mark is taken for a
// denial. That is right unless the tool has run, and then the hook has told of its failure before.
func resultOf(p part, decision string) agent.Result {
	result := agent.Result{ID: p.CallID, Outcome: agent.Blocked, Output: string(p.Content)}
	begins := func(text string) bool { return strings.HasPrefix(result.Output, `"`+text) }
	isInvalid := begins("<tool_use_error>") && !strings.Contains(result.Output, "denied by your permission settings")
	switch {
	case !p.IsError:
		result.Outcome = agent.Ran
	case begins("The user doesn't want to"), begins("[Request interrupted"): // also said of a call that a signal has cut short
	case begins("Exit code "), decision == "accept":
		result.Outcome = agent.Failed
	case begins("PreToolUse:"):
		result.Denier = byHook
	case decision == "reject" || !isInvalid:
		result.Denier = byPermissions
	}
	return result
}

// Subagents implements [agent.Agent]. Their transcripts are in a folder beside the conversation's.
func (Agent) Subagents(transcript string, since time.Time) map[string]string {
	found := map[string]string{}
	_ = filepath.WalkDir(filepath.Join(strings.TrimSuffix(transcript, ".jsonl"), "subagents"), func(path string, entry fs.DirEntry, err error) error {
		id, isSubagents := strings.CutPrefix(filepath.Base(path), "agent-")
		id, isTranscript := strings.CutSuffix(id, ".jsonl")
		if err != nil || !isSubagents || !isTranscript {
			return nil
		}
		if info, err := entry.Info(); err == nil && info.ModTime().After(since) {
			found[id] = path
		}
		return nil
	})
	return found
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
