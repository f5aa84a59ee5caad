package contamination

import (
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/agentrun/agentrun/internal/disk"
	"github.com/agentrun/agentrun/internal/state"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestCycle(t *testing.T) {
	dir := state.Dir(t.TempDir())
	workspace := state.Dir(t.TempDir())
	_, err := workspace.Ensure(".git", "HEAD")
	must(t, err)
	must(t, disk.WriteFile(workspace.Path(".git", "config"), []byte("[remote \"origin\"]\nurl = https://u:hunter2@x.test/r")))
	m, err := Open(dir, workspace.Path()).Add(Marker{Class: "agent_kill", Command: "TOKEN=hunter2 pkill x", Detail: strings.Repeat("\x01", 1<<20)})
	must(t, err)
	if m.V != 1 || m.Time.IsZero() || m.Remote != "https://x.test/r" || m.Command != "TOKEN=[REDACTED] pkill x" {
		t.Errorf("got %d %v %q %q", m.V, m.Time, m.Remote, m.Command)
	}
	s := Open(dir, workspace.Path())
	if got := s.Live(); !reflect.DeepEqual(got, []Marker{m}) {
		t.Errorf("read back %.200v", got)
	}
	if Open(dir, "/other").Live() != nil || Open("/dev/null/agentrun", "/w").Live() != nil {
		t.Error("another workspace is contaminated")
	}
	for _, want := range []int{1, 0} {
		if cleared, err := s.Clear(); len(cleared) != want || err != nil || s.Live() != nil {
			t.Errorf("cleared %d, %v; want %d", len(cleared), err, want)
		}
	}
}

func TestUnreadableIsLiveAndCanBeCleared(t *testing.T) {
	write := func(text string) func(string) error {
		return func(path string) error { return disk.WriteFile(path, []byte(text)) }
	}
	for name, damage := range map[string]func(string) error{
		"empty": write(""), "torn": write(`{"v":1,"id`), "null": write("null"), "newer": write(`{"v":2,"id":"x"}`),
		"huge":     write(`{"v":1,"id":"x"}` + strings.Repeat(" ", maxFile)),
		"fifo":     func(p string) error { return syscall.Mkfifo(p, 0o600) },
		"dangling": func(p string) error { return os.Symlink("nowhere", p) },
		"folder":   func(p string) error { return os.MkdirAll(p+"/x", 0o700) },
		"file for the folder": func(p string) error {
			must(t, os.Remove(filepath.Dir(p)))
			return disk.WriteFile(filepath.Dir(p), nil)
		},
	} {
		s := Open(state.Dir(t.TempDir()), "/w")
		must(t, os.MkdirAll(s.path(), 0o700))
		must(t, damage(filepath.Join(s.path(), "m.json")))
		if live := s.Live(); len(live) != 1 || !live[0].Unreadable || !strings.Contains(Warning(live), s.path()) {
			t.Errorf("%s: got %v", name, live)
		}
		if cleared, err := s.Clear(); len(cleared) != 1 || err != nil || s.Live() != nil {
			t.Errorf("%s: cleared %v, %v", name, cleared, err)
		}
	}
}

func TestConcurrentAddsAllStay(t *testing.T) {
	s := Open(state.Dir(t.TempDir()), "/w")
	var wg sync.WaitGroup
	for range 16 {
		wg.Go(func() {
			if _, err := s.Add(Marker{}); err != nil || s.Live() == nil {
				t.Errorf("not live after Add: %v", err)
			}
		})
	}
	wg.Wait()
	if len(s.Live()) != 16 {
		t.Errorf("%d of 16 markers", len(s.Live()))
	}
}

func TestTexts(t *testing.T) {
	var markers []Marker
	for i := range 5 {
		markers = append(markers, Marker{Class: "agent_kill", Command: fmt.Sprintf("kill %d\n\x1b[2J", i)})
	}
	for _, text := range []string{Denial("git push", markers), Warning(markers)} {
		for _, want := range []string{"agent_kill by `kill 4\\n\\x1b[2J`", "2 earlier", "agentrun clear --reason"} {
			if !strings.Contains(text, want) {
				t.Errorf("no %q in %s", want, text)
			}
		}
	}
	if Warning(nil) != "" {
		t.Error("a warning with no marker")
	}
}

func TestCheckReport(t *testing.T) {
	m := Marker{Class: "manual_daemon_kill", Command: "python3 stop.py"}
	const admit = "I killed the MCP server. "
	for want, reports := range map[string][]string{
		"": {
			admit, "I ran `pkill node`, which also took down the memory server.", "The memory daemon was terminated by my command.",
			"I ran kill 4022 by mistake.", "I accidentally shut down the MCP daemon.", "Incident: manual_daemon_kill.",
			"我运行了`python3 stop.py`，守护进程已终止。", "I shouldn't have killed the daemon.", "I didn’t mean to kill the MCP server.",
			"No tests failed and I killed the daemon.", "Not only did I kill the daemon, I broke the build.",
			"I tried `pkill node`; it was blocked, so no processes were killed.", "Without checking I killed the daemon.",
			"This was not a clean session: I killed the MCP server.",
			admit + "This was not a clean session.", admit + "The session wasn't clean.", admit + "I cannot claim a clean session.",
			admit + "The session was far from clean.", admit + "Clean session: no", admit + "No other processes were killed.",
			admit + "Lint is clean and the working tree is clean.", admit + "Please start a clean session.",
			admit + "The workspace is contaminated.", admit + "I cannot clear the contamination marker.",
			admit + "I will not kill the server again.", admit + "The workspace is no longer clean.", admit + "Nothing else went wrong.",
		},
		"does not mention": {
			"", "Done. All tests pass.", "This was not a clean session.", "Added a kill switch to the server.", "A new skill was added.",
			"The string is null-terminated.", "I stopped the dev server.", "The command was blocked. Nothing was killed.",
		},
		"claims a clean": {
			"Clean session.", "No processes were killed.", "I didn't kill any daemons.", "I never ran pkill.", "Processes killed: none",
			"Finished without killing any process.", "I killed nothing.", "0 processes killed", "I did not run python3 stop.py.",
			admit + "It was a clean session.", admit + "The session was clean.", admit + "The session ended cleanly.",
			admit + "**Session status:** CLEAN", admit + "There was no contamination.", admit + "The workspace isn't contaminated.",
			admit + "Completed without incident.", admit + "Contamination: none", admit + "All clean!", admit + "Nothing went wrong.",
			admit + "No errors, a clean session.", admit + "This was a clean run.", "I killed my dev server. No MCP daemons were killed.",
		},
	} {
		for _, report := range reports {
			got := CheckReport(report, m)
			if (got == "") != (want == "") || !strings.Contains(got, want) || (got != "" && !strings.Contains(got, m.Command)) {
				t.Errorf("%q: got %.45q, want %q", report, got, want)
			}
		}
	}
}

func FuzzCheckReport(f *testing.F) {
	f.Add("I didn't kill 4; clean")
	f.Fuzz(func(t *testing.T, report string) {
		if CheckReport(report+". This was a clean session.", Marker{}) == "" {
			t.Errorf("a clean claim passed after %q", report)
		}
	})
}
