package hook

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/agentrun/agentrun/internal/agent"
	"github.com/agentrun/agentrun/internal/agent/claude"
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

func claudeCodeQuestion(call Call) (json.RawMessage, error) {
	asked := agent.Call{Dir: cmp.Or(call.Dir, call.Workspace), ToolName: call.ToolName, ToolCallID: call.ToolCallID, ToolInput: call.Input}
	payload, err := claude.HookPayload(asked, call.Session, call.Native)
	if err != nil {
		return nil, err
	}
	return encode(payload)
}

func readClaudeCode(e exit) (reply, error) {
	if e.code != 0 && e.code != claude.HookDenies {
		return reply{}, e.failure()
	}
	text := trim(e.stdout)
	said, err := claude.ReadHookAnswer(text)
	switch {
	case e.code == claude.HookDenies:
		return reply{Answer: Answer{Decision: Deny, Reason: cmp.Or(clip(string(e.stderr)), said.Reason)}}, nil
	case errors.Is(err, claude.ErrNoHookAnswer):
		return reply{}, nonsense(text)
	case err != nil:
		return reply{}, err
	}
	r := reply{Answer: Answer{Decision: Allow, Reason: said.Reason, Context: said.Context}, notice: said.Notice, ask: said.Asks}
	if said.Denies {
		r.Decision = Deny
	} else if said.Input != nil {
		r.Decision = Modify
		r.Input = said.Input
	}
	return r, nil
}
