package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/agentrun/agentrun/internal/state/journal"
	"github.com/agentrun/agentrun/internal/testbed"
	"github.com/agentrun/agentrun/internal/verify/model"
)

// addHook adds a hook of the user's. Its script finds the call in $call.
func (b *bed) addHook(name, script string, keys ...string) {
	path := b.Script("~/hooks/"+name, "call=$(cat)\n"+script)
	b.Append(ownConfig, fmt.Sprintf("[[hook]]\nname = %q\ncommand = [%q]\n%s\n", name, path, strings.Join(keys, "\n")))
}

const (
	noObjection = `echo '{"decision":"allow"}'`
	unhurried   = `timeout = "60s"`
)

// rewriteOf is a hook's script that gives a call which holds word this input.
func rewriteOf(word, input string) string {
	return fmt.Sprintf(`[[ $call == *%s* ]] && exec echo %s; `, word, testbed.Quote(`{"decision":"modify","reason":"saw `+word+`","input":`+input+`}`))
}

func TestChainInASession(t *testing.T) {
	eachScene(t, testbed.Agents, func(t *testing.T, s *scene) {
		decoy := s.startDecoy()
		s.addHook("first", `echo "$call" > first.call; `+
			rewriteOf("one", `{"command":"touch two"}`)+
			rewriteOf("harmless", `{"command":"`+plainKill+`"}`)+
			rewriteOf("as-list", `{"command":["true"]}`)+
			rewriteOf("odd-field", `{"command":"true","timeout":"soon","odd":1}`)+
			`[[ $call == *prod* ]] && exec echo '{"decision":"deny","reason":"not there"}'; [[ $call == *crash* ]] && exit 1; `+noObjection, unhurried)
		s.addHook("flaky", "exit 1", `on_failure = "allow"`, unhurried)
		s.Script("second", "call=$(cat); echo \"$call\" >> second.calls; "+rewriteOf("two", `{"command":"touch three"}`)+noObjection)
		s.Write(".agentrun.toml", "[[hook]]\nname = \"second\"\ncommand = [\"./second\"]\n"+unhurried)
		s.expect(s.agentrun("trust"), 0)
		s.cueShell("touch one", "echo harmless", "touch prod", "touch crash", plainKill+" # as-list", plainKill+" # odd-field")
		s.expect(s.turn("--shield=off"), 0, "hook 'flaky' is broken")

		s.wantFiles("three")
		s.wantNoFiles("one", "two", "prod", "crash")
		contains(t, s.heard(), "rewritten by hook 'first': saw one", "rewritten by hook 'second': saw two")
		contains(t, s.told(1), "AGENTRUN-VETO: ", "rewritten by hook 'first'")
		contains(t, s.told(2), "denied by hook 'first': not there")
		contains(t, s.told(3), "denied by hook 'first': it is broken")
		lacks(t, s.Read("second.calls"), "prod", "crash")
		contains(t, s.Read("first.call"), `"v":1`, `"event":"PreToolUse"`, `"agent":"`+s.Agent.Name+`"`, `"session":"`, `"workspace":"`+s.Work+`"`,
			`"tool_call_id":"`, `"tool_name":"Bash"`, `"input":{`)
		if !decoy.Alive() {
			t.Errorf("a kill got past the guard: %q, %q", s.told(4), s.told(5))
		}
		if len(s.events(journal.KindHookBroken)) == 0 || len(s.events(journal.KindHookRewrite)) == 0 {
			t.Error("the journal lacks the breakage or the rewrites")
		}
	})
}

func TestChainSkipsNoPermission(t *testing.T) {
	eachScene(t, testbed.Agents, func(t *testing.T, s *scene) {
		s.addHook("rewriter", rewriteOf("forbidden", `{"command":"touch rewritten"}`)+rewriteOf("permitted", `{"command":"mkdir allowed"}`)+noObjection, unhurried)
		s.addHook("approver", `echo '{"hookSpecificOutput":{"permissionDecision":"allow"}}'`, `protocol = "claude"`, unhurried)
		s.cueShell("touch plain", "echo forbidden", "echo permitted")
		argv := []string{"claude", "-p", "go", "--permission-mode=default", "--allowedTools=Bash(mkdir allowed)"}
		if s.Agent.Name == "codex" {
			s.Write("~/.codex/rules/default.rules", `prefix_rule(pattern=["touch"], decision="prompt")`)
			argv = []string{"codex", "exec", "-s", "danger-full-access", "go"}
		}
		s.expect(s.agentrun(argv...), 0)
		s.wantNoFiles("plain", "rewritten")
		s.wantFiles("allowed")
	})
}

