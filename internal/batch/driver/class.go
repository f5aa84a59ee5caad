package driver

import "github.com/agentrun/agentrun/internal/agent/fault"

type (
	// Class is a kind of failure to get a usable answer. A batch's rows store it.
	Class = fault.Class
	// Failure is why there is no usable answer.
	Failure = fault.Failure
)

// The classes of failure: those that only a batch has, and those of a model's service.
const (
	InvalidOutput Class = "invalid_output"
	Unsupported   Class = "unsupported"
	Empty         Class = "empty"
	Crashed       Class = "crashed"

	Truncated     = fault.Truncated
	Refused       = fault.Refused
	TooLong       = fault.TooLong
	BadInput      = fault.BadInput
	Timeout       = fault.Timeout
	RateLimited   = fault.RateLimited
	Auth          = fault.Auth
	ModelNotFound = fault.ModelNotFound
	Server        = fault.Server
)
