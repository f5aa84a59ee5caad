package batch_test

import (
	"encoding/json"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/agentrun/agentrun/internal/batch/results"
	"github.com/agentrun/agentrun/internal/testbed"
	"github.com/agentrun/agentrun/internal/verify/model"
)

func TestMain(m *testing.M) {
	if len(os.Args) > 1 && os.Args[1] == standInFlag {
		standIn()
		return
	}
	testbed.Main(m)
}

const numberSchema = `{"$schema":"https://json-schema.org/draft/2020-12/schema","type":"object","required":["n"],
	"properties":{"n":{"type":"integer","minimum":0},"on":{"type":"string","format":"date"}}}`

// A document is "DOC-7-END", whose right answer is {"n":7}, and then perhaps a
// fault that it meets "always" or "once".
var document = regexp.MustCompile(`DOC-(\d+)-END(?: (always|once|packed) ([a-z0-9_]+))?`)

// clerk is a scripted model that answers documents.
type clerk struct {
	t     testing.TB
	mu    sync.Mutex
	asked map[int]int
	cured bool
	hold  func(n int) <-chan struct{}
}

func (c *clerk) script(req model.Request) model.Reply {
	if req.Side {
		return model.Aside(req)
	}
	if items := testbed.PackedItems(req); items != nil {
		return c.answerPack(items, req)
	}
	found := document.FindAllStringSubmatch(string(req.Body), -1)
	if len(found) == 0 {
		c.t.Errorf("a request holds no item: %.2000s", req.Body)
		return model.Text("?")
	}
	for _, other := range found {
		if other[1] != found[0][1] {
			c.t.Errorf("one request holds items %s and %s", found[0][1], other[1])
		}
	}
	n, _ := strconv.Atoi(found[0][1])
	c.mu.Lock()
	defer c.mu.Unlock()
	c.asked[n]++
	reply := model.Structured(fmt.Sprintf(`{"n":%d}`, n))
	if when := found[0][2]; !c.cured && (when == "always" || (when == "once" && c.asked[n] == 1)) {
		reply = fault(found[0][3], n, req)
	}
	if c.hold != nil {
		reply.Until = c.hold(n)
	}
	return reply
}

// answerPack gives the answers in reverse order. A document that says "packed" and a fault meets that only here.
func (c *clerk) answerPack(items []testbed.PackedItem, req model.Request) model.Reply {
	c.mu.Lock()
	defer c.mu.Unlock()
	var entries []string
	for _, item := range slices.Backward(items) {
		found := document.FindStringSubmatch(item.Text)
		n, _ := strconv.Atoi(found[1])
		c.asked[n]++
		right := item.Entry(fmt.Sprintf(`{"n":%d}`, n))
		switch kind := found[3]; {
		case kind == "", found[2] == "once" && c.asked[n] > 1:
			entries = append(entries, right)
		case kind == "missing":
		case kind == "doubled":
			entries = append(entries, right, item.Entry(`{"n":999}`))
		case kind == "misnamed":
			entries = append(entries, strings.Replace(right, item.ID, "other", 1))
		case kind == "invalid":
			entries = append(entries, item.Entry(`{"n":-1}`))
		default:
			return fault(kind, n, req)
		}
	}
	return testbed.PackedReply(entries)
}

func (c *clerk) count(n int) int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.asked[n]
}

// change alters the clerk while it may be answering.
func (c *clerk) change(f func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	f()
}

