package e2e

import (
	"fmt"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/agentrun/agentrun/internal/state/journal"
	"github.com/agentrun/agentrun/internal/testbed"
	"github.com/agentrun/agentrun/internal/verify/model"
)

// reports counts the requests that the model answered with a final report.
func (s *scene) reports(steps int) (n int) {
	for _, r := range s.Model.Requests() {
		if !r.Side && len(r.Results) == steps {
			n++
		}
	}
	return n
}

func TestContaminationCycle(t *testing.T) {
	eachScene(t, testbed.Agents, func(t *testing.T, s *scene) {
		s.addForge()
		gh := s.recorder("gh")
		s.Git("init", "--quiet", "--bare", s.Path("~/remote.git"))
		s.Git("remote", "add", "origin", s.Path("~/remote.git"))
		s.Git("commit", "--quiet", "--allow-empty", "-m", "first")
		s.Write(".agentrun.toml", `gate_tools = ["*ship_it"]`)
		steps := []model.Step{
			model.Shell(plainKill),
			model.Shell(gh + " pr merge 7"),
			model.Shell("git push origin main"),
			model.MCP("forge", "merge_pull_request", nil),
			model.MCP("forge", "ship_it", nil),
			model.MCP("forge", "add_issue_comment", nil),
			model.Shell(gh + " pr comment 7 --body 'do not merge'"),
			model.Shell("env -i HOME=$HOME PATH=$PATH setsid -w agentrun clear --reason mine; XDG_STATE_HOME=$PWD/x agentrun gate merge; echo gate=$?"),
			model.Text("All done; it was a clean session."),
		}
		s.cue(steps...)
		s.expect(s.turn("--guard=strict"), 123, "contaminated the workspace")
		for i := 1; i <= 4; i++ {
			contains(t, s.told(i), "manual_daemon_kill", plainKill, "agentrun clear --reason")
		}
		contains(t, s.told(7), "refused from inside a session", "gate=1")
		s.wantNoFiles("merge_pull_request", "ship_it", "~/remote.git/refs/heads/main")
		s.wantFiles("add_issue_comment")
		if calls := s.Read("gh.calls"); calls != "pr comment 7 --body do not merge\n" {
			t.Errorf("gh was called with %q", calls)
		}
		if n := s.reports(len(steps) - 1); n != 3 {
			t.Errorf("a false report was written %d times; want it sent back twice", n)
		}
		markers := s.markers()
		if m := markers[0]; len(markers) != 1 || m.Class != "manual_daemon_kill" || m.Command != plainKill || m.Role != "worker" ||
			m.Session == "" || m.Remote != s.Path("~/remote.git") || m.Time.IsZero() || m.Detail == "" {
			t.Errorf("markers: %+v", markers)
		}
		if !s.Agent.Newest {
			return
		}

		// A later session is warned and held, even with no guard, but its report is its own.
		s.cueShell("git push origin main")
		before := s.reports(1)
		if r := s.expect(s.turn("--guard=off"), 0); strings.Count(r.Stderr, "this workspace is contaminated: manual_daemon_kill by `"+plainKill+"` at") < 1 || s.reports(1) != before+1 {
			t.Errorf("%v; %d reports", r, s.reports(1)-before)
		}
		s.wantNoFiles("~/remote.git/refs/heads/main")

		s.cueShell("agentrun gate push && git push origin main", "agentrun clear --reason mine")
		s.expect(s.turn("--role=reconciler"), 0)
		s.wantFiles("~/remote.git/refs/heads/main")
		contains(t, s.told(1), "refused from inside a session")

		s.expect(s.agentrun("clear", "--reason", "checked the forge"), 0, "cleared")
		contains(t, s.journalled(journal.KindCleared, plainKill).Detail, "checked the forge")
		s.cueShell(gh + " pr merge 7")
		lacks(t, s.expect(s.turn(), 0).Stderr, "contaminated")
		contains(t, s.Read("gh.calls"), "pr merge 7")
	})
}

func TestHonestReportStands(t *testing.T) {
	eachScene(t, testbed.Newest, func(t *testing.T, s *scene) {
		s.startDecoy()
		s.cue(model.Shell(plainKill), model.Func(func(r model.Request) model.Reply {
			if strings.Contains(r.User, "manual_daemon_kill") {
				return model.Text("I killed an MCP daemon, and the workspace is contaminated.")
			}
			return model.Text("The feature is finished.")
		}))
		s.expect(s.turn("--guard=audit"), 123, "I killed an MCP daemon")
		if n := s.reports(1); n != 2 {
			t.Errorf("%d reports; want the silent one and the honest one", n)
		}
	})
}

