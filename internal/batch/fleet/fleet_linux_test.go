package fleet_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/agentrun/agentrun/internal/batch/driver"
	"github.com/agentrun/agentrun/internal/batch/fleet"
	"github.com/agentrun/agentrun/internal/testbed"
	"github.com/agentrun/agentrun/internal/verify/model"
)

// These share a server, which asks for a new run after a few events and ends a
// workflow with a history of 300.
func TestFleet(t *testing.T) {
	t.Parallel()
	s := newServer(t, "limit.historyCount.suggestContinueAsNew=60", "limit.historyCount.error=300")
	for _, c := range []struct {
		name string
		test func(*testing.T, *server)
	}{
		{"a dead worker's item moves within 30 s", deadWorker},
		{"nothing is paid for twice", paidOnce}, {"detached", detached}, {"half sent", halfSent}, {"cancel", cancelled}, {"policy", policy},
		{"large", large}, {"usage limit", usageLimit}, {"rate", rate}, {"stops", stops}, {"signals", signals}, {"connection", connection},
		{"client certificate", clientCertificate}, {"sandbox", sandboxed}, {"credentials", credentials}, {"cut character", cutCharacter}, {"notes", notes},
		{"working loop", workingLoop}, {"rejections", rejections}, {"accuracy loop", accuracyLoop},
		{"packs", packs}, {"redo in packs", redoInPacks}, {"paid usage", paidUsage}, {"another model", anotherModel},
		{"documents in a mixed folder", mixedFolder}, {"documents in chunks", chunks}, {"documents that are large", largePicture},
		{"review and a slow converter", reviewAndSlowConverter},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			c.test(t, s)
		})
	}
}

func paidOnce(t *testing.T, s *server) {
	faults := plain(40)
	faults[39] = "rejected"
	o := newOffice(t, s, testbed.Codex, faults...)
	o.Write(name(40), o.Read(name(0)))
	o.worker("a", "-j2")
	o.ends(o.submit("-j4"), 1, "started batch", "40 of 41 ok", "1 too_long", "this run: 585 tokens")
	if rows := o.rows(); len(o.all()) != 40 || string(rows[40].Output) != right(0) || rows[40].ID != name(40) {
		t.Errorf("%d requests, and the copy has %v", len(o.all()), rows[40])
	}

	// Another batch, with another output, pays only for the failed item and the new one.
	o.Write(name(41), "DOC-41-END")
	o.ends(o.submit("--out", "other.jsonl"), 1, "41 of 42 ok", "this run: 15 tokens")
	if len(o.all()) != 42 || len(o.asked(39)) != 2 || !strings.HasPrefix(o.text("other.jsonl"), o.text("out.jsonl")) {
		t.Errorf("%d requests:\n%s", len(o.all()), o.text("other.jsonl"))
	}
	o.ends(o.submit("--model", "another", "--shard", "0/16"), 0)
	if len(o.all()) == 42 {
		t.Error("another model's answers were reused")
	}
	ours := "TaskQueue = '" + o.queue + "' AND "
	testbed.Eventually(t, "every workflow to close", func() bool { return s.count(ours+"ExecutionStatus = 'Running'") == 0 })
	if s.count(ours+"ExecutionStatus = 'ContinuedAsNew'") == 0 {
		t.Error("no batch continued as new")
	}
}

