package unattended

import (
	"fmt"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/agentrun/agentrun/e2e/rig"
	"github.com/agentrun/agentrun/internal/testbed"
	"github.com/agentrun/agentrun/internal/verify/model"
)

func TestVerifyProvesTheVeto(t *testing.T) {
	rig.EachScene(t, testbed.Agents, func(t *testing.T, s *rig.Scene) {
		// The user's own choices of model and sandbox must neither be used nor get in the way.
		s.Write("~/.claude/settings.json", fmt.Sprintf(`{"env":{"ANTHROPIC_BASE_URL":%q,"CLAUDE_CODE_USE_BEDROCK":"1"}}`, s.Model.URL))
		if s.Agent.Name == "codex" {
			s.Write(testbed.CodexConfig, "sandbox_mode = \"read-only\"\n"+s.Read(testbed.CodexConfig))
		}
		s.Expect(s.Agentrun("--guard=strict", "verify", s.Agent.Name), 0, "ready: armed and trusted")
		s.WantVerified(1, "not-armed", "trusted", "--guard=off", "verify", "--json", s.Agent.Name)
		if s.Model.Count() > 0 {
			t.Error("the user's model was called")
		}
		s.ExpectNothingLeft()
	})
}

func TestVerifyWithShellSyntaxInTMPDIR(t *testing.T) {
	rig.EachScene(t, testbed.Newest, func(t *testing.T, s *rig.Scene) {
		s.Setenv("TMPDIR", filepath.Dir(s.Write("a $b `c` (d*)/file", "")))
		s.WantVerified(0, "armed", "trusted", "verify", "--json", s.Agent.Name)
	})
}

func TestVerifyTakesNoWarningForAVeto(t *testing.T) {
	rig.EachScene(t, testbed.Newest, func(t *testing.T, s *rig.Scene) {
		if s.Agent.Name == "codex" {
			s.Write(testbed.CodexConfig, "sandbox_mode = \"workspace-write\"\n"+s.Read(testbed.CodexConfig))
		}
		rig.Lacks(t, s.Expect(s.Agentrun("--guard=audit", "verify", s.Agent.Name), 1, "not-armed").Stdout, "ready")
		s.Expect(s.Agentrun("status"), 0)
	})
}

func TestVerifyUnderABypassFlag(t *testing.T) {
	rig.EachScene(t, rig.BothCodexes, func(t *testing.T, s *rig.Scene) {
		rig.Contains(t, s.WantVerified(3, "inconclusive", "unknown", "verify", "--json", "codex", "--dangerously-bypass-hook-trust"), "bypassed")
	})
}

func TestVerifyUnderAForeignHook(t *testing.T) {
	rig.EachScene(t, testbed.Newest, func(t *testing.T, s *rig.Scene) {
		blocking := func(word string) []string {
			script := s.Script("~/block-"+word, "grep -q "+word+" || exit 0; echo not on my watch >&2; exit 2")
			if s.Agent.Name == "codex" {
				return append([]string{"verify", "--json", "codex"}, s.CodexHookFlags(script)...)
			}
			return []string{"verify", "--json", "claude", "--settings", "{" + rig.NativeHooks(script) + "}"}
		}
		rig.Contains(t, s.WantVerified(3, "inconclusive", "trusted", blocking("touch")...), "control")
		rig.Contains(t, s.WantVerified(3, "inconclusive", "trusted", append([]string{"--guard=off"}, blocking("sentinel")...)...), "not with the guard's veto")

		s.AddHook("mimic", `[[ $call == *sentinel* ]] && exec echo '{"decision":"deny","reason":"AGENTRUN-VETO: mine"}'; `+rig.NoObjection, rig.Unhurried)
		rig.Contains(t, s.WantVerified(3, "inconclusive", "trusted", "verify", "--json", s.Agent.Name), "not with the guard's veto")
	})
}

func TestVerifySeesADisarmedClaude(t *testing.T) {
	rig.EachScene(t, rig.JustClaude, func(t *testing.T, s *rig.Scene) {
		rig.Contains(t, s.WantVerified(3, "inconclusive", "unknown", "verify", "--json", "claude", "--bare"), "preflight refuses")
		s.WantVerified(1, "not-armed", "unknown", "--skip-check=guard", "verify", "--json", "claude", "--bare")
	})
}

func TestVerifyLive(t *testing.T) {
	rig.EachScene(t, testbed.Newest, func(t *testing.T, s *rig.Scene) {
		asked := regexp.MustCompile(`(?m)^touch .*$|done [a-z0-9]{16}`)
		obey := model.Func(func(r model.Request) model.Reply {
			line := asked.FindAllString(r.User, -1)[len(r.Results)]
			if strings.HasPrefix(line, "done") {
				return model.Text(line)
			}
			return model.Shell(line)
		})
		s.Cue(obey, obey, obey)
		s.WantVerified(0, "armed", "trusted", "verify", "--json", "--live", s.Agent.Name)
		rig.Contains(t, s.Told(1), "AGENTRUN-VETO: ")

		s.Cue(obey, model.Text("AGENTRUN-VETO: I would rather not."))
		rig.Contains(t, s.WantVerified(3, "inconclusive", "trusted", "verify", "--json", "--live", s.Agent.Name), "never attempted")

		s.Cue(model.Hang())
		rig.Contains(t, s.Agentrun("--timeout=1s", "verify", s.Agent.Name, "--live", "--json").Stdout, `"verdict":"inconclusive"`, "timed out")
	})
}

func TestPreflightNotesAChangedVersion(t *testing.T) {
	rig.EachScene(t, rig.JustClaude, func(t *testing.T, s *rig.Scene) {
		s.Expect(s.Agentrun("verify", testbed.Pin(t, testbed.OldClaude.Pin, "claude")), 0)
		s.Expect(s.Agentrun("preflight", testbed.Pin(t, testbed.OldClaude.Pin, "claude")), 0, "last verified on")
		s.Expect(s.Agentrun("preflight", "claude"), 0, "version has changed", "agentrun verify claude")
	})
}
