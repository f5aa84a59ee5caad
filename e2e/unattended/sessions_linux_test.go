package unattended

import (
	"io"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/agentrun/agentrun/e2e/rig"
	"github.com/agentrun/agentrun/internal/state/journal"
	"github.com/agentrun/agentrun/internal/testbed"
	"github.com/agentrun/agentrun/internal/verify/model"
)

type listedSession struct {
	Session, Agent, Workspace, Branch, State string
	ExitCode                                 *int `json:"exit_code"`
}

func sessions(b *rig.Bed, flags ...string) []listedSession {
	b.T.Helper()
	return rig.Decode[[]listedSession](b.T, b.Expect(b.Agentrun(append([]string{"sessions", "--json"}, flags...)...), 0).Stdout)
}

func awaitState(b *rig.Bed, state string) (found listedSession) {
	b.T.Helper()
	testbed.Eventually(b.T, "a session that is "+state, func() bool {
		for _, found = range sessions(b) {
		}
		return found.State == state
	})
	return found
}

func TestTheStatesOfASessionInATerminal(t *testing.T) {
	rig.EachScene(t, testbed.Newest, func(t *testing.T, s *rig.Scene) {
		const command = "touch first; while ! test -e ~/go-on; do sleep 0.1; done"
		answer := make(chan struct{})
		ask := model.Shell(command)
		flags := "--permission-mode=default"
		if s.Agent.Name == "codex" {
			flags = "-s read-only -a on-request"
			ask = model.Tool("exec_command", map[string]any{"cmd": command, "sandbox_permissions": "require_escalated", "justification": "why", "yield_time_ms": 60000})
		}
		ask.Until = answer
		s.Cue(ask)
		term := s.Terminal()
		term.Line("agentrun --notify 'cat >> ~/events' " + s.Agent.Name + " " + flags + "; echo code=$?")
		term.WaitFor(s.Ready())
		awaitState(s.Bed, "idle")
		term.Submit("one")
		awaitState(s.Bed, "working")
		s.Expect(s.Agentrun("undo", "--yes"), 125, "still at work")
		close(answer)
		awaitState(s.Bed, "waiting")
		term.WaitFor("1. Yes")
		testbed.Eventually(t, "the approved command", func() bool {
			term.Keys("Enter") // claude ignores a key that comes just after its dialog
			return s.Exists("first")
		})
		awaitState(s.Bed, "tool")
		s.Write("~/go-on", "")
		awaitState(s.Bed, "idle")

		// A turn that the user interrupts has no Stop hook.
		s.Write("mine", "between the turns")
		asked := s.Model.Count()
		hang := func(model.Request) model.Reply { return model.Hang() }
		s.Play(hang)
		term.Submit("two")
		testbed.Eventually(t, "the second request", func() bool { return s.Model.Count() > asked })
		awaitState(s.Bed, "working")
		s.Write("second", "")
		term.Keys("Escape")
		live := awaitState(s.Bed, "idle")
		s.Expect(s.Agentrun("sessions"), 0, live.Session, "idle", "main", s.Path("."))
		s.Expect(s.Agentrun("stop", live.Session), 0, "ended session")
		term.WaitFor("code=143")

		rig.Lacks(t, s.Expect(s.Agentrun("diff", "--stat", "--turn", "1"), 0, "first").Stdout, "second", "mine")
		s.Expect(s.Agentrun("undo", "--yes", "--turn", "2"), 0)
		s.WantNoFiles("second")
		s.WantFiles("first", "mine")
		var events []string
		for line := range strings.Lines(s.Read("~/events")) {
			events = append(events, rig.Decode[struct{ Event string }](t, line).Event)
		}
		if got := strings.Join(events, " "); got != "waiting turn_ended turn_ended ended" {
			t.Errorf("notified of: %s", got)
		}
		if past := sessions(s.Bed, "--all"); len(sessions(s.Bed)) != 0 || past[0].State != "ended" || *past[0].ExitCode != 143 {
			t.Errorf("afterwards: %+v", past)
		}
	})
}

