package codex

import (
	"cmp"
	"encoding/json"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/agentrun/agentrun/internal/agent"
)

// Who can deny a call in codex.
const (
	byPermissions = Name + "'s permission system"
	bySandbox     = Name + "'s own sandbox"
	byHook        = "a hook that " + Name + " ran"
)

// varyingText matches what codex adds to a result that differs each time, as a heading or in JSON.
const varyingText = `(?m)^(Chunk ID|Wall time).*|(chunk_id|wall_time_seconds)\\?":[^,}]*`

type transcriptLine struct {
	Time    time.Time `json:"timestamp"`
	Type    string    `json:"type"`
	Payload struct {
		Type    string `json:"type"`
		ID      string `json:"id"`
		TurnID  string `json:"turn_id"`
		Role    string `json:"role"`
		Content texts  `json:"content"`
		Message string `json:"message"`
		CallID  string `json:"call_id"`
		Name    string `json:"name"`
		Output  texts  `json:"output"`
		// A call has Arguments in JSON, or a script as its Input.
		Arguments string      `json:"arguments"`
		Input     string      `json:"input"`
		Item      item        `json:"item"`
		Response  string      `json:"response_id"`
		Usage     agent.Usage `json:"usage"`
		Info      struct {
			Total *agent.Usage `json:"total_token_usage"`
		} `json:"info"`
		Error struct {
			Message string `json:"message"`
		} `json:"error"`
	} `json:"payload"`
}

// item is codex's own record of a step. Older versions write none.
type item struct {
	Type     string `json:"type"`
	ID       string `json:"id"`
	Status   string `json:"status"`
	ExitCode *int   `json:"exit_code"`
	Content  texts  `json:"content"`
}

// texts is a string, or the text of a list of parts.
type texts string

func (t *texts) UnmarshalJSON(data []byte) error {
	if json.Unmarshal(data, (*string)(t)) == nil {
		return nil
	}
	var parts []struct {
		Text texts `json:"text"`
	}
	_ = json.Unmarshal(data, &parts) // any other shape has no text
	for _, part := range parts {
		*t += part.Text
	}
	return nil
}

// commandStatus matches the line, ahead of a command's output, that says how it stands.
var commandStatus = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?m)^(?:Process running|(?:Process exited with code|Exit code:) (-?\d+))`)
})

// workdir matches the folder of a command, in JSON or JavaScript. codex does not tell its hooks.
var workdir = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?:^|[{,\s])["']?workdir["']?\s*:\s*["'\x60]([^"'\x60]+)`)
})

const maxWorkdirs = 8

// ReadTranscript implements [agent.Agent].
func (Agent) ReadTranscript(text []byte) agent.TranscriptLine {
	var line transcriptLine
	_ = json.Unmarshal(text, &line) // beside a field of another type, the rest is read all the same
	event := line.Payload
	read := agent.TranscriptLine{Time: line.Time, TotalUsage: event.Info.Total}
	switch cmp.Or(event.Type, line.Type) {
	case "session_meta":
		read.Created = timeOfID(event.ID)
	case "task_started":
		read.TurnBegan = timeOfID(event.TurnID)
	case "user_message":
		read.Prompt = event.Message
	case "message":
		if event.Role == "assistant" {
			read.Answer = string(event.Content)
		}
	case "token_usage_record": // the total follows only when the answer's calls have ended
		read.Message = event.Response
		read.Usage = event.Usage
	case "function_call", "custom_tool_call":
		read.Requests = []agent.Request{requestOf(event.CallID, event.Name, event.Arguments+event.Input)}
	case "function_call_output", "custom_tool_call_output":
		read.Results = []agent.Result{resultOf(event.CallID, string(event.Output))}
	case "item_completed":
		read.RecordsExits = true
		read.Exit = event.Item.exit()
		if event.Item.Type == "UserMessage" {
			read.Prompt = string(event.Item.Content)
		}
	case "turn_aborted", "task_complete":
		read.TurnCut = line.Time
		read.Error = event.Error.Message
	}
	return read
}

