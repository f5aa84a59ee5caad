// Package hook decides on an agent's tool call by asking an ordered [Chain] of
// participants: Go functions ([Interceptor]) and programs ([Command]).
//
// The first refusal wins, and nobody after it is asked. Each participant sees
// the call as the earlier ones left it. A participant that gives no usable
// answer is broken, which denies the call unless it is a Command that opted out.
// A chain that raises no objection grants nothing: the agent's own permission
// rules still apply.
//
// # Limits
//
// A participant has 5 seconds unless it says otherwise. A command may write
// 16 MiB to standard output, and a reason or remark is cut at 16 KiB. An
// interceptor that overruns is abandoned, since a goroutine cannot be stopped.
// What a command leaves running when it exits in time is not ended.
//
// A chain sees only the calls that the agent reports: not a command that the
// user types, nor text typed into a shell that already runs.
package hook

import (
	"context"
	"encoding/json"
	"fmt"
	"time"
)

// DefaultTimeout is a participant's time when it names none.
const DefaultTimeout = 5 * time.Second

// Call is a tool call that is about to run.
type Call struct {
	Event      string          `json:"event"`
	Agent      string          `json:"agent"` // "claude" or "codex"
	Session    string          `json:"session"`
	Workspace  string          `json:"workspace"`
	ToolCallID string          `json:"tool_call_id"`
	ToolName   string          `json:"tool_name"`
	Input      json.RawMessage `json:"input"`
	Dir        string          `json:"cwd,omitempty"` // the agent's working directory

	// Native is the agent's own hook payload. Its input is never rewritten: read Input.
	Native json.RawMessage `json:"native,omitempty"`
}

// Decision is what a participant wants done. The zero value is no decision, and is broken.
type Decision string

// The decisions.
const (
	Allow  Decision = "allow"  // no objection
	Deny   Decision = "deny"   // refuse the call
	Modify Decision = "modify" // go on with Answer.Input in place of the input
)

// Answer is a participant's reply.
type Answer struct {
	Decision Decision        `json:"decision"`
	Reason   string          `json:"reason,omitempty"`
	Input    json.RawMessage `json:"input,omitempty"`   // with Modify: the whole new input, a JSON object
	Context  string          `json:"context,omitempty"` // a remark for the model
}

// Kind is a kind of participant, as messages name it.
type Kind string

// The kinds.
const (
	KindInterceptor Kind = "interceptor"
	KindHook        Kind = "hook"
)

// Who identifies a participant.
type Who struct {
	Kind Kind   `json:"kind"`
	Name string `json:"name"`
}

// String gives the form of messages: hook 'guard'.
func (w Who) String() string { return fmt.Sprintf("%s '%s'", w.Kind, w.Name) }

// Denial says who refused a call, and in their own words why.
type Denial struct {
	Who    Who    `json:"who"`
	Reason string `json:"reason"`
	Broken bool   `json:"broken,omitempty"` // they refused by failing
}

// Rewrite says who changed the input, and why.
type Rewrite struct {
	Who    Who    `json:"who"`
	Reason string `json:"reason"`
}

// Breakage says who gave no usable answer, and what went wrong.
type Breakage struct {
	Who    Who    `json:"who"`
	Reason string `json:"reason"`
}

// Outcome is what a chain made of a call.
type Outcome struct {
	Denied bool   `json:"denied"`
	Reason string `json:"reason,omitempty"` // denied by hook 'guard': reason
	Denial Denial `json:"denial,omitzero"`  // the parts of Reason

	Input    json.RawMessage `json:"input,omitempty"` // nil unless rewritten
	Rewrites []Rewrite       `json:"rewrites,omitempty"`
	Broken   []Breakage      `json:"broken,omitempty"`  // whether or not the call goes on
	Context  []string        `json:"context,omitempty"` // remarks for the model
	Notices  []string        `json:"notices,omitempty"` // a Claude Code hook's remarks for the user

	// Ask, if not empty, is why a Claude Code hook wants the user to confirm the
	// call. Where nobody can be asked, the call must not run. It is empty in a denial.
	Ask string `json:"ask,omitempty"`
}

// Participant is an [Interceptor] or a [Command].
type Participant interface {
	terms() terms
	// consult returns promptly once ctx has ended. An error means broken.
	consult(ctx context.Context, call Call) (reply, error)
}

// terms is what the chain needs to know of any participant.
type terms struct {
	who      Who
	tools    []string
	timeout  time.Duration
	failOpen bool
}

// reply is an Answer with what only the Claude Code protocol can say.
type reply struct {
	Answer
	ask    bool
	notice string
}
