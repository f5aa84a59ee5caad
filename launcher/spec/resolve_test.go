package spec

import (
	"strings"
	"testing"

	"github.com/agentrun/agentrun/launcher/mode"
)

func TestResolveKeepsWhatIsGivenAndFillsInTheRest(t *testing.T) {
	got, err := Spec{Agent: "a", Guard: mode.GuardAudit}.Resolve()
	if err != nil {
		t.Fatal(err)
	}
	if got.Guard != mode.GuardAudit || got.Shield != mode.ShieldAuto || got.Grace != DefaultGrace {
		t.Errorf("got %+v", got)
	}
}

func TestResolveRejectsWhatHasNoMeaning(t *testing.T) {
	for want, s := range map[string]Spec{
		`"Audit" is no value for --guard`: {Agent: "a", Guard: "Audit"},
		"needs a program":                 {},
		"not negative":                    {Agent: "a", StallTimeout: -1},
		"regular expression":              {Agent: "a", Keep: []string{"("}},
		"that of a variable":              {Agent: "a", Secrets: []Secret{{Name: "hunter2-x"}}},
		"a Name and a Command":            {Agent: "a", Checks: []Check{{Name: "lint"}}},
		"give its name alone":             {Agent: "a", EnvAllow: []string{"A=hunter2"}},
	} {
		_, err := s.Resolve()
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("want %q, got %v", want, err)
		}
	}
}
