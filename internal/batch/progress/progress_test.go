package progress

import (
	"io"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/agentrun/agentrun/internal/batch/driver"
	"github.com/agentrun/agentrun/internal/batch/results"
)

func TestPlainLines(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var lines []string
		m := Start(io.Discard, func(line string) { lines = append(lines, line) }, 10, 4, "")
		m.Add(results.Row{Status: results.OK, Usage: driver.Usage{Input: 7, CacheRead: 1, Output: 2}, CostUSD: new(1.5)})
		for _, id := range []string{"a", "b"} {
			m.Add(results.Row{ID: id, Error: &results.Error{Class: driver.Server, Message: "it is\ndown"}})
		}
		time.Sleep(20 * time.Second)
		m.Pause(time.Minute)
		time.Sleep(20 * time.Second)
		totals := m.Stop()
		want := []string{
			"first failure of class server: a: it is down",
			"7/10, 12.0/min, 15s left, 2 failed, $1.50",
			"7/10, paused for 50s, 2 failed, $1.50",
			"5 of 10 ok (4 from earlier runs), 2 failed (2 server), 3 not done",
			"this run: 10 tokens (8 in, 2 out), cost $1.50, 40s",
		}
		if got := append(lines, totals.Summary()...); !slices.Equal(got, want) {
			t.Errorf("got %q", got)
		}
	})
}
