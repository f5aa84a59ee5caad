package agent

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/agentrun/agentrun/internal/disk"
	"github.com/agentrun/agentrun/internal/environ"
)

func TestWhatACommandUses(t *testing.T) {
	home := disk.Physical(t.TempDir())
	for name, text := range map[string]string{
		"s/deny":          "#!/bin/sh\n. \"$(dirname \"$0\")/lib/common.sh\"\nLOG=~/hooks.log\ngrep -e ~/guarded -e .env -f ~/patterns >> \"$LOG\" 2>/dev/null\n",
		"s/check.py":      "import rules\n",
		"work/planted":    "#!/bin/sh\ncat ~/guarded\n",
		"s/lib/common.sh": "", "s/rules.py": "", "s/other.sh": "", "s/.env": "", "guarded": "", "patterns": "",
	} {
		path := filepath.Join(home, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(text), 0o600)); err != nil {
			t.Fatal(err)
		}
	}
	site := Site{Dir: home + "/work", Getenv: environ.Getter([]string{"HOME=" + home})}
	for command, want := range map[string]string{
		"~/s/deny":                      "hooks.log patterns s/deny s/lib/common.sh",
		`python3 -u "$HOME/s/check.py"`: "s/check.py s/rules.py",
		"./planted ~/guarded":           "work/planted",
	} {
		var paths []string
		for _, u := range site.CommandUses(Use{}, command) {
			paths = append(paths, strings.TrimPrefix(u.Path, home+"/"))
		}
		slices.Sort(paths)
		if got := strings.Join(slices.Compact(paths), " "); got != want {
			t.Errorf("%s uses %q, want %q", command, got, want)
		}
	}
}
