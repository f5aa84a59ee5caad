package claude

import (
	"cmp"
	"encoding/json"
	"strings"
	"time"

	"github.com/agentrun/agentrun/internal/agent/claude"
	"github.com/agentrun/agentrun/internal/agent/fault"
	"github.com/agentrun/agentrun/internal/batch/driver"
	"github.com/agentrun/agentrun/internal/batch/jsontree"
)

// turnEvents gathers the events that come before a result.
type turnEvents struct {
	text     strings.Builder // since the last tool call
	message  string          // the id of the message that text ends in
	pieces   bool            // text spans messages: the model was cut off and told to go on
	declined bool            // the same, after a refusal
	hooked   bool            // a Stop hook has asked for another answer
	call     json.RawMessage // the input of the schema's tool
	callID   string
	exact    exactCalls
	model    string
	problem  string // claude's name for an API error
	until    time.Time
	overage  *driver.Overage
}

func (t *turnEvents) note(e *event) {
	switch {
	case e.Type == "stream_event":
		t.exact.note(e.Stream)
	case e.Subtype == "init":
		t.model = e.Model
	case e.Type == "rate_limit_event" && e.Limit.Overage:
		t.overage = &driver.Overage{Until: time.Unix(e.Limit.ResetsAt, 0)}
	case e.Type == "rate_limit_event" && e.Limit.blocks():
		t.until = time.Unix(e.Limit.ResetsAt, 0)
	case e.Type == "user" && e.Synthetic && len(e.Message.Content) > 0:
		said := e.Message.Content[0].Text
		t.declined = t.declined || strings.HasPrefix(said, "Your response above was stopped")
		t.pieces = t.pieces || (t.text.Len() > 0 && strings.HasPrefix(said, "Output token limit hit"))
		if strings.HasPrefix(said, "Stop hook feedback") {
			t.hooked = true
		}
	case e.Type != "assistant":
	case e.Error != "" || e.Message.Model == "<synthetic>":
		t.problem = e.Error
	default:
		t.model = cmp.Or(e.Message.Model, t.model)
		for _, block := range e.Message.Content {
			switch block.Type {
			case "text":
				if t.hooked { // the answer before a hook's feedback was whole, and is replaced
					t.text.Reset()
				}
				t.pieces = t.text.Len() > 0 && (t.pieces || t.message != e.Message.ID)
				t.message = e.Message.ID
				t.hooked = false
				t.text.WriteString(block.Text)
			case "tool_use":
				t.text.Reset()
				t.pieces = false
				t.declined = false
				if block.Name == structuredTool {
					t.call = block.Input
					t.callID = block.ID
				}
			}
		}
	}
}

// judge gives the verdict. Whether the answer suits the schema is not claude's to say.
func (t *turnEvents) judge(e *event) driver.Reply {
	reply := driver.Reply{Text: t.text.String(), Model: t.model, Overage: t.overage}
	exact := t.exact.input(t.callID)
	if exact != nil {
		t.call = exact
	} else if len(e.Structured) > 0 && string(e.Structured) != "null" {
		t.call = e.Structured
	}
	if t.call != nil {
		reply.Text = string(t.call)
	}
	fail := func(class driver.Class, message string) driver.Reply {
		reply.Failure = &driver.Failure{Class: class, Message: message, Until: t.until}
		reply.Failure.Stale = class == driver.Auth && fault.Mentions(message, "token has expired", "token has been revoked", "token revoked")
		return reply
	}
	message := cmp.Or(e.Result, strings.Join(e.Errors, "; "), e.Subtype)
	var stop string
	_ = json.Unmarshal(e.StopReason, &stop) // it may be absent or null
	cutMidWork := stop == "tool_use" && t.call == nil
	// These two are how a turn ends under the limits that Plan sets.
	limited := e.Subtype == "error_max_structured_output_retries" || (e.Subtype == "error_max_turns" && !cutMidWork)
	switch {
	case stop == "refusal" || t.declined:
		return fail(driver.Refused, "the model declined to answer")
	case stop == "max_tokens" || stop == "model_context_window_exceeded" || t.problem == "max_output_tokens":
		return fail(driver.Truncated, "the answer reached the model's output limit")
	case limited:
		reply.ExitCode = 1
	case e.Subtype == "error_max_turns" || e.Subtype == "error_max_budget_usd":
		return fail(driver.Truncated, message)
	case e.Subtype != "success" && e.Subtype != "":
		return fail(driver.Crashed, message)
	case e.IsError || t.problem != "":
		return fail(claude.ClassOfError(t.problem, e.Status, message), message)
	}
	switch {
	case exact == nil && t.callID != "" && hasLongNumber(t.call):
		// After a stream breaks, claude asks again without one.
		return fail(driver.Truncated, "the answer came without a stream, so claude may have rounded a long number in it")
	case t.call != nil:
	case t.pieces:
		return fail(driver.Truncated, "the answer was cut off, and came in pieces")
	case e.StopReason != nil && stop == "" && reply.Text != "":
		return fail(driver.Truncated, "the stream ended before the answer did")
	case e.IsError:
	case e.Result == "":
		// Text before an empty result may be an answer that was cut off and never went on.
		return fail(driver.Empty, "the agent finished with an empty result")
	case reply.Text == "":
		reply.Text = e.Result
	}
	return reply
}

func hasLongNumber(answer json.RawMessage) bool {
	value, _ := jsontree.Parse(answer) // an answer that is not JSON fails later
	return value.HasLongNumber()
}

// streamEvent is the service's own event, as --include-partial-messages passes it on.
type streamEvent struct {
	Type  string `json:"type"`
	Index int    `json:"index"`
	Block struct {
		ID   string `json:"id"`
		Name string `json:"name"`
	} `json:"content_block"`
	Delta struct {
		JSON string `json:"partial_json"`
	} `json:"delta"`
}

// exactCalls gathers the calls of the schema's tool as the model wrote them. claude's
// own events have them after JavaScript has parsed them, which rounds numbers.
type exactCalls struct {
	open map[int]*strings.Builder // by the block's index in the message under way
	byID map[string]*strings.Builder
}

func (c *exactCalls) note(e streamEvent) {
	if c.byID == nil {
		c.open = map[int]*strings.Builder{}
		c.byID = map[string]*strings.Builder{}
	}
	switch {
	case e.Type == "content_block_start" && e.Block.Name == structuredTool:
		c.open[e.Index] = new(strings.Builder)
		c.byID[e.Block.ID] = c.open[e.Index]
	case e.Type == "content_block_start":
		delete(c.open, e.Index)
	case e.Type == "content_block_delta" && c.open[e.Index] != nil:
		c.open[e.Index].WriteString(e.Delta.JSON)
	}
}

// input returns the input of a call, or nil if no stream has carried all of it.
func (c *exactCalls) input(id string) json.RawMessage {
	if text := c.byID[id]; text != nil && json.Valid([]byte(text.String())) {
		return json.RawMessage(text.String())
	}
	return nil
}
