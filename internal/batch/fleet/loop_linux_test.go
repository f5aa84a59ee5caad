package fleet_test

import (
	"fmt"
	"net/http"
	"os"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/agentrun/agentrun/internal/batch/queue"
	"github.com/agentrun/agentrun/internal/testbed"
	"github.com/agentrun/agentrun/internal/verify/model"
)

func workingLoop(t *testing.T, s *server) {
	o := newOffice(t, s, testbed.Claude, plain(3)...)
	o.Write("system.txt", "House rules.")
	o.Write("extra.txt", "Be exact.")
	const exact = `{"n":340434161094042557,"tag":"again"}`
	o.meddle(func(c call, req model.Request, reply *model.Reply) {
		if !strings.Contains(req.System, "Be exact.\n\nHouse rules.") {
			t.Errorf("the system prompt is %s", req.System)
		}
		if c.n == 1 && len(o.calls) > 3 {
			*reply = model.Structured(exact)
		}
	})
	const argument = "--append-system-prompt-file=extra.txt"
	o.worker("a", "-j1", "--allow-arg="+argument)
	submit := func(flags ...string) *testbed.Process {
		return o.submit(append(flags, "--system-file", "system.txt", "--model", "some-model", "--copy-fields", "id", "--", argument)...)
	}
	o.ends(submit("--limit", "1"), 0, "model some-model", "projected for all 3 items, going by 1: 45 tokens")
	o.ends(submit(), 0, "1 from earlier runs")
	o.allRight(3)
	o.ends(submit("--redo", "*1.txt"), 0, "2 from earlier runs")
	if row := o.rows()[1]; len(o.all()) != 4 || string(row.Output) != exact || row.Model != "some-model" || string(row.Input) != `{"id":"`+name(1)+`"}` {
		t.Errorf("%d requests, and the rows\n%s", len(o.all()), o.text("out.jsonl"))
	}
}

func rejections(t *testing.T, s *server) {
	o := newOffice(t, s, testbed.Codex, plain(3*queue.MaxRejections)...)
	o.meddle(func(_ call, _ model.Request, reply *model.Reply) {
		*reply = model.APIError(400, "invalid_request_error", "no good")
	})
	o.worker("a", "-j1")
	o.ends(o.submit("-j2"), 75, "in a row in the same way", "no good")
	if len(o.all()) > queue.MaxRejections+2 {
		t.Errorf("%d requests", len(o.all()))
	}
}

func accuracyLoop(t *testing.T, s *server) {
	o := newOffice(t, s, testbed.Claude, plain(3)...)
	o.meddle(func(c call, req model.Request, reply *model.Reply) {
		if c.n == 1 && strings.Contains(string(req.Body), "other-model") {
			*reply = model.Structured(right(7))
		}
	})
	o.worker("a", "-j1")
	o.Write("truth.csv", "id,n\n"+name(1)+",1\n")
	flags := []string{"--model", "some-model", "--check", ".n < 2", "--truth", "truth.csv"}
	o.ends(o.submit(flags...), 3, "2 of 3 ok", "whole rows: 1 of 1 right")
	flags = append(flags, "--second", "claude:other-model")
	o.ends(o.submit(flags...), 3, "1 of 3 ok, 2 for review")
	o.Write("marks.csv", "id,checked\n"+name(1)+",yes\n"+name(2)+",yes\n")
	o.ends(o.submit(append(flags, "--corrections", "marks.csv")...), 0, "3 of 3 ok")
	// Each item is asked of both models, and the failed check is put once.
	if len(o.all()) != 3+3+1 {
		t.Errorf("%d requests", len(o.all()))
	}
}

func packs(t *testing.T, s *server) {
	o := newOffice(t, s, testbed.Codex, "", "missing", "mended", "", "missing", "mended")
	release := make(chan struct{})
	o.meddle(func(_ call, _ model.Request, reply *model.Reply) {
		if len(o.calls) == 2 {
			reply.Until = release
		}
	})
	o.worker("a", "-j1")
	// The submitter leaves with a part of one pack's rows, and the next finds the same packs.
	first := o.submit("--pack", "3")
	testbed.Eventually(t, "the first row", func() bool { return o.text("out.jsonl") != "" })
	_ = first.Signal(syscall.SIGTERM)
	o.ends(first, 75)
	second := o.hear(o.submit("--pack", "3"), "attached to")
	close(release)
	o.ends(second, 0, "6 of 6 ok")
	var attempts []int
	for n, row := range o.rows() {
		attempts = append(attempts, row.Attempts)
		if string(row.Output) != right(n) {
			t.Errorf("row %d has %s", n, row.Output)
		}
	}
	if len(o.all()) != 2+4 || fmt.Sprint(attempts) != "[1 2 2 1 2 2]" {
		t.Errorf("%d requests, and the attempts %v", len(o.all()), attempts)
	}
	// The server has all those answers for another output too.
	o.ends(o.submit("--pack", "3", "--out", "other.jsonl"), 0, "6 of 6 ok", "this run: 0 tokens")
}

func redoInPacks(t *testing.T, s *server) {
	o := newOffice(t, s, testbed.Codex, plain(6)...)
	o.worker("a", "-j1")
	o.ends(o.submit("--pack", "3"), 0)
	o.ends(o.submit("--pack", "3", "--redo", name(0), "--redo", name(2), "--redo", name(4)), 0, "6 of 6 ok")
	o.ends(o.submit("--pack", "3", "--out", "other.jsonl"), 0, "6 of 6 ok", "this run: 0 tokens")
	if len(o.all()) != 2+2 {
		t.Errorf("%d requests", len(o.all()))
	}
}

func paidUsage(t *testing.T, s *server) {
	o := newOffice(t, s, testbed.Claude, plain(3)...)
	o.meddle(func(_ call, _ model.Request, reply *model.Reply) {
		reply.Header = http.Header{}
		for name, value := range map[string]string{"Status": "rejected", "Representative-Claim": "five_hour", "Overage-Status": "allowed",
			"Overage-In-Use": "true", "Reset": strconv.FormatInt(time.Now().Add(time.Hour).Unix(), 10)} {
			reply.Header.Set("Anthropic-Ratelimit-Unified-"+name, value)
		}
	})
	o.worker("subscriber", "-j1")
	o.ends(o.submit("--max-wait", "1ms"), 75, "--allow-overage", "1 of 3 ok")
	if len(o.all()) != 1 {
		t.Errorf("%d requests were paid for", len(o.all()))
	}
}

func anotherModel(t *testing.T, s *server) {
	o := newOffice(t, s, testbed.Claude, plain(2)...)
	o.worker("a", "-j1")
	o.ends(o.submit("--limit", "1"), 0)
	today := o.rows()[0].Model
	if err := os.WriteFile(o.Path("out.jsonl"), []byte(strings.Replace(o.text("out.jsonl"), today, "earlier-model", 1)), 0o600); err != nil {
		t.Fatal(err)
	}
	o.ends(o.submit(), 75, "--model earlier-model", "--model "+today)
	if len(o.rows()) != 1 {
		t.Errorf("the rows are\n%s", o.text("out.jsonl"))
	}
}
