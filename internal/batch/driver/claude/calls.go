package claude

import (
	"encoding/json"
	"strings"
)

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
