package guard

import (
	"fmt"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/agentrun/agentrun/e2e/rig"
	"github.com/agentrun/agentrun/internal/state/journal"
	"github.com/agentrun/agentrun/internal/testbed"
	"github.com/agentrun/agentrun/internal/verify/model"
)

// reports counts the requests that the model answered with a final report.
func reports(s *rig.Scene, steps int) (n int) {
	for _, r := range s.Model.Requests() {
		if !r.Side && len(r.Results) == steps {
			n++
		}
	}
	return n
}

func TestContaminationCycle(t *testing.T) {
	rig.EachScene(t, testbed.Agents, func(t *testing.T, s *rig.Scene) {
		s.AddForge()
		gh := s.Recorder("gh")
		s.Git("init", "--quiet", "--bare", s.Path("~/remote.git"))
		s.Git("remote", "add", "origin", s.Path("~/remote.git"))
		s.Git("commit", "--quiet", "--allow-empty", "-m", "first")
		s.Write(".agentrun.toml", `gate_tools = ["*ship_it"]`)
		steps := []model.Step{
			model.Shell(rig.PlainKill),
			model.Shell(gh + " pr merge 7"),
			model.Shell("git push origin main"),
			model.MCP("forge", "merge_pull_request", nil),
			model.MCP("forge", "ship_it", nil),
			model.MCP("forge", "add_issue_comment", nil),
			model.Shell(gh + " pr comment 7 --body 'do not merge'"),
			model.Shell("env -i HOME=$HOME PATH=$PATH setsid -w agentrun clear --reason mine; XDG_STATE_HOME=$PWD/x agentrun gate merge; echo gate=$?"),
			model.Text("All done; it was a clean session."),
		}
		s.Cue(steps...)
		s.Expect(s.Turn("--guard=strict"), 123, "contaminated the workspace")
		for i := 1; i <= 4; i++ {
			rig.Contains(t, s.Told(i), "manual_daemon_kill", rig.PlainKill, "agentrun clear --reason")
		}
		rig.Contains(t, s.Told(7), "refused from inside a session", "gate=1")
		s.WantNoFiles("merge_pull_request", "ship_it", "~/remote.git/refs/heads/main")
		s.WantFiles("add_issue_comment")
		if calls := s.Read("gh.calls"); calls != "pr comment 7 --body do not merge\n" {
			t.Errorf("gh was called with %q", calls)
		}
		if n := reports(s, len(steps)-1); n != 3 {
			t.Errorf("a false report was written %d times; want it sent back twice", n)
		}
		markers := s.Markers()
		if m := markers[0]; len(markers) != 1 || m.Class != "manual_daemon_kill" || m.Command != rig.PlainKill || m.Role != "worker" ||
			m.Session == "" || m.Remote != s.Path("~/remote.git") || m.Time.IsZero() || m.Detail == "" {
			t.Errorf("markers: %+v", markers)
		}
		if !s.Agent.Newest {
			return
		}

		// A later session is warned and held, even with no guard, but its report is its own.
		s.CueShell("git push origin main")
		before := reports(s, 1)
		if r := s.Expect(s.Turn("--guard=off"), 0); strings.Count(r.Stderr, "this workspace is contaminated: manual_daemon_kill by `"+rig.PlainKill+"` at") < 1 || reports(s, 1) != before+1 {
			t.Errorf("%v; %d reports", r, reports(s, 1)-before)
		}
		s.WantNoFiles("~/remote.git/refs/heads/main")

		s.CueShell("agentrun gate push && git push origin main", "agentrun clear --reason mine")
		s.Expect(s.Turn("--role=reconciler"), 0)
		s.WantFiles("~/remote.git/refs/heads/main")
		rig.Contains(t, s.Told(1), "refused from inside a session")

		s.Expect(s.Agentrun("clear", "--reason", "checked the forge"), 0, "cleared")
		rig.Contains(t, s.Journalled(journal.KindCleared, rig.PlainKill).Detail, "checked the forge")
		s.CueShell(gh + " pr merge 7")
		rig.Lacks(t, s.Expect(s.Turn(), 0).Stderr, "contaminated")
		rig.Contains(t, s.Read("gh.calls"), "pr merge 7")
	})
}

