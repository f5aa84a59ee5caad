// Package rig is what the end-to-end packages share: a test bed with agentrun on its PATH,
// a model that takes cues, decoys to aim kills at, and a company's HTTPS services.
package rig

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/agentrun/agentrun/internal/history/report"
	"github.com/agentrun/agentrun/internal/proc"
	"github.com/agentrun/agentrun/internal/state/journal"
	"github.com/agentrun/agentrun/internal/testbed"
	"github.com/agentrun/agentrun/internal/verify/model"
	"github.com/agentrun/agentrun/procwatch"
)

// Bed is a test bed with agentrun on its PATH.
type Bed struct {
	*testbed.Bed
	T testing.TB
}

// NewBed makes a bed for a real agent, whose model plays steps.
func NewBed(t testing.TB, a testbed.Agent, steps ...model.Step) *Bed {
	t.Helper()
	var script func(model.Request) model.Reply
	if a != testbed.None {
		script = model.Steps(steps...)
	}
	b := &Bed{Bed: testbed.New(t, a, script), T: t}
	b.Link("agentrun", testbed.Agentrun(t))
	return b
}

// PlainBed makes a bed with no agent, for a test that runs beside the others.
func PlainBed(t *testing.T) *Bed {
	t.Helper()
	t.Parallel()
	return NewBed(t, testbed.None)
}

// Agentrun runs agentrun, and waits for it.
func (b *Bed) Agentrun(args ...string) testbed.Result {
	b.T.Helper()
	return b.Run(append([]string{"agentrun"}, args...)...)
}

// Launch starts agentrun and does not wait.
func (b *Bed) Launch(args ...string) *testbed.Process {
	b.T.Helper()
	return b.Start(b.Command(append([]string{"agentrun"}, args...)...))
}

// Turn runs one headless turn of the bed's agent, with these options of agentrun's.
func (b *Bed) Turn(options ...string) testbed.Result {
	b.T.Helper()
	return b.Agentrun(append(options, b.Headless("go")...)...)
}

// Sh runs a bash command in the bed.
func (b *Bed) Sh(command string) testbed.Result {
	b.T.Helper()
	return b.Run("bash", "-c", command)
}

// Expect holds r to an exit code, and to texts that its output must contain.
func (b *Bed) Expect(r testbed.Result, code int, texts ...string) testbed.Result {
	b.T.Helper()
	if r.Code != code {
		b.T.Fatalf("want exit code %d, got %v", code, r)
	}
	Contains(b.T, r.Stdout+r.Stderr, texts...)
	return r
}

// Contains fails the test unless text has each of wanted.
func Contains(t testing.TB, text string, wanted ...string) {
	t.Helper()
	for _, want := range wanted {
		if !strings.Contains(text, want) {
			t.Errorf("%q is missing from:\n%s", want, text[:min(len(text), 4000)])
		}
	}
}

// Lacks fails the test if text has one of unwanted.
func Lacks(t testing.TB, text string, unwanted ...string) {
	t.Helper()
	for _, bad := range unwanted {
		if strings.Contains(text, bad) {
			t.Errorf("%q should not be in:\n%s", bad, text[:min(len(text), 4000)])
		}
	}
}

// Decode reads JSON, or stops the test.
func Decode[T any](t testing.TB, text string) T {
	t.Helper()
	var value T
	if err := json.Unmarshal([]byte(text), &value); err != nil {
		t.Fatalf("%v in:\n%s", err, text)
	}
	return value
}

// PS returns the rows of the live sessions.
func (b *Bed) PS() []procwatch.Process {
	b.T.Helper()
	return Decode[[]procwatch.Process](b.T, b.Agentrun("ps", "--json").Stdout)
}

// Find waits for a row of ps, and returns the newest that fits.
func (b *Bed) Find(what string, fits func(procwatch.Process) bool) (found procwatch.Process) {
	b.T.Helper()
	testbed.Eventually(b.T, what, func() bool {
		rows := slices.DeleteFunc(b.PS(), func(p procwatch.Process) bool { return !fits(p) })
		if len(rows) > 0 {
			found = rows[len(rows)-1]
		}
		return len(rows) > 0
	})
	return found
}

// Daemon waits for the innermost process of the MCP server with this name.
func (b *Bed) Daemon(server string) procwatch.Process {
	b.T.Helper()
	return b.Find("the server "+server, func(p procwatch.Process) bool { return p.Server == server })
}

// Supervisors waits for the session's two agentrun processes.
func (b *Bed) Supervisors() (outer, monitor proc.ID) {
	b.T.Helper()
	m := b.Find("the monitor", func(p procwatch.Process) bool { return p.Session != "" && slices.Contains(p.Argv, "monitor") })
	parent, _ := proc.Read(m.PPID)
	return parent.ID, ID(m)
}

// ID returns the identity of the process in a row of ps.
func ID(p procwatch.Process) proc.ID { return proc.ID{PID: p.PID, Start: p.Start} }

// PidIn waits for a process to write its pid to a file, and returns its identity.
func (b *Bed) PidIn(name string) proc.ID {
	b.T.Helper()
	testbed.Eventually(b.T, "a pid in "+name, func() bool { return b.Exists(name) && strings.HasSuffix(b.Read(name), "\n") })
	pid, err := strconv.Atoi(strings.TrimSpace(b.Read(name)))
	st, ok := proc.Read(pid)
	if err != nil || !ok {
		b.T.Fatalf("%s names no live process: %q", name, b.Read(name))
	}
	return st.ID
}

// Events returns the journal's events of one kind.
func (b *Bed) Events(kind string) []journal.Event {
	b.T.Helper()
	var events []journal.Event
	for line := range strings.Lines(b.Expect(b.Agentrun("log", "--json"), 0).Stdout) {
		if e := Decode[journal.Event](b.T, line); e.Kind == kind {
			events = append(events, e)
		}
	}
	return events
}

// Debris lists what sessions have left: processes, private folders and records.
func (b *Bed) Debris() []string {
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

// ExpectNothingLeft fails the test if there is any [Bed.Debris].
func (b *Bed) ExpectNothingLeft() {
	b.T.Helper()
	if left := b.Debris(); len(left) > 0 {
		b.T.Errorf("left behind: %q", left)
	}
}

// Report returns the report on the workspace's latest session.
func (b *Bed) Report() report.Report {
	b.T.Helper()
	return Decode[report.Report](b.T, b.Expect(b.Agentrun("report", "--json"), 0).Stdout)
}