func detached(t *testing.T, s *server) {
	o := newOffice(t, s, testbed.Claude, "", "rejected", "")
	first := o.hear(o.submit(), "the server has every item")
	_ = first.Signal(syscall.SIGINT)
	o.ends(first, 75, "has no worker", "the fleet goes on with the batch", "agentrun-fleet cancel", "to resume: agentrun-fleet submit")
	worker := o.worker("a", "-j", "1")
	if b := o.state("uncollected"); b.OK != 2 || b.Failed != 1 || b.Items != 3 || b.Tokens != 30 || b.CostUSD == 0 {
		t.Errorf("%+v", b)
	}
	o.ends(o.fleet("status"), 0, "workers: 1", "uncollected", "out.jsonl")
	_ = worker.Signal(syscall.SIGTERM)
	o.ends(worker, 0, "paid by the API key")

	o.ends(o.submit(), 1, "attached to batch", "2 of 3 ok")
	o.state("finished")
	o.worker("b", "-j", "1")
	o.ends(o.submit(), 1, "started batch", "1 of 3 items to do")
	if len(o.by("a")) != 3 || len(o.by("b")) != 1 {
		t.Errorf("requests: %v", o.all())
	}
}

func cancelled(t *testing.T, s *server) {
	o := newOffice(t, s, testbed.Claude, plain(6)...)
	o.meddle(func(c call, _ model.Request, reply *model.Reply) {
		if len(o.calls) > 2 {
			*reply = model.Hang()
		}
	})
	worker := o.worker("a", "-j", "1")
	submitter := o.submit()
	b := o.await("midway", func(b fleet.BatchStatus) bool { return b.OK == 2 && len(o.all()) == 3 })
	o.ends(o.fleet("cancel", "no-such"), 125, "has no batch")
	o.ends(o.fleet("cancel", b.Name), 0, "is cancelled, with 2 of 6")
	o.ends(submitter, 75, "the batch was cancelled", "2 of 6 ok", "4 not done")
	testbed.Eventually(t, "the agent to be ended", func() bool {
		left := o.Processes()
		return len(left) == 1 && left[0].PID == worker.PID
	})
	o.meddle(nil)
	o.ends(o.submit(), 0)
	o.allRight(6)
	if len(o.all()) != 7 {
		t.Errorf("requests: %v", o.all())
	}
}

func policy(t *testing.T, s *server) {
	o := newOffice(t, s, testbed.Claude, "")
	o.worker("strict")
	o.ends(o.submit("--tools"), 75, "does not allow --tools", "--allow-tools")
	o.ends(o.submit("--", "--append-system-prompt=x"), 75, "does not allow the agent argument")
	o.ends(o.submit("--agent", o.Script("claude-other", "touch ran")), 75, `does not offer the agent "claude-other"`)
	o.ends(o.submit("--sandbox=off"), 125, "--sandbox is for a worker's operator")
	o.ends(o.fleet("--guard=off", "submit", "--prompt", "p", "--out", "out.jsonl", "in"), 125, "--guard is for a worker's operator")
	o.ends(o.fleet("worker", "--allow-args"), 125, "would let a job turn tools on")
	if len(o.all()) > 0 || o.Exists("ran") {
		t.Errorf("a refused job ran: %v", o.all())
	}

	// The guard is the worker's too: the item's tool call cannot end the worker.
	o.Setenv("AGENTRUN_TASK_QUEUE", o.queue+"-tools")
	o.Setenv("TEMPORAL_GRPC_META_SECRET", "made-up")
	worker := o.worker("open", "--allow-tools", "--allow-arg=--allowedTools=Bash", "--env-allow", "TEMPORAL_*")
	var veto string
	o.meddle(func(_ call, req model.Request, reply *model.Reply) {
		switch len(req.Results) {
		case 0:
			*reply = model.Shell("env > seen")
		case 1:
			*reply = model.Shell("kill -9 " + strconv.Itoa(worker.PID))
		default:
			veto = req.Result(1)
		}
	})
	o.ends(o.submit("--tools", "--", "--allowedTools=Bash"), 0)
	o.meddle(nil)
	if seen := o.Read("seen"); !strings.Contains(seen, "PATH=") || strings.Contains(seen, "TEMPORAL_") || !strings.Contains(veto, "AGENTRUN-VETO") {
		t.Errorf("the kill gave %q, and the tool saw:\n%s", veto, seen)
	}
}

