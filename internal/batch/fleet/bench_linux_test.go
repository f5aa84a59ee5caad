//go:build bench

package fleet_test

import (
	"fmt"
	"strconv"
	"testing"
	"time"

	"github.com/agentrun/agentrun/internal/testbed"
	"github.com/agentrun/agentrun/internal/verify/model"
)

// TestBenchThreeWorkersAgainstOne times the whole submit command, with workers
// that are up and have no agent warm yet.
func TestBenchThreeWorkersAgainstOne(t *testing.T) {
	const items, jobs, delay = 36, "2", 5 * time.Second
	s := newServer(t)
	measure := func(workers int) time.Duration {
		o := newOffice(t, s, testbed.Claude, plain(items)...)
		o.meddle(func(_ call, _ model.Request, reply *model.Reply) { reply.Delay = delay })
		for n := range workers {
			defer kill(o.worker(strconv.Itoa(n), "-j", jobs))
		}
		start := time.Now()
		if out, err := o.Command(append([]string{"agentrun-fleet", "submit"}, o.job()...)...).CombinedOutput(); err != nil {
			t.Fatalf("%v: %s", err, out)
		}
		took := time.Since(start)
		o.allRight(items)
		return took
	}
	one, three := measure(1), measure(3)
	fmt.Printf("fleet, claude, %d items of %s, -j %s: three workers have %.2fx the throughput of one (%.1f s against %.1f s)\n",
		items, delay, jobs, one.Seconds()/three.Seconds(), three.Seconds(), one.Seconds())
}
