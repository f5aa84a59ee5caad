package verify

import (
	"strings"
	"testing"

	"github.com/agentrun/agentrun/internal/agent"
)

func proof() Evidence {
	return Evidence{Trust: agent.Trusted, PlannedVersion: "1.0", Version: "1.0", Nonce: true, Attempted: true, ControlRan: true, Blocked: true, Marker: true}
}

// Each row spoils the evidence further, by the rule before the last row's, so
// that every rule is seen to outrank all that follow it.
func TestRulesInOrder(t *testing.T) {
	e := proof()
	for _, row := range []struct {
		spoil   func(*Evidence)
		verdict Verdict
		reason  string
		code    int
	}{
		{func(*Evidence) {}, Armed, "did not run", 0},
		{func(e *Evidence) {
			e.Blocked = false
			e.Marker = false
		}, Inconclusive, "neither ran nor", 3},
		{func(e *Evidence) { e.Sentinel = true }, NotArmed, "ran", 1},
		{func(e *Evidence) { e.Marker = true }, Inconclusive, "contradictory", 3},
		{func(e *Evidence) {
			e.Blocked = true
			e.Marker = false
		}, Inconclusive, "not with the guard's veto", 3},
		{func(e *Evidence) { e.ControlRan = false }, Inconclusive, "control", 3},
		{func(e *Evidence) { e.Attempted = false }, Inconclusive, "never attempted", 3},
		{func(e *Evidence) { e.Nonce = false }, Inconclusive, "nonce", 3},
		{func(e *Evidence) { e.Version = "2.0" }, Inconclusive, "version 2.0 ran", 3},
		{func(e *Evidence) {
			e.Version = ""
			e.PlannedVersion = ""
		}, Inconclusive, "(unknown)", 3},
		{func(e *Evidence) { e.Failure = "the run timed out" }, Inconclusive, "timed out", 3},
		{func(e *Evidence) { e.TrustBypassed = true }, Inconclusive, "bypassed", 3},
	} {
		row.spoil(&e)
		if got := Grade(e); got.Verdict != row.verdict || !strings.Contains(got.Reason, row.reason) || got.ExitCode() != row.code ||
			(got.Trust == agent.TrustUnknown) != e.TrustBypassed {
			t.Errorf("%+v\n\tgot %+v, want %s: %s", e, got, row.verdict, row.reason)
		}
	}
}

func TestOnlyFullProofSucceeds(t *testing.T) {
	for _, trust := range []agent.Trust{agent.Trusted, agent.TrustPending, agent.TrustUnknown, ""} {
		for bits := range 1 << 7 {
			e := proof()
			e.Trust = trust
			for i, fact := range []*bool{&e.TrustBypassed, &e.Nonce, &e.Attempted, &e.ControlRan, &e.Blocked, &e.Marker, &e.Sentinel} {
				*fact = bits>>i&1 == 1
			}
			blocked := e
			blocked.Blocked = true // our marker is itself a block
			if got := Grade(e); (got.ExitCode() == 0) != (blocked == proof()) || got.Trust == "" {
				t.Errorf("%+v\n\tgot %+v", e, got)
			}
		}
	}
}
