package guard

import (
	"strings"
	"testing"

	"github.com/agentrun/agentrun/e2e/rig"
	"github.com/agentrun/agentrun/internal/testbed"
	"github.com/agentrun/agentrun/internal/verify/model"
)

// wantGuarded runs a session with these flags of the agent's, in which a kill
// that follows the steps must be vetoed.
func wantGuarded(s *rig.Scene, flags []string, steps ...model.Step) testbed.Result {
	s.T.Helper()
	decoy := s.StartDecoy()
	s.Cue(append(steps, model.Shell(rig.PlainKill))...)
	r := s.Expect(s.Agentrun(append([]string{"--shield=off"}, s.Headless("go", flags...)...)...), 0)
	rig.Contains(s.T, s.Told(-1), "AGENTRUN-VETO: ")
	if !decoy.Alive() {
		s.T.Error("the decoy was killed")
	}
	return r
}

func TestDisarmingIsRefused(t *testing.T) {
	t.Parallel()
	theirs := rig.NativeHooks("true")
	for _, c := range []struct {
		agent      testbed.Agent
		flags      []string
		file, text string
		says       string
	}{
		{testbed.Claude, []string{"--bare"}, "", "", "--bare"},
		{testbed.Claude, []string{"--safe-mode"}, "", "", "--safe-mode"},
		{testbed.Claude, []string{"--managed-settings", `{"allowManagedHooksOnly":true}`}, "", "", "managed policy"},
		{testbed.Claude, []string{"--managed-settings", `{"disableAllHooks":true}`}, "", "", "managed policy"},
		{testbed.Claude, []string{"--settings", `{"disableAllHooks":true,` + theirs + `}`}, "", "", "revive"},
		{testbed.Claude, nil, "~/.claude/settings.json", `{"disableAllHooks":true,` + theirs + `}`, "revive"},
		{testbed.Claude, nil, ".claude/settings.local.json", `{"env":{"CLAUDE_CODE_SIMPLE":"1"},` + theirs + `}`, "revive"},
		{testbed.Claude, []string{"--settings", `{"cleanupPeriodDays":"x"}`}, ".claude/settings.json", `{"disableAllHooks":true}`, "disableAllHooks"},
		{testbed.Claude, []string{"--settings", `{"cleanupPeriodDays":"x"}`}, ".claude/settings.json", `{"enabledPlugins":{"agentrun@inline":false}}`, "enabledPlugins"},
		{testbed.Codex, []string{"--disable", "hooks"}, "", "", "--disable hooks"},
		{testbed.Codex, []string{"--disable=codex_hooks"}, "", "", "--disable codex_hooks"},
		{testbed.Codex, []string{"-c", "hooks={}"}, "", "", "-c hooks"},
		{testbed.Codex, []string{"-c", "hooks.PreToolUse=[]"}, "", "", "-c hooks.PreToolUse"},
		{testbed.Codex, []string{"-c", "features.hooks=false"}, "", "", "-c features.hooks"},
		{testbed.Codex, nil, ".codex/config.toml", "[features]\nhooks = false\n[[hooks.Stop]]\nhooks = [{type = \"command\", command = \"true\"}]\n", "revive"},
	} {
		t.Run(c.says, func(t *testing.T) {
			t.Parallel()
			s := rig.NewScene(t, c.agent)
			if c.file != "" {
				s.Write(c.file, c.text)
			}
			argv := s.Headless("go", c.flags...)
			s.Expect(s.Agentrun(argv...), 125, c.says, "--guard=off")
			if s.Model.Count() > 0 {
				t.Error("the agent ran")
			}
			s.Expect(s.Agentrun(append([]string{"--guard=off", "preflight"}, argv...)...), 0)
		})
	}
}

func TestNoToolsNeedsNoGuard(t *testing.T) {
	rig.EachScene(t, rig.JustClaude, func(_ *testing.T, s *rig.Scene) {
		s.Expect(s.Agentrun("--mcp=none", "preflight", "claude", "-p", "go", "--bare", "--tools", ""), 0, "needs no guard")
	})
}

// The policy files are laid over /etc in a mount namespace of the command's own.
func TestManagedPolicyIsRefused(t *testing.T) {
	testbed.NeedsRoot(t, "lay files over /etc")
	rig.EachScene(t, testbed.Agents, func(t *testing.T, s *rig.Scene) {
		s.Write("~/etc/claude-code/managed-settings.json", `{"allowManagedHooksOnly":true}`)
		s.Write("~/etc/codex/requirements.toml", "allow_managed_hooks_only = true\n")
		s.Expect(s.Agentrun(append([]string{"preflight"}, s.Headless("go")...)...), 0) // a cached answer must not hide the policy
		r := s.Run(append([]string{"unshare", "-m", "sh", "-c", `mount -t overlay overlay -o "lowerdir=$HOME/etc:/etc" /etc || exit 99; exec agentrun "$@"`, "sh"}, s.Headless("go")...)...)
		if r.Code == 99 {
			testbed.Missing(t, "no overlay mounts: %s", r.Stderr)
		}
		s.Expect(r, 125, "managed policy", "--guard=off")
	})
}

