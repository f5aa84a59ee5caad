package fleet_test

import (
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/agentrun/agentrun/internal/batch/results"
	"github.com/agentrun/agentrun/internal/testbed"
	"github.com/agentrun/agentrun/internal/verify/model"
)

func TestTheRowsOfALocalRunOutliveAWorkerTheSubmitterAndTheServer(t *testing.T) {
	t.Parallel()
	const early, late = 6, 12
	faults := plain(20)
	faults[1], faults[2], faults[3], faults[4] = "mended", "invalid", "rejected", "flaky"
	faults[17], faults[18] = "mended", "rejected"
	flags := []string{"--retries", "1", "--csv", "out.csv", "-j", "4"}
	s := newServer(t)
	local := newOffice(t, s, testbed.Claude, faults...)
	o := newOffice(t, s, testbed.Claude, faults...)
	local.Write(name(20), "")
	o.Write(name(20), "")
	local.ends(local.Start(local.Command(append([]string{"agentrun", "batch"}, local.job(flags...)...)...)), 1)

	// The victim never gets an answer to a middle item, and the others get none
	// until it has one. Late items are in the air until the server is back.
	stuck := make(chan struct{})
	restarted := make(chan struct{})
	var lost call
	o.meddle(func(c call, _ model.Request, reply *model.Reply) {
		switch {
		case c.n >= early && c.worker == "victim" && lost.worker == "":
			lost = c
			*reply = model.Hang()
			close(stuck)
		case c.n >= late:
			reply.Until = restarted
		case c.n >= early:
			reply.Until = stuck
		}
	})
	// With a window of four, the others' slots leave one item to the victim.
	victim := o.worker("victim", "-j", "1")
	o.worker("second", "-j", "1")
	o.worker("third", "-j", "1")
	submitter := o.submit(flags...)
	testbed.Eventually(t, "the batch to be midway", func() bool {
		return len(o.where(func(c call) bool { return c.n >= late })) == 2 && strings.Count(o.text("out.jsonl"), "\n") >= late-2
	})
	<-stuck
	kill(victim)
	kill(submitter)
	settled := o.rows()
	kill(s.process)
	s.start()
	close(restarted)

	// The work goes on with nobody attached.
	testbed.Eventually(t, "the last item", func() bool { return len(o.asked(19)) > 0 })
	o.ends(o.submit(flags...), 1, "attached to batch", "17 of 21 ok")
	// claude's estimate, in its own error, differs between a fresh process and a warm one.
	estimate := regexp.MustCompile(`only ~\d+`)
	for _, file := range []string{"out.jsonl", "out.csv"} {
		if got, want := estimate.ReplaceAllString(o.text(file), ""), estimate.ReplaceAllString(local.text(file), ""); got != want {
			t.Errorf("%s:\n%s\nbut a local run gives:\n%s", file, got, want)
		}
	}
	// What had ended, well or badly, was not asked again.
	for n := range late {
		if got, want := len(o.asked(n)), len(local.asked(n)); got != want && slices.ContainsFunc(settled, func(r results.Row) bool { return r.ID == name(n) }) {
			t.Errorf("item %d was asked %d times, and %d in the local run", n, got, want)
		}
	}
	if again := o.asked(lost.n); len(again) < 2 || again[1].worker == "victim" {
		t.Errorf("the dead worker's item: %v", again)
	}
}

func deadWorker(t *testing.T, s *server) {
	o := newOffice(t, s, testbed.Claude, "")
	o.meddle(func(c call, _ model.Request, reply *model.Reply) {
		if c.worker == "victim" {
			*reply = model.Hang()
		}
	})
	victim := o.worker("victim", "-j", "1")
	submitter := o.submit()
	testbed.Eventually(t, "the first attempt", func() bool { return len(o.all()) == 1 })
	o.worker("heir", "-j", "1")
	kill(victim)
	died := time.Now()
	o.ends(submitter, 0)
	o.allRight(1)
	// This is a matter of timers, 17 s of them, and hardly of the machine's speed.
	took := o.by("heir")[0].at.Sub(died)
	t.Logf("moved in %s", took)
	if took > 30*time.Second {
		t.Fail()
	}
}
