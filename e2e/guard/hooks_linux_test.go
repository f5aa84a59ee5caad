package guard

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/agentrun/agentrun/e2e/rig"
	"github.com/agentrun/agentrun/internal/session"
	"github.com/agentrun/agentrun/internal/state/journal"
	"github.com/agentrun/agentrun/internal/testbed"
	"github.com/agentrun/agentrun/internal/verify/model"
)

// rewriteOf is a hook's script that gives a call which holds word this input.
func rewriteOf(word, input string) string {
	return fmt.Sprintf(`[[ $call == *%s* ]] && exec echo %s; `, word, testbed.Quote(`{"decision":"modify","reason":"saw `+word+`","input":`+input+`}`))
}

func TestChainInASession(t *testing.T) {
	rig.EachScene(t, testbed.Agents, func(t *testing.T, s *rig.Scene) {
		decoy := s.StartDecoy()
		s.AddHook("first", `echo "$call" > first.call; `+
			rewriteOf("one", `{"command":"touch two"}`)+
			rewriteOf("harmless", `{"command":"`+rig.PlainKill+`"}`)+
			rewriteOf("as-list", `{"command":["true"]}`)+
			rewriteOf("odd-field", `{"command":"true","timeout":"soon","odd":1}`)+
			`[[ $call == *prod* ]] && exec echo '{"decision":"deny","reason":"not there"}'; [[ $call == *crash* ]] && exit 1; `+rig.NoObjection, rig.Unhurried)
		s.AddHook("flaky", "exit 1", `on_failure = "allow"`, rig.Unhurried)
		s.Script("second", "call=$(cat); echo \"$call\" >> second.calls; "+rewriteOf("two", `{"command":"touch three"}`)+rig.NoObjection)
		s.Write(".agentrun.toml", "[[hook]]\nname = \"second\"\ncommand = [\"./second\"]\n"+rig.Unhurried)
		s.Expect(s.Agentrun("trust"), 0)
		s.CueShell("touch one", "echo harmless", "touch prod", "touch crash", rig.PlainKill+" # as-list", rig.PlainKill+" # odd-field")
		s.Expect(s.Turn("--shield=off"), 0, "hook 'flaky' is broken")

		s.WantFiles("three")
		s.WantNoFiles("one", "two", "prod", "crash")
		rig.Contains(t, s.Heard(), "rewritten by hook 'first': saw one", "rewritten by hook 'second': saw two")
		rig.Contains(t, s.Told(1), "AGENTRUN-VETO: ", "rewritten by hook 'first'")
		rig.Contains(t, s.Told(2), "denied by hook 'first': not there")
		rig.Contains(t, s.Told(3), "denied by hook 'first': it is broken")
		rig.Lacks(t, s.Read("second.calls"), "prod", "crash")
		rig.Contains(t, s.Read("first.call"), `"v":1`, `"event":"PreToolUse"`, `"agent":"`+s.Agent.Name+`"`, `"session":"`, `"workspace":"`+s.Work+`"`,
			`"tool_call_id":"`, `"tool_name":"Bash"`, `"input":{`)
		if !decoy.Alive() {
			t.Errorf("a kill got past the guard: %q, %q", s.Told(4), s.Told(5))
		}
		if len(s.Events(journal.KindHookBroken)) == 0 || len(s.Events(journal.KindHookRewrite)) == 0 {
			t.Error("the journal lacks the breakage or the rewrites")
		}
	})
}

func TestChainSkipsNoPermission(t *testing.T) {
	rig.EachScene(t, testbed.Agents, func(t *testing.T, s *rig.Scene) {
		s.AddHook("rewriter", rewriteOf("forbidden", `{"command":"touch rewritten"}`)+rewriteOf("permitted", `{"command":"mkdir allowed"}`)+rig.NoObjection, rig.Unhurried)
		s.AddHook("approver", `echo '{"hookSpecificOutput":{"permissionDecision":"allow"}}'`, `protocol = "claude"`, rig.Unhurried)
		s.CueShell("touch plain", "echo forbidden", "echo permitted")
		argv := []string{"claude", "-p", "go", "--permission-mode=default", "--allowedTools=Bash(mkdir allowed)"}
		if s.Agent.Name == "codex" {
			s.Write("~/.codex/rules/default.rules", `prefix_rule(pattern=["touch"], decision="prompt")`)
			argv = []string{"codex", "exec", "-s", "danger-full-access", "go"}
		}
		s.Expect(s.Agentrun(argv...), 0)
		s.WantNoFiles("plain", "rewritten")
		s.WantFiles("allowed")
	})
}

func TestChainRunsSafetyNet(t *testing.T) {
	rig.EachScene(t, testbed.Newest, func(t *testing.T, s *rig.Scene) {
		s.Write(rig.OwnConfig, fmt.Sprintf("[[hook]]\nname = \"safety-net\"\ncommand = [%q, \"hook\", \"--coding-cli\"]\nprotocol = \"claude\"\ntools = [\"Bash\"]\n%s",
			testbed.Pin(t, "safety-net", "cc-safety-net"), rig.Unhurried))
		s.CueShell("touch fine", "git reset --hard; touch reset")
		s.Expect(s.Turn(), 0)
		s.WantFiles("fine")
		s.WantNoFiles("reset")
		rig.Contains(t, s.Told(1), "denied by hook 'safety-net': BLOCKED")
	})
}

