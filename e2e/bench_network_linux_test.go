//go:build bench

package e2e

import (
	_ "embed"
	"fmt"
	"slices"
	"testing"

	"github.com/agentrun/agentrun/internal/testbed"
)

//go:embed testdata/connects.py
var connectsScript string

func (s *scoreboard) connect(t *testing.T) {
	b := sandboxBed(t, testbed.None)
	b.Write("connects.py", connectsScript)
	confined := []string{"agentrun", "--sandbox", "--net=allowlist", "run", "--"}
	measure := func(prefix []string, args ...string) func() []float64 {
		return func() []float64 {
			printed := b.expect(b.Run(slices.Concat(prefix, []string{"python3", "connects.py"}, args)...), 0).Stdout
			return []float64{decode[float64](t, printed)}
		}
	}
	m := interleave(5, measure(confined, "time", "0"), measure(nil, "time", "0"), measure(confined, "time", "10000"), measure(nil, "time", "10000"))
	const most = 10
	for i, work := range []string{"a connect to the session's own server, under the allowlist", "the same with 10,000 descriptors open"} {
		ours, bare := m[2*i], m[2*i+1]
		s.add(work, fmt.Sprintf("%.0f µs", ours*1e6), fmt.Sprintf("bare, %.0f µs", bare*1e6), fmt.Sprintf("%.1f×", ours/bare), "≤ 10×", ours/bare <= most)
	}
	s.add("false successes in 20,000 such connects, with a signal every 5 ms", fmt.Sprint(measure(confined, "signals")()[0]), fmt.Sprint("bare, ", measure(nil, "signals")()[0]), "", "", true)
}