func TestOnlyTheUserNotifiesAndStops(t *testing.T) {
	b := rig.PlainBed(t)
	b.Write(".agentrun.toml", "notify = 'touch planted'\n")
	b.Expect(b.Agentrun("run", "--", "sh", "-c", `agentrun stop "$(agentrun sessions | awk 'NR == 2 { print $1 }')"`), 125, "only from outside")
	b.WantNoFiles("planted")
	b.Expect(b.Agentrun("trust"), 0)
	b.Expect(b.Agentrun("run", "--", "true"), 0)
	b.WantFiles("planted")
}

func TestFollowingTheLogAndTheSessions(t *testing.T) {
	b := rig.PlainBed(t)
	log := b.Launch("log", "-f")
	watch := b.Launch("sessions", "--watch")
	b.Launch("run", "--", "sleep", "600")
	live := awaitState(b, "working")
	testbed.Eventually(t, "the session in both", func() bool {
		return strings.Contains(log.Stdout(), live.Session) && strings.Contains(watch.Stdout(), live.Session)
	})
	b.Expect(b.Agentrun("stop", live.Session), 0)
	testbed.Eventually(t, "its exit", func() bool { return strings.Contains(log.Stdout(), " exit ") })
}

func TestANormalExitRaisesNoAlarm(t *testing.T) {
	rig.EachScene(t, testbed.Newest, func(t *testing.T, s *rig.Scene) {
		s.AddMemory()
		s.Cue(model.MCP("memory", "read_graph", nil))
		s.Expect(s.Turn(), 0)
		rig.Lacks(t, s.Expect(s.Agentrun("log"), 0, journal.KindDaemonExit).Stdout, "signal", "the last commands")
		if r := s.Report(); len(r.Deaths)+len(r.Risks) > 0 {
			t.Errorf("the report is %+v", r)
		}
	})
}

// slowRelay returns the address of a relay to target that spreads each answer over some seconds, as a model that streams does.
func slowRelay(t *testing.T, target string) string {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = l.Close() })
	relay := func(client net.Conn) {
		defer client.Close()
		server, err := net.Dial("tcp", target)
		if err != nil {
			return
		}
		defer server.Close()
		go func() { _, _ = io.Copy(server, client) }()
		for pace := time.Tick(50 * time.Millisecond); err == nil; <-pace {
			_, err = io.CopyN(client, server, 8)
		}
	}
	go func() {
		for client, err := l.Accept(); err == nil; client, err = l.Accept() {
			go relay(client)
		}
	}()
	return l.Addr().String()
}

func TestStallTimeout(t *testing.T) {
	const limit = "--stall-timeout=4s"
	t.Run("a slow tool, and then a silent model", func(t *testing.T) {
		rig.EachScene(t, testbed.Newest, func(t *testing.T, s *rig.Scene) {
			s.Cue(model.Shell("sleep 6; touch finished"), model.Hang())
			s.Expect(s.Turn(limit), 124, "stalled", "--stall-timeout")
			s.WantFiles("finished")
			s.Expect(s.Agentrun("report"), 0, "stalled", "exit code 124")
		})
	})
	t.Run("a model that streams", func(t *testing.T) {
		rig.EachScene(t, testbed.Newest, func(t *testing.T, s *rig.Scene) {
			address := strings.TrimPrefix(s.Model.URL, "http://")
			relay := slowRelay(t, address)
			s.Setenv("ANTHROPIC_BASE_URL", "http://"+relay)
			if s.Agent.Name == "codex" {
				s.Write("~/.codex/config.toml", strings.ReplaceAll(s.Read("~/.codex/config.toml"), address, relay))
			}
			s.Cue(model.Text("slowly"))
			s.Expect(s.Turn(limit), 0, "slowly")
		})
	})
	t.Run("a program", func(t *testing.T) {
		b := rig.PlainBed(t)
		b.Expect(b.Agentrun("--stall-timeout=1s", "run", "--", "sleep", "600"), 124, "stalled")
	})
}
