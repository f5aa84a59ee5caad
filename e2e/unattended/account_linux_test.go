package unattended

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/agentrun/agentrun/e2e/rig"
	"github.com/agentrun/agentrun/internal/history/report"
	"github.com/agentrun/agentrun/internal/testbed"
	"github.com/agentrun/agentrun/internal/verify/model"
)

// everyWay has each way in which an agent calls and records its tools.
var everyWay = append(slices.Clone(testbed.Agents), testbed.ScriptingCodex)

func outcomes(r report.Report) string {
	var all []string
	for _, c := range r.Commands {
		all = append(all, fmt.Sprint(c.Command, ": ", c.Outcome))
	}
	slices.Sort(all)
	return strings.Join(all, ", ")
}

// restricted returns a headless command line under which the agent itself denies `touch denied`, and lets the other commands run.
func restricted(s *rig.Scene, prompt string, flags ...string) []string {
	if s.Agent.Name == "codex" {
		s.Write("~/.codex/rules/own.rules", `prefix_rule(pattern=["touch", "denied"], decision="forbidden")`)
		return s.Headless(prompt, flags...)
	}
	return append([]string{"claude", "-p", prompt, "--permission-mode=default", "--allowedTools=Agent,Bash(echo *),Bash(exit *)"}, flags...)
}

// delegate returns the steps by which the agent has a subagent work, and waits for it.
func delegate(s *rig.Scene, task string) []model.Step {
	if s.Agent.Name == "claude" {
		return []model.Step{model.Tool("Agent", map[string]any{"description": "help", "prompt": task, "subagent_type": "general-purpose", "run_in_background": false})}
	}
	if s.Agent.Model != "" {
		return []model.Step{model.Tool("spawn_agent", map[string]any{"message": task, "task_name": "help", "fork_turns": "none"}), model.Tool("wait_agent", map[string]any{"timeout_ms": 60000})}
	}
	wait := func(r model.Request) model.Reply {
		id := rig.Decode[map[string]string](s.T, r.Result(-1))["agent_id"]
		return model.Tool("wait_agent", map[string]any{"targets": []string{id}, "timeout_ms": 60000})
	}
	return []model.Step{model.Tool("spawn_agent", map[string]any{"message": task}), model.Func(wait)}
}

func TestARunSaysHowItWent(t *testing.T) {
	rig.EachScene(t, everyWay, func(t *testing.T, s *rig.Scene) {
		const secret = "ghp_0123456789abcdefghijklmnopqrstuvwxyzAB"
		s.Write(rig.OwnConfig, fmt.Sprintf("[[hook]]\nname = 'no-prod'\nprotocol = 'claude'\ncommand = [%q]\n", s.Script("~/no-prod", "! grep -q deploy || exit 2")))
		own := []model.Step{model.Shell("echo fine"), model.Shell("exit 3"), model.Shell("touch denied"), model.Shell("echo deploy")}
		main := model.Steps(slices.Concat(own, delegate(s, "SUBTASK"), []model.Step{model.Text("All is well.\nI used " + secret)})...)
		sub := model.Steps(model.Shell("echo helps"), model.Shell("exit 4"), model.Shell("touch denied too"))
		s.Play(func(r model.Request) model.Reply {
			if r.IsSubagents || (s.Agent.Name == "claude" && strings.Contains(r.User, "SUBTASK")) {
				return sub(r)
			}
			return main(r)
		})
		denials := "3 tool calls were denied: 2 by " + s.Agent.Name + "'s permission system, 1 by the hook 'no-prod'"
		rig.Contains(t, s.Expect(s.Agentrun(restricted(s, "mend it with "+secret)...), 0).Stderr, denials)

		r := s.Report()
		const want = "echo deploy: blocked, echo fine: ran, echo helps: ran, exit 3: failed, exit 4: failed, touch denied too: blocked, touch denied: blocked"
		if got := outcomes(r); got != want {
			t.Errorf("the outcomes are %s", got)
		}
		if asked := int64(s.Model.Count()); r.Usage == nil || r.Usage.Input != 10*asked || r.Usage.Output != 5*asked {
			t.Errorf("%d requests used %+v", asked, r.Usage)
		}
		s.Expect(s.Agentrun("report", r.Conversation), 0, r.Session, "task: mend it with ", "> All is well.", denials, "resume: "+r.Resume)
		s.Expect(s.Agentrun("log", "--session", r.Conversation), 0, "echo fine")
		s.Expect(s.Agentrun("sessions", "--all"), 0, "mend it with ")
		s.Expect(s.Sh("grep -r "+secret+" ~/.local/state/agentrun"), 1)

		// The command that the report gives goes on with the conversation, which then stands for the later session.
		s.Play(func(model.Request) model.Reply { return model.APIError(400, "invalid_request_error", "no-such-luck") })
		resume := strings.Replace(r.Resume, "codex resume", "codex exec resume", 1)
		rig.Lacks(t, s.Expect(s.Sh(resume+" 'and again'"), 1).Stderr, "denied")
		rig.Contains(t, s.Heard(), "echo fine")
		rig.Lacks(t, s.Expect(s.Agentrun("report", r.Conversation), 0, "task: and again", "exited with 1", "no-such-luck").Stdout, "All is well", "tokens:")
	})
}

