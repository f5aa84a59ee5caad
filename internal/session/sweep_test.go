package session

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/agentrun/agentrun/internal/state"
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
		"catatonit -P":                               true,
		"catatonit -- server":                        false,
		"node code":                                  false,
		"agentrun lingering":                         true,
		"agentrun monitor 3 block /tmp/x":            false,
	} {
		argv := strings.Fields(line)
		if got := belongsToUser(filepath.Base(argv[0]), argv); got != want {
			t.Errorf("%s: spared is %v", line, got)
		}
	}
}

// A record says which folder to remove, so one that names another is not obeyed.
func TestSweepRemovesOnlyItsOwnFolder(t *testing.T) {
	dir := t.TempDir()
	own := filepath.Join(dir, FolderName("abc"))
	other := filepath.Join(dir, "precious")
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
