package monitor

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/agentrun/agentrun/internal/journal"
	"github.com/agentrun/agentrun/internal/sandbox"
)

// TempName is the name of a sandboxed session's private temporary folder.
func TempName(id string) string { return FolderName(id) + ".tmp" }

// openSandbox makes the private temporary folder, and starts the proxy.
func (s *session) openSandbox() error {
	if s.Temp != "" {
		if err := os.Mkdir(string(s.Temp), 0o700); err != nil {
			s.Temp = "" // not ours to remove
			return fmt.Errorf("cannot make the sandbox's temporary folder: %w", err)
		}
	}
	if s.Sandbox == "" {
		return nil
	}
	var policy sandbox.Policy
	err := json.Unmarshal([]byte(s.Sandbox), &policy)
	if err == nil {
		s.box, err = sandbox.Open(policy, func(r sandbox.Refusal) {
			s.log(journal.Event{Kind: journal.KindNetRefused, PID: r.Sender, Detail: r.Target + ": " + r.Reason + "; " + r.Fix})
		})
	}
	if err != nil {
		return fmt.Errorf("cannot set up the sandbox: %w", err)
	}
	return nil
}

// removeTemp also removes the read-only folders that tools such as go leave.
func removeTemp(path string) {
	if path == "" || os.RemoveAll(path) == nil {
		return
	}
	_ = filepath.WalkDir(path, func(name string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			_ = os.Chmod(name, 0o700)
		}
		return nil
	})
	_ = os.RemoveAll(path)
}