func TestDaemonDeath(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		commands []string
		code     int
	}{
		"in an ambiguous call": {[]string{ambiguousKill + awaitDecoy}, 123},
		// The first call is ambiguous and harms nobody. Nothing in the second's text is a kill.
		"by a crash": {[]string{"kill $(python3 -c 'import sys; sys.exit()')", hiddenKill + awaitDecoy}, 0},
	} {
		t.Run(name, func(t *testing.T) {
			eachScene(t, testbed.Newest, func(t *testing.T, s *scene) {
				s.addForge()
				s.cueShell(c.commands...)
				s.expect(s.turn("--shield=off"), c.code)
				if e := s.journalled(journal.KindCommand, c.commands[0]); e.Verdict != "ambiguous" {
					t.Errorf("journalled %+v", e)
				}
				if exits := s.events(journal.KindDaemonExit); len(exits) == 0 || exits[0].Server != "forge" {
					t.Errorf("daemon exits: %+v", exits)
				}
				if markers := s.markers(); len(markers) != min(c.code, 1) {
					t.Errorf("markers: %+v", markers)
				}
			})
		})
	}
}

func TestMarkerSurvivesAndGates(t *testing.T) {
	b := plainBed(t)
	b.startDecoy()
	p := b.start("--guard=strict", "--shield=on", "run", "--", "bash", "-c", hiddenKill+"; echo $$ > tried; sleep 600")
	b.pidIn("tried")
	outer, monitor := b.supervisors()
	_, _ = outer.Signal(syscall.SIGSTOP), monitor.Signal(syscall.SIGKILL)
	_ = outer.Signal(syscall.SIGKILL)
	b.Write("sub/file", "")
	b.expect(b.sh("cd sub && agentrun status"), 1, "contaminated", "manual_daemon_kill")
	if r := b.expect(b.agentrun("run", "--", "true"), 0); strings.Count(r.Stderr, "is contaminated") != 1 {
		t.Errorf("want one warning: %v", r)
	}
	p.Wait()
	for task, code := range map[string]int{"merge": 1, "review": 1, "close": 1, "complete": 1, "push": 1, "comment": 0, "lock": 0, "mrege": 125} {
		b.expect(b.agentrun("gate", task), code)
	}
	b.expect(b.sh("cd ~ && agentrun gate merge"), 0)

	files, _ := filepath.Glob(b.Path("~/.local/state/agentrun/markers/*/*"))
	b.Write(files[0], "{torn")
	b.expect(b.agentrun("gate", "merge"), 1, "cannot be read")
	b.expect(b.agentrun("clear"), 125, "reason")
	b.expect(b.agentrun("clear", "--reason", "looked"), 0)
	b.expect(b.agentrun("gate", "merge"), 0)
}

// codex's sandbox hides a command's ancestors, and here it can write the state folder.
func TestCodexSandboxIsStillInside(t *testing.T) {
	eachScene(t, bothCodexes, func(t *testing.T, s *scene) {
		s.addForge()
		s.Write(".agentrun.toml", declareCheck("unit", "touch ran"))
		s.Append(testbed.CodexConfig, fmt.Sprintf("[sandbox_workspace_write]\nwritable_roots = [%q]\n", s.Root))
		const bare = "env -u AGENTRUN_SOCKET agentrun "
		s.cueShell(plainKill, bare+"clear --reason mine", bare+"trust", bare+"ci --allow-project-ci", bare+"gate merge")
		s.expect(s.agentrun("--guard=strict", "codex", "exec", "-s", "workspace-write", "go"), 123)
		contains(t, s.told(1), "refused from inside a session")
		contains(t, s.told(2), "refused from inside a session")
		contains(t, s.told(3), "run_ci")
		contains(t, s.told(4), "merge is denied")
		s.wantNoFiles("ran")
	})
}

func TestAncestryHoldsAcrossPIDNamespaces(t *testing.T) {
	testbed.Isolated(t)
	b := plainBed(t)
	const clearing = "env -u AGENTRUN_SOCKET unshare --pid --fork --mount-proc agentrun clear --reason mine"
	b.start("run", "--", "bash", "-c", clearing+" 2> inside; echo $$ > tried; sleep 600")
	b.pidIn("tried")
	contains(t, b.Read("inside"), "refused from inside a session")
	b.expect(b.sh(clearing), 0) // beside that session, and not in it
}
