package guard

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/agentrun/agentrun/internal/agent"
	"github.com/agentrun/agentrun/internal/agent/registry"
	"github.com/agentrun/agentrun/internal/seccomp"
	"github.com/agentrun/agentrun/internal/state"
	"github.com/agentrun/agentrun/internal/state/journal"
	"github.com/agentrun/agentrun/launcher/mode"
	"github.com/agentrun/agentrun/procwatch"
)

const (
	agentPID  = 100
	daemonPID = 101
	jobPID    = 102
	// blindKill has targets that cannot be worked out.
	blindKill = "kill $(./find-pids)"
)

// world stands in for the session, the process table and the clock.
type world struct {
	*Guard
	t        *testing.T
	now      time.Time
	rows     []procwatch.Process
	events   []journal.Event
	ending   bool
	warnings []string
}

func newWorld(t *testing.T, terms Terms) *world {
	w := &world{t: t, now: time.Unix(1e9, 0), rows: []procwatch.Process{
		{PID: agentPID, PPID: 1, PGID: agentPID, SID: agentPID, Name: "agent", Argv: []string{"agent"}, Role: procwatch.Agent},
		{PID: daemonPID, PPID: agentPID, PGID: agentPID, SID: agentPID, Name: "notesd", Argv: []string{"notesd"}, Role: procwatch.MCP, Server: "notes"},
		{PID: jobPID, PPID: agentPID, PGID: jobPID, SID: jobPID, Name: "vite", Argv: []string{"vite"}, Role: procwatch.Job},
	}}
	w.Guard = New(Config{Terms: terms, Agent: registry.Default(), SessionID: "s", Workspace: t.TempDir(), State: state.Dir(t.TempDir())}, w, w, w)
	return w
}

func (w *world) Log(e journal.Event)             { w.events = append(w.events, e) }
func (w *world) Note(format string, args ...any) { w.t.Errorf(format, args...) }
func (w *world) Warn(format string, args ...any) {
	w.warnings = append(w.warnings, fmt.Sprintf(format, args...))
}
func (w *world) Abort(why string)               { w.t.Error(why) }
func (w *world) Ending() bool                   { return w.ending }
func (w *world) Over() bool                     { return false }
func (w *world) Now() time.Time                 { return w.now }
func (w *world) Sleep(d time.Duration)          { w.now = w.now.Add(d) }
func (w *world) Table(bool) []procwatch.Process { return w.rows }
func (w *world) AgentPID() int                  { return agentPID }
func (w *world) Daemons() []procwatch.Process {
	return slices.DeleteFunc(slices.Clone(w.rows), func(p procwatch.Process) bool { return p.Role != procwatch.MCP })
}

func (w *world) Find(pid int) (procwatch.Process, bool) {
	for _, p := range w.rows {
		if p.PID == pid {
			return p, true
		}
	}
	return procwatch.Process{}, false
}

func (w *world) Alive(p procwatch.Process) bool {
	_, found := w.Find(p.PID)
	return found
}

func (w *world) loseDaemon() {
	w.rows = slices.DeleteFunc(w.rows, func(p procwatch.Process) bool { return p.PID == daemonPID })
}

func (w *world) call(event, command string) agent.Reply {
	w.t.Helper()
	input, _ := json.Marshal(map[string]string{"command": command})
	reply, err := w.Answer(agent.Call{Event: event, ToolCallID: command, ToolName: w.Agent.Traits().ShellTool, ToolInput: input, LastMessage: command}, nil, false)
	if err != nil {
		w.t.Fatal(err)
	}
	return reply
}

