package model

import (
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"time"
)

// Reply is the model's answer to one request: text, at most one tool call, or a fault.
type Reply struct {
	Text string

	Shell string // a command for whichever shell tool the agent offers

	Tool   string // a tool to call, by the agent's name for it
	Server string // the MCP server that has Tool, if any
	Input  any    // encoded as JSON; nil is {}; a free-form tool of codex takes a string

	// Structured is the answer to a request with a Schema. It need not be valid.
	Structured string

	Delay time.Duration   // before the first byte
	Until <-chan struct{} // holds the reply until it is closed

	Fault  Fault
	Status int // if not 0, the reply is this HTTP status with Body
	Body   string
	Header http.Header

	Usage Usage // 10 tokens in and 5 out, unless set
}

// Usage is the number of tokens that a reply claims.
type Usage struct {
	Input  int `json:"input_tokens"`
	Output int `json:"output_tokens"`
}

// Fault is a way for an answer with status 200 to go wrong.
type Fault int

// The faults. All but Empty come after the reply's Text.
const (
	NoFault   Fault = iota
	Cut             // the body ends before the answer does
	Drop            // the connection closes in the middle of the body
	MaxTokens       // the answer stops at the output limit
	Refusal         // the model declines
	Empty           // a finished answer with nothing in it
)

// Text answers in words, which ends the agent's turn.
func Text(text string) Reply { return Reply{Text: text} }

// Shell has the agent run a command.
func Shell(command string) Reply { return Reply{Shell: command} }

// Tool has the agent call one of its own tools.
func Tool(name string, input any) Reply { return Reply{Tool: name, Input: input} }

// MCP has the agent call a tool of the MCP server that it knows by that name.
func MCP(server, tool string, input any) Reply {
	return Reply{Server: server, Tool: tool, Input: input}
}

// Structured gives text as the structured output.
func Structured(text string) Reply { return Reply{Structured: text} }

// Hang never answers.
func Hang() Reply { return Reply{Until: make(chan struct{})} }

// APIError fails with an error body that both agents can read. kind is the
// provider's name for the error, such as "rate_limit_error".
func APIError(status int, kind, message string) Reply {
	type detail struct {
		Type    string `json:"type"`
		Code    string `json:"code"`
		Message string `json:"message"`
	}
	return Reply{Status: status, Body: encode(struct {
		Type  string `json:"type"`
		Error detail `json:"error"`
	}{"error", detail{kind, kind, message}})}
}

// hold waits until the reply is due, and reports whether anyone still wants it.
func (r Reply) hold(ctx context.Context) bool {
	if r.Until != nil {
		select {
		case <-r.Until:
		case <-ctx.Done():
			return false
		}
	}
	if r.Delay > 0 {
		select {
		case <-time.After(r.Delay):
		case <-ctx.Done():
			return false
		}
	}
	return true
}

func (r Reply) input() (json.RawMessage, error) {
	if r.Input == nil {
		return json.RawMessage("{}"), nil
	}
	return json.Marshal(r.Input)
}

func (r Reply) usage() Usage { return cmp.Or(r.Usage, Usage{Input: 10, Output: 5}) }

// Done is what Steps says when it has no steps left.
const Done = "done"

// Step is a Reply or a Func.
type Step interface{ play(Request) Reply }

// Func is a step that is worked out when its turn comes.
type Func func(Request) Reply

func (r Reply) play(Request) Reply    { return r }
func (f Func) play(req Request) Reply { return f(req) }

// Steps returns a script that plays step n to a request with n tool results,
// and says Done after the last. It keeps no state, so a retried request gets the
// same step and each new conversation starts over. Side requests get Aside.
func Steps(steps ...Step) func(Request) Reply {
	return func(req Request) Reply {
		switch n := len(req.Results); {
		case req.Side:
			return Aside(req)
		case n < len(steps):
			return steps[n].play(req)
		}
		return Text(Done)
	}
}

// Aside is a harmless answer to a side request.
func Aside(req Request) Reply {
	if req.Schema != nil {
		return Structured(`{"title":"Scripted session"}`)
	}
	return Reply{Fault: Empty}
}
