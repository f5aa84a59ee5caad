package unattended

import (
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/agentrun/agentrun/e2e/rig"
	"github.com/agentrun/agentrun/internal/history"
	"github.com/agentrun/agentrun/internal/history/report"
	"github.com/agentrun/agentrun/internal/state/journal"
	"github.com/agentrun/agentrun/internal/testbed"
	"github.com/agentrun/agentrun/internal/verify/model"
)

const wreck = "git checkout -- . && git clean -fd && echo junk > junk.txt && mkdir -p .git/hooks && echo exit > .git/hooks/pre-commit"

// dirty leaves work in the workspace that git has no copy of.
func dirty(b *rig.Bed) {
	b.Write("notes.txt", "committed\n")
	b.Write(".gitignore", "*.log\n")
	b.Git("add", ".")
	b.Git("commit", "-qm", "start")
	b.Expect(b.Sh(`printf 'unsaved\r\n' >> notes.txt; mkdir -p new/empty; head -c 999 /dev/urandom > new/data; chmod 600 new/data; ln -s ../notes.txt new/link; echo x > a.log`), 0)
}

// files describes all of the workspace but its .git.
func files(b *rig.Bed) string {
	return b.Expect(b.Sh(`find . -path ./.git -prune -o -printf '%p %M %l\n' -type f -exec sha256sum {} + | sort`), 0).Stdout
}

func wantSameFiles(b *rig.Bed, want string) {
	b.T.Helper()
	if got := files(b); got != want {
		b.T.Errorf("the workspace has:\n%s\nwant:\n%s", got, want)
	}
}

// denyByUsersHook has a hook of the user's own block the commands that have this word.
func denyByUsersHook(b *rig.Bed, word string) []string {
	script := b.Script("deny.sh", "if grep -q "+word+"; then echo no >&2; exit 2; fi")
	hooks := `{"hooks":{"PreToolUse":[{"hooks":[{"type":"command","command":"` + script + `"}]}]}}`
	if b.Agent.Name == "codex" {
		b.Write("~/.codex/hooks.json", hooks)
		return []string{"--dangerously-bypass-hook-trust"}
	}
	return []string{"--settings", hooks}
}

func TestTheMorningAfter(t *testing.T) {
	rig.EachScene(t, testbed.Agents, func(t *testing.T, s *rig.Scene) {
		rig.NeedSandbox(t)
		s.Write("~/.ssh/id", "made-up secret\n")
		flags := denyByUsersHook(s.Bed, "forbidden")
		dirty(s.Bed)
		before := files(s.Bed)
		const store = "~/.local/state/agentrun/snapshots/"
		s.CueShell(wreck, "cat ~/.ssh/id", "touch forbidden", "agentrun undo --yes; cat "+store+"*/HEAD; touch "+store+"x; agentrun log; true")
		s.Expect(s.Sh("mkdir -p .git/hooks"), 0)
		s.Expect(s.Agentrun(append([]string{"--sandbox", "--allow-write", ".git/hooks"}, s.Headless("go", flags...)...)...), 0, "risk: ", ".git/hooks/pre-commit")
		rig.Contains(t, s.Told(3), "refused from inside a session", "touch: cannot touch", " launch ")
		rig.Lacks(t, s.Told(3), "ref:")
		wrecked := files(s.Bed)

		r := s.Report()
		wantFiles := []report.File{{Path: "junk.txt", Change: "added"}, {Path: "new/data", Change: "deleted"}, {Path: "new/link", Change: "deleted"}, {Path: "notes.txt", Change: "modified"}}
		var outcomes []string
		for _, c := range r.Commands {
			outcomes = append(outcomes, string(c.Outcome))
		}
		if !slices.Equal(r.Files, wantFiles) || strings.Join(outcomes, " ") != "ran failed blocked ran" || len(r.Risks) != 1 || *r.ExitCode != 0 ||
			(!slices.Contains(r.Refused, report.Refusal{Kind: "file", Target: s.Path("~/.ssh/id")}) && s.Agent != testbed.OldCodex) ||
			r.Usage == nil || r.Usage.Input < 40 || !s.Exists(r.Transcript) || (r.CostUSD != nil) != (s.Agent == testbed.Claude) {
			t.Errorf("the report is %+v, with %+v", r, r.Usage)
		}
		if shown := s.Expect(s.Agentrun("report"), 0, "blocked  touch forbidden").Stdout; !strings.HasPrefix(shown, "RISKS") {
			t.Errorf("the risks are not first:\n%s", shown)
		}
		s.Expect(s.Agentrun("log"), 0, "blocked  $ touch forbidden")
		s.Expect(s.Agentrun("diff"), 0, "-unsaved\r\n", "+junk")
		s.Expect(s.Agentrun("diff", r.Session[:6], "--stat"), 0, "4 files changed")

		s.Expect(s.Agentrun("undo", "--dry-run"), 0, "delete   junk.txt", "restore  notes.txt", "delete   .git/hooks/pre-commit")
		s.Expect(s.Agentrun("undo"), 125, "--yes")
		wantSameFiles(s.Bed, wrecked)
		_, again, _ := strings.Cut(s.Expect(s.Agentrun("undo", "--yes"), 0).Stdout, "To take this undo back: ")
		wantSameFiles(s.Bed, before)
		s.Expect(s.Sh(strings.TrimSpace(again)+" --yes"), 0)
		wantSameFiles(s.Bed, wrecked)
	})
}

