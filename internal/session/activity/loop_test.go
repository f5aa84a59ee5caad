package activity

import (
	"fmt"
	"testing"
	"time"

	"github.com/agentrun/agentrun/internal/agent/codex"
)

func TestWhatCountsAsALoop(t *testing.T) {
	const rounds = 12
	same := func(deed string) func(int) round { return func(int) round { return round{deed: deed} } }
	for name, c := range map[string]struct {
		round func(n int) round
		want  int
	}{
		"the same":              {same("make test"), rounds},
		"a word that is no nap": {same("grep -r sleep src"), rounds},
		"a poll":                {same("sleep 0.1; cat status"), 1},
		"a poll in a script":    {same(`exec {"cmd": "while true; do /bin/sleep 1; done"}`), 1},
		"another result":        {func(n int) round { return round{deed: "date", output: fmt.Sprint(n)} }, 1},
		"another call":          {func(n int) round { return round{deed: fmt.Sprint("cat ", n%2)} }, 1},
		"codex's own stamps": {func(n int) round {
			return round{deed: "ls", output: fmt.Sprintf("Chunk ID: %d\nWall time: 0.%d seconds\nOutput:\nx", n, n)}
		}, rounds},
		"idle for long": {func(int) round { return round{deed: "gh run watch", took: 5 * time.Second} }, 1},
		"busy for long": {func(n int) round {
			return round{deed: "make", took: 5 * time.Second, toolTime: time.Duration(n) * 4 * time.Second}
		}, rounds},
	} {
		var l loop
		for n := range rounds {
			l.add(c.round(n), codex.Agent{}.Traits())
		}
		if l.count != c.want {
			t.Errorf("%s: %d rounds count, not %d", name, l.count, c.want)
		}
	}
}
