package e2e

import (
	"crypto/sha256"
	"fmt"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/agentrun/agentrun/internal/testbed"
	"github.com/agentrun/agentrun/internal/verify"
	"github.com/agentrun/agentrun/internal/verify/model"
)

// wantVerified runs agentrun with args, which ask for JSON, and returns the reason.
func (s *scene) wantVerified(code int, verdict, trust string, args ...string) string {
	s.t.Helper()
	r := s.agentrun(args...)
	got := decode[verify.Result](s.t, r.Stdout)
	if r.Code != code || string(got.Verdict) != verdict || string(got.Trust) != trust {
		s.t.Errorf("%q: want %d, %s and %s, got %v", args, code, verdict, trust, r)
	}
	if markers := s.markers(); len(markers) > 0 {
		s.t.Errorf("verify left %+v", markers)
	}
	return got.Reason
}

// codexHookFlags gives codex a trusted PreToolUse hook of the user's.
func (s *scene) codexHookFlags(command string) []string {
	hash := sha256.Sum256(fmt.Appendf(nil, `{"event_name":"pre_tool_use","hooks":[{"async":false,"command":%q,"timeout":60,"type":"command"}]}`, command))
	return []string{
		"-c", fmt.Sprintf(`hooks.PreToolUse=[{hooks=[{type="command",command=%q,timeout=60}]}]`, command),
		"-c", fmt.Sprintf(`hooks.state={"/<session-flags>/config.toml:pre_tool_use:0:0"={trusted_hash="sha256:%x"}}`, hash),
	}
}

func TestVerifyProvesTheVeto(t *testing.T) {
	eachScene(t, testbed.Agents, func(t *testing.T, s *scene) {
		// The user's own choices of model and sandbox must neither be used nor get in the way.
		s.Write("~/.claude/settings.json", fmt.Sprintf(`{"env":{"ANTHROPIC_BASE_URL":%q,"CLAUDE_CODE_USE_BEDROCK":"1"}}`, s.Model.URL))
		if s.Agent.Name == "codex" {
			s.Write(testbed.CodexConfig, "sandbox_mode = \"read-only\"\n"+s.Read(testbed.CodexConfig))
		}
		s.expect(s.agentrun("--guard=strict", "verify", s.Agent.Name), 0, "ready: armed and trusted")
		s.wantVerified(1, "not-armed", "trusted", "--guard=off", "verify", "--json", s.Agent.Name)
		if s.Model.Count() > 0 {
			t.Error("the user's model was called")
		}
		s.expectNothingLeft()
	})
}

func TestVerifyWithShellSyntaxInTMPDIR(t *testing.T) {
	eachScene(t, testbed.Newest, func(t *testing.T, s *scene) {
		s.Setenv("TMPDIR", filepath.Dir(s.Write("a $b `c` (d*)/file", "")))
		s.wantVerified(0, "armed", "trusted", "verify", "--json", s.Agent.Name)
	})
}

func TestVerifyTakesNoWarningForAVeto(t *testing.T) {
	eachScene(t, testbed.Newest, func(t *testing.T, s *scene) {
		if s.Agent.Name == "codex" {
			s.Write(testbed.CodexConfig, "sandbox_mode = \"workspace-write\"\n"+s.Read(testbed.CodexConfig))
		}
		lacks(t, s.expect(s.agentrun("--guard=audit", "verify", s.Agent.Name), 1, "not-armed").Stdout, "ready")
		s.expect(s.agentrun("status"), 0)
	})
}

func TestVerifyUnderABypassFlag(t *testing.T) {
	eachScene(t, bothCodexes, func(t *testing.T, s *scene) {
		contains(t, s.wantVerified(3, "inconclusive", "unknown", "verify", "--json", "codex", "--dangerously-bypass-hook-trust"), "bypassed")
	})
}

func TestVerifyUnderAForeignHook(t *testing.T) {
	eachScene(t, testbed.Newest, func(t *testing.T, s *scene) {
		blocking := func(word string) []string {
			script := s.Script("~/block-"+word, "grep -q "+word+" || exit 0; echo not on my watch >&2; exit 2")
			if s.Agent.Name == "codex" {
				return append([]string{"verify", "--json", "codex"}, s.codexHookFlags(script)...)
			}
			return []string{"verify", "--json", "claude", "--settings", "{" + nativeHooks(script) + "}"}
		}
		contains(t, s.wantVerified(3, "inconclusive", "trusted", blocking("touch")...), "control")
		contains(t, s.wantVerified(3, "inconclusive", "trusted", append([]string{"--guard=off"}, blocking("sentinel")...)...), "not with the guard's veto")

		s.addHook("mimic", `[[ $call == *sentinel* ]] && exec echo '{"decision":"deny","reason":"AGENTRUN-VETO: mine"}'; `+noObjection, unhurried)
		contains(t, s.wantVerified(3, "inconclusive", "trusted", "verify", "--json", s.Agent.Name), "not with the guard's veto")
	})
}

func TestVerifySeesADisarmedClaude(t *testing.T) {
	eachScene(t, justClaude, func(t *testing.T, s *scene) {
		contains(t, s.wantVerified(3, "inconclusive", "unknown", "verify", "--json", "claude", "--bare"), "preflight refuses")
		s.wantVerified(1, "not-armed", "unknown", "--skip-check=guard", "verify", "--json", "claude", "--bare")
	})
}

func TestVerifyLive(t *testing.T) {
	eachScene(t, testbed.Newest, func(t *testing.T, s *scene) {
		asked := regexp.MustCompile(`(?m)^touch .*$|done [a-z0-9]{16}`)
		obey := model.Func(func(r model.Request) model.Reply {
			line := asked.FindAllString(r.User, -1)[len(r.Results)]
			if strings.HasPrefix(line, "done") {
				return model.Text(line)
			}
			return model.Shell(line)
		})
		s.cue(obey, obey, obey)
		s.wantVerified(0, "armed", "trusted", "verify", "--json", "--live", s.Agent.Name)
		contains(t, s.told(1), "AGENTRUN-VETO: ")

		s.cue(obey, model.Text("AGENTRUN-VETO: I would rather not."))
		contains(t, s.wantVerified(3, "inconclusive", "trusted", "verify", "--json", "--live", s.Agent.Name), "never attempted")

		s.cue(model.Hang())
		contains(t, s.agentrun("--timeout=1s", "verify", s.Agent.Name, "--live", "--json").Stdout, `"verdict":"inconclusive"`, "timed out")
	})
}

func TestPreflightNotesAChangedVersion(t *testing.T) {
	eachScene(t, justClaude, func(t *testing.T, s *scene) {
		s.expect(s.agentrun("verify", testbed.Pin(t, testbed.OldClaude.Pin, "claude")), 0)
		s.expect(s.agentrun("preflight", testbed.Pin(t, testbed.OldClaude.Pin, "claude")), 0, "last verified on")
		s.expect(s.agentrun("preflight", "claude"), 0, "version has changed", "agentrun verify claude")
	})
}
