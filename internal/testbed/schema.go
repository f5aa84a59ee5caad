package testbed

import (
	"encoding/json"
	"fmt"
	"net/http"
	"regexp"
	"strings"

	"github.com/agentrun/agentrun/internal/verify/model"
)

// refusingBadSchemas refuses a schema that the real service would, before script, which may be nil, sees it.
func refusingBadSchemas(script func(model.Request) model.Reply) func(model.Request) model.Reply {
	if script == nil {
		script = model.Steps()
	}
	return func(r model.Request) model.Reply {
		if fault := schemaFault(r); fault != "" {
			return model.APIError(http.StatusBadRequest, "invalid_request_error", fault)
		}
		return script(r)
	}
}

// shape is what the services' limits concern in a schema.
type shape struct {
	Ref        string            `json:"$ref"`
	Defs       map[string]*shape `json:"$defs"`
	Properties map[string]*shape `json:"properties"`
	Items      *shape            `json:"items"`
	AnyOf      []*shape          `json:"anyOf"`
	Enum       []json.RawMessage `json:"enum"`
}

// schemaFault returns why the real service would refuse the request's schema, or "".
// Anthropic restricts the names of properties; OpenAI bounds depth and size.
func schemaFault(r model.Request) string {
	var root shape
	_ = json.Unmarshal(r.Schema, &root) // a subschema that is no object counts for nothing
	var keys []string
	enumValues := 0
	root.walk(func(s *shape) {
		enumValues += len(s.Enum)
		for key := range s.Properties {
			keys = append(keys, key)
		}
	})
	if r.Protocol == model.Messages {
		plain := regexp.MustCompile(`^[a-zA-Z0-9_.-]{1,64}$`)
		for _, key := range keys {
			if !plain.MatchString(key) {
				return "tools.0.custom.input_schema.properties: Property keys should match pattern '" + plain.String() + "'"
			}
		}
		return ""
	}
	const lead = "Invalid schema for response_format: "
	switch levels := root.levels(root.Defs, map[*shape]int{}); {
	case levels > 10:
		return fmt.Sprintf(lead+"%d levels of nesting exceeds limit of 10.", levels)
	case enumValues > 1000:
		return fmt.Sprintf(lead+"Expected at most 1000 enum values in total, but received %d.", enumValues)
	case len(keys) > 5000:
		return fmt.Sprintf(lead+"%d parameters exceeds limit of 5000.", len(keys))
	}
	return ""
}

func (s *shape) walk(visit func(*shape)) {
	if s == nil {
		return
	}
	visit(s)
	s.Items.walk(visit)
	for _, branch := range s.AnyOf {
		branch.walk(visit)
	}
	for _, named := range []map[string]*shape{s.Defs, s.Properties} {
		for _, child := range named {
			child.walk(visit)
		}
	}
}

// levels returns how deep objects nest in s. Recursion, which is allowed, adds nothing.
func (s *shape) levels(defs map[string]*shape, known map[*shape]int) int {
	if levels, seen := known[s]; seen || s == nil {
		return levels
	}
	known[s] = 0
	levels := max(s.Items.levels(defs, known), defs[strings.TrimPrefix(s.Ref, "#/$defs/")].levels(defs, known))
	for _, branch := range s.AnyOf {
		levels = max(levels, branch.levels(defs, known))
	}
	for _, property := range s.Properties {
		levels = max(levels, 1+property.levels(defs, known))
	}
	known[s] = levels
	return levels
}
