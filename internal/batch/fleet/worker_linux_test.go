package fleet_test

import (
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/agentrun/agentrun/internal/sandbox/landlock"
	"github.com/agentrun/agentrun/internal/testbed"
	"github.com/agentrun/agentrun/internal/verify/model"
)

func sandboxed(t *testing.T, s *server) {
	if k := landlock.Probe(); k.Landlock < 3 {
		t.Skipf("this kernel cannot confine files: %+v", k)
	}
	o := newOffice(t, s, testbed.Claude, "")
	o.Write("~/.ssh/id", "closed\n")
	o.Write("~/notes/note", "lent\n")
	o.meddle(func(_ call, req model.Request, reply *model.Reply) {
		if len(req.Results) == 0 {
			*reply = model.Shell("cat ~/.ssh/id ~/notes/note > seen; touch ~/notes/planted")
		}
	})
	try := func(queue, want string, flags ...string) {
		t.Helper()
		o.Setenv("AGENTRUN_TASK_QUEUE", o.queue+queue)
		o.worker(queue, append(flags, "-j", "1", "--allow-tools", "--allow-arg=--allowedTools=Bash")...)
		o.ends(o.submit("--tools", "--out", queue+".jsonl", "--", "--allowedTools=Bash"), 0)
		if seen, planted := o.Read("seen"), o.Exists("~/notes/planted"); seen != want || planted != (queue == "free") {
			t.Errorf("the tool of the %s worker read %q; wrote outside: %v", queue, seen, planted)
		}
	}
	try("confined", "lent\n", "--sandbox=best-effort", "--allow-read", o.Path("~/notes"))
	o.ends(o.submit("--tools", "--", "--add-dir="+o.Path("~/.ssh")), 75, "does not allow the agent argument")
	o.ends(o.fleet("worker", "--sandbox=best-effort", "--allow-tools", "--allow-args"), 125, "would let a job widen the sandbox")
	try("free", "closed\nlent\n", "--allow-args")
}

// A gateway's key has no well-known shape.
func credentials(t *testing.T, s *server) {
	const key = "made0up0for0a0gateway"
	o := newOffice(t, s, testbed.Claude, "", "")
	o.meddle(func(c call, req model.Request, reply *model.Reply) {
		*reply = model.APIError(400, "invalid_request_error", "no route for "+req.Credential)
		if c.n == 1 {
			*reply = model.Structured(fmt.Sprintf(`{"n":1,"tag":"found %s"}`, req.Credential))
		}
	})
	o.Setenv("ANTHROPIC_API_KEY", key)
	o.start(o.Command("agentrun-fleet", "worker", "--agent", "claude", "-j", "1"))
	o.ends(o.submit("--retries", "0"), 1, "1 of 2 ok")
	if rows := o.text("out.jsonl"); !strings.Contains(rows, "no route for [REDACTED]") || !strings.Contains(rows, "found [REDACTED]") {
		t.Errorf("the rows:\n%s", rows)
	}
	if !s.stored("no route for") || s.stored(key) {
		t.Error("the server's database lacks the error, or has the key")
	}
}

func cutCharacter(t *testing.T, s *server) {
	o := newOffice(t, s, testbed.Claude, "é")
	o.worker("a", "-j", "1")
	o.ends(o.submit("--prompt", "Find the number in {{slice .text 0 11}}"), 0)
	o.allRight(1)
}

// What a local batch tells its user about the agent, a worker tells its operator.
func notes(t *testing.T, s *server) {
	o := newOffice(t, s, testbed.Codex, "")
	o.Write("~/.codex/AGENTS.md", "The operator's own words.\n")
	worker := o.worker("a", "-j", "1")
	o.ends(o.submit(), 0)
	o.hear(worker, "AGENTS.md with every item")
}

// The manual's three terminals, as it gives them. No other test uses the default port.
func TestTheManualsExample(t *testing.T) {
	t.Parallel()
	doc, err := os.ReadFile(testbed.Root() + "/docs/fleet.md")
	if err != nil {
		t.Fatal(err)
	}
	blocks := regexp.MustCompile("(?s)```sh\n(.*?)```").FindAllStringSubmatch(string(doc), 3)
	program := temporal(t)
	b := testbed.New(t, testbed.Claude, func(r model.Request) model.Reply {
		found := regexp.MustCompile(`(?s)Invoice (\S+\d).*(\d{4}-\d\d-\d\d)\n.*Total due: (\S+) (\w+)`).FindStringSubmatch(r.User)
		if found == nil {
			return model.Aside(r)
		}
		return model.Structured(fmt.Sprintf(`{"number":%q,"date":%q,"total":%s,"currency":%q}`, found[1], found[2], found[3], found[4]))
	})
	b.Link("temporal", program)
	b.Link("agentrun", testbed.Agentrun(t))
	b.Link("agentrun-fleet", binary(t))
	if err := os.CopyFS(b.Path("examples/batch"), os.DirFS(testbed.Root()+"/examples/batch")); err != nil {
		t.Fatal(err)
	}
	first := b.Start(b.Command("sh", "-ec", "exec "+blocks[0][1]))
	testbed.Eventually(t, "the Temporal server", func() bool { return strings.Contains(first.Stdout(), "7233") })
	worker := b.Start(b.Command("sh", "-ec", "exec "+blocks[1][1]))
	if r := b.Run("sh", "-ec", blocks[2][1]); r.Code != 0 || b.Model.Count() != 3 {
		t.Fatalf("%d requests, %s\nthe worker said: %s", b.Model.Count(), r, worker.Stderr())
	}
	rows := b.Read("examples/batch/results.jsonl")
	if strings.Count(rows, `"status":"ok"`) != 3 || !strings.Contains(rows, `{"number":"H-77","date":"2026-03-31","total":227.55,"currency":"USD"}`) {
		t.Errorf("the rows:\n%s", rows)
	}
}
