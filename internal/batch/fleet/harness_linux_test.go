package fleet_test

import (
	"encoding/json"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/agentrun/agentrun/internal/batch/fleet"
	"github.com/agentrun/agentrun/internal/batch/results"
	"github.com/agentrun/agentrun/internal/testbed"
	"github.com/agentrun/agentrun/internal/verify/model"
)

func binary(t testing.TB) string { return testbed.Program(t, "agentrun-fleet") }

// server is `temporal server start-dev`, on a database file.
type server struct {
	*testbed.Bed
	t       testing.TB
	port    string
	config  []string
	process *testbed.Process
}

// temporal returns the path of Temporal's command.
func temporal(t testing.TB) string {
	testbed.Isolated(t)
	program, err := exec.LookPath("temporal")
	if err != nil {
		if program, err = exec.LookPath(filepath.Join(testbed.Root(), ".cache", "temporal", "bin", "temporal")); err != nil {
			testbed.Missing(t, "temporal is not installed: run scripts/install-temporal")
		}
	}
	return program
}

func newServer(t testing.TB, config ...string) *server {
	program := temporal(t)
	binary(t)
	s := &server{Bed: testbed.New(t, testbed.None, nil), t: t, port: freePort(t), config: config}
	s.Link("temporal", program)
	s.Setenv("TEMPORAL_ADDRESS", s.address())
	s.start()
	return s
}

var ports struct {
	sync.Mutex
	given int
}

// freePort picks from below the kernel's range, so that no connection can take
// the port while its server is down. The network namespace is the tests' own.
func freePort(t testing.TB) string {
	testbed.Isolated(t)
	ports.Lock()
	defer ports.Unlock()
	ports.given++
	return strconv.Itoa(17000 + ports.given)
}

func (s *server) address() string { return net.JoinHostPort("127.0.0.1", s.port) }

func (s *server) start() {
	argv := []string{"temporal", "server", "start-dev", "--headless", "--ip", "127.0.0.1", "--port", s.port, "--db-filename", "temporal.db"}
	for _, pair := range s.config {
		argv = append(argv, "--dynamic-config-value", pair)
	}
	s.process = s.Start(s.Command(argv...))
	testbed.Eventually(s.t, "the Temporal server", func() bool {
		if !s.process.Alive() {
			s.t.Fatalf("the Temporal server ended: %s", s.process.Wait())
		}
		return strings.Contains(s.process.Stdout(), s.port)
	})
}

func kill(p *testbed.Process) {
	_ = p.Signal(syscall.SIGKILL)
	p.Wait()
}

// count returns how many runs of workflows match a query.
func (s *server) count(query string) int {
	var found struct {
		Count int `json:"count,string"`
	}
	r := s.Run("temporal", "workflow", "count", "-o", "json", "--query", query)
	if err := json.Unmarshal([]byte(r.Stdout), &found); err != nil {
		s.t.Fatal(r)
	}
	return found.Count
}

// stored reports whether text is anywhere in the server's database.
func (s *server) stored(text string) bool {
	files, _ := filepath.Glob(s.Path("temporal.db*"))
	return slices.ContainsFunc(files, func(file string) bool {
		data, _ := os.ReadFile(file)
		return strings.Contains(string(data), text)
	})
}

// A document is "DOC-7-END", and then perhaps a fault. Its answer is right(7).
var document = regexp.MustCompile(`DOC-(\d+)-END ?([a-z]*)`)

// The markup shows any respelling on the way.
func right(n int) string { return fmt.Sprintf(`{"n":%d,"tag":"<b>&é"}`, n) }

// call is a request for a document.
type call struct {
	n      int
	worker string
	at     time.Time
}

// office is a bed with documents, a model that answers them and a queue of its own.
type office struct {
	*testbed.Bed
	t       testing.TB
	queue   string
	started []*testbed.Process

	mu    sync.Mutex
	calls []call
	amend func(call, model.Request, *model.Reply) // runs under mu
}

func newOffice(t testing.TB, s *server, agent testbed.Agent, faults ...string) *office {
	o := newOfficeWith(t, s, agent, nil)
	for n, fault := range faults {
		o.Write(name(n), fmt.Sprintf("DOC-%d-END %s\n", n, fault))
	}
	return o
}

