package claude

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/agentrun/agentrun/internal/agent"
	"github.com/agentrun/agentrun/internal/agent/cmdline"
	"github.com/agentrun/agentrun/internal/agent/configfile"
	"github.com/agentrun/agentrun/internal/diag"
	"github.com/agentrun/agentrun/internal/environ"
	"github.com/agentrun/agentrun/launcher/mode"
)

func TestFileCaughtMidWriteIsReadAgain(t *testing.T) {
	looks := []*configfile.Fault{{What: "torn"}, nil}
	if bad := lastingFault(func() (bad *configfile.Fault) {
		bad = looks[0]
		looks = looks[1:]
		return bad
	}); bad != nil {
		t.Errorf("got %+v", bad)
	}
}

func TestFlagsThatTakeAValue(t *testing.T) {
	const flags = "--proactivity --resume-drops-turn --inherit-permission-mode --client-data-url --on-branch --watch-artifact --tree-ready-file"
	for flag := range strings.FieldsSeq(flags) {
		if operands := cmdline.Parse([]string{flag, "value", "prompt"}, Grammar).Values(""); !slices.Equal(operands, []string{"prompt"}) {
			t.Errorf("%s leaves the operands %q", flag, operands)
		}
	}
}

func TestPolicyInAMacProfile(t *testing.T) {
	const profile = `<plist version="1.0"><dict><key>allowManagedHooksOnly</key><true/></dict></plist>`
	for text, want := range map[string]diag.Level{profile: diag.Error, profile[:40]: diag.Warning} {
		dir := t.TempDir()
		path := filepath.Join(dir, "me", "com.anthropic.claudecode.plist")
		if err := errors.Join(os.Mkdir(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(text), 0o600)); err != nil {
			t.Fatal(err)
		}
		env := []string{"USER=me", "HOME=" + dir}
		s := Agent{}.Read(agent.Site{Dir: dir, Getenv: environ.Getter(env), MCP: mode.MCPInherit}).(*setup)
		s.readProfiles(dir)
		command := s.Compose(agent.Additions{Env: env, Dir: dir, MaxArg: 1 << 17, Hook: &agent.Hook{Argv: []string{"hook"}, Armed: true}})
		problems := slices.Concat(s.Facts().Problems, command.Problems)
		if !slices.ContainsFunc(problems, func(p diag.Problem) bool { return p.Path == path && p.Level == want }) {
			t.Errorf("want a %s about the profile, got %+v", want, problems)
		}
	}
}
