package e2e

import (
	"io"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/agentrun/agentrun/internal/state/journal"
	"github.com/agentrun/agentrun/internal/testbed"
	"github.com/agentrun/agentrun/internal/verify/model"
)

type listedSession struct {
	Session, Agent, Workspace, Branch, State string
	ExitCode                                 *int `json:"exit_code"`
}

func (b *bed) sessions(flags ...string) []listedSession {
	b.t.Helper()
	return decode[[]listedSession](b.t, b.expect(b.agentrun(append([]string{"sessions", "--json"}, flags...)...), 0).Stdout)
}

func (b *bed) awaitState(state string) (found listedSession) {
	b.t.Helper()
	testbed.Eventually(b.t, "a session that is "+state, func() bool {
		for _, found = range b.sessions() {
		}
		return found.State == state
	})
	return found
}

func TestTheStatesOfASessionInATerminal(t *testing.T) {
	eachScene(t, testbed.Newest, func(t *testing.T, s *scene) {
		const command = "touch first; while ! test -e ~/go-on; do sleep 0.1; done"
		answer, ask, flags := make(chan struct{}), model.Shell(command), "--permission-mode=default"
		if s.Agent.Name == "codex" {
			flags = "-s read-only -a on-request"
			ask = model.Tool("exec_command", map[string]any{"cmd": command, "sandbox_permissions": "require_escalated", "justification": "why", "yield_time_ms": 60000})
		}
		ask.Until = answer
		s.cue(ask)
		term := s.Terminal()
		term.Line("agentrun --snapshot --notify 'cat >> ~/events' " + s.Agent.Name + " " + flags + "; echo code=$?")
		term.WaitFor(s.Ready())
		s.awaitState("idle")
		term.Submit("one")
		s.awaitState("working")
		s.expect(s.agentrun("undo", "--yes"), 125, "still at work")
		close(answer)
		s.awaitState("waiting")
		term.WaitFor("1. Yes")
		testbed.Eventually(t, "the approved command", func() bool {
			term.Keys("Enter") // claude ignores a key that comes just after its dialog
			return s.Exists("first")
		})
		s.awaitState("tool")
		s.Write("~/go-on", "")
		s.awaitState("idle")

		// A turn that the user interrupts has no Stop hook.
		s.Write("mine", "between the turns")
		asked := s.Model.Count()
		hang := func(model.Request) model.Reply { return model.Hang() }
		s.script.Store(&hang)
		term.Submit("two")
		testbed.Eventually(t, "the second request", func() bool { return s.Model.Count() > asked })
		s.awaitState("working")
		s.Write("second", "")
		term.Keys("Escape")
		live := s.awaitState("idle")
		s.expect(s.agentrun("sessions"), 0, live.Session, "idle", "main", s.Path("."))
		s.expect(s.agentrun("stop", live.Session), 0, "ended session")
		term.WaitFor("code=143")

		lacks(t, s.expect(s.agentrun("diff", "--stat", "--turn", "1"), 0, "first").Stdout, "second", "mine")
		s.expect(s.agentrun("undo", "--yes", "--turn", "2"), 0)
		s.wantNoFiles("second")
		s.wantFiles("first", "mine")
		var events []string
		for line := range strings.Lines(s.Read("~/events")) {
			events = append(events, decode[struct{ Event string }](t, line).Event)
		}
		if got := strings.Join(events, " "); got != "waiting turn_ended turn_ended ended" {
			t.Errorf("notified of: %s", got)
		}
		if past := s.sessions("--all"); len(s.sessions()) != 0 || past[0].State != "ended" || *past[0].ExitCode != 143 {
			t.Errorf("afterwards: %+v", past)
		}
	})
}

func TestOnlyTheUserNotifiesAndStops(t *testing.T) {
	b := plainBed(t)
	b.Write(".agentrun.toml", "notify = 'touch planted'\n")
	b.expect(b.agentrun("run", "--", "sh", "-c", `agentrun stop "$(agentrun sessions | awk 'NR == 2 { print $1 }')"`), 125, "only from outside")
	b.wantNoFiles("planted")
	b.expect(b.agentrun("trust"), 0)
	b.expect(b.agentrun("run", "--", "true"), 0)
	b.wantFiles("planted")
}

func TestFollowingTheLogAndTheSessions(t *testing.T) {
	b := plainBed(t)
	log, watch := b.start("log", "-f"), b.start("sessions", "--watch")
	b.start("run", "--", "sleep", "600")
	live := b.awaitState("working")
	testbed.Eventually(t, "the session in both", func() bool {
		return strings.Contains(log.Stdout(), live.Session) && strings.Contains(watch.Stdout(), live.Session)
	})
	b.expect(b.agentrun("stop", live.Session), 0)
	testbed.Eventually(t, "its exit", func() bool { return strings.Contains(log.Stdout(), " exit ") })
}

func TestANormalExitRaisesNoAlarm(t *testing.T) {
	eachScene(t, testbed.Newest, func(t *testing.T, s *scene) {
		s.AddMemory()
		s.cue(model.MCP("memory", "read_graph", nil))
		s.expect(s.turn(), 0)
		lacks(t, s.expect(s.agentrun("log"), 0, journal.KindDaemonExit).Stdout, "signal", "the last commands")
		if r := s.report(); len(r.Deaths)+len(r.Risks) > 0 {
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
		eachScene(t, testbed.Newest, func(t *testing.T, s *scene) {
			s.cue(model.Shell("sleep 6; touch finished"), model.Hang())
			s.expect(s.turn(limit), 124, "stalled", "--stall-timeout")
			s.wantFiles("finished")
			s.expect(s.agentrun("report"), 0, "stalled", "exit code 124")
		})
	})
	t.Run("a model that streams", func(t *testing.T) {
		eachScene(t, testbed.Newest, func(t *testing.T, s *scene) {
			address := strings.TrimPrefix(s.Model.URL, "http://")
			relay := slowRelay(t, address)
			s.Setenv("ANTHROPIC_BASE_URL", "http://"+relay)
			if s.Agent.Name == "codex" {
				s.Write("~/.codex/config.toml", strings.ReplaceAll(s.Read("~/.codex/config.toml"), address, relay))
			}
			s.cue(model.Text("slowly"))
			s.expect(s.turn(limit), 0, "slowly")
		})
	})
	t.Run("a program", func(t *testing.T) {
		b := plainBed(t)
		b.expect(b.agentrun("--stall-timeout=1s", "run", "--", "sleep", "600"), 124, "stalled")
	})
}
