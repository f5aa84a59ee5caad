package runner

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/agentrun/agentrun/internal/batch/driver"
	"github.com/agentrun/agentrun/internal/batch/driver/claude"
	"github.com/agentrun/agentrun/internal/batch/job"
	"github.com/agentrun/agentrun/internal/batch/results"
	"github.com/agentrun/agentrun/launcher"
)

// fakeAgent is a pool whose processes are goroutines. Under synctest, its timers take no time.
type fakeAgent struct {
	*Pool
	t *testing.T
	// answer is what a process does with a prompt, and reset with the request to forget one.
	answer func(p *fakeProcess, prompt string) (driver.Reply, error)
	reset  func(p *fakeProcess) error

	mu        sync.Mutex
	processes []*fakeProcess
	asked     []string // each as PROCESS:PROMPT
	warnings  []string
}

// fakeProcess is both a process's pipes, and the session that a driver would hold over them.
type fakeProcess struct {
	agent       *fakeAgent
	number      int // from 1
	started     time.Time
	prompts     int
	conn        driver.Conn
	killed      <-chan struct{}
	inputClosed chan struct{}
	closeInput  func()
	exits       chan launcher.Result
	ended       chan struct{}
}

func newFakeAgent(t *testing.T, j job.Job, plan driver.Plan) *fakeAgent {
	t.Helper()
	a := &fakeAgent{t: t, reset: func(*fakeProcess) error { return nil }}
	a.answer = func(_ *fakeProcess, prompt string) (driver.Reply, error) { return driver.Reply{Text: prompt}, nil }
	plan.Restore = func(answer json.RawMessage) json.RawMessage { return answer }
	plan.Attach = func(c driver.Conn) driver.Session {
		p := c.In.(notifyingWriter).WriteCloser.(*fakeProcess)
		p.conn = c
		return p
	}
	asked, err := contractOf(j, wholeItems)
	if err != nil {
		t.Fatal(err)
	}
	a.Pool = &Pool{job: j, driver: claude.Driver{}, Plan: plan, warm: plan.Warm, contract: asked, gate: newStartGate(), overage: new(overagePause), start: a.startProcess}
	a.Warn = func(message string) {
		a.mu.Lock()
		defer a.mu.Unlock()
		a.warnings = append(a.warnings, message)
	}
	a.ctx, a.cancel = context.WithCancel(context.Background())
	t.Setenv("TMPDIR", t.TempDir())
	a.scratch, err = makeScratch()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(a.Close) // synctest fails the test if this leaves a process
	return a
}

func (a *fakeAgent) startProcess(ctx context.Context) (process, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	p := &fakeProcess{agent: a, number: len(a.processes) + 1, started: time.Now(), killed: ctx.Done(),
		inputClosed: make(chan struct{}), exits: make(chan launcher.Result, 1), ended: make(chan struct{})}
	p.closeInput = sync.OnceFunc(func() { close(p.inputClosed) })
	a.processes = append(a.processes, p)
	return process{in: p, out: io.NopCloser(strings.NewReader("")), wait: func() (launcher.Result, string) {
		defer close(p.ended)
		select {
		case result := <-p.exits:
			return result, "last words"
		case <-p.killed:
			return launcher.Result{Code: 143}, ""
		}
	}}, nil
}

func (p *fakeProcess) Write(data []byte) (int, error) { return len(data), nil }
func (p *fakeProcess) Reset() error                   { return p.agent.reset(p) }

func (p *fakeProcess) Close() error {
	p.closeInput()
	return nil
}

func (p *fakeProcess) Ask(prompt string, _ ...driver.Attachment) (driver.Reply, error) {
	p.agent.mu.Lock()
	p.agent.asked = append(p.agent.asked, fmt.Sprintf("%d:%s", p.number, prompt))
	p.agent.mu.Unlock()
	p.prompts++
	_, _ = io.WriteString(p.conn.In, prompt)
	return p.agent.answer(p, prompt)
}

// speak has the pool see output from the process.
func (p *fakeProcess) speak() { _, _ = p.conn.Out.Read(nil) }

// hang gives no verdict until the process is killed.
func (p *fakeProcess) hang() (driver.Reply, error) {
	<-p.killed
	return driver.Reply{}, io.EOF
}

func (p *fakeProcess) hasEnded() bool {
	synctest.Wait()
	select {
	case <-p.ended:
		return true
	default:
		return false
	}
}

// try makes one attempt at each prompt in turn, and returns the last outcome.
func (a *fakeAgent) try(prompts ...string) (o job.Outcome) {
	a.t.Helper()
	for _, prompt := range prompts {
		var err error
		o, err = a.Try(a.t.Context(), job.Task{Prompt: prompt})
		if err != nil {
			a.t.Error(err)
		}
	}
	return o
}

func (a *fakeAgent) expectAsked(want string) {
	a.t.Helper()
	if got := strings.Join(a.asked, " "); got != want {
		a.t.Errorf("the processes were asked %q, want %q", got, want)
	}
}

func (a *fakeAgent) expectOneWarning(text string) {
	a.t.Helper()
	if len(a.warnings) != 1 || !strings.Contains(a.warnings[0], text) {
		a.t.Errorf("want one warning with %q, got %q", text, a.warnings)
	}
}

// expectRow checks an outcome's class, which is "" for an answer, and a part of its message or output.
func expectRow(t *testing.T, o job.Outcome, class driver.Class, text string) {
	t.Helper()
	got := results.Error{Message: string(o.Row.Output)}
	if o.Row.Status != results.OK {
		got = *o.Row.Error
	}
	if got.Class != class || !strings.Contains(got.Message, text) {
		t.Errorf("got %q: %s; want %q with %q", got.Class, got.Message, class, text)
	}
}
