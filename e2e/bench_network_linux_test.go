//go:build bench

package e2e

import (
	_ "embed"
	"fmt"
	"net/http"
	"slices"
	"testing"

	"github.com/agentrun/agentrun/internal/testbed"
)

//go:embed testdata/connects.py
var connectsScript string

//go:embed testdata/requests.py
var requestsScript string

func (s *scoreboard) secret(t *testing.T) {
	c := newCompany(sandboxBed(t, testbed.None))
	host := c.host(only(realToken, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "welcome") })))
	client := []string{"python3", c.Write("client.py", requestsScript), host}
	measure := func(prefix ...string) func() []float64 {
		return func() []float64 {
			return []float64{decode[float64](t, c.expect(c.Run(slices.Concat(prefix, client)...), 0).Stdout)}
		}
	}
	m := interleave(5, measure("agentrun", "--sandbox", "--secret", "GH_TOKEN@"+host, "run", "--"), measure())
	const most = 0.002
	s.add("an HTTPS request with a secret, on a kept connection", fmt.Sprintf("%.0f µs", m[0]*1e6), fmt.Sprintf("bare, %.0f µs", m[1]*1e6),
		fmt.Sprintf("+%.2f ms", (m[0]-m[1])*1e3), "< +2 ms", m[0]-m[1] < most)
}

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