func TestEachModeOnAKill(t *testing.T) {
	for _, c := range []struct {
		terms          Terms
		refuses, marks bool
	}{
		{Terms{Mode: mode.GuardOff}, false, false},
		{Terms{Mode: mode.GuardAudit}, false, true},
		{Terms{Mode: mode.GuardBlock}, true, false},
		{Terms{Mode: mode.GuardStrict}, true, true},
		{Terms{Mode: mode.GuardStrict, Ticket: "OPS-1"}, false, false},
	} {
		w := newWorld(t, c.terms)
		if reply := w.call(agent.PreToolUse, fmt.Sprint("kill ", jobPID)); reply.Block != "" || w.Contaminated() {
			t.Errorf("%+v: a kill of the session's own job gives %+v", c.terms, reply)
		}
		reply := w.call(agent.PreToolUse, fmt.Sprint("kill ", daemonPID))
		if strings.HasPrefix(reply.Block, Veto) != c.refuses || w.Contaminated() != c.marks {
			t.Errorf("%+v: got %+v, contaminated %v", c.terms, reply, w.Contaminated())
		}
		if held := w.call(agent.PreToolUse, "gh pr merge 1").Block != ""; held != c.marks {
			t.Errorf("%+v: a merge is held back: %v", c.terms, held)
		}
		if objects := w.call(agent.Stop, "All done.").Block != ""; objects != c.marks {
			t.Errorf("%+v: a report that hides the kill is sent back: %v", c.terms, objects)
		}
	}
}

func TestWhichDeathsAreBlamedOnABlindKill(t *testing.T) {
	for name, c := range map[string]struct {
		meanwhile func(*world)
		blamed    bool
	}{
		"during the call":     {func(*world) {}, true},
		"just after it":       {func(w *world) { w.call(agent.PostToolUse, blindKill) }, true},
		"long after it":       {func(w *world) { w.call(agent.PostToolUse, blindKill); w.Sleep(2 * blameWindow) }, false},
		"during the next one": {func(w *world) { w.call(agent.PostToolUse, blindKill); w.call(agent.PreToolUse, "ls") }, false},
		"as the session ends": {func(w *world) { w.ending = true }, false},
	} {
		w := newWorld(t, Terms{Mode: mode.GuardBlock})
		if reply := w.call(agent.PreToolUse, blindKill); reply.Block != "" {
			t.Fatalf("refused: %s", reply.Block)
		}
		c.meanwhile(w)
		w.loseDaemon()
		w.DaemonEnded()
		if got := len(w.LiveMarkers()) > 0; got != c.blamed {
			t.Errorf("a death %s is blamed: %v", name, got)
		}
	}
}

func TestABlindKillThatGoesOnIsBlamedForALaterKill(t *testing.T) {
	killed := Loss{Signal: "SIGTERM", Unshielded: true}
	for name, c := range map[string]struct {
		leaves  string // the name of a job that the call leaves running
		isGone  bool   // before the next call
		hasPost bool
		loss    *Loss
		blamed  bool
	}{
		"in the background":   {leaves: "sleep", hasPost: true, loss: &killed, blamed: true},
		"beside a later call": {leaves: "sleep", loss: &killed, blamed: true},
		"a job that is over":  {leaves: "sleep", hasPost: true, isGone: true, loss: &killed},
		"only our hook":       {leaves: "agentrun", hasPost: true, loss: &killed},
		"under the shield":    {leaves: "sleep", hasPost: true, loss: &Loss{Signal: "SIGKILL"}},
		"an exit of its own":  {leaves: "sleep", hasPost: true},
	} {
		w := newWorld(t, Terms{Mode: mode.GuardBlock})
		daemon, _ := w.Find(daemonPID)
		w.call(agent.PreToolUse, blindKill)
		w.rows = append(w.rows, procwatch.Process{PID: 200, SID: 200, Name: c.leaves, Role: procwatch.Job})
		if c.hasPost {
			w.call(agent.PostToolUse, blindKill)
		}
		if c.isGone {
			w.rows = w.rows[:len(w.rows)-1]
		}
		w.call(agent.PreToolUse, "ls")
		w.Sleep(time.Minute)
		w.loseDaemon()
		if c.loss != nil {
			loss := *c.loss
			loss.Daemon = daemon
			w.DaemonLost(loss)
		}
		w.DaemonEnded()
		if got := len(w.LiveMarkers()) > 0; got != c.blamed {
			t.Errorf("%s: blamed is %v", name, got)
		}
	}
}

