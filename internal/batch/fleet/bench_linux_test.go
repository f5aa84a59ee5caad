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
	const items, jobs, delay = 18, "2", 3 * time.Second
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
	one := measure(1).Seconds()
	three := measure(3).Seconds()
	testbed.Row{Work: fmt.Sprintf("%d items of %s on a fleet of three workers, each at `-j %s`", items, delay, jobs), Ours: fmt.Sprintf("%.1f s", three),
		Peer: fmt.Sprintf("one worker, %.1f s", one), Ratio: fmt.Sprintf("%.2f× the throughput", one/three)}.Print()
}

// TestBenchPacksOnAFleet times the whole submit command with one worker, and a model that answers at once.
func TestBenchPacksOnAFleet(t *testing.T) {
	const pack = 50
	s := newServer(t)
	rate := func(items int, flags ...string) float64 {
		o := newOffice(t, s, testbed.Claude, plain(items)...)
		defer kill(o.worker("a", "-j4"))
		start := time.Now()
		if out, err := o.Command(append([]string{"agentrun-fleet", "submit"}, o.job(flags...)...)...).CombinedOutput(); err != nil {
			t.Fatalf("%v: %s", err, out)
		}
		took := time.Since(start)
		o.allRight(items)
		return float64(items) / took.Seconds()
	}
	const few = 50
	alone := rate(few)
	for _, items := range []int{500, 5000} {
		packed := rate(items, "--pack", strconv.Itoa(pack))
		testbed.Row{Work: fmt.Sprintf("%d items on a fleet of one worker, with `--pack %d`", items, pack), Ours: fmt.Sprintf("%.1f items/s", packed),
			Peer: fmt.Sprintf("%d items without it, %.1f items/s", few, alone), Ratio: fmt.Sprintf("%.1f× the throughput", packed/alone)}.Print()
	}
}