// newOfficeWith makes one that has no documents. Its model plays script, or if that is nil the office's own.
func newOfficeWith(t testing.TB, s *server, agent testbed.Agent, script func(model.Request) model.Reply) *office {
	o := &office{t: t, queue: "q" + freePort(t)}
	if script == nil {
		script = o.script
	}
	o.Bed = testbed.New(t, agent, script)
	t.Cleanup(func() {
		if t.Failed() {
			for _, c := range o.all() {
				t.Logf("%s: %s asked for %d", c.at.Format(time.StampMilli), c.worker, c.n)
			}
			for _, p := range o.started {
				t.Logf("process %d said:\n%.2000s", p.PID, p.Stderr())
			}
		}
	})
	o.Link("agentrun", testbed.Agentrun(t))
	o.Link("agentrun-fleet", binary(t))
	o.Setenv("TEMPORAL_ADDRESS", s.address())
	o.Setenv("AGENTRUN_TASK_QUEUE", o.queue)
	o.Setenv("GORACE", "halt_on_error=1 atexit_sleep_ms=0") // for a binary built with -race
	o.Write("schema.json", `{"type":"object","required":["n","tag"],"properties":{"n":{"type":"integer","minimum":0},"tag":{"type":"string"}}}`)
	return o
}

func name(n int) string { return fmt.Sprintf("in/%05d.txt", n) }

func plain(count int) []string { return make([]string, count) }

const keyPrefix = "sk-ant-api03-made-up-0123456789-0123456789-"

func (o *office) script(req model.Request) model.Reply {
	if items := testbed.PackedItems(req); items != nil {
		return o.answerPack(items, req)
	}
	found := document.FindStringSubmatch(req.User)
	if req.Side || found == nil {
		return model.Aside(req)
	}
	n, _ := strconv.Atoi(found[1])
	first := len(o.asked(n)) == 0
	reply := model.Structured(right(n))
	switch fault := found[2]; {
	case fault == "invalid", fault == "mended" && !strings.Contains(req.User, "validation error"):
		reply = model.Structured(`{"n":-1,"tag":""}`)
	case fault == "rejected":
		reply = model.APIError(400, "context_length_exceeded", "prompt is too long: 300000 tokens > 200000 maximum")
	case fault == "flaky" && first:
		reply = model.APIError(500, "api_error", "oops")
	case fault == "wordy":
		reply = model.Structured(fmt.Sprintf(`{"n":%d,"tag":"%s"}`, n, strings.Repeat("w", 2<<20)))
	}
	return o.noteCall(n, req, reply)
}

// aPack stands for the number of a document in the call for a pack.
const aPack = -1

func (o *office) answerPack(items []testbed.PackedItem, req model.Request) model.Reply {
	var entries []string
	for _, item := range items {
		found := document.FindStringSubmatch(item.Text)
		n, _ := strconv.Atoi(found[1])
		switch found[2] {
		case "missing":
		case "mended":
			entries = append(entries, item.Entry(`{"n":-1,"tag":""}`))
		default:
			entries = append(entries, item.Entry(right(n)))
		}
	}
	return o.noteCall(aPack, req, testbed.PackedReply(entries))
}

func (o *office) noteCall(n int, req model.Request, reply model.Reply) model.Reply {
	o.mu.Lock()
	defer o.mu.Unlock()
	c := call{n, strings.TrimPrefix(req.Credential, keyPrefix), time.Now()}
	o.calls = append(o.calls, c)
	if o.amend != nil {
		o.amend(c, req, &reply)
	}
	return reply
}

func (o *office) meddle(amend func(call, model.Request, *model.Reply)) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.amend = amend
}

func (o *office) where(keep func(call) bool) []call {
	o.mu.Lock()
	defer o.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(o.calls), func(c call) bool { return !keep(c) })
}

func (o *office) all() []call        { return o.where(func(call) bool { return true }) }
func (o *office) asked(n int) []call { return o.where(func(c call) bool { return c.n == n }) }
func (o *office) by(who string) []call {
	return o.where(func(c call) bool { return c.worker == who })
}

