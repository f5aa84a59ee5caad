package claude

import (
	"bytes"
	"encoding/json"
	"slices"
	"strings"
)

// The fields of a result that count one run. A claude that records the cost in its transcript
// goes on from there, and then has the costFields for the whole conversation.
const (
	runFields  = "num_turns duration_ms usage permission_denials"
	costFields = "total_cost_usd duration_api_ms modelUsage"
	// fixedFields are numbers in modelUsage that describe the model.
	fixedFields = "contextWindow maxOutputTokens"
)

type object = map[string]json.RawMessage

// JoinClosings implements [agent.Agent]. With --verbose, the JSON output is a list of all messages, of which the last is the result.
func (Agent) JoinClosings(earlier, latest []byte, isCostCarried bool) []byte {
	fields := strings.Fields(runFields)
	if !isCostCarried {
		fields = append(fields, strings.Fields(costFields)...)
	}
	before, after, areLists := decodeBoth[[]json.RawMessage](earlier, latest)
	if !areLists || len(before) == 0 || len(after) == 0 {
		return joinResults(earlier, latest, fields)
	}
	result := &after[len(after)-1]
	*result = joinResults(before[len(before)-1], *result, fields)
	return encodeLine(slices.Concat(before[:len(before)-1], after))
}

// joinResults returns latest as it is unless both are results.
func joinResults(earlier, latest []byte, fields []string) []byte {
	before, after, ok := decodeBoth[object](earlier, latest)
	if !ok || after == nil {
		return latest
	}
	for _, field := range fields {
		if before[field] != nil {
			after[field] = sum(before[field], after[field])
		}
	}
	return encodeLine(after)
}

// sum adds numbers, joins lists, and does so for each field of objects. Of anything else, it takes the latest.
func sum(earlier, latest json.RawMessage) json.RawMessage {
	if latest == nil {
		return earlier
	}
	if string(earlier) == "null" || string(latest) == "null" {
		return latest
	}
	if before, after, ok := decodeBoth[float64](earlier, latest); ok {
		return encodeLine(before + after)
	}
	if before, after, ok := decodeBoth[[]json.RawMessage](earlier, latest); ok {
		return encodeLine(append(before, after...))
	}
	before, after, ok := decodeBoth[object](earlier, latest)
	if !ok {
		return latest
	}
	for field, value := range before {
		if !slices.Contains(strings.Fields(fixedFields), field) {
			after[field] = sum(value, after[field])
		}
	}
	return encodeLine(after)
}

func decodeBoth[T any](earlier, latest []byte) (before, after T, ok bool) {
	ok = json.Unmarshal(earlier, &before) == nil && json.Unmarshal(latest, &after) == nil
	return before, after, ok
}

// encodeLine is for values that were decoded from JSON, and so can be encoded.
func encodeLine(value any) []byte {
	var line bytes.Buffer
	encoder := json.NewEncoder(&line)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value)
	return line.Bytes()
}
