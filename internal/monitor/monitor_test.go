package monitor

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/agentrun/agentrun/internal/agent"
	"github.com/agentrun/agentrun/internal/hookclient"
	"github.com/agentrun/agentrun/internal/state"
	"github.com/agentrun/agentrun/procwatch"
)

func TestShared(t *testing.T) {
	for line, want := range map[string]bool{
		"gpg-agent --daemon":                         true,
		"ssh: /tmp/control [mux]":                    true,
		"ssh -L 8080:db:5432 host":                   false,
		"java -cp x org.gradle.GradleDaemon":         true,
		"java -jar app.jar":                          false,
		"/usr/share/code/code --new-window":          true,
		"/opt/google/chrome/chrome http://localhost": true,
		"chrome --headless=new":                      false,
		"node code":                                  false,
		"agentrun lingering":                         true,
		"agentrun monitor 3 block /tmp/x":            false,
	} {
		argv := strings.Fields(line)
		if got := shared(filepath.Base(argv[0]), argv); got != want {
			t.Errorf("%s: spared is %v", line, got)
		}
	}
}

// A record says which folder to remove, so one that names another is not obeyed.
func TestSweepRemovesOnlyItsOwnFolder(t *testing.T) {
	dir := t.TempDir()
	own, other := filepath.Join(dir, FolderName("abc")), filepath.Join(dir, "precious")
	for _, folder := range []string{own, other} {
		if err := os.Mkdir(folder, 0o700); err != nil {
			t.Fatal(err)
		}
	}
	Record{Session: "abc", Folder: own, Temp: other}.Sweep(state.Dir(dir), nil)
	Record{Session: "abc", Folder: other}.Sweep(state.Dir(dir), nil)
	if entries, _ := os.ReadDir(dir); len(entries) != 1 || entries[0].Name() != "precious" {
		t.Errorf("left %v", entries)
	}
}

// Whatever arrives on the socket gets an error or an answer that an agent can read.
func FuzzSocket(f *testing.F) {
	f.Add([]byte(`{"hook_event_name":"PreToolUse","tool_name":"Bash","tool_input":{"command":"echo hi"}}`))
	f.Add([]byte(`{"hook_event_name":"Stop","last_assistant_message":7}`))
	f.Fuzz(func(t *testing.T, body []byte) {
		s := &session{Order: Order{Guard: "block"}, kind: agent.Named("claude"), watcher: procwatch.NewWatcher(procwatch.Session{})}
		reply, err := s.handle(bytes.NewReader(append([]byte(hookclient.Verb+"\n"), body...)))
		if (err != nil && strings.HasPrefix(err.Error(), "internal error")) || (len(reply) > 0 && !json.Valid(reply)) {
			t.Fatalf("%q, %v", reply, err)
		}
	})
}
