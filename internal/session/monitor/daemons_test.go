package monitor

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/agentrun/agentrun/internal/state/journal"
)

func TestWhichEndsOfDaemonsAreDeaths(t *testing.T) {
	signalled := func(name string) func(*daemonExits) {
		return func(d *daemonExits) { d.hold(journal.Event{Server: name, Signal: "SIGINT"}) }
	}
	exited := func(name string) func(*daemonExits) {
		return func(d *daemonExits) { d.hold(journal.Event{Server: name, Code: new(1)}) }
	}
	wait := func(part float64) func(*daemonExits) {
		return func(*daemonExits) { time.Sleep(time.Duration(part * float64(agentExitTakes))) }
	}
	type steps = []func(*daemonExits)
	ends := (*daemonExits).sessionEnds
	goesOn := (*daemonExits).agentGoesOn
	resumes := (*daemonExits).agentResumes
	for name, c := range map[string]struct {
		steps  steps
		deaths []string
	}{
		"a crash":                            {steps{exited("a"), ends}, []string{"a"}},
		"stopped by the agent as it exits":   {steps{signalled("a"), exited("b"), ends, signalled("c")}, nil},
		"killed while the agent goes on":     {steps{signalled("a"), exited("b"), goesOn, ends}, []string{"a", "b"}},
		"killed long before the end":         {steps{signalled("a"), wait(1.1), ends}, []string{"a"}},
		"an earlier one's timer runs out":    {steps{signalled("a"), goesOn, wait(0.9), signalled("b"), wait(0.2), ends}, []string{"a"}},
		"stopped between runs, killed later": {steps{signalled("a"), ends, resumes, signalled("b"), goesOn}, []string{"b"}},
	} {
		synctest.Test(t, func(t *testing.T) {
			var deaths []string
			d := &daemonExits{log: func(e journal.Event) {
				if e.Detail != journal.WithTheSession {
					deaths = append(deaths, e.Server)
				}
			}}
			for _, step := range c.steps {
				step(d)
			}
			if !slices.Equal(deaths, c.deaths) {
				t.Errorf("%s: the deaths are %q, want %q", name, deaths, c.deaths)
			}
		})
	}
}
