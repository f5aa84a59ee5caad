package queue

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/agentrun/agentrun/internal/batch/driver"
	"github.com/agentrun/agentrun/internal/batch/results"
)

func TestWhichStreaksStopARun(t *testing.T) {
	times := func(n int, class driver.Class) (attempts []Attempt) {
		for i := range n {
			attempts = append(attempts, Attempt{Final: true, Failure: &results.Error{Class: class, Message: fmt.Sprintf("request %d: no", i)}})
		}
		return attempts
	}
	answer := []Attempt{{Final: true}}
	almostRejected := times(MaxRejections-1, driver.BadInput)
	almostOut := times(Outage-1, driver.Timeout)
	otherWords := []Attempt{{Failure: &results.Error{Class: driver.BadInput, Message: "other"}}}
	retried := []Attempt{{Failure: almostOut[0].Failure}}
	onWorker := []Attempt{{Final: true, Worker: "w", Failure: almostOut[0].Failure}}
	for name, c := range map[string]struct {
		attempts []Attempt
		stop     string // at the last attempt
	}{
		"rejections":                      {times(MaxRejections, driver.BadInput), "rejected 10 items"},
		"rejections around an answer":     {slices.Concat(almostRejected, answer, almostRejected), ""},
		"rejections around a long item":   {slices.Concat(almostRejected, times(1, driver.TooLong), almostRejected[:1]), "rejected 10 items"},
		"rejections in other words":       {slices.Concat(almostRejected, otherWords), ""},
		"failures around a refusal":       {slices.Concat(almostOut, times(1, driver.Refused), almostOut), ""},
		"a failure that is tried again":   {slices.Concat(almostOut, retried), ""},
		"an outage that ends on a worker": {slices.Concat(almostOut, onWorker), "the last on worker w with timeout"},
		"an unknown model":                {times(1, driver.ModelNotFound), "does not offer the model"},
	} {
		streaks := NewStreaks()
		for i, a := range c.attempts {
			stop := streaks.Add(a).Stop
			mustStop := c.stop != "" && i == len(c.attempts)-1
			if (stop != nil) != mustStop {
				t.Errorf("%s: attempt %d gives %v", name, i, stop)
			} else if mustStop && !strings.Contains(stop.Message, c.stop) {
				t.Errorf("%s: %s", name, stop.Message)
			}
		}
	}

	var old Streaks // of a batch that began before rejections were counted
	for _, a := range times(MaxRejections, driver.BadInput) {
		if stop := old.Add(a).Stop; stop != nil {
			t.Errorf("an old batch would not replay: %v", stop)
		}
	}
}