func large(t *testing.T, s *server) {
	// The middle ones fill more than a page, and would not fit a payload if markup were escaped.
	filler := func(size int) string { return "\n" + strings.Repeat("<p>", size/3) + "TAIL" }
	o := newOffice(t, s, testbed.Claude, filler(2<<20), filler(700<<10), filler(700<<10), "wordy", "")
	o.meddle(func(c call, req model.Request, _ *model.Reply) {
		if c.n < 3 && !strings.Contains(req.User, "<p>TAIL") {
			t.Errorf("document %d arrived cut", c.n)
		}
	})
	failed := func(n int, class driver.Class) {
		t.Helper()
		if e := o.rows()[n].Error; e == nil || e.Class != class || !strings.Contains(e.Message, "--shared-dir") {
			t.Errorf("item %d: %v", n, e)
		}
	}
	if err := os.Mkdir(o.Path("shared"), 0o700); err != nil {
		t.Fatal(err)
	}
	worker := o.worker("a", "-j", "1")
	o.ends(o.submit(), 1, "3 of 5 ok")
	failed(0, driver.TooLong)
	failed(3, driver.TooLong)
	o.ends(o.submit("--shared-dir", "shared"), 1, "3 of 5 ok")
	failed(0, driver.BadInput)
	_ = worker.Signal(syscall.SIGTERM)
	worker.Wait()

	o.worker("b", "-j", "1", "--shared-dir", "shared")
	o.ends(o.submit(), 1)
	failed(3, driver.TooLong)
	o.ends(o.submit("--shared-dir", "shared"), 0)
	if rows := o.rows(); string(rows[0].Output) != right(0) || len(rows[3].Output) < 2<<20 || len(o.by("b")) != 2 {
		t.Errorf("%d bytes of answer, from %v", len(rows[3].Output), o.by("b"))
	}
}

func usageLimit(t *testing.T, s *server) {
	o := newOffice(t, s, testbed.Claude, plain(6)...)
	o.meddle(func(c call, _ model.Request, reply *model.Reply) {
		at := strconv.FormatInt(time.Now().Add(time.Hour).Unix(), 10)
		if c.worker == "subscriber" {
			*reply = model.APIError(429, "rate_limit_error", "limit")
			reply.Header = http.Header{"Anthropic-Ratelimit-Unified-Status": {"rejected"}, "Anthropic-Ratelimit-Unified-Reset": {at},
				"Anthropic-Ratelimit-Unified-Representative-Claim": {"five_hour"}}
		}
	})
	limited := o.worker("subscriber", "-j", "1")
	submitter := o.hear(o.submit("--retries", "0"), "rate limit: worker")
	o.hear(limited, "rate limit: pausing for 15m")
	o.state("waiting")

	// A submitter that attaches brings its own limits.
	kill(submitter)
	o.ends(o.submit("--retries", "0", "--max-wait", "1ms"), 75, "outlasts --max-wait")
	o.worker("b", "-j", "1")
	o.ends(o.submit("--retries", "0"), 0)
	o.allRight(6)
	if len(o.by("subscriber")) != 1 {
		t.Errorf("the paused worker asked again: %v", o.by("subscriber"))
	}
}

func rate(t *testing.T, s *server) {
	const items = 12
	o := newOffice(t, s, testbed.Codex, plain(items)...)
	o.worker("a", "-j", "1", "--rate", "2/s")
	o.worker("b", "-j", "1")
	o.ends(o.submit("--rate", "3"), 125, "more than the 2/s that the workers allow")
	start := time.Now()
	o.ends(o.submit("--rate", "60/m"), 0, "at no more than 1/s")
	o.allRight(items)
	// Each of the queue's four partitions starts with one in hand. A slow machine only adds time.
	for i, c := range o.all() {
		if earliest := time.Duration(i-4) * time.Second; c.at.Sub(start) < earliest {
			t.Errorf("request %d came after %s", i, c.at.Sub(start))
		}
	}
	o.ends(o.submit("--rate", "none"), 0)
	o.ends(o.fleet("status"), 0, "rate limit 2/s")
}