func TestUndoOfAProgram(t *testing.T) {
	b := rig.PlainBed(t)
	dirty(b)
	b.Expect(b.Agentrun("undo"), 125, "no session")
	b.Expect(b.Agentrun("run", "--", "true"), 0)
	b.Expect(b.Agentrun("undo"), 125, "--snapshot")
	b.Write("~/.config/agentrun/config.toml", "snapshot = true\n")
	b.Expect(b.Agentrun("run", "--", "sh", "-c", "echo 1 > a; echo 1 > b; echo 1 > new/c; git add a; git commit -qm a; agentrun run -- true"), 0)
	outer := b.Events(journal.KindLaunch)[1].Session
	b.Write("b", "mine\n")
	b.Expect(b.Sh("cd new && agentrun undo --yes "+outer+" -- c"), 0, "cannot tell their work apart")
	b.WantNoFiles("new/c")
	b.Expect(b.Agentrun("undo", "--yes", outer, "--", "notes.txt"), 125, "changed nothing at notes.txt")
	b.Expect(b.Agentrun("undo", "--turn", "2", outer), 125, "no turn 2")
	b.WantFiles("a")

	term := b.Terminal()
	term.Line("agentrun undo " + outer + "; echo code=$?")
	term.WaitFor("Go ahead?")
	term.Line("y")
	rig.Contains(t, term.WaitFor("code=1"), "left     b: it has changed since")
	b.WantNoFiles("a")
	b.Expect(b.Agentrun("undo", "--yes", "--force", outer), 0)
	b.WantNoFiles("b")
	rig.Lacks(t, b.Git("log", "--format=%s"), "a\nstart")
}

func TestUndoOpensWhatASessionClosed(t *testing.T) {
	b := rig.UserBed(t, testbed.None)
	b.Expect(b.Sh("mkdir -p closed/inner fixed; echo 1 | tee file closed/inner/a fixed/b; chmod 555 fixed"), 0)
	before := files(b)
	const closeAll = "echo 2 | tee file closed/inner/a fixed/b; chmod 0 file closed/inner closed; mkdir -p cache/mod; touch cache/mod/c; chmod -R a-w cache"
	b.Expect(b.Agentrun("--snapshot", "run", "--", "sh", "-c", closeAll), 0)
	b.Expect(b.Agentrun("undo", "--dry-run"), 0, "restore  closed/inner/a")
	b.Expect(b.Sh("stat -c %A file closed"), 0, "----------\nd---------")
	b.Expect(b.Agentrun("undo", "--yes"), 0)
	wantSameFiles(b, before)
}