// worker starts one with a key of its own, by which the model knows it.
func (o *office) worker(who string, flags ...string) *testbed.Process {
	cmd := o.Command(append([]string{"agentrun-fleet", "worker", "--agent", o.Agent.Name}, flags...)...)
	cmd.Env = append(cmd.Env, "ANTHROPIC_API_KEY="+keyPrefix+who)
	if who == "subscriber" { // whose limits name their end
		cmd.Env = append(cmd.Env, "ANTHROPIC_API_KEY=", "CLAUDE_CODE_OAUTH_TOKEN="+keyPrefix+who)
	}
	return o.hear(o.start(cmd), "takes up to")
}

// hear waits until p has said text.
func (o *office) hear(p *testbed.Process, text string) *testbed.Process {
	o.t.Helper()
	testbed.Eventually(o.t, fmt.Sprintf("the words %q", text), func() bool {
		if !p.Alive() && !strings.Contains(p.Wait().Stderr, text) {
			o.t.Fatalf("no %q: %s", text, p.Wait())
		}
		return strings.Contains(p.Stderr(), text)
	})
	return p
}

func (o *office) job(flags ...string) []string {
	return append([]string{"--agent", o.Agent.Name, "--prompt", "Find the number.", "--schema", "schema.json", "--out", "out.jsonl", "in"}, flags...)
}

// submit starts a submitter, which has no credential.
func (o *office) submit(flags ...string) *testbed.Process {
	cmd := o.Command(append([]string{"agentrun-fleet", "submit"}, o.job(flags...)...)...)
	cmd.Env = slices.DeleteFunc(slices.Clone(cmd.Env), func(pair string) bool { return strings.Contains(pair, testbed.Key) })
	return o.start(cmd)
}

func (o *office) start(cmd *exec.Cmd) *testbed.Process {
	p := o.Start(cmd)
	o.started = append(o.started, p)
	return p
}

// ends waits for p, and checks its exit status and its words.
func (o *office) ends(p *testbed.Process, code int, says ...string) testbed.Result {
	o.t.Helper()
	r := p.Wait()
	if r.Code != code || slices.ContainsFunc(says, func(text string) bool { return !strings.Contains(r.Stderr+r.Stdout, text) }) {
		o.t.Fatalf("want exit status %d and %q: %s\n%.2000s", code, says, r, o.text("out.jsonl"))
	}
	return r
}

func (o *office) fleet(args ...string) *testbed.Process {
	return o.Start(o.Command(append([]string{"agentrun-fleet"}, args...)...))
}

// await waits until status shows a batch that ok likes.
func (o *office) await(what string, ok func(fleet.BatchStatus) bool) (b fleet.BatchStatus) {
	o.t.Helper()
	testbed.Eventually(o.t, "a batch that is "+what, func() bool {
		var s fleet.Status
		if err := json.Unmarshal([]byte(o.ends(o.fleet("status", "--json"), 0).Stdout), &s); err != nil {
			o.t.Fatal(err)
		}
		if at := slices.IndexFunc(s.Batches, ok); at >= 0 {
			b = s.Batches[at]
		} else {
			time.Sleep(200 * time.Millisecond) // each look is a process
		}
		return b.Name != ""
	})
	return b
}

func (o *office) state(state string) fleet.BatchStatus {
	o.t.Helper()
	return o.await(state, func(b fleet.BatchStatus) bool { return b.State == state })
}

func (o *office) text(file string) string {
	data, _ := os.ReadFile(o.Path(file))
	return string(data)
}

func (o *office) rows() (rows []results.Row) {
	o.t.Helper()
	for line := range strings.Lines(o.text("out.jsonl")) {
		var row results.Row
		if err := json.Unmarshal([]byte(line), &row); err != nil {
			o.t.Fatalf("%v in %.200s", err, line)
		}
		rows = append(rows, row)
	}
	return rows
}

// allRight checks for one right row a document, in order, each from one attempt.
func (o *office) allRight(count int) {
	o.t.Helper()
	rows := o.rows()
	if len(rows) != count {
		o.t.Fatalf("%d rows, want %d", len(rows), count)
	}
	for n, row := range rows {
		if row.ID != name(n) || string(row.Output) != right(n) || row.Attempts != 1 {
			o.t.Errorf("row %d is %s %s %v after %d attempts", n, row.ID, row.Output, row.Error, row.Attempts)
		}
	}
}
