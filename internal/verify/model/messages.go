package model

import (
	"cmp"
	"encoding/json"
	"net/http"
	"slices"
	"strings"
	"unicode"
)

// structuredTool is the tool through which claude takes an answer to --json-schema.
const structuredTool = "StructuredOutput"

func parseMessages(body []byte) (Request, error) {
	var wire struct {
		Model     string          `json:"model"`
		Stream    bool            `json:"stream"`
		MaxTokens int             `json:"max_tokens"`
		System    json.RawMessage `json:"system"`
		Messages  []struct {
			Role    string          `json:"role"`
			Content json.RawMessage `json:"content"`
		} `json:"messages"`
		Tools []struct {
			Name   string          `json:"name"`
			Schema json.RawMessage `json:"input_schema"`
		} `json:"tools"`
		OutputConfig struct {
			Format struct {
				Schema json.RawMessage `json:"schema"`
			} `json:"format"`
		} `json:"output_config"`
	}
	if err := json.Unmarshal(body, &wire); err != nil {
		return Request{}, err
	}
	req := Request{Protocol: Messages, Body: body, Model: wire.Model, Stream: wire.Stream, Schema: wire.OutputConfig.Format.Schema}
	ownFormat := req.Schema != nil
	for _, tool := range wire.Tools {
		req.Tools = append(req.Tools, tool.Name)
		if tool.Name == structuredTool {
			req.Schema = tool.Schema
		}
	}
	system := contentOf(wire.System).texts()
	user := []string(nil)
	for _, message := range wire.Messages {
		parts := contentOf(message.Content)
		switch message.Role {
		case "system":
			system = append(system, parts.texts()...)
		case "user":
			user = append(user, parts.texts()...)
			for _, p := range parts {
				if p.Type == "tool_result" {
					req.addResult(Result{ID: p.ToolUseID, Text: contentOf(p.Content).text(), IsError: p.IsError})
				}
			}
		}
	}
	req.setText(system, user)
	// A user's schema travels as a tool, so an output format is claude's own
	// wish, for a title. A request for one token is a probe of the account.
	asksForTitle := ownFormat && len(req.Tools) == 0
	req.Side = asksForTitle || wire.MaxTokens == 1 || strings.HasPrefix(req.Prompt, "[SUGGESTION MODE:")
	return req, nil
}

type block struct {
	Type  string          `json:"type"`
	Text  *string         `json:"text,omitempty"`
	ID    string          `json:"id,omitempty"`
	Name  string          `json:"name,omitempty"`
	Input json.RawMessage `json:"input,omitempty"`
}

type message struct {
	ID         string  `json:"id"`
	Type       string  `json:"type"`
	Role       string  `json:"role"`
	Model      string  `json:"model"`
	Content    []block `json:"content"`
	StopReason *string `json:"stop_reason"`
	Usage      Usage   `json:"usage"`
}

type delta struct {
	Type        string `json:"type,omitempty"`
	Text        string `json:"text,omitempty"`
	PartialJSON string `json:"partial_json,omitempty"`
	StopReason  string `json:"stop_reason,omitempty"`
}

type messagesEvent struct {
	Type    string   `json:"type"`
	Message *message `json:"message,omitempty"`
	Index   *int     `json:"index,omitempty"`
	Block   *block   `json:"content_block,omitempty"`
	Delta   *delta   `json:"delta,omitempty"`
	Usage   *Usage   `json:"usage,omitempty"`
}

// blocks returns the answer's content and its stop reason.
func (t turn) blocks() ([]block, string) {
	r := t.reply
	text := t.reply.Text
	call := block{Type: "tool_use", ID: "toolu_" + t.id, Name: r.Tool, Input: t.input}
	switch {
	case r.Fault == Empty:
		return []block{}, "end_turn"
	case r.Shell != "":
		call.Name = "Bash"
		call.Input = json.RawMessage(`{"command":` + encode(r.Shell) + `}`)
	case r.Server != "":
		call.Name = "mcp__" + identifier(r.Server, "-") + "__" + identifier(r.Tool, "-")
	case r.Structured != "" && t.req.Offers(structuredTool) && json.Valid([]byte(r.Structured)):
		call.Name = structuredTool
		call.Input = json.RawMessage(r.Structured)
	default:
		text = cmp.Or(r.Structured, text)
	}
	blocks := []block{}
	stop := "end_turn"
	if text != "" {
		blocks = append(blocks, block{Type: "text", Text: &text})
	}
	if call.Name != "" {
		blocks = append(blocks, call)
		stop = "tool_use"
	}
	switch r.Fault {
	case MaxTokens:
		stop = "max_tokens"
	case Refusal:
		stop = "refusal"
	}
	return blocks, stop
}

func writeMessages(w http.ResponseWriter, t turn) {
	blocks, stop := t.blocks()
	usage := t.reply.usage()
	msg := message{ID: "msg_" + t.id, Type: "message", Role: "assistant", Model: t.req.Model, Content: []block{}, Usage: usage}
	unfinished := t.reply.Fault == Cut || t.reply.Fault == Drop
	if t.reply.Fault == Drop {
		defer drop(w)
	}
	if !t.req.Stream {
		w.Header().Set("Content-Type", "application/json")
		msg.Content = blocks
		msg.StopReason = &stop
		body := encode(msg)
		if unfinished {
			body = body[:len(body)/2]
		}
		_, _ = w.Write([]byte(body))
		return
	}

	w.Header().Set("Content-Type", "text/event-stream")
	send := func(e messagesEvent) { writeEvent(w, e.Type, e) }
	msg.Usage.Output = 0
	send(messagesEvent{Type: "message_start", Message: &msg})
	for i, b := range blocks {
		if b.Text != nil {
			send(messagesEvent{Type: "content_block_start", Index: &i, Block: &block{Type: "text", Text: new("")}})
			for _, piece := range pieces(*b.Text) {
				send(messagesEvent{Type: "content_block_delta", Index: &i, Delta: &delta{Type: "text_delta", Text: piece}})
			}
		} else {
			send(messagesEvent{Type: "content_block_start", Index: &i, Block: &block{Type: b.Type, ID: b.ID, Name: b.Name, Input: json.RawMessage("{}")}})
			for _, piece := range pieces(string(b.Input)) {
				send(messagesEvent{Type: "content_block_delta", Index: &i, Delta: &delta{Type: "input_json_delta", PartialJSON: piece}})
			}
		}
		if unfinished && i == len(blocks)-1 {
			break
		}
		send(messagesEvent{Type: "content_block_stop", Index: &i})
	}
	if !unfinished {
		send(messagesEvent{Type: "message_delta", Delta: &delta{StopReason: stop}, Usage: &usage})
		send(messagesEvent{Type: "message_stop"})
	}
}

// pieces splits text between characters, so that no event is huge.
func pieces(text string) (list []string) {
	for piece := range slices.Chunk([]rune(text), 256<<10) {
		list = append(list, string(piece))
	}
	return list
}

// identifier spells a name as the agents do in a tool's name: all but letters,
// digits and the characters of keep become underscores.
func identifier(name, keep string) string {
	return strings.Map(func(r rune) rune {
		if r <= unicode.MaxASCII && (unicode.In(r, unicode.Letter, unicode.Digit) || strings.ContainsRune(keep, r)) {
			return r
		}
		return '_'
	}, name)
}
