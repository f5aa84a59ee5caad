package journal

import (
	"testing"
	"time"
)

func TestAFloodIsThinnedOutAndCounted(t *testing.T) {
	for name, c := range map[string]struct{ targets, lines int }{"alike": {1, 19}, "all different": {40_000, 109}} {
		var throttle Throttle
		var written []Event
		for i := range 40_000 {
			written = append(written, throttle.Admit(Event{Kind: KindShield, Targets: []int{i % c.targets}}, time.Unix(1e9, 0))...)
		}
		written = append(written, throttle.Flush()...)
		total := 0
		for _, e := range written {
			total += max(e.Count, 1)
		}
		if total != 40_000 || len(written) != c.lines {
			t.Errorf("%s: %d lines stand for %d events", name, len(written), total)
		}
	}
}