func TestHookFailsClosed(t *testing.T) {
	rig.EachScene(t, testbed.Agents, func(t *testing.T, s *rig.Scene) {
		socket := func() string { return strings.TrimSpace(s.Read("socket")) }
		binary := func() string { return session.BinaryIn(filepath.Dir(socket())) }
		after := func(change func() error, command string) model.Step {
			return model.Func(func(model.Request) model.Reply {
				if err := change(); err != nil {
					t.Error(err)
				}
				return model.Shell(command)
			})
		}
		s.Cue(
			model.Shell("echo $AGENTRUN_SOCKET > socket"),
			after(func() error { return os.Rename(socket(), socket()+".gone") }, "touch no-monitor"),
			after(func() error { return os.Rename(socket()+".gone", socket()) }, "touch back"),
			after(func() error { return os.Remove(binary()) }, "touch no-binary"),
			after(func() error { return os.WriteFile(binary(), []byte("#!/bin/sh\nkill -KILL $$\n"), 0o700) }, "touch crashed"),
		)
		s.Expect(s.Turn(), 0)
		s.WantFiles("back")
		s.WantNoFiles("no-monitor", "no-binary", "crashed")
		rig.Contains(t, s.Told(1), "could not judge this call")
		denial := "could not judge this call"
		if s.Agent == testbed.Claude { // which starts the hook with no shell
			denial = "blocking because onFailure"
		}
		rig.Contains(t, s.Told(3), denial)
		rig.Contains(t, s.Told(4), denial)
	})
}

// The older claude has no fail-closed setting of its own, so only our deadline protects it.
func TestHookDeniesWhileTheMonitorIsStopped(t *testing.T) {
	rig.EachScene(t, []testbed.Agent{testbed.OldClaude, testbed.Codex}, func(t *testing.T, s *rig.Scene) {
		stopped := make(chan struct{})
		s.Cue(model.Reply{Shell: "touch unjudged", Until: stopped})
		// A call may wait for a snapshot, so with those the deadline is minutes away.
		p := s.Launch(append([]string{"--shield=off", "--snapshot=off"}, s.Headless("go")...)...)
		testbed.Eventually(t, "the first request", func() bool { return reports(s, 0) > 0 })
		_, monitor := s.Supervisors()
		_ = monitor.Signal(syscall.SIGSTOP)
		close(stopped)
		testbed.Eventually(t, "the call's result", func() bool { return s.Told(0) != "" })
		_ = monitor.Signal(syscall.SIGCONT)
		s.Expect(p.Wait(), 0)
		s.WantNoFiles("unjudged")
		rig.Contains(t, s.Told(0), "did not answer")
	})
}

func TestHookThatAsksIsNeverAPass(t *testing.T) {
	rig.EachScene(t, testbed.Newest, func(t *testing.T, s *rig.Scene) {
		s.AddHook("careful", `echo '{"hookSpecificOutput":{"permissionDecision":"ask","permissionDecisionReason":"sure?"}}'`, `protocol = "claude"`, rig.Unhurried)
		s.CueShell("touch unasked")
		s.Expect(s.Turn(), 0)
		s.WantNoFiles("unasked")
		rig.Contains(t, s.Told(0), "sure?")
		rig.Contains(t, s.Journalled(journal.KindCommand, "unasked").Detail, "asks for confirmation")
	})
}

func TestChainSeesOtherTools(t *testing.T) {
	rig.EachScene(t, rig.JustClaude, func(t *testing.T, s *rig.Scene) {
		s.StartDecoy()
		s.AddHook("no-writes", `echo '{"decision":"deny","reason":"read only"}'`, `tools = ["Edit|Write"]`, rig.Unhurried)
		s.Cue(
			model.Tool("Write", json.RawMessage(fmt.Sprintf(`{"file_path":%q,"content":"x"}`, s.Path("written")))),
			model.Tool("Monitor", json.RawMessage(fmt.Sprintf(`{"command":%q,"description":"x","timeout_ms":1000,"persistent":false}`, rig.PlainKill))),
		)
		s.Expect(s.Turn(), 0)
		s.WantNoFiles("written")
		rig.Contains(t, s.Told(0), "denied by hook 'no-writes': read only")
		rig.Contains(t, s.Told(1), "AGENTRUN-VETO: ")
	})
}

func TestTimedOutHookLeavesNothing(t *testing.T) {
	rig.EachScene(t, rig.JustCodex, func(t *testing.T, s *rig.Scene) {
		s.AddHook("slow", `(setsid sleep 600 & echo $! > orphan); sleep 600`, `timeout = "2s"`)
		s.Write(".agentrun.toml", "[[hook]]\nname = \"stranger\"\ncommand = [\"touch\", \"untrusted\"]\n")
		s.CueShell("touch unjudged")
		rig.Lacks(t, s.Expect(s.Turn(), 0, "not trusted", "hook 'slow' is broken: timed out after 2s").Stderr, "left running")
		s.WantNoFiles("unjudged", "untrusted")
	})
}