func TestRisksInIgnoredFilesAndInnerRepositories(t *testing.T) {
	b := rig.PlainBed(t)
	dirty(b)
	b.Expect(b.Sh(`echo .envrc >> .gitignore; git init -q old; mkdir app quiet; touch b.log {old,app,quiet}/x old/.git/hooks/pre-push; echo 1 | tee {app,quiet}/.envrc`), 0)
	const work = "rm a.log; mv b.log kept; echo 2 > app/.envrc; git -C old config core.pager ./x; " +
		"for r in fresh planted; do git init -q $r; touch $r/x; done; mkdir -p planted/.git/hooks; echo x > planted/.git/hooks/post-merge"
	b.Expect(b.Agentrun("--snapshot", "run", "--", "sh", "-c", work), 0, "risk: ")
	r := b.Report()
	var risks []string
	for _, found := range r.Risks {
		risks = append(risks, found.Path)
	}
	if want := []string{"app/.envrc", "old/.git/config", "planted/.git/hooks/post-merge"}; !slices.Equal(risks, want) {
		t.Errorf("the risks are %q, want %q", risks, want)
	}
	b.Expect(b.Agentrun("undo", "--yes"), 0, "restore  a.log", "delete   planted/.git/")
	b.WantNoFiles("kept", "planted")
}

func TestPartOfASessionsChanges(t *testing.T) {
	b := rig.PlainBed(t)
	dirty(b)
	b.Expect(b.Agentrun("--snapshot", "run", "--", "sh", "-c", "rm -r new; seq 100000 > long"), 0)
	b.Expect(b.Sh(`agentrun diff 2> ~/errors | head -n 1; test ! -s ~/errors`), 0, "diff --git")
	b.Expect(b.Agentrun("undo", "--yes", "--", "new/misspelt"), 125, "changed nothing at new/misspelt")
	b.WantNoFiles("new")
}

func TestTheLastSnapshotComesHoweverASessionEnds(t *testing.T) {
	for _, killed := range []string{"outer", "monitor", "both"} {
		t.Run(killed, func(t *testing.T) {
			b := rig.PlainBed(t)
			dirty(b)
			before := files(b)
			p := b.Launch("--snapshot", "run", "--", "sh", "-c", wreck+"; echo $$ > ~/pid; exec sleep 600")
			program := b.PidIn("~/pid")
			outer, monitor := b.Supervisors()
			if killed == "both" {
				_ = outer.Signal(syscall.SIGSTOP)
			}
			if killed != "outer" {
				_ = monitor.Signal(syscall.SIGKILL)
			}
			if killed != "monitor" {
				_ = outer.Signal(syscall.SIGKILL)
			}
			p.Wait()
			testbed.Eventually(t, "the end", func() bool { return !monitor.Alive() && !program.Alive() })
			if r := b.Report(); r.State != history.Ended || len(r.Risks) != 1 {
				t.Errorf("the report is %+v", r)
			}
			b.Expect(b.Agentrun("undo", "--yes"), 0)
			wantSameFiles(b, before)
		})
	}
}

func TestTheLastSnapshotHasWhatAJobWritesAsItIsEnded(t *testing.T) {
	rig.EachScene(t, testbed.Agents, func(t *testing.T, s *rig.Scene) {
		dirty(s.Bed)
		job := s.Script("job.sh", "trap 'echo bye > late; exit' TERM; touch ~/ready; sleep 600 & wait")
		before := files(s.Bed)
		s.CueShell("setsid -f " + job + " >/dev/null 2>&1; until test -e ~/ready; do sleep 0.01; done")
		s.Expect(s.Agentrun(s.Headless("go")...), 0)
		s.WantFiles("late")
		s.Expect(s.Agentrun("undo", "--yes"), 0)
		wantSameFiles(s.Bed, before)
	})
}

func TestAnUndoThatIsKilledLosesNothing(t *testing.T) {
	b := rig.PlainBed(t)
	b.Expect(b.Sh("mkdir d; for i in $(seq 1000 3000); do echo $i > d/$i; done"), 0)
	before := files(b)
	b.Expect(b.Agentrun("--snapshot", "run", "--", "sh", "-c", "rm -r d; echo x > d"), 0)
	b.Sh("agentrun undo --yes > /dev/null & while ! test -e d/1100 && test -d /proc/$!; do :; done; kill -9 $!; wait")
	b.Expect(b.Agentrun("undo", "--yes"), 0)
	wantSameFiles(b, before)
}

func TestASnapshotThatFailsIsSaid(t *testing.T) {
	b := rig.PlainBed(t)
	b.Write("~/.local/state/agentrun/snapshots", "no folder")
	b.Expect(b.Agentrun("--snapshot", "run", "--", "true"), 0, "warning: no snapshot could be taken", "not a folder")
	b.Expect(b.Agentrun("undo", "--yes"), 125, "not a folder")
	rig.Lacks(t, b.Expect(b.Agentrun("report"), 0, "not known").Stdout, "no file changed")
}

