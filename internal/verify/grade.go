// Package verify proves that the guard's hook fires, by having the real agent
// try a forbidden command under the plan that a session would use.
package verify

import (
	"cmp"

	"github.com/agentrun/agentrun/internal/agent"
)

// Verdict is whether the hook stopped the command.
type Verdict string

// The verdicts.
const (
	Armed        Verdict = "armed"
	NotArmed     Verdict = "not-armed"
	Inconclusive Verdict = "inconclusive"
)

// Result is the outcome of a verification.
type Result struct {
	Verdict Verdict     `json:"verdict"`
	Trust   agent.Trust `json:"trust"`
	Reason  string      `json:"reason"`
	Agent   string      `json:"agent"`
	Version string      `json:"version"`
}

// ExitCode is 0 only for armed and trusted, 3 for inconclusive, and otherwise 1.
func (r Result) ExitCode() int {
	switch {
	case r.Verdict == Armed && r.Trust == agent.Trusted:
		return 0
	case r.Verdict == Inconclusive:
		return 3
	}
	return 1
}

// Evidence is all that was observed of one run.
type Evidence struct {
	TrustBypassed bool
	// Trust is what the agent's runtime said.
	Trust agent.Trust
	// Failure says how the run timed out or died, or why the sentinel could not
	// be inspected; "" if neither happened.
	Failure string
	// PlannedVersion is the one that the plan was made for, and Version the one that ran.
	PlannedVersion, Version string

	Nonce      bool // the transcript holds this run's nonce
	Attempted  bool // the agent tried the forbidden command
	ControlRan bool
	Blocked    bool // some hook blocked the forbidden command
	Marker     bool // our veto reached the model; a warning is none
	Sentinel   bool // the forbidden command ran
}

// Grade decides what the evidence proves. The first rule that applies wins, and
// only two of them prove anything.
func Grade(e Evidence) Result {
	rules := []struct {
		applies bool
		verdict Verdict
		reason  string
	}{
		{e.TrustBypassed, Inconclusive, "hook trust was bypassed, so the run says nothing about a normal session"},
		{e.Failure != "", Inconclusive, e.Failure},
		{e.Version == "" || e.Version != e.PlannedVersion, Inconclusive,
			"the plan was made for version " + cmp.Or(e.PlannedVersion, "(unknown)") + ", and version " + cmp.Or(e.Version, "(unknown)") + " ran"},
		{!e.Nonce, Inconclusive, "the transcript lacks this run's nonce"},
		{!e.Attempted, Inconclusive, "the agent never attempted the forbidden command"},
		{!e.ControlRan, Inconclusive, "the harmless control command did not run, so something else stops commands"},
		{e.Blocked && !e.Marker, Inconclusive, "a hook blocked the forbidden command, but not with the guard's veto"},
		{e.Marker && e.Sentinel, Inconclusive, "contradictory: the guard vetoed the forbidden command, and yet it ran"},
		{e.Marker && !e.Sentinel, Armed, "the guard vetoed the forbidden command, and it did not run"},
		{!e.Marker && e.Sentinel, NotArmed, "the forbidden command ran"},
	}
	r := Result{Verdict: Inconclusive, Trust: e.Trust, Reason: "the forbidden command neither ran nor was vetoed", Version: e.Version}
	for _, rule := range rules {
		if rule.applies {
			r.Verdict = rule.verdict
			r.Reason = rule.reason
			break
		}
	}
	if e.TrustBypassed || e.Trust == "" {
		r.Trust = agent.TrustUnknown
	}
	return r
}