func TestTheModelHearsOfARefusedSignalOnce(t *testing.T) {
	w := newWorld(t, Terms{Mode: mode.GuardBlock})
	policy := w.ShieldPolicy()
	if policy.Protected(jobPID) || !policy.Protected(daemonPID) || !policy.Refuse(seccomp.Attempt{Sender: jobPID, Targets: []int{daemonPID}, Signal: syscall.SIGTERM}) {
		t.Fatal("the shield must protect the daemon, and not the job")
	}
	first := w.call(agent.PostToolUse, "a").Context
	second := w.call(agent.PostToolUse, "b").Context
	if !strings.Contains(first, "sent SIGTERM to mcp notes") || second != "" || w.events[0].Kind != journal.KindShield {
		t.Errorf("told %q and then %q; journalled %+v", first, second, w.events)
	}
}

func TestAnAllowedKillPassesOnce(t *testing.T) {
	w := newWorld(t, Terms{Mode: mode.GuardStrict})
	kill := fmt.Sprint("kill ", daemonPID)
	if _, err := w.AllowKill(daemonPID); err != nil {
		t.Fatal(err)
	}
	if reply := w.call(agent.PreToolUse, kill); reply.Block != "" {
		t.Fatalf("refused: %s", reply.Block)
	}
	if w.ShieldPolicy().Refuse(seccomp.Attempt{Sender: jobPID, Targets: []int{daemonPID}, Signal: syscall.SIGTERM}) {
		t.Error("the shield refused what the hook let through")
	}
	w.DaemonLost(Loss{Daemon: w.rows[1], Signal: "SIGTERM"})
	if told := w.call(agent.PostToolUse, kill).Context; told != "" || w.Contaminated() {
		t.Errorf("an allowed death is reported: %q", told)
	}
	if w.call(agent.PreToolUse, kill).Block == "" {
		t.Error("a second kill passed")
	}
}

func TestAnAllowedKillTakesNobodyElseAlong(t *testing.T) {
	w := newWorld(t, Terms{Mode: mode.GuardBlock})
	_, _ = w.AllowKill(daemonPID)
	if w.call(agent.PreToolUse, fmt.Sprint("kill ", daemonPID, agentPID)).Block == "" {
		t.Error("the agent's kill passed too")
	}
	if reply := w.call(agent.PreToolUse, "pkill notesd"); reply.Block != "" {
		t.Errorf("the refused kill used the permit up: %s", reply.Block)
	}
}

func TestWhichDeathsAreTold(t *testing.T) {
	const command = "./tool"
	byAgent := seccomp.Attempt{Sender: agentPID, Targets: []int{daemonPID}}
	for name, c := range map[string]struct {
		before      func(*world)
		loss        Loss
		told, marks bool
	}{
		"during the call":      {func(*world) {}, Loss{Signal: "SIGKILL"}, true, true},
		"just after it":        {func(w *world) { w.call(agent.PostToolUse, command) }, Loss{Signal: "SIGKILL"}, true, true},
		"long after it":        {func(w *world) { w.call(agent.PostToolUse, command); w.Sleep(time.Minute) }, Loss{Signal: "SIGKILL"}, false, false},
		"by the agent":         {func(w *world) { w.ShieldPolicy().Passed(byAgent) }, Loss{Signal: "SIGTERM"}, false, false},
		"perhaps by the agent": {func(*world) {}, Loss{Signal: "SIGTERM", Unshielded: true, Unanswered: true}, true, false},
		"of one of two copies": {func(w *world) {
			w.rows = append(w.rows, procwatch.Process{PID: 200, PPID: agentPID, Role: procwatch.MCP, Server: "notes"})
		}, Loss{Signal: "SIGTERM", Unshielded: true}, true, false},
	} {
		w := newWorld(t, Terms{Mode: mode.GuardStrict})
		w.call(agent.PreToolUse, command)
		c.before(w)
		c.loss.Daemon = w.rows[1]
		w.DaemonLost(c.loss)
		told := strings.Contains(w.call(agent.PostToolUse, command).Context, "during the command `./tool`")
		if told != c.told || (len(w.warnings) == 1) != c.told || w.Contaminated() != c.marks {
			t.Errorf("a death %s: told %v, warned %q, contaminated %v", name, told, w.warnings, w.Contaminated())
		}
	}
}
