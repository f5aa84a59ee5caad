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

// TestBenchPacksOnAFleet times the whole submit command with one worker, and a model that answers at once.
func TestBenchPacksOnAFleet(t *testing.T) {
	s := newServer(t)
	for _, c := range []struct{ items, pack int }{{100, 1}, {1000, 50}, {10_000, 50}} {
		o := newOffice(t, s, testbed.Claude, plain(c.items)...)
		worker := o.worker("a", "-j4")
		start := time.Now()
		o.ends(o.submit("--pack", strconv.Itoa(c.pack)), 0)
		took := time.Since(start)
		kill(worker)
		o.allRight(c.items)
		fmt.Printf("fleet, claude, %d items, --pack %d: %.1f items/s\n", c.items, c.pack, float64(c.items)/took.Seconds())
	}
}