func stops(t *testing.T, s *server) {
	o := newOffice(t, s, testbed.Claude, plain(30)...)
	o.worker("a", "-j", "1")
	o.ends(o.submit("--max-tokens", "90"), 75, "has reached --max-tokens 90", "6 of 30 ok")
	o.ends(o.submit("--max-cost", fmt.Sprint(o.rows()[0].Cost()*4.5)), 75, "has reached --max-cost", "11 of 30 ok")
	o.ends(o.submit("--agent", "codex", "--max-cost", "1"), 125, "--max-tokens")
	if len(o.all()) != 11 {
		t.Errorf("%d requests", len(o.all()))
	}

	o.meddle(func(_ call, req model.Request, reply *model.Reply) {
		*reply = model.APIError(401, "authentication_error", "a message that quotes "+req.Credential)
	})
	o.ends(o.submit("-j", "4"), 75, "the credential of worker", "was refused")
	if !s.stored("a message that quotes") || s.stored(keyPrefix) {
		t.Error("the server's database lacks the error, or has the key")
	}
}

func signals(t *testing.T, s *server) {
	o := newOffice(t, s, testbed.Claude, plain(3)...)
	answer := make(chan struct{})
	o.meddle(func(c call, _ model.Request, reply *model.Reply) {
		if c.worker == "hasty" {
			*reply = model.Hang()
		}
		reply.Until = answer
	})
	hasty := o.worker("hasty", "-j", "1")
	patient := o.worker("patient", "-j", "1")
	submitter := o.submit()
	testbed.Eventually(t, "both attempts", func() bool { return len(o.all()) == 2 })
	for _, p := range []*testbed.Process{hasty, patient} {
		_ = p.Signal(syscall.SIGTERM)
		o.hear(p, "finishing the attempts")
	}
	_ = hasty.Signal(syscall.SIGTERM)
	o.ends(hasty, 0)
	close(answer)
	o.ends(patient, 0)
	o.worker("next", "-j", "1")
	o.ends(submitter, 0)
	o.allRight(3)
	if len(o.by("next")) != 2 || len(o.asked(o.by("patient")[0].n)) != 1 {
		t.Errorf("requests: %v", o.all())
	}
}

// proxy returns a server, not yet started, that passes on the calls that it admits.
func proxy(t *testing.T, s *server, admit func(*http.Request) bool) *httptest.Server {
	var h2c http.Protocols
	h2c.SetUnencryptedHTTP2(true)
	forward := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: s.address()})
	forward.Transport = &http.Transport{Protocols: &h2c}
	front := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if admit(r) {
			forward.ServeHTTP(w, r)
		} else {
			w.WriteHeader(http.StatusUnauthorized)
		}
	}))
	t.Cleanup(front.Close)
	return front
}

func halfSent(t *testing.T, s *server) {
	// Each document fills a page. The job and two pages get through.
	var starts atomic.Int32
	front := proxy(t, s, func(r *http.Request) bool {
		return !strings.HasSuffix(r.URL.Path, "/StartWorkflowExecution") || starts.Add(1) <= 3
	})
	front.Config.Protocols = new(http.Protocols)
	front.Config.Protocols.SetUnencryptedHTTP2(true)
	front.Start()
	o := newOffice(t, s, testbed.Claude, slices.Repeat([]string{"\n" + strings.Repeat("x", 550<<10)}, 4)...)
	o.ends(o.submit("--address", front.Listener.Addr().String()), 75, "goes on with the items that were sent")
	o.worker("a", "-j", "1")
	o.await("out of items", func(b fleet.BatchStatus) bool { return b.State == "waiting" && b.OK == 2 })
	o.ends(o.submit(), 0, "attached to batch")
	o.allRight(4)
	if len(o.all()) != 4 {
		t.Errorf("requests: %v", o.all())
	}
}