// timeOfID returns the time with which a UUID of version 7 begins; zero for any other id.
func timeOfID(id string) time.Time {
	parts := strings.Split(id, "-")
	if len(parts) != 5 || !strings.HasPrefix(parts[2], "7") {
		return time.Time{}
	}
	milliseconds, err := strconv.ParseInt(parts[0]+parts[1], 16, 64)
	if err != nil {
		return time.Time{}
	}
	return time.UnixMilli(milliseconds)
}

func requestOf(id, tool, input string) agent.Request {
	request := agent.Request{ID: id, Tool: tool, Input: input}
	if strings.Contains(input, "workdir") {
		for _, match := range workdir().FindAllStringSubmatch(input, maxWorkdirs) {
			request.Dirs = append(request.Dirs, match[1])
		}
	}
	return request
}

// exit returns nil for an item that is no tool call.
func (i item) exit() *agent.Result {
	if !agent.InList("CommandExecution FileChange McpToolCall", i.Type) {
		return nil
	}
	neverStarted := i.Type == "CommandExecution" && i.ExitCode == nil
	switch {
	case i.Status == "completed":
		return &agent.Result{ID: i.ID, Outcome: agent.Ran}
	case i.Status == "declined" || neverStarted:
		return &agent.Result{ID: i.ID, Outcome: agent.Blocked, Denier: byPermissions}
	}
	return &agent.Result{ID: i.ID, Outcome: agent.Failed}
}

func resultOf(id, output string) agent.Result {
	result := agent.Result{ID: id, Outcome: agent.Ran, Output: output}
	mentions := func(phrases ...string) bool {
		return slices.ContainsFunc(phrases, func(phrase string) bool { return strings.Contains(output, phrase) })
	}
	if mentions("ead-only file system", "peration not permitted", "ermission denied") {
		result.Confiner = bySandbox
	}
	head, _, hasHead := strings.Cut(output, "\nOutput:")
	if status := commandStatus().FindStringSubmatch(head); status != nil {
		result.GoesOn = status[1] == ""
		if !result.GoesOn && status[1] != "0" {
			result.Outcome = agent.Failed
		}
		return result
	}
	result.EndsScript = strings.HasPrefix(head, "Script ") && !strings.HasPrefix(head, "Script running")
	switch {
	case strings.HasPrefix(head, "Script failed"):
		result.Outcome = agent.Failed
	case !hasHead:
		result.Outcome = agent.Blocked
	}
	switch {
	case mentions("blocked by PreToolUse hook"):
		result.Denier = byHook
	case mentions(`Rejected(`, "patch rejected", "; reject command", "approval request failed", "rejected by user", "user cancelled MCP tool call"):
		result.Denier = byPermissions
	}
	return result
}

// Subagents implements [agent.Agent]. Each has a transcript like any other, in the folder of the day on
// which it began. That has its id at the end of its name, and the id of the conversation at its start.
func (Agent) Subagents(transcript string, since time.Time) map[string]string {
	const day = 24 * time.Hour
	conversation := idInName(transcript)
	root := filepath.Join(transcript, "..", "..", "..", "..")
	found := map[string]string{}
	// codex may be in another time zone.
	for at := since.Add(-day); at.Before(time.Now().Add(day)); at = at.Add(day) {
		folder := filepath.Join(root, at.UTC().Format("2006/01/02"))
		entries, _ := os.ReadDir(folder)
		for _, entry := range entries {
			id := idInName(entry.Name())
			if id == conversation || timeOfID(id).Before(since) {
				continue
			}
			if path := filepath.Join(folder, entry.Name()); belongsTo(path, conversation) {
				found[id] = path
			}
		}
	}
	return found
}

func idInName(transcript string) string {
	const length = 36
	name := strings.TrimSuffix(transcript, ".jsonl")
	return name[max(0, len(name)-length):]
}

func belongsTo(transcript, conversation string) bool {
	const head = 4096
	f, err := os.OpenFile(transcript, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return false
	}
	defer f.Close()
	start, _ := io.ReadAll(io.LimitReader(f, head))
	return strings.Contains(string(start), `"session_id":"`+conversation+`"`)
}

// IdleSince implements [agent.Agent]. codex's transcript has the end of every turn.
func (Agent) IdleSince(string) time.Time { return time.Time{} }