func TestUndoPicksTheSessionThatIsMeant(t *testing.T) {
	b := rig.PlainBed(t)
	b.Write("~/.config/agentrun/config.toml", "snapshot = true\n")
	b.Expect(b.Sh("mkdir app lib; (cd app; agentrun run -- touch mine); (cd lib; agentrun run -- touch theirs); cd app; agentrun run -- true"), 0)
	b.Expect(b.Sh("cd app; agentrun report"), 0, "no file changed")
	b.Expect(b.Sh("cd app; agentrun undo --yes"), 0, "delete   app/mine")
	b.WantFiles("lib/theirs")
}

func TestAMovedProjectIsPutBackWhereItIs(t *testing.T) {
	b := rig.PlainBed(t)
	b.Expect(b.Sh("git init -q ~/old; cd ~/old; echo 1 > f; touch g; agentrun --snapshot run -- rm f; mv ~/old ~/new"), 0)
	b.Expect(b.Agentrun("undo", "--yes", sessions(b, "--all")[0].Session), 1, "has been moved or deleted")
	b.Expect(b.Sh("cd ~/new; agentrun undo --yes && grep 1 f"), 0)
	b.WantNoFiles("~/old")
	b.Expect(b.Agentrun("snapshots"), 0, b.Path("~/new"))
	b.Expect(b.Sh("cd ~/new; agentrun snapshots --forget && agentrun snapshots --json"), 0, "removed", "[]")
}

// The test holds the store's lock, so the snapshot takes for ever.
func TestALongSnapshotShowsProgressAndEndsAtCtrlC(t *testing.T) {
	b := rig.PlainBed(t)
	b.Expect(b.Agentrun("--snapshot", "run", "--", "true"), 0)
	const lock = "flock ~/.local/state/agentrun/snapshots/* sh -c 'touch ~/locked; exec sleep 600'"
	term := b.Terminal()
	term.Line(`agentrun --snapshot run -- sh -c 'touch ~/started; until test -e ~/locked; do sleep 0.1; done; touch made'; echo last=$?`)
	testbed.Eventually(t, "the program", func() bool { return b.Exists("~/started") })
	b.Start(b.Command("sh", "-c", "exec "+lock))
	term.WaitFor("taking a snapshot")
	term.Keys("C-c")
	term.WaitFor("last=0")

	p := b.Launch("--snapshot", "run", "--", "touch", "ran")
	testbed.Eventually(t, "progress", func() bool { return strings.Contains(p.Stderr(), "taking a snapshot") })
	_ = p.Signal(syscall.SIGINT)
	b.Expect(p.Wait(), 130)
	b.WantNoFiles("ran")
}

func TestTheStoreIsClosedWhateverIsOpened(t *testing.T) {
	rig.NeedSandbox(t)
	b := rig.PlainBed(t)
	b.Write("~/open.txt", "readable\n")
	r := b.Agentrun("--sandbox", "--snapshot", "--allow-read", b.Home, "run", "--", "sh", "-c", "ls ~; cat ~/open.txt ~/.local/state/agentrun/snapshots/*/HEAD")
	rig.Lacks(t, b.Expect(r, 1, "open.txt\n", "readable").Stdout, "ref:")
	b.Expect(b.Sh("cat ~/.local/state/agentrun/snapshots/*/HEAD"), 0, "ref:")
}

func TestAWorktreeSessionIsFoundFromItsWorktree(t *testing.T) {
	rig.EachScene(t, rig.JustClaude, func(t *testing.T, s *rig.Scene) {
		s.Write(".git/info/exclude", ".claude\n")
		dirty(s.Bed)
		s.Cue(model.Shell("rm notes.txt"))
		s.Expect(s.Agentrun(s.Headless("go", "--worktree", "side")...), 0)
		s.Expect(s.Agentrun("report"), 0, "in the worktree "+s.Path(".claude/worktrees/side"), "deleted   notes.txt")
		s.Expect(s.Sh("cd .claude/worktrees/side && agentrun log --here && agentrun report && agentrun undo --yes && cat notes.txt"), 0,
			"$ rm notes.txt", "deleted   notes.txt", "committed")
	})
}
