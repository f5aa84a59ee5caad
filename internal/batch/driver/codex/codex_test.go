package codex

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/agentrun/agentrun/internal/agent/cmdline"
	"github.com/agentrun/agentrun/internal/agent/codex"
	"github.com/agentrun/agentrun/internal/batch/driver"
)

func TestThePlanNamesTheInstructionsThatCodexAdds(t *testing.T) {
	for _, name := range []string{"AGENTS.md", "AGENTS.override.md"} {
		path := filepath.Join(t.TempDir(), name)
		if err := os.WriteFile(path, []byte("Be brief."), 0o600); err != nil {
			t.Fatal(err)
		}
		plan := Driver{}.Plan(driver.Setup{Env: []string{"CODEX_HOME=" + filepath.Dir(path)}, Ask: func(...string) string { return "" }})
		if len(plan.Notes) != 1 || !strings.Contains(plan.Notes[0], path) {
			t.Errorf("%s: the notes are %q", name, plan.Notes)
		}
	}
}

func TestWhichModelCounts(t *testing.T) {
	home := t.TempDir()
	if err := os.WriteFile(filepath.Join(home, "config.toml"), []byte(`model = "file"`), 0o600); err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct{ batch, args, want string }{
		{"", "", "file"}, {"", "--ignore-user-config", ""}, {"batch", "", "batch"},
		{"batch", "-c model=setting", "setting"}, {"batch", "-m flag -c model=setting", "flag"},
	} {
		if got := configOf(home, c.batch, cmdline.Parse(strings.Fields(c.args), codex.Grammar)).Model; got != c.want {
			t.Errorf("%+v: got %q", c, got)
		}
	}
}
