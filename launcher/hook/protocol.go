package hook

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
)

func ownQuestion(call Call) (json.RawMessage, error) {
	call.Native = nil
	return encode(struct {
		V int `json:"v"`
		Call
	}{1, call})
}

func readOwn(e exit) (reply, error) {
	if e.code != 0 {
		return reply{}, e.failure()
	}
	text := trim(e.stdout)
	if len(text) == 0 {
		return reply{}, errors.New(`gave no answer; for no objection it must print {"decision":"allow"}`)
	}
	var answer Answer
	if err := json.Unmarshal(text, &answer); err != nil {
		return reply{}, nonsense(text)
	}
	return reply{Answer: answer}, nil
}

func trim(stdout []byte) []byte {
	return bytes.TrimSpace(bytes.TrimPrefix(stdout, []byte("\ufeff")))
}

func nonsense(text []byte) error {
	return fmt.Errorf("printed something other than one JSON answer: %.200q", text)
}

// claudeQuestion is the agent's own payload with the input as it now stands, and
// with the fields that every Claude Code hook can count on.
func claudeQuestion(call Call) (json.RawMessage, error) {
	var native map[string]json.RawMessage
	if len(call.Native) > 0 {
		if err := json.Unmarshal(call.Native, &native); err != nil {
			return nil, err
		}
	}
	payload := map[string]any{
		"hook_event_name": "PreToolUse",
		"session_id":      call.Session,
		"transcript_path": "",
		"cwd":             cmp.Or(call.Dir, call.Workspace),
		"permission_mode": "default",
		"tool_name":       call.ToolName,
		"tool_use_id":     call.ToolCallID,
	}
	for key, value := range native {
		// codex sends null for the transcript of a session that has none.
		if string(value) != "null" {
			payload[key] = value
		}
	}
	payload["tool_input"] = call.Input
	return encode(payload)
}

type claudeAnswer struct {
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

func readClaude(e exit) (reply, error) {
	var said claudeAnswer
	text := trim(e.stdout)
	err := json.Unmarshal(text, &said)
	reason := cmp.Or(said.Specific.Reason, said.Reason)
	switch {
	case e.code == 2:
		return reply{Answer: Answer{Decision: Deny, Reason: cmp.Or(clip(string(e.stderr)), reason)}}, nil
	case e.code != 0:
		return reply{}, e.failure()
	case isChatter(text):
		return reply{Answer: Answer{Decision: Allow}}, nil
	}

	r := reply{Answer: Answer{Decision: Allow, Reason: reason, Context: said.Specific.Context}, notice: said.SystemMessage}
	switch decision := said.Specific.Decision; {
	// A refusal stands even beside a field of the wrong type.
	case decision == "deny", said.Decision == "block":
		r.Decision = Deny
	case err != nil:
		return reply{}, nonsense(text)
	case said.Continue != nil && !*said.Continue:
		r.Decision, r.Reason = Deny, cmp.Or(said.StopReason, reason)
	case decision != "" && decision != "allow" && decision != "ask":
		return reply{}, fmt.Errorf(`answered with the permissionDecision %.40q, not "allow", "deny" or "ask"`, decision)
	case said.Decision != "" && said.Decision != "approve":
		return reply{}, fmt.Errorf(`answered with the decision %.40q, not "approve" or "block"`, said.Decision)
	default:
		r.ask = decision == "ask"
		if input := said.Specific.Input; len(input) > 0 && string(input) != "null" {
			r.Decision, r.Input = Modify, input
		}
	}
	return r, nil
}

// isChatter reports whether a Claude Code hook printed nothing, or the plain
// text that such hooks are free to print. A decision lost in it is not chatter.
func isChatter(text []byte) bool {
	for _, key := range []string{`"hookSpecificOutput"`, `"decision"`, `"continue"`} {
		if bytes.Contains(text, []byte(key)) {
			return false
		}
	}
	return !bytes.HasPrefix(text, []byte("{"))
}
