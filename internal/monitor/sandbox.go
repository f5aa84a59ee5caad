package monitor

import (
	"context"
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"

	"github.com/agentrun/agentrun/internal/journal"
	"github.com/agentrun/agentrun/internal/proctree"
	"github.com/agentrun/agentrun/internal/sandbox"
	"github.com/agentrun/agentrun/launcher/hook"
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
		s.box, err = sandbox.Open(policy, func(r sandbox.Refusal) { s.log(refusalEvent(r)) })
	}
	if err != nil {
		return fmt.Errorf("cannot set up the sandbox: %w", err)
	}
	return nil
}

func refusalEvent(r sandbox.Refusal) journal.Event {
	return journal.Event{Kind: journal.KindNetRefused, PID: r.Sender, Detail: r.Target + ": " + r.Reason + "; " + r.Fix}
}

// hookContext confines the project's hooks, which the agent can edit. A hook of
// the user's with the same command line runs the same program, and is confined too.
func (s *session) hookContext() context.Context {
	if s.box == nil {
		return context.Background()
	}
	projects := s.Hooks[len(s.Hooks)-s.ProjectHooks:]
	return proctree.WithAround(context.Background(), func(cmd *exec.Cmd, start func() error) error {
		if slices.ContainsFunc(projects, func(h hook.Command) bool { return slices.Equal(h.Argv, cmd.Args) }) {
			return s.box.Run(cmd, start)
		}
		return start()
	})
}

// checksEnv is the agent's environment as the sandbox leaves it.
func (s *session) checksEnv() []Text {
	if s.box == nil {
		return s.Env
	}
	return Strings[Text](s.box.Environ(s.env))
}

// Confine sets up a sandbox with no session, for checks that the caller runs
// itself. Commands started under the context are confined, until release. log may be nil.
func Confine(ctx context.Context, plan *sandbox.Plan, log *journal.Writer) (_ context.Context, release func(), err error) {
	// A server that a check leaves to its daemon must stay below us to be reachable.
	_ = proctree.Adopt()
	if err := os.Mkdir(plan.Temp, 0o700); err != nil {
		return nil, nil, fmt.Errorf("cannot make the sandbox's temporary folder: %w", err)
	}
	box, err := sandbox.Open(plan.Policy, func(r sandbox.Refusal) {
		if log != nil {
			_ = log.Write(refusalEvent(r)) // the check's own output has the refusal too
		}
	})
	if err != nil {
		removeTemp(plan.Temp)
		return nil, nil, fmt.Errorf("cannot set up the sandbox: %w", err)
	}
	ctx = proctree.WithAround(ctx, func(cmd *exec.Cmd, start func() error) error {
		cmd.Env = plan.Environ(cmd.Environ())
		return box.Run(cmd, start)
	})
	return ctx, func() {
		box.Close()
		removeTemp(plan.Temp)
	}, nil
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
