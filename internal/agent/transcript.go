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
	// Unknown is a call whose result the agent has neither recorded nor told.
	Unknown Outcome = "unknown"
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

// Request is a tool call as the model has made it. No hook sees some of them, and a script is many calls to a hook.
type Request struct {
	ID, Tool, Input string
	// Dirs are the working directories that it names, where the hook is not told of those.
	Dirs []string
}

// Result is how a tool call has ended.
type Result struct {
	ID string
	// Outcome is Blocked for any error that does not show the tool to have run.
	Outcome Outcome
	// Output is what the model was given.
	Output string
	// Denier names who kept the call from running, if the Output reads like that.
	Denier string
	// Confiner names the agent's own sandbox, if the Output reads like a refusal of a sandbox's.
	Confiner string
	// GoesOn says that the model has its result, but the command still runs.
	GoesOn bool
	// EndsScript says that this is the end of a script, whose own calls have other ids.
	EndsScript bool
}

// TranscriptLine is what one line of an agent's transcript says of its work.
type TranscriptLine struct {
	// Time is zero if the line has none.
	Time time.Time
	// Prompt is one of the user's, Answer is text of the model's, and Error is why the agent has given up on a turn.
	Prompt, Answer, Error string

	Requests []Request
	Results  []Result
	// Exit is the end of a call as the agent has seen it, under the id that the hook was given; nil if the line has none.
	// An agent that RecordsExits has one for each command, except those that its own sandbox or rules have refused.
	Exit         *Result
	RecordsExits bool
	// TurnCut is when a turn ended without the Stop hook, as on an interrupt; zero if none did.
	TurnCut time.Time
	// Created is when the conversation was, and TurnBegan when the turn that follows did. A conversation
	// that was forked from another begins with a copy of that one's turns, which are older than itself.
	Created, TurnBegan time.Time

	// Usage is that of the model's answer with the id Message, which several lines may repeat.
	Message string
	Usage   Usage
	// TotalUsage and TotalCostUSD are those of the whole conversation so far; nil if the line has none.
	// Totals with a cost count the subagents too.
	TotalUsage   *Usage
	TotalCostUSD *float64
}
