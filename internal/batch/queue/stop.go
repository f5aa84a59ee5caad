package queue

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/agentrun/agentrun/internal/batch/driver"
	"github.com/agentrun/agentrun/internal/batch/results"
	"github.com/agentrun/agentrun/internal/diag"
)

// This file says when a run stops, on one machine and on a fleet alike. A fleet's workflows store
// its types and replay its decisions, so a change to either needs a version: see package fleet.

const (
	// Outage is how many items in a row may fail for no fault of their own.
	Outage = 25
	// MaxRejections is how many items in a row the service may reject in the same way.
	MaxRejections = 10
	// LimitsForgiven is how many rate limits in a row an item may meet before it is held back.
	// It may itself be too much for the limit, and must not keep the others paused.
	LimitsForgiven = 2
)

// Limits are the user's bounds on a run.
type Limits struct {
	MaxWait   time.Duration `json:"max_wait"`
	MaxCost   float64       `json:"max_cost,omitempty"`   // 0 is no limit
	MaxTokens int64         `json:"max_tokens,omitempty"` // 0 is no limit
}

// CheckBudget returns why a run that has spent this much must stop, or nil.
func (l Limits) CheckBudget(cost float64, tokens int64) *diag.Problem {
	switch {
	case l.MaxCost > 0 && cost >= l.MaxCost:
		return &diag.Problem{Message: fmt.Sprintf("this run has reached --max-cost %g", l.MaxCost)}
	case l.MaxTokens > 0 && tokens >= l.MaxTokens:
		return &diag.Problem{Message: fmt.Sprintf("this run has reached --max-tokens %d", l.MaxTokens)}
	}
	return nil
}

// WaitedTooLong is why a run stops when the rate limit with this message outlasts MaxWait.
func (l Limits) WaitedTooLong(message string) *diag.Problem {
	return &diag.Problem{Message: fmt.Sprintf("a rate or usage limit outlasts --max-wait %s: %s", l.MaxWait, message), Fix: "try later, or raise --max-wait"}
}

// Attempt is how an attempt that met no rate limit has ended.
type Attempt struct {
	Failure *results.Error // nil for an answer
	Final   bool           // the item is not tried again
	// Repeat says that an earlier run failed at the item too. A rerun meets
	// those back to back, so their failures say nothing about the job.
	Repeat bool
	Worker string // of a fleet; "" on one machine
}

// Verdict is what an attempt means for the run.
type Verdict struct {
	Stop *diag.Problem // nil to go on
	// Hopeless says that no item can succeed until the user acts. The run then
	// counts as stopped even if this was its last item.
	Hopeless bool
	// Served says that the agent and the service work, whatever came of the item.
	Served bool
}

// Streaks counts failures in a row, which point to the job or the service and not to the items.
type Streaks struct {
	Failures int `json:"failures,omitempty"` // towards an outage
	// Rejections is nil in a fleet's batch that began under a version which did not count them, so that it replays as it ran.
	Rejections *rejections `json:"rejections,omitempty"`
}

// NewStreaks returns those of a run that has just begun.
func NewStreaks() Streaks { return Streaks{Rejections: &rejections{}} }

// Add counts an attempt, and decides whether the run goes on.
func (s *Streaks) Add(a Attempt) Verdict {
	var class driver.Class
	if a.Failure != nil {
		class = a.Failure.Class
	}
	countsRejections := s.Rejections != nil
	switch {
	case class == driver.Auth:
		return Verdict{Stop: refusedCredential(a), Hopeless: true}
	case class == driver.ModelNotFound:
		return Verdict{Hopeless: true, Stop: &diag.Problem{
			Message: "the service does not offer the model (model_not_found): " + a.Failure.Message, Fix: "check --model, and that the account may use it"}}
	case class == driver.BadInput && countsRejections:
		return Verdict{Stop: s.Rejections.add(a)}
	case class == driver.Server, class == driver.Crashed, class == driver.Timeout:
		return Verdict{Stop: s.addFailure(a)}
	}
	s.Failures = 0
	// An item that is too long is turned away before the service has looked at the job.
	if countsRejections && class != driver.TooLong {
		s.Rejections = &rejections{}
	}
	return Verdict{Served: true}
}

func refusedCredential(a Attempt) *diag.Problem {
	if a.Worker == "" {
		return &diag.Problem{Message: "the credential was refused (auth): " + a.Failure.Message, Fix: "log in again, or check the API key and its balance"}
	}
	return &diag.Problem{Message: fmt.Sprintf("the credential of worker %s was refused (auth): %s", a.Worker, a.Failure.Message),
		Fix: "on that worker, log in again or check the API key and its balance; or stop it"}
}

// addFailure counts a failure of the agent or the service, and returns why to stop once there are too many.
func (s *Streaks) addFailure(a Attempt) *diag.Problem {
	if a.Final && !a.Repeat {
		s.Failures++
	}
	if s.Failures < Outage {
		return nil
	}
	last := "the last"
	network := "the network"
	if a.Worker != "" {
		last += " on worker " + a.Worker
		network = "the workers' network"
	}
	return &diag.Problem{Message: fmt.Sprintf("%d items in a row have failed, %s with %s: %s", Outage, last, a.Failure.Class, a.Failure.Message),
		Fix: "check the agent, the model's name and " + network}
}

// rejections counts the items in a row that the service has rejected in the same way.
type rejections struct {
	Gist  string `json:"gist,omitempty"`
	Count int    `json:"count,omitempty"`
}

// add counts a rejection, and returns why to stop once there are too many.
func (r *rejections) add(a Attempt) *diag.Problem {
	if a.Repeat {
		return nil
	}
	// Words with digits are ids and sizes, which differ from one request to the next.
	words := strings.FieldsFunc(a.Failure.Message, func(c rune) bool { return strings.ContainsRune(" \n\",:", c) })
	words = slices.DeleteFunc(words, func(word string) bool { return strings.ContainsAny(word, "0123456789") })
	if gist := strings.Join(words, " "); gist != r.Gist {
		*r = rejections{Gist: gist}
	}
	r.Count++
	if r.Count < MaxRejections {
		return nil
	}
	return &diag.Problem{Message: fmt.Sprintf("the service has rejected %d items in a row in the same way: %s", r.Count, a.Failure.Message),
		Fix: "check the schema, the model and the agent's arguments; if the items are at fault, the same command goes on past them"}
}