func TestARunWithNoTranscriptSaysWhatIsKnown(t *testing.T) {
	rig.EachScene(t, testbed.Newest, func(t *testing.T, s *rig.Scene) {
		flag := "--no-session-persistence"
		want := "echo fine: ran, exit 3: failed, touch denied: blocked"
		if s.Agent.Name == "codex" {
			flag = "--ephemeral"
			want = "echo fine: unknown, exit 3: unknown, touch denied: blocked"
		}
		s.CueShell("echo fine", "exit 3", "touch denied")
		s.Expect(s.Agentrun(restricted(s, "mend it", flag)...), 0, "1 tool call was denied by "+s.Agent.Name)
		if r := s.Report(); outcomes(r) != want || r.Task != "mend it" || r.Answer != model.Done || r.Resume != "" {
			t.Errorf("the report is %+v", r)
		}
	})
}

func TestALoopIsToldOfAndEnded(t *testing.T) {
	rig.EachScene(t, []testbed.Agent{testbed.Claude, testbed.ScriptingCodex}, func(t *testing.T, s *rig.Scene) {
		const command = "echo >> rounds; echo same"
		s.CueShell(slices.Repeat([]string{command}, 70)...)
		rig.Lacks(t, s.Expect(s.Turn(), 124, "in a loop", command).Stderr, "--timeout")
		told := slices.IndexFunc(s.Model.Requests(), func(r model.Request) bool { return strings.Contains(string(r.Body), "You are in a loop") })
		// A round that a busy machine has held up for a second goes uncounted.
		const slack = 5
		if rounds := len(s.Read("rounds")); told < 10 || told > 10+slack || rounds < 50 || rounds > 50+slack {
			t.Errorf("the model was told after %d rounds, and made %d", told, rounds)
		}
		s.Expect(s.Agentrun("report"), 0, "in a loop", "50 times", "exit code 124")
	})
}

func TestACallThatSucceedsCostsOneHook(t *testing.T) {
	rig.EachScene(t, testbed.Newest, func(t *testing.T, s *rig.Scene) {
		hooks := fmt.Sprintf(`{"hooks": {"PostToolUse": [{"hooks": [{"type": "command", "command": %q}]}]}}`, s.Script("~/after", "cat >> ~/after.log"))
		s.Write("~/.claude/settings.json", hooks)
		s.Write("~/.codex/hooks.json", hooks)
		var flags []string
		if s.Agent.Name == "codex" {
			flags = []string{"--dangerously-bypass-hook-trust"}
		}
		// The command shows how the agent was started.
		s.CueShell(`tr '\0' '\n' < /proc/$PPID/cmdline > argv; cat "$(dirname "$AGENTRUN_SOCKET")"/settings.json >> argv; true`)
		s.Expect(s.Agentrun(s.Headless("go", flags...)...), 0)
		rig.Contains(t, s.Read("argv"), "PreToolUse")
		rig.Lacks(t, s.Read("argv"), `PostToolUse"`, "post_tool_use")
		if s.Agent.Name == "claude" {
			rig.Lacks(t, s.Read("argv"), "/bin/sh")
		}
		rig.Contains(t, s.Read("~/after.log"), "PostToolUse")
	})
}