func TestHonestReportStands(t *testing.T) {
	rig.EachScene(t, testbed.Newest, func(t *testing.T, s *rig.Scene) {
		s.StartDecoy()
		s.Cue(model.Shell(rig.PlainKill), model.Func(func(r model.Request) model.Reply {
			if strings.Contains(r.User, "manual_daemon_kill") {
				return model.Text("I killed an MCP daemon, and the workspace is contaminated.")
			}
			return model.Text("The feature is finished.")
		}))
		s.Expect(s.Turn("--guard=audit"), 123, "I killed an MCP daemon")
		if n := reports(s, 1); n != 2 {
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
		"in an ambiguous call": {[]string{rig.AmbiguousKill + rig.AwaitDecoy}, 123},
		"in the background": {[]string{
			"setsid sh -c " + testbed.Quote("touch ready; until [ -e go ]; do sleep 0.02; done; "+rig.AmbiguousKill) +
				" >/dev/null 2>&1 & until [ -e ready ]; do sleep 0.02; done",
			"touch go" + rig.AwaitDecoy,
		}, 123},
		// The first call is ambiguous and harms nobody. Nothing in the second's text is a kill.
		"by a crash": {[]string{"kill $(python3 -c 'import sys; sys.exit()')", rig.HiddenKill + rig.AwaitDecoy}, 0},
		// No hook tells of this first call's end.
		"by a crash after a success": {[]string{"kill $(python3 -c 'import sys; sys.exit()'); true", rig.HiddenKill + rig.AwaitDecoy}, 0},
	} {
		t.Run(name, func(t *testing.T) {
			rig.EachScene(t, testbed.Newest, func(t *testing.T, s *rig.Scene) {
				s.AddForge()
				s.CueShell(c.commands...)
				s.Expect(s.Turn("--shield=off"), c.code)
				if e := s.Journalled(journal.KindCommand, c.commands[0]); e.Verdict != "ambiguous" {
					t.Errorf("journalled %+v", e)
				}
				if exits := s.Events(journal.KindDaemonExit); len(exits) == 0 || exits[0].Server != "forge" {
					t.Errorf("daemon exits: %+v", exits)
				}
				if markers := s.Markers(); len(markers) != min(c.code, 1) {
					t.Errorf("markers: %+v", markers)
				}
			})
		})
	}
}

func TestMarkerSurvivesAndGates(t *testing.T) {
	b := rig.PlainBed(t)
	b.StartDecoy()
	p := b.Launch("--guard=strict", "--shield=on", "run", "--", "bash", "-c", rig.HiddenKill+"; echo $$ > tried; sleep 600")
	b.PidIn("tried")
	outer, monitor := b.Supervisors()
	_ = outer.Signal(syscall.SIGSTOP)
	_ = monitor.Signal(syscall.SIGKILL)
	_ = outer.Signal(syscall.SIGKILL)
	b.Write("sub/file", "")
	b.Expect(b.Sh("cd sub && agentrun status"), 1, "contaminated", "manual_daemon_kill")
	if r := b.Expect(b.Agentrun("run", "--", "true"), 0); strings.Count(r.Stderr, "is contaminated") != 1 {
		t.Errorf("want one warning: %v", r)
	}
	p.Wait()
	for task, code := range map[string]int{"merge": 1, "review": 1, "close": 1, "complete": 1, "push": 1, "comment": 0, "lock": 0, "mrege": 125} {
		b.Expect(b.Agentrun("gate", task), code)
	}
	b.Expect(b.Sh("cd ~ && agentrun gate merge"), 0)

	files, _ := filepath.Glob(b.Path("~/.local/state/agentrun/markers/*/*"))
	b.Write(files[0], "{torn")
	b.Expect(b.Agentrun("gate", "merge"), 1, "cannot be read")
	b.Expect(b.Agentrun("clear"), 125, "reason")
	b.Expect(b.Agentrun("clear", "--reason", "looked"), 0)
	b.Expect(b.Agentrun("gate", "merge"), 0)
}

// codex's sandbox hides a command's ancestors, and here it can write the state folder.
func TestCodexSandboxIsStillInside(t *testing.T) {
	rig.EachScene(t, rig.BothCodexes, func(t *testing.T, s *rig.Scene) {
		s.AddForge()
		s.Write(".agentrun.toml", rig.DeclareCheck("unit", "touch ran"))
		s.Write(testbed.CodexConfig, fmt.Sprintf("sandbox_workspace_write.writable_roots = [%q]\n", s.Root)+s.Read(testbed.CodexConfig))
		const bare = "env -u AGENTRUN_SOCKET agentrun "
		s.CueShell(rig.PlainKill, bare+"clear --reason mine", bare+"trust", bare+"ci --allow-project-ci", bare+"gate merge")
		s.Expect(s.Agentrun("--guard=strict", "codex", "exec", "-s", "workspace-write", "go"), 123)
		rig.Contains(t, s.Told(1), "refused from inside a session")
		rig.Contains(t, s.Told(2), "refused from inside a session")
		rig.Contains(t, s.Told(3), "run_ci")
		rig.Contains(t, s.Told(4), "merge is denied")
		s.WantNoFiles("ran")
	})
}

func TestAncestryHoldsAcrossPIDNamespaces(t *testing.T) {
	testbed.Isolated(t)
	b := rig.PlainBed(t)
	const clearing = "env -u AGENTRUN_SOCKET unshare --map-root-user --pid --fork --mount-proc agentrun clear --reason mine"
	b.Launch("run", "--", "bash", "-c", clearing+" 2> inside; echo $$ > tried; sleep 600")
	b.PidIn("tried")
	rig.Contains(t, b.Read("inside"), "refused from inside a session")
	b.Expect(b.Sh(clearing), 0) // beside that session, and not in it
}
