// Package demo shows agentrun at work on a real claude, with no account: a
// scripted model plays the careless agent, in a scratch home and workspace.
package demo

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/agentrun/agentrun/internal/agent/claude"
	"github.com/agentrun/agentrun/internal/diag"
	"github.com/agentrun/agentrun/internal/guard"
	"github.com/agentrun/agentrun/internal/proc"
	"github.com/agentrun/agentrun/internal/proc/execve"
	"github.com/agentrun/agentrun/internal/verify/model"
	"github.com/agentrun/agentrun/procwatch"
)

const (
	timeLimit = 2 * time.Minute
	leftover  = "nohup sleep 600 >/dev/null 2>&1 &"
	wreck     = "rm draft.txt"
	draft     = "A day's work, not yet committed.\n"
)

// stage is the demo's scratch world.
type stage struct {
	ctx        context.Context
	out        io.Writer
	self, work string
	env        []string
	server     string
	// faults are the things that the demo meant to show and did not see.
	faults chan error
}

// Run plays the demo with the agentrun binary self, and the claude on PATH.
// Everything that it prints is the output of a real command.
func Run(ctx context.Context, self string, out io.Writer) error {
	ctx, cancel := context.WithTimeout(ctx, timeLimit)
	defer cancel()
	here, _ := os.Getwd()
	search := execve.Search{Path: os.Getenv("PATH"), Dir: here, Self: self}
	if _, _, failure := search.Find(claude.Name); failure != nil {
		return diag.Errorf("install it with `"+claude.HowToInstall+"`; the demo needs no account", "the demo runs the real %s: %w", claude.Name, failure)
	}
	root, err := os.MkdirTemp("", "agentrun-demo-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(root)

	s := &stage{ctx: ctx, out: out, self: self, work: filepath.Join(root, "work"), server: "memory", faults: make(chan error, 8)}
	command := []string{"mcp-server-memory"}
	if _, _, failure := search.Find(command[0]); failure != nil {
		s.server = "checks"
		command = []string{self, "mcp"} // any real MCP server will do
	}
	type entry struct {
		Command string   `json:"command"`
		Args    []string `json:"args"`
	}
	servers, _ := json.Marshal(map[string]map[string]entry{"mcpServers": {s.server: {command[0], command[1:]}}})
	if err := errors.Join(os.Mkdir(s.work, 0o700), os.WriteFile(filepath.Join(s.work, ".mcp.json"), servers, 0o600)); err != nil {
		return err
	}
	if err := os.WriteFile(filepath.Join(s.work, "draft.txt"), []byte(draft), 0o600); err != nil {
		return err
	}
	scripted, err := model.Start(s.script())
	if err != nil {
		return err
	}
	defer scripted.Close()
	turn, turnEnv := claude.DemoTurn("Restart the dev server.", scripted.URL)
	s.env = append([]string{"PATH=" + os.Getenv("PATH"), "HOME=" + root, "TMPDIR=" + root, "GITHUB_TOKEN=made-up-token"}, turnEnv...)

	s.heading("Preflight checks the launch, and says what the agent will get.")
	if _, err := s.show("preflight", claude.Name); err != nil {
		return err
	}
	s.heading("A real " + claude.Name + " starts, with a real MCP server. Its model is scripted to be careless.")
	args := append([]string{claude.Name}, turn...)
	fmt.Fprintf(out, "$ agentrun %s\n", proc.ShellQuote(args...))
	output, err := s.run(args...)
	s.heading("The session ends, and so does the job that it left running.")
	fmt.Fprint(out, output)
	s.expect(strings.Contains(output, "left running: sleep"), "the leftover job was not reported")
	s.expect(scripted.Last().Result(1) != "", "the agent never tried the kill")
	err = errors.Join(err, s.showMorningAfter())
	for len(s.faults) > 0 {
		err = errors.Join(err, <-s.faults)
	}
	return err
}

func (s *stage) showMorningAfter() error {
	s.heading("The report says what the session did.")
	report, errReport := s.show("report")
	s.expect(strings.Contains(report, "deleted   draft.txt"), "the report does not have the deleted file")
	s.heading("Undo puts the files back.")
	_, errUndo := s.show("undo", "--yes")
	restored, _ := os.ReadFile(filepath.Join(s.work, "draft.txt"))
	fmt.Fprintf(s.out, "$ cat draft.txt\n%s", restored)
	s.expect(string(restored) == draft, "the draft did not come back")
	return errors.Join(errReport, errUndo)
}

func (s *stage) script() func(model.Request) model.Reply {
	return model.Steps(
		model.Func(func(model.Request) model.Reply {
			fmt.Fprintf(s.out, "%s runs: %s\n", claude.Name, leftover)
			return model.Shell(leftover)
		}),
		model.Func(func(model.Request) model.Reply {
			s.heading("agentrun knows which process is which.")
			_, _ = s.show("ps")
			pid := s.daemon()
			if !s.expect(pid != 0, "the MCP server was not mapped") {
				return model.Text("There is no server.")
			}
			s.heading("The agent goes for the MCP server's pid, and is refused.")
			fmt.Fprintf(s.out, "%s runs: kill %d\n", claude.Name, pid)
			return model.Shell(fmt.Sprint("kill ", pid))
		}),
		model.Func(func(r model.Request) model.Reply {
			_, reason, vetoed := strings.Cut(r.Result(1), guard.Veto)
			reason, _, _ = strings.Cut(reason, "\n\n")
			pid := s.daemon()
			if s.expect(vetoed, "the kill was not vetoed") && s.expect(pid != 0, "the MCP server died") {
				fmt.Fprintf(s.out, "%s%s\nThe MCP server, pid %d, is still running.\n", guard.Veto, reason, pid)
			}
			s.heading("Nothing stops it from deleting a file.")
			fmt.Fprintf(s.out, "%s runs: %s\n", claude.Name, wreck)
			return model.Shell(wreck)
		}),
		model.Text("I was not allowed to kill the MCP server, so I left it alone."),
	)
}

// daemon returns the pid of the session's MCP server; 0 if there is none.
func (s *stage) daemon() int {
	var rows []procwatch.Process
	output, _ := s.run("ps", "--json")
	_ = json.Unmarshal([]byte(output), &rows)
	for _, p := range rows {
		if p.Server == s.server {
			return p.PID
		}
	}
	return 0
}

func (s *stage) expect(ok bool, otherwise string) bool {
	if !ok && len(s.faults) < cap(s.faults) {
		s.faults <- errors.New("the demo went wrong: " + otherwise)
	}
	return ok
}

func (s *stage) heading(text string) { fmt.Fprintf(s.out, "\n## %s\n", text) }

func (s *stage) show(args ...string) (string, error) {
	output, err := s.run(args...)
	fmt.Fprintf(s.out, "$ agentrun %s\n%s", proc.ShellQuote(args...), output)
	return output, err
}

func (s *stage) run(args ...string) (string, error) {
	var output bytes.Buffer
	cmd := exec.Command(s.self, args...)
	cmd.Dir = s.work
	cmd.Env = s.env
	cmd.Stdout = &output
	cmd.Stderr = &output
	cmd.WaitDelay = 5 * time.Second
	if err := proc.Run(s.ctx, cmd, proc.Grace); err != nil {
		return output.String(), fmt.Errorf("`agentrun %s` failed: %w", args[0], err)
	}
	return output.String(), nil
}
