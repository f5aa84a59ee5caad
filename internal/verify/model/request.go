package model

import (
	"encoding/json"
	"net/http"
	"slices"
	"strings"
)

// Protocol is the API that a request came through.
type Protocol string

// The protocols that the server speaks.
const (
	Messages  Protocol = "messages"  // Anthropic, claude
	Responses Protocol = "responses" // OpenAI, codex
)

// Request is one call of the model.
type Request struct {
	Protocol   Protocol
	Body       []byte
	Header     http.Header
	Credential string // the API key or bearer token
	Model      string
	Stream     bool

	System string // all system and developer text
	User   string // all user text, the agent's own reminders included
	Prompt string // the last piece of User

	// Tools names the tools on offer. An MCP tool is mcp__SERVER__TOOL under
	// both agents, but one that the agent defers is not listed.
	Tools   []string
	Results []Result        // of the conversation's tool calls so far, in order
	Schema  json.RawMessage // that the answer must follow, or nil

	// Side marks a request that the agent makes for itself, such as for a
	// session's title, and that is no turn of the conversation.
	Side bool

	// IsSubagents marks a request of one of codex's subagents, which may begin with a copy of its parent's conversation.
	IsSubagents bool

	offers []offer // Tools as the Responses API addresses them
}

// Result is what a tool call returned.
type Result struct {
	ID      string
	Text    string
	IsError bool // only claude says so
}

// putOffMark is in agentrun's answer to a call that it has put off, so that the model reads some news first.
const putOffMark = "AGENTRUN-WAIT: "

// addResult leaves out that of a call which was only put off. So [Steps] makes that call again, as a model would.
func (r *Request) addResult(result Result) {
	if !strings.Contains(result.Text, putOffMark) {
		r.Results = append(r.Results, result)
	}
}

// Offers reports whether the named tool is on offer.
func (r Request) Offers(tool string) bool { return slices.Contains(r.Tools, tool) }

// Result returns the text of the i-th tool result, counting from the end when
// i is negative. It is empty if there is no such result.
func (r Request) Result(i int) string {
	if i < 0 {
		i += len(r.Results)
	}
	if i < 0 || i >= len(r.Results) {
		return ""
	}
	return r.Results[i].Text
}

func (r *Request) setText(system, user []string) {
	r.System = strings.Join(system, "\n")
	r.User = strings.Join(user, "\n")
	if len(user) > 0 {
		r.Prompt = user[len(user)-1]
	}
}

// content is a message's body, which both protocols allow to be a bare string.
type content []part

type part struct {
	Type      string          `json:"type"`
	Text      string          `json:"text"`
	ToolUseID string          `json:"tool_use_id"`
	Content   json.RawMessage `json:"content"`
	IsError   bool            `json:"is_error"`
}

// contentOf reads a string or a list of parts. Anything else is kept as its JSON text.
func contentOf(raw json.RawMessage) content {
	var parts content
	if len(raw) == 0 || json.Unmarshal(raw, &parts) == nil {
		return parts
	}
	var text string
	if json.Unmarshal(raw, &text) != nil {
		text = string(raw)
	}
	return content{{Type: "text", Text: text}}
}

func (c content) texts() []string {
	var texts []string
	for _, p := range c {
		if p.Text != "" {
			texts = append(texts, p.Text)
		}
	}
	return texts
}

func (c content) text() string { return strings.Join(c.texts(), "\n") }
