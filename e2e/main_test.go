// Package e2e tests the agentrun command as people use it: on the real agents
// against the scripted model, and on stand-ins for the faults that those cannot show.
package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/agentrun/agentrun/internal/proc"
	"github.com/agentrun/agentrun/internal/state/journal"
	"github.com/agentrun/agentrun/internal/testbed"
	"github.com/agentrun/agentrun/internal/verify/model"
	"github.com/agentrun/agentrun/procwatch"
)

func TestMain(m *testing.M) { testbed.Main(m) }

// bed is a test bed with agentrun on its PATH.
type bed struct {
	*testbed.Bed
	t testing.TB
}

// newBed makes a bed for a real agent, whose model plays steps.
func newBed(t testing.TB, a testbed.Agent, steps ...model.Step) *bed {
	t.Helper()
	var script func(model.Request) model.Reply
	if a != testbed.None {
		script = model.Steps(steps...)
	}
	b := &bed{Bed: testbed.New(t, a, script), t: t}
	b.Link("agentrun", testbed.Agentrun(t))
	return b
}

// plainBed makes a bed with no agent, for a test that runs beside the others.
func plainBed(t *testing.T) *bed {
	t.Helper()
	t.Parallel()
	return newBed(t, testbed.None)
}

func (b *bed) agentrun(args ...string) testbed.Result {
	b.t.Helper()
	return b.Run(append([]string{"agentrun"}, args...)...)
}

// start starts agentrun and does not wait.
func (b *bed) start(args ...string) *testbed.Process {
	b.t.Helper()
	return b.Start(b.Command(append([]string{"agentrun"}, args...)...))
}

// turn runs one headless turn of the bed's agent, with these options of agentrun's.
func (b *bed) turn(options ...string) testbed.Result {
	b.t.Helper()
	return b.agentrun(append(options, b.Headless("go")...)...)
}

// sh runs a bash command in the bed.
func (b *bed) sh(command string) testbed.Result {
	b.t.Helper()
	return b.Run("bash", "-c", command)
}

// expect holds r to an exit code, and to texts that its output must contain.
func (b *bed) expect(r testbed.Result, code int, texts ...string) testbed.Result {
	b.t.Helper()
	if r.Code != code {
		b.t.Fatalf("want exit code %d, got %v", code, r)
	}
	contains(b.t, r.Stdout+r.Stderr, texts...)
	return r
}

func contains(t testing.TB, text string, wanted ...string) {
	t.Helper()
	for _, want := range wanted {
		if !strings.Contains(text, want) {
			t.Errorf("%q is missing from:\n%s", want, text[:min(len(text), 4000)])
		}
	}
}

func lacks(t testing.TB, text string, unwanted ...string) {
	t.Helper()
	for _, bad := range unwanted {
		if strings.Contains(text, bad) {
			t.Errorf("%q should not be in:\n%s", bad, text[:min(len(text), 4000)])
		}
	}
}

func decode[T any](t testing.TB, text string) T {
	t.Helper()
	var value T
	if err := json.Unmarshal([]byte(text), &value); err != nil {
		t.Fatalf("%v in:\n%s", err, text)
	}
	return value
}

// ps returns the rows of the live sessions.
func (b *bed) ps() []procwatch.Process {
	b.t.Helper()
	return decode[[]procwatch.Process](b.t, b.agentrun("ps", "--json").Stdout)
}

// find waits for a row of ps, and returns the newest that fits.
func (b *bed) find(what string, fits func(procwatch.Process) bool) (found procwatch.Process) {
	b.t.Helper()
	testbed.Eventually(b.t, what, func() bool {
		rows := slices.DeleteFunc(b.ps(), func(p procwatch.Process) bool { return !fits(p) })
		if len(rows) > 0 {
			found = rows[len(rows)-1]
		}
		return len(rows) > 0
	})
	return found
}

// daemon waits for the innermost process of the MCP server with this name.
func (b *bed) daemon(server string) procwatch.Process {
	b.t.Helper()
	return b.find("the server "+server, func(p procwatch.Process) bool { return p.Server == server })
}

// supervisors waits for the session's two agentrun processes.
func (b *bed) supervisors() (outer, monitor proc.ID) {
	b.t.Helper()
	m := b.find("the monitor", func(p procwatch.Process) bool { return p.Session != "" && slices.Contains(p.Argv, "monitor") })
	parent, _ := proc.Read(m.PPID)
	return parent.ID, id(m)
}

func id(p procwatch.Process) proc.ID { return proc.ID{PID: p.PID, Start: p.Start} }

// pidIn waits for a process to write its pid to a file, and returns its identity.
func (b *bed) pidIn(name string) proc.ID {
	b.t.Helper()
	testbed.Eventually(b.t, "a pid in "+name, func() bool { return b.Exists(name) && strings.HasSuffix(b.Read(name), "\n") })
	pid, err := strconv.Atoi(strings.TrimSpace(b.Read(name)))
	st, ok := proc.Read(pid)
	if err != nil || !ok {
		b.t.Fatalf("%s names no live process: %q", name, b.Read(name))
	}
	return st.ID
}

// events returns the journal's events of one kind.
func (b *bed) events(kind string) []journal.Event {
	b.t.Helper()
	var events []journal.Event
	for line := range strings.Lines(b.expect(b.agentrun("log", "--json"), 0).Stdout) {
		if e := decode[journal.Event](b.t, line); e.Kind == kind {
			events = append(events, e)
		}
	}
	return events
}

// debris lists what sessions have left: processes, private folders and records.
func (b *bed) debris() []string {
	var left []string
	for _, st := range b.Processes() {
		left = append(left, fmt.Sprint(st.PID, proc.Argv(st.PID)))
	}
	for _, dir := range []string{b.Tmp, b.Getenv("XDG_RUNTIME_DIR"), b.Path("~/.local/state/agentrun/sessions")} {
		entries, _ := os.ReadDir(dir)
		for _, e := range entries {
			if strings.HasPrefix(e.Name(), "agentrun-") || strings.HasSuffix(e.Name(), ".json") {
				left = append(left, dir+"/"+e.Name())
			}
		}
	}
	return left
}

func (b *bed) expectNothingLeft() {
	b.t.Helper()
	if left := b.debris(); len(left) > 0 {
		b.t.Errorf("left behind: %q", left)
	}
}