func fault(kind string, n int, req model.Request) model.Reply {
	answer := fmt.Sprintf(`{"n":%d}`, n)
	switch kind {
	case "fenced":
		return model.Text("The rate limit (429) is no error here.\n```json\n" + answer + "\n```")
	case "padded":
		if req.Protocol == model.Responses {
			answer = fmt.Sprintf(`{"n":%d,"on":null}`, n)
		}
		return model.Structured(answer)
	case "invalid":
		return model.Structured(`{"n":-1}`)
	case "prose":
		return model.Text("API Error: 401. You have hit your usage limit.")
	case "empty":
		return model.Reply{Fault: model.Empty}
	case "cut":
		return model.Reply{Text: answer, Fault: model.Cut}
	case "drop":
		return model.Reply{Text: answer, Fault: model.Drop}
	case "max_tokens":
		return model.Reply{Text: "half", Fault: model.MaxTokens}
	case "max_call":
		return model.Reply{Structured: answer, Fault: model.MaxTokens}
	case "refusal":
		return model.Reply{Text: "no", Fault: model.Refusal}
	case "long":
		return model.APIError(400, "context_length_exceeded", "prompt is too long: 300000 tokens > 200000 maximum")
	case "400":
		return model.APIError(400, "invalid_request_error", "no good")
	case "401":
		return model.APIError(401, "authentication_error", "invalid key")
	case "429":
		return model.APIError(429, "rate_limit_error", "slow down")
	case "usage":
		return model.UsageLimit(time.Now().Add(time.Hour))
	case "overage":
		reply := model.Structured(answer)
		reply.Header = fault("usage", n, req).Header
		reply.Header.Set("Anthropic-Ratelimit-Unified-Overage-Status", "allowed")
		reply.Header.Set("Anthropic-Ratelimit-Unified-Overage-In-Use", "true")
		return reply
	case "500":
		return model.APIError(500, "api_error", "oops")
	case "hang":
		return model.Hang()
	}
	panic("unknown fault " + kind)
}

// office is a bed with a clerk, a schema and documents.
type office struct {
	*testbed.Bed
	*clerk
	agent string
}

func newOffice(t testing.TB, agent testbed.Agent, faults ...string) *office {
	c := &clerk{t: t, asked: map[int]int{}}
	o := &office{testbed.New(t, agent, c.script), c, agent.Name}
	o.Link("agentrun", testbed.Agentrun(t))
	o.Write("schema.json", numberSchema)
	for n, fault := range faults {
		o.Write(name(n), fmt.Sprintf("DOC-%d-END %s\n", n, fault))
	}
	return o
}

func name(n int) string { return fmt.Sprintf("in/%04d.txt", n) }

func (o *office) argv(flags ...string) []string {
	return append([]string{"agentrun", "batch", "--agent", o.agent, "--prompt", "Find the number.", "--schema", "schema.json", "--out", "out.jsonl", "in"}, flags...)
}

func (o *office) run(code int, argv []string) testbed.Result {
	o.t.Helper()
	r := o.Run(argv...)
	if r.Code != code {
		o.t.Fatalf("want exit status %d: %s\n%.3000s", code, r, o.text())
	}
	return r
}

func (o *office) text() string {
	data, _ := os.ReadFile(o.Path("out.jsonl"))
	return string(data)
}

func (o *office) rows() (rows []results.Row) {
	o.t.Helper()
	for line := range strings.Lines(o.text()) {
		var row results.Row
		if err := json.Unmarshal([]byte(line), &row); err != nil {
			o.t.Fatalf("%v in %.200s", err, line)
		}
		rows = append(rows, row)
	}
	return rows
}

// allRight checks for one right row a document, in order.
func (o *office) allRight(count int) []results.Row {
	o.t.Helper()
	rows := o.rows()
	if len(rows) != count {
		o.t.Fatalf("%d rows, want %d", len(rows), count)
	}
	for n, row := range rows {
		if row.ID != name(n) || row.Status != results.OK || string(row.Output) != fmt.Sprintf(`{"n":%d}`, n) {
			o.t.Errorf("row %d is %s %s %s %v", n, row.ID, row.Status, row.Output, row.Error)
		}
	}
	return rows
}

func class(row results.Row) string {
	if row.Error == nil {
		return row.Status
	}
	return string(row.Error.Class)
}

func wantIn(t testing.TB, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("no %q in:\n%.3000s", part, text)
		}
	}
}
