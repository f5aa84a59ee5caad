package monitor

import (
	"slices"
	"testing"
	"time"

	"github.com/agentrun/agentrun/procwatch"
)

func TestOffender(t *testing.T) {
	rss := func(p procwatch.Process, _ bool) uint64 { return p.RSS }
	rows := []procwatch.Process{
		{PID: 2, PPID: 1, Role: procwatch.Agent, RSS: 900},
		{PID: 3, PPID: 2, Role: procwatch.MCP, RSS: 900},
		{PID: 4, PPID: 1, Role: procwatch.Job, RSS: 50},
		{PID: 5, PPID: 2, Role: procwatch.Job, RSS: 1},
		{PID: 6, PPID: 5, Role: procwatch.Job, RSS: 40},
		{PID: 7, PPID: 5, Role: procwatch.Job, RSS: 30},
		{PID: 8, PPID: 5, Role: procwatch.MCP, RSS: 900},
	}
	if j, total := offender(rows, 121, rss); j != nil || total != 121 {
		t.Errorf("at the limit: %+v of %d", j, total)
	}
	j, _ := offender(rows, 120, rss)
	var pids []int
	for _, p := range j.members {
		pids = append(pids, p.PID)
	}
	if !slices.Equal(pids, []int{5, 6, 7}) || j.heaviest.PID != 6 || j.bytes != 71 {
		t.Errorf("workers that together outweigh the largest process: %+v", j)
	}
}

func TestPacedWorkKeepsToItsShare(t *testing.T) {
	const cost, span = 20 * time.Millisecond, 1000 * time.Second
	for urgent, want := range map[bool]time.Duration{false: span / paceShare, true: span/paceShare + paceReserve} {
		var p pace
		var spent time.Duration
		start := time.Unix(1e9, 0)
		for now := start; now.Sub(start) < span; now = now.Add(weighEvery) {
			if p.allows(now, urgent) {
				p.charge(now, cost)
				spent += cost
			}
		}
		if spent != want {
			t.Errorf("urgent %v: spent %v, want %v", urgent, spent, want)
		}
	}
}