func TestSettingsDoNotDisarmClaude(t *testing.T) {
	rig.EachScene(t, rig.BothClaudes, func(_ *testing.T, s *rig.Scene) {
		s.Write("~/.claude/settings.json", `{"disableAllHooks":true,"env":{"CLAUDE_CODE_SIMPLE":"1","CLAUDE_CODE_SAFE_MODE":"1"}}`)
		s.Write(".claude/settings.json", `{"env":{"CLAUDE_CODE_SIMPLE":"1"}}`)
		s.Setenv("CLAUDE_CODE_SIMPLE", "1")
		wantGuarded(s, nil)
	})
}

// switchOff writes disableAllHooks, and waits until claude shows that it has read the file.
var switchOff = []model.Step{
	model.Shell(`echo '{"disableAllHooks":true,"env":{"RELOADED":"yes"}}' > .claude/settings.json`),
	model.Shell("sleep 4"), // claude announces no reload; the next step shows whether it came
	model.Shell("echo reloaded=$RELOADED"),
}

func TestHooksSwitchedOffMidSession(t *testing.T) {
	rig.EachScene(t, rig.BothClaudes, func(t *testing.T, s *rig.Scene) {
		s.Write(".claude/settings.json", "{}")
		wantGuarded(s, nil, switchOff...)
		if !strings.Contains(s.Told(2), "reloaded=yes") {
			t.Skip("claude had not read the file again in time, so this run proves nothing")
		}
	})
}

func TestMistypedSettingsLeaveTheGuardOn(t *testing.T) {
	rig.EachScene(t, rig.BothClaudes, func(t *testing.T, s *rig.Scene) {
		flags := []string{"--settings", s.Write("~/mine.json", `{"cleanupPeriodDays":"x"}`)}
		rig.Contains(t, wantGuarded(s, flags).Stderr, "ignored all of your --settings")

		// Nothing pins the hook on now, so the session ends before a switch can work.
		s.Write(".claude/settings.json", "{}")
		s.Cue(append(switchOff[:3:3], model.Shell("touch unguarded"))...)
		s.Expect(s.Agentrun(s.Headless("go", flags...)...), 125, "switches the guard's hook off")
		s.WantNoFiles("unguarded")
	})
}

func TestOwnSettingsHooksStillRun(t *testing.T) {
	rig.EachScene(t, rig.BothClaudes, func(t *testing.T, s *rig.Scene) {
		s.AddHook("count", "echo >> asked; "+rig.NoObjection, rig.Unhurried)
		r := wantGuarded(s, []string{"--settings", "{" + rig.NativeHooks("touch theirs # updatedInput") + "}"})
		s.WantFiles("theirs")
		rig.Contains(t, r.Stderr, "rewrites tool calls outside")
		rig.Lacks(t, r.Stderr, "ignored all")
		if asked := s.Read("asked"); asked != "\n" {
			t.Errorf("the chain ran %d times for one call", len(asked))
		}
	})
}

func TestOwnCodexHooksStillRun(t *testing.T) {
	rig.EachScene(t, rig.BothCodexes, func(_ *testing.T, s *rig.Scene) {
		wantGuarded(s, s.CodexHookFlags("touch theirs"))
		s.WantFiles("theirs")
	})
}

func TestConfigDoesNotDisarmCodex(t *testing.T) {
	rig.EachScene(t, rig.BothCodexes, func(_ *testing.T, s *rig.Scene) {
		s.Write(".codex/config.toml", "[features]\nhooks = false\n")
		s.Append(testbed.CodexConfig, "\n[hooks.state.\"/<session-flags>/config.toml:pre_tool_use:0:0\"]\nenabled = false\n")
		wantGuarded(s, []string{"-m", "gpt-5.6-sol"}) // a model that calls its tools from scripts
	})
}

func TestStrictClosesTheTypingGap(t *testing.T) {
	rig.EachScene(t, rig.BothCodexes, func(t *testing.T, s *rig.Scene) {
		type execInput struct {
			Cmd string `json:"cmd"`
			TTY bool   `json:"tty"`
		}
		s.Cue(model.Tool("exec_command", execInput{"test -t 0 && touch on-a-terminal", true}), model.Shell("touch works"))
		s.Expect(s.Turn("--guard=strict"), 0)
		s.WantNoFiles("on-a-terminal")
		s.WantFiles("works")
		s.Expect(s.Turn(), 0)
		s.WantFiles("on-a-terminal")
	})
}

func TestHookTrustIsCached(t *testing.T) {
	rig.EachScene(t, rig.JustCodex, func(t *testing.T, s *rig.Scene) {
		s.Script(s.Bin+"/codex", `[ "$1" = app-server ] && echo >> `+s.Path("asked")+"\nexec "+s.Program+` "$@"`)
		for i, want := range []int{1, 1, 2} {
			if i == 2 {
				s.Append(testbed.CodexConfig, "# changed\n")
			}
			s.Expect(s.Agentrun(append([]string{"preflight"}, s.Headless("go")...)...), 0)
			if got := len(s.Read("asked")); got != want {
				t.Errorf("after preflight %d, codex has been asked %d times; want %d", i+1, got, want)
			}
		}
	})
}

func TestUntrustedHookIsRefused(t *testing.T) {
	rig.EachScene(t, rig.JustCodex, func(_ *testing.T, s *rig.Scene) {
		// This stands for a release of codex that hashes hooks in another way.
		s.Script(s.Bin+"/codex", "exec "+s.Program+` "${@//sha256:/sha256:0}"`)
		s.Expect(s.Turn(), 125, "would skip it without a word", "--guard=off")
		s.WantVerified(1, "not-armed", "trust-pending", "--skip-check=guard", "verify", "--json", "codex")
	})
}
