package agent

import (
	"bytes"
	"encoding/json"
	"strings"

	"github.com/agentrun/agentrun/internal/agent/configfile"
	"github.com/agentrun/agentrun/internal/proc"
	"github.com/agentrun/agentrun/internal/session/hookclient"
)

// The hook events that agentrun uses. Both agents name them alike.
const (
	SessionStart = "SessionStart"
	PreToolUse   = "PreToolUse"
	PostToolUse  = "PostToolUse"
	Stop         = "Stop"
	// UserPromptSubmit begins a turn, and PermissionRequest comes when the user is asked about a tool call.
	UserPromptSubmit  = "UserPromptSubmit"
	PermissionRequest = "PermissionRequest"
	// PostToolUseFailure takes the place of PostToolUse when a tool fails, in an agent that has it.
	PostToolUseFailure = "PostToolUseFailure"
)

// Call is one call of the hook.
type Call struct {
	Event       string          `json:"hook_event_name"`
	Dir         string          `json:"cwd"`
	ToolName    string          `json:"tool_name"`
	ToolCallID  string          `json:"tool_use_id"`
	ToolInput   json.RawMessage `json:"tool_input"`
	LastMessage string          `json:"last_assistant_message"`
	// Conversation is the agent's id for it.
	Conversation string `json:"session_id"`
	Transcript   string `json:"transcript_path"`
	// Subagent is the id of the one that makes the call; "" for the conversation itself.
	Subagent string `json:"agent_id"`
	Prompt   string `json:"prompt"`
	// Response is what a tool gave, in any shape, and Failure what it failed with.
	Response json.RawMessage `json:"tool_response"`
	Failure  json.RawMessage `json:"error"`
	// OtherDirs are where else than in Dir the call may run.
	OtherDirs []string `json:"-"`
}

// Output returns all the text that a tool call has given.
func (c Call) Output() string {
	var text strings.Builder
	for _, part := range []json.RawMessage{c.Response, c.Failure} {
		tokens := json.NewDecoder(bytes.NewReader(part))
		for token, err := tokens.Token(); err == nil; token, err = tokens.Token() {
			if words, ok := token.(string); ok {
				text.WriteString(words + "\n")
			}
		}
	}
	return text.String()
}

// Reply is agentrun's answer to a hook call. Its zero value is no objection.
type Reply struct {
	// Block refuses a tool call or sends back a final report, with this reason.
	Block string
	// Denier names who has refused the tool call. It is "" for one that is only put off, until the model has read the Block.
	Denier string
	// Ask wants the user to confirm the call, for this reason.
	Ask string
	// Input replaces the tool's input.
	Input json.RawMessage
	// Context is a remark for the model, and Notice one for the user.
	Context, Notice string
}

type hookOutput struct {
	Decision string        `json:"decision,omitempty"`
	Reason   string        `json:"reason,omitempty"`
	Message  string        `json:"systemMessage,omitempty"`
	Specific *hookSpecific `json:"hookSpecificOutput,omitempty"`
}

type hookSpecific struct {
	Event    string          `json:"hookEventName"`
	Decision string          `json:"permissionDecision,omitempty"`
	Reason   string          `json:"permissionDecisionReason,omitempty"`
	Input    json.RawMessage `json:"updatedInput,omitempty"`
	Context  string          `json:"additionalContext,omitempty"`
}

// EncodeReply encodes r. withRewrite is the decision that the agent needs beside a
// rewritten input.
func EncodeReply(event string, r Reply, withRewrite string) []byte {
	out := hookOutput{Message: r.Notice}
	specific := hookSpecific{Event: event, Context: r.Context}
	switch {
	case r.Block != "" && event != PreToolUse:
		out.Decision = "block"
		out.Reason = r.Block
	case r.Block != "":
		specific.Decision = "deny"
		specific.Reason = r.Block
	case r.Ask != "":
		specific.Decision = "ask"
		specific.Reason = r.Ask
		specific.Input = r.Input
	case r.Input != nil:
		specific.Decision = withRewrite
		specific.Input = r.Input
	}
	if specific.Decision != "" || specific.Input != nil || specific.Context != "" {
		out.Specific = &specific
	}
	if out == (hookOutput{}) {
		return nil
	}
	return configfile.Encode(out)
}

// HookGroup is one entry of an event's list, in both agents' configuration.
type HookGroup struct {
	Matcher string        `json:"matcher,omitempty" toml:"matcher,omitempty"`
	Hooks   []HookHandler `json:"hooks" toml:"hooks"`
}

// HookHandler is one hook of a HookGroup.
type HookHandler struct {
	Type    string   `json:"type" toml:"type"`
	Command string   `json:"command" toml:"command"`
	Args    []string `json:"args,omitempty" toml:"args,omitempty"`
	Timeout float64  `json:"timeout,omitempty" toml:"-"`
	// Seconds is Timeout in TOML, where only an integer is taken.
	Seconds   int    `json:"-" toml:"timeout"`
	OnFailure string `json:"onFailure,omitempty" toml:"-"`
}

// FailClosed is a command for any shell that runs command, and blocks the tool
// call if that fails in any way, a missing program included.
func FailClosed(command string) string {
	return command + ` || exec /bin/sh -c 'echo "` + hookclient.Unjudged + `" >&2; exit 2'`
}

// Trust is what an agent's runtime says of our hook.
type Trust string

// The states of trust.
const (
	Trusted      Trust = "trusted"
	TrustPending Trust = "trust-pending"
	TrustUnknown Trust = "unknown"
)

// HookQuery is a conversation with the agent about our hook.
type HookQuery struct {
	Args  []string
	Input []byte
	// Key changes whenever the arguments or a file that could change the answer do.
	Key string
	// Read takes each line of output until done; why explains a lack of trust.
	Read func(line []byte) (done bool, trust Trust, why string)
}

// ShellCommand reports whether a tool call runs a command line, and returns that. The line
// may come as a list of words. It is "" for a call of the ShellTool whose input has none.
func (t Traits) ShellCommand(tool string, input json.RawMessage) (command string, isShell bool) {
	var fields configfile.Object
	if !InList(t.ShellTool+" "+t.OtherShellTools, tool) || json.Unmarshal(input, &fields) != nil {
		return "", false
	}
	command = configfile.Field[string](fields, "command")
	if argv := configfile.Field[[]string](fields, "command"); len(argv) > 0 {
		command = proc.ShellQuote(argv...)
	}
	return command, command != "" || tool == t.ShellTool
}
