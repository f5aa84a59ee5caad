package claude

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/agentrun/agentrun/internal/agent"
)

// This file speaks to a hook that was written for claude's PreToolUse, when agentrun runs
// it in its own chain, under any agent.

// HookDenies is the exit code with which such a hook denies a call.
const HookDenies = 2

// HookPayload returns what the hook is asked: the agent's own payload, native, with the
// call's input as it now stands, and with the fields that every such hook can count on.
func HookPayload(call agent.Call, session string, native json.RawMessage) (map[string]any, error) {
	var fields map[string]json.RawMessage
	if len(native) > 0 {
		if err := json.Unmarshal(native, &fields); err != nil {
			return nil, err
		}
	}
	payload := map[string]any{
		"hook_event_name": agent.PreToolUse, "session_id": session, "transcript_path": "", "cwd": call.Dir,
		"permission_mode": "default", "tool_name": call.ToolName, "tool_use_id": call.ToolCallID,
	}
	for key, value := range fields {
		// An agent may send null for the transcript of a session that has none.
		if string(value) != "null" {
			payload[key] = value
		}
	}
	payload["tool_input"] = call.ToolInput
	return payload, nil
}

// HookAnswer is what the hook has printed.
type HookAnswer struct {
	Denies, Asks            bool
	Reason, Context, Notice string
	Input                   json.RawMessage // nil unless it rewrites the call
}

// ErrNoHookAnswer is for output that was meant as an answer, and cannot be read as one.
var ErrNoHookAnswer = errors.New("no answer of a hook's")

// ReadHookAnswer reads the hook's stdout. The Reason is set even beside an error.
func ReadHookAnswer(text []byte) (HookAnswer, error) {
	if isChatter(text) {
		return HookAnswer{}, nil
	}
	var said struct {
		Continue      *bool  `json:"continue"`
		StopReason    string `json:"stopReason"`
		SystemMessage string `json:"systemMessage"`
		Decision      string `json:"decision"` // the older form
		Reason        string `json:"reason"`
		Specific      struct {
			Decision string          `json:"permissionDecision"`
			Reason   string          `json:"permissionDecisionReason"`
			Input    json.RawMessage `json:"updatedInput"`
			Context  string          `json:"additionalContext"`
		} `json:"hookSpecificOutput"`
	}
	err := json.Unmarshal(text, &said)
	answer := HookAnswer{Reason: cmp.Or(said.Specific.Reason, said.Reason), Context: said.Specific.Context, Notice: said.SystemMessage}
	decision := said.Specific.Decision
	switch {
	// A refusal stands even beside a field of the wrong type.
	case decision == "deny", said.Decision == "block":
		answer.Denies = true
	case err != nil:
		return answer, ErrNoHookAnswer
	case said.Continue != nil && !*said.Continue:
		answer.Denies = true
		answer.Reason = cmp.Or(said.StopReason, answer.Reason)
	case decision != "" && decision != "allow" && decision != "ask":
		return answer, fmt.Errorf(`answered with the permissionDecision %.40q, not "allow", "deny" or "ask"`, decision)
	case said.Decision != "" && said.Decision != "approve":
		return answer, fmt.Errorf(`answered with the decision %.40q, not "approve" or "block"`, said.Decision)
	default:
		answer.Asks = decision == "ask"
		if input := said.Specific.Input; len(input) > 0 && string(input) != "null" {
			answer.Input = input
		}
	}
	return answer, nil
}

// isChatter reports whether a hook printed nothing, or the plain text that such hooks
// are free to print. A decision lost in it is not chatter.
func isChatter(text []byte) bool {
	for _, key := range []string{`"hookSpecificOutput"`, `"decision"`, `"continue"`} {
		if bytes.Contains(text, []byte(key)) {
			return false
		}
	}
	return !bytes.HasPrefix(text, []byte("{"))
}