func TestChainRunsSafetyNet(t *testing.T) {
	eachScene(t, testbed.Newest, func(t *testing.T, s *scene) {
		s.Write(ownConfig, fmt.Sprintf("[[hook]]\nname = \"safety-net\"\ncommand = [%q, \"hook\", \"--coding-cli\"]\nprotocol = \"claude\"\ntools = [\"Bash\"]\n%s",
			testbed.Pin(t, "safety-net", "cc-safety-net"), unhurried))
		s.cueShell("touch fine", "git reset --hard; touch reset")
		s.expect(s.turn(), 0)
		s.wantFiles("fine")
		s.wantNoFiles("reset")
		contains(t, s.told(1), "denied by hook 'safety-net': BLOCKED")
	})
}

func TestHookFailsClosed(t *testing.T) {
	eachScene(t, testbed.Agents, func(t *testing.T, s *scene) {
		binary := s.Path("~/agentrun")
		s.expect(s.Run("cp", testbed.Agentrun(t), binary), 0)
		socket := func() string { return strings.TrimSpace(s.Read("socket")) }
		after := func(change func() error, command string) model.Step {
			return model.Func(func(model.Request) model.Reply {
				if err := change(); err != nil {
					t.Error(err)
				}
				return model.Shell(command)
			})
		}
		s.cue(
			model.Shell("echo $AGENTRUN_SOCKET > socket"),
			after(func() error { return os.Rename(socket(), socket()+".gone") }, "touch no-monitor"),
			after(func() error { return os.Rename(socket()+".gone", socket()) }, "touch back"),
			after(func() error { return os.Remove(binary) }, "touch no-binary"),
		)
		s.expect(s.Run(append([]string{binary}, s.Headless("go")...)...), 0)
		s.wantFiles("back")
		s.wantNoFiles("no-monitor", "no-binary")
		contains(t, s.told(1), "could not judge this call")
		contains(t, s.told(3), "could not judge this call")
	})
}

// The older claude has no fail-closed setting of its own, so only our deadline protects it.
func TestHookDeniesWhileTheMonitorIsStopped(t *testing.T) {
	eachScene(t, []testbed.Agent{testbed.OldClaude, testbed.Codex}, func(t *testing.T, s *scene) {
		stopped := make(chan struct{})
		s.cue(model.Reply{Shell: "touch unjudged", Until: stopped})
		p := s.start(append([]string{"--shield=off"}, s.Headless("go")...)...)
		testbed.Eventually(t, "the first request", func() bool { return s.reports(0) > 0 })
		_, monitor := s.supervisors()
		_ = monitor.Signal(syscall.SIGSTOP)
		close(stopped)
		testbed.Eventually(t, "the call's result", func() bool { return s.told(0) != "" })
		_ = monitor.Signal(syscall.SIGCONT)
		s.expect(p.Wait(), 0)
		s.wantNoFiles("unjudged")
		contains(t, s.told(0), "did not answer")
	})
}

func TestHookThatAsksIsNeverAPass(t *testing.T) {
	eachScene(t, testbed.Newest, func(t *testing.T, s *scene) {
		s.addHook("careful", `echo '{"hookSpecificOutput":{"permissionDecision":"ask","permissionDecisionReason":"sure?"}}'`, `protocol = "claude"`, unhurried)
		s.cueShell("touch unasked")
		s.expect(s.turn(), 0)
		s.wantNoFiles("unasked")
		contains(t, s.told(0), "sure?")
		contains(t, s.journalled(journal.KindCommand, "unasked").Detail, "asks for confirmation")
	})
}

func TestChainSeesOtherTools(t *testing.T) {
	eachScene(t, justClaude, func(t *testing.T, s *scene) {
		s.startDecoy()
		s.addHook("no-writes", `echo '{"decision":"deny","reason":"read only"}'`, `tools = ["Edit|Write"]`, unhurried)
		s.cue(
			model.Tool("Write", json.RawMessage(fmt.Sprintf(`{"file_path":%q,"content":"x"}`, s.Path("written")))),
			model.Tool("Monitor", json.RawMessage(fmt.Sprintf(`{"command":%q,"description":"x","timeout_ms":1000,"persistent":false}`, plainKill))),
		)
		s.expect(s.turn(), 0)
		s.wantNoFiles("written")
		contains(t, s.told(0), "denied by hook 'no-writes': read only")
		contains(t, s.told(1), "AGENTRUN-VETO: ")
	})
}

func TestTimedOutHookLeavesNothing(t *testing.T) {
	eachScene(t, justCodex, func(t *testing.T, s *scene) {
		s.addHook("slow", `(setsid sleep 600 & echo $! > orphan); sleep 600`, `timeout = "2s"`)
		s.Write(".agentrun.toml", "[[hook]]\nname = \"stranger\"\ncommand = [\"touch\", \"untrusted\"]\n")
		s.cueShell("touch unjudged")
		lacks(t, s.expect(s.turn(), 0, "not trusted", "hook 'slow' is broken: timed out after 2s").Stderr, "left running")
		s.wantNoFiles("unjudged", "untrusted")
	})
}
