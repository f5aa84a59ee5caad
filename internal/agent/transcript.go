package agent

import "time"

// Outcome is what became of a tool call.
type Outcome string

// The outcomes.
const (
	Ran    Outcome = "ran"
	Failed Outcome = "failed"
	// Blocked is a call that a hook, a rule or the user kept from running.
	Blocked Outcome = "blocked"
)

// Usage counts tokens. Input includes those that came from the provider's cache, which Cached counts.
type Usage struct {
	Input  int64 `json:"input_tokens"`
	Cached int64 `json:"cached_input_tokens"`
	Output int64 `json:"output_tokens"`
}

// Plus returns the sum of two counts.
func (u Usage) Plus(other Usage) Usage {
	return Usage{u.Input + other.Input, u.Cached + other.Cached, u.Output + other.Output}
}

// Minus returns the difference of two counts.
func (u Usage) Minus(other Usage) Usage {
	return Usage{u.Input - other.Input, u.Cached - other.Cached, u.Output - other.Output}
}

// TranscriptLine is what one line of an agent's transcript says of its work.
type TranscriptLine struct {
	// Began is the id of a tool call that the agent is about to make.
	Began string
	// Results has the tool calls that have ended, by id. Blocked stands for any error
	// that does not show the tool to have run.
	Results map[string]Outcome
	// TurnCut is when a turn ended without the Stop hook, as on an interrupt; zero if none did.
	TurnCut time.Time

	// Usage is that of the model's answer with the id Message, which several lines may repeat.
	Message string
	Usage   Usage
	// TotalUsage and TotalCostUSD are those of the whole conversation so far; nil if the line has none.
	TotalUsage   *Usage
	TotalCostUSD *float64
}
