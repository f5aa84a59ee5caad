package model

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
)

// offer is a tool, or a namespace of tools, in a Responses request.
type offer struct {
	Type      string  `json:"type"`
	Name      string  `json:"name"`
	Tools     []offer `json:"tools"`
	namespace string
}

func parseResponses(body []byte) (Request, error) {
	var wire struct {
		Model        string  `json:"model"`
		Stream       bool    `json:"stream"`
		Instructions string  `json:"instructions"`
		Tools        []offer `json:"tools"`
		Input        []struct {
			Type    string          `json:"type"`
			Role    string          `json:"role"`
			Content json.RawMessage `json:"content"`
			CallID  string          `json:"call_id"`
			Output  json.RawMessage `json:"output"`
			Tools   []offer         `json:"tools"`
		} `json:"input"`
		Text struct {
			Format struct {
				Schema json.RawMessage `json:"schema"`
			} `json:"format"`
		} `json:"text"`
	}
	if err := json.Unmarshal(body, &wire); err != nil {
		return Request{}, err
	}
	req := Request{Protocol: Responses, Body: body, Model: wire.Model, Stream: wire.Stream, Schema: wire.Text.Format.Schema}
	req.addOffers("", wire.Tools)
	var system, user []string
	if wire.Instructions != "" {
		system = append(system, wire.Instructions)
	}
	for _, item := range wire.Input {
		req.addOffers("", item.Tools)
		switch {
		case strings.HasSuffix(item.Type, "_call_output"):
			req.addResult(Result{ID: item.CallID, Text: contentOf(item.Output).text()})
		case item.Role == "user":
			user = append(user, contentOf(item.Content).texts()...)
		case item.Role == "developer" || item.Role == "system":
			system = append(system, contentOf(item.Content).texts()...)
		}
	}
	req.setText(system, user)
	req.Side = req.Schema != nil && strings.HasPrefix(req.Prompt, "Generate a concise, single-line task title")
	return req, nil
}

func (r *Request) addOffers(namespace string, offers []offer) {
	for _, o := range offers {
		if o.Type == "namespace" {
			r.addOffers(o.Name, o.Tools)
			continue
		}
		o.namespace = namespace
		o.Name = cmp.Or(o.Name, o.Type)
		r.offers = append(r.offers, o)
		r.Tools = append(r.Tools, o.flatName())
	}
}

func (o offer) flatName() string {
	if strings.HasPrefix(o.namespace, "mcp__") {
		return o.namespace + "__" + o.Name
	}
	return o.Name
}

func (r Request) offer(flatName string) (offer, bool) {
	if i := slices.Index(r.Tools, flatName); i >= 0 {
		return r.offers[i], true
	}
	return offer{}, false
}

type item struct {
	Type      string       `json:"type"`
	ID        string       `json:"id"`
	Role      string       `json:"role,omitempty"`
	Content   []outputText `json:"content,omitempty"`
	CallID    string       `json:"call_id,omitempty"`
	Namespace string       `json:"namespace,omitempty"`
	Name      string       `json:"name,omitempty"`
	Arguments string       `json:"arguments,omitempty"`
	Input     string       `json:"input,omitempty"`
}

type outputText struct {
	Type string `json:"type"`
	Text string `json:"text"`
}

type response struct {
	ID         string      `json:"id"`
	Status     string      `json:"status"`
	Incomplete *incomplete `json:"incomplete_details,omitempty"`
	Usage      *totalUsage `json:"usage,omitempty"`
}

type incomplete struct {
	Reason string `json:"reason"`
}

type totalUsage struct {
	Usage
	Total int `json:"total_tokens"`
}

type responsesEvent struct {
	Type     string    `json:"type"`
	Response *response `json:"response,omitempty"`
	Item     *item     `json:"item,omitempty"`
}

// call returns the reply's tool call, if it has one.
func (t turn) call() (item, bool) {
	tool := offer{Name: t.reply.Tool}
	input := string(t.input)
	switch shell := t.reply.Shell; {
	case shell != "" && !t.req.Offers("exec_command") && t.req.Offers("shell_command"):
		tool.Name = "shell_command"
		input = `{"command":` + encode(shell) + `}`
	case shell != "":
		// codex hands back a command that still runs after this long; 30 s is the most it takes.
		tool.Name = "exec_command"
		input = `{"cmd":` + encode(shell) + `,"yield_time_ms":30000}`
	case t.reply.Server != "":
		tool = offer{namespace: "mcp__" + identifier(t.reply.Server, ""), Name: identifier(tool.Name, "")}
	case tool.Name == "":
		return item{}, false
	}

	// A tool that is not on offer is called all the same: it may be deferred, and
	// if not, the agent's complaint is the result.
	if offered, ok := t.req.offer(tool.flatName()); ok {
		tool = offered
	} else if exec, ok := t.req.offer("exec"); ok && exec.Type == "custom" {
		// In code mode the other tools are functions of a script.
		script := fmt.Sprintf("// @exec: {\"yield_time_ms\": 600000}\nconst result = await tools[%s](%s);\ntext(result?.output ?? result);", encode(tool.flatName()), input)
		tool = exec
		input = encode(script)
	}
	call := item{Type: "function_call", ID: "fc_" + t.id, CallID: "call_" + t.id, Namespace: tool.namespace, Name: tool.Name}
	if tool.Type == "custom" {
		call.Type = "custom_tool_call"
		call.ID = "ctc_" + t.id
		call.Input = contentOf(json.RawMessage(input)).text()
	} else {
		call.Arguments = input
	}
	return call, true
}

func writeResponses(w http.ResponseWriter, t turn) {
	w.Header().Set("Content-Type", "text/event-stream")
	send := func(e responsesEvent) { writeEvent(w, e.Type, e) }
	resp := response{ID: "resp_" + t.id, Status: "in_progress"}
	send(responsesEvent{Type: "response.created", Response: &resp})
	if t.reply.Fault != Empty {
		if text := cmp.Or(t.reply.Structured, t.reply.Text); text != "" {
			send(responsesEvent{Type: "response.output_item.done", Item: &item{
				Type: "message", ID: "msg_" + t.id, Role: "assistant", Content: []outputText{{"output_text", text}},
			}})
		}
		if call, ok := t.call(); ok {
			send(responsesEvent{Type: "response.output_item.done", Item: &call})
		}
	}
	usage := t.reply.usage()
	resp.Status = "completed"
	resp.Usage = &totalUsage{usage, usage.Input + usage.Output}
	switch t.reply.Fault {
	case Cut:
		return
	case Drop:
		drop(w)
	case MaxTokens:
		resp.Status = "incomplete"
		resp.Incomplete = &incomplete{"max_output_tokens"}
	case Refusal:
		resp.Status = "incomplete"
		resp.Incomplete = &incomplete{"content_filter"}
	}
	send(responsesEvent{Type: "response." + resp.Status, Response: &resp})
}
