package e2e

import (
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/agentrun/agentrun/internal/session/history"
	"github.com/agentrun/agentrun/internal/session/report"
	"github.com/agentrun/agentrun/internal/state/journal"
	"github.com/agentrun/agentrun/internal/testbed"
	"github.com/agentrun/agentrun/internal/verify/model"
)

const wreck = "git checkout -- . && git clean -fd && echo junk > junk.txt && mkdir -p .git/hooks && echo exit > .git/hooks/pre-commit"

// dirty leaves work in the workspace that git has no copy of.
func (b *bed) dirty() {
	b.Write("notes.txt", "committed\n")
	b.Write(".gitignore", "*.log\n")
	b.Git("add", ".")
	b.Git("commit", "-qm", "start")
	b.expect(b.sh(`printf 'unsaved\r\n' >> notes.txt; mkdir -p new/empty; head -c 999 /dev/urandom > new/data; chmod 600 new/data; ln -s ../notes.txt new/link; echo x > a.log`), 0)
}

// files describes all of the workspace but its .git.
func (b *bed) files() string {
	return b.expect(b.sh(`find . -path ./.git -prune -o -printf '%p %M %l\n' -type f -exec sha256sum {} + | sort`), 0).Stdout
}

func (b *bed) wantSameFiles(want string) {
	b.t.Helper()
	if got := b.files(); got != want {
		b.t.Errorf("the workspace has:\n%s\nwant:\n%s", got, want)
	}
}

func (b *bed) report() report.Report {
	b.t.Helper()
	return decode[report.Report](b.t, b.expect(b.agentrun("report", "--json"), 0).Stdout)
}

// denyByUsersHook has a hook of the user's own block the commands that have this word.
func (b *bed) denyByUsersHook(word string) []string {
	script := b.Script("deny.sh", "if grep -q "+word+"; then echo no >&2; exit 2; fi")
	hooks := `{"hooks":{"PreToolUse":[{"hooks":[{"type":"command","command":"` + script + `"}]}]}}`
	if b.Agent.Name == "codex" {
		b.Write("~/.codex/hooks.json", hooks)
		return []string{"--dangerously-bypass-hook-trust"}
	}
	return []string{"--settings", hooks}
}

func TestTheMorningAfter(t *testing.T) {
	eachScene(t, testbed.Agents, func(t *testing.T, s *scene) {
		needSandbox(t)
		s.Write("~/.ssh/id", "made-up secret\n")
		flags := s.denyByUsersHook("forbidden")
		s.dirty()
		before := s.files()
		const store = "~/.local/state/agentrun/snapshots/"
		s.cueShell(wreck, "cat ~/.ssh/id", "touch forbidden", "agentrun undo --yes; cat "+store+"*/HEAD; touch "+store+"x; agentrun log; true")
		s.expect(s.agentrun(append([]string{"--sandbox"}, s.Headless("go", flags...)...)...), 0, "risk: ", ".git/hooks/pre-commit")
		contains(t, s.told(3), "refused from inside a session", "touch: cannot touch", " launch ")
		lacks(t, s.told(3), "ref:")
		wrecked := s.files()

		r := s.report()
		wantFiles := []report.File{{Path: "junk.txt", Change: "added"}, {Path: "new/data", Change: "deleted"}, {Path: "new/link", Change: "deleted"}, {Path: "notes.txt", Change: "modified"}}
		var outcomes []string
		for _, c := range r.Commands {
			outcomes = append(outcomes, string(c.Outcome))
		}
		if !slices.Equal(r.Files, wantFiles) || strings.Join(outcomes, " ") != "ran failed blocked ran" || len(r.Risks) != 1 || *r.ExitCode != 0 ||
			!slices.Contains(r.Refused, report.Refusal{Kind: "file", Target: s.Path("~/.ssh/id")}) && s.Agent != testbed.OldCodex ||
			r.Usage == nil || r.Usage.Input < 40 || !s.Exists(r.Transcript) || (r.CostUSD != nil) != (s.Agent == testbed.Claude) {
			t.Errorf("the report is %+v, with %+v", r, r.Usage)
		}
		if shown := s.expect(s.agentrun("report"), 0, "git ignores", "blocked  touch forbidden").Stdout; !strings.HasPrefix(shown, "RISKS") {
			t.Errorf("the risks are not first:\n%s", shown)
		}
		s.expect(s.agentrun("log"), 0, "blocked  $ touch forbidden")
		s.expect(s.agentrun("diff"), 0, "-unsaved\r\n", "+junk")
		s.expect(s.agentrun("diff", r.Session[:6], "--stat"), 0, "4 files changed")

		s.expect(s.agentrun("undo", "--dry-run"), 0, "delete   junk.txt", "restore  notes.txt", "risk, not undone: .git/hooks/pre-commit")
		s.expect(s.agentrun("undo"), 125, "--yes")
		s.wantSameFiles(wrecked)
		_, again, _ := strings.Cut(s.expect(s.agentrun("undo", "--yes"), 0).Stdout, "To take this undo back: ")
		s.wantSameFiles(before)
		s.expect(s.sh(strings.TrimSpace(again)+" --yes"), 0)
		s.wantSameFiles(wrecked)
	})
}

func TestUndoOfAProgram(t *testing.T) {
	b := plainBed(t)
	b.dirty()
	b.expect(b.agentrun("undo"), 125, "no session")
	b.expect(b.agentrun("run", "--", "true"), 0)
	b.expect(b.agentrun("undo"), 125, "--snapshot")
	b.Write("~/.config/agentrun/config.toml", "snapshot = true\n")
	b.expect(b.agentrun("run", "--", "sh", "-c", "echo 1 > a; echo 1 > b; echo 1 > new/c; git add a; git commit -qm a; agentrun run -- true"), 0)
	outer := b.events(journal.KindLaunch)[1].Session
	b.Write("b", "mine\n")
	b.expect(b.sh("cd new && agentrun undo --yes "+outer+" -- c"), 0, "the branch main moved from", "cannot tell their work apart")
	b.wantNoFiles("new/c")
	b.expect(b.agentrun("undo", "--yes", outer, "--", "notes.txt"), 125, "changed nothing at notes.txt")
	b.expect(b.agentrun("undo", "--turn", "2", outer), 125, "no turn 2")
	b.wantFiles("a")

	term := b.Terminal()
	term.Line("agentrun undo " + outer + "; echo code=$?")
	term.WaitFor("Go ahead?")
	term.Line("y")
	contains(t, term.WaitFor("code=1"), "left     b: it has changed since")
	b.wantNoFiles("a")
	b.expect(b.agentrun("undo", "--yes", "--force", outer), 0)
	b.wantNoFiles("b")
	contains(t, b.Git("log", "--format=%s"), "a\nstart")
}

func TestUndoOpensWhatASessionClosed(t *testing.T) {
	b := userBed(t, testbed.None)
	b.expect(b.sh("mkdir -p closed/inner fixed; echo 1 | tee file closed/inner/a fixed/b; chmod 555 fixed"), 0)
	before := b.files()
	const closeAll = "echo 2 | tee file closed/inner/a fixed/b; chmod 0 file closed/inner closed; mkdir -p cache/mod; touch cache/mod/c; chmod -R a-w cache"
	b.expect(b.agentrun("--snapshot", "run", "--", "sh", "-c", closeAll), 0)
	b.expect(b.agentrun("undo", "--dry-run"), 0, "restore  closed/inner/a")
	b.expect(b.sh("stat -c %A file closed"), 0, "----------\nd---------")
	b.expect(b.agentrun("undo", "--yes"), 0)
	b.wantSameFiles(before)
}

func TestWhatNoSnapshotHoldsIsReported(t *testing.T) {
	b := plainBed(t)
	b.dirty()
	b.expect(b.sh(`echo .envrc >> .gitignore; git init -q old; mkdir app quiet; touch b.log {old,app,quiet}/x old/.git/hooks/pre-push; echo 1 | tee {app,quiet}/.envrc`), 0)
	const work = "rm a.log; mv b.log kept; echo 2 > app/.envrc; git -C old config core.pager ./x; " +
		"for r in fresh planted; do git init -q $r; touch $r/x; done; mkdir -p planted/.git/hooks; echo x > planted/.git/hooks/post-merge"
	b.expect(b.agentrun("--snapshot", "run", "--", "sh", "-c", work), 0, "risk: ")
	r := b.report()
	var risks []string
	for _, found := range r.Risks {
		risks = append(risks, found.Path)
	}
	if want := []string{"app/.envrc", "old/.git/config", "planted/.git/hooks/post-merge"}; !slices.Equal(risks, want) {
		t.Errorf("the risks are %q, want %q", risks, want)
	}
	if !slices.Contains(r.Notes, "gone, and in no snapshot since git ignores them: a.log") {
		t.Errorf("the notes are %q", r.Notes)
	}
	b.expect(b.agentrun("undo", "--yes"), 1, "left     kept: it was moved here from b.log")
}

func TestPartOfASessionsChanges(t *testing.T) {
	b := plainBed(t)
	b.dirty()
	b.expect(b.agentrun("--snapshot", "run", "--", "sh", "-c", "rm -r new; seq 100000 > long"), 0)
	b.expect(b.sh(`agentrun diff 2> ~/errors | head -n 1; test ! -s ~/errors`), 0, "diff --git")
	b.expect(b.agentrun("undo", "--yes", "--", "new/misspelt"), 125, "changed nothing at new/misspelt")
	b.wantNoFiles("new")
}

func TestTheLastSnapshotComesHoweverASessionEnds(t *testing.T) {
	for _, killed := range []string{"outer", "monitor", "both"} {
		t.Run(killed, func(t *testing.T) {
			b := plainBed(t)
			b.dirty()
			before := b.files()
			p := b.start("--snapshot", "run", "--", "sh", "-c", wreck+"; echo $$ > ~/pid; exec sleep 600")
			program := b.pidIn("~/pid")
			outer, monitor := b.supervisors()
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
			if r := b.report(); r.State != history.Ended || len(r.Risks) != 1 {
				t.Errorf("the report is %+v", r)
			}
			b.expect(b.agentrun("undo", "--yes"), 0)
			b.wantSameFiles(before)
		})
	}
}

func TestAnUndoThatIsKilledLosesNothing(t *testing.T) {
	b := plainBed(t)
	b.expect(b.sh("mkdir d; for i in $(seq 1000 3000); do echo $i > d/$i; done"), 0)
	before := b.files()
	b.expect(b.agentrun("--snapshot", "run", "--", "sh", "-c", "rm -r d; echo x > d"), 0)
	b.sh("agentrun undo --yes > /dev/null & while ! test -e d/1100 && test -d /proc/$!; do :; done; kill -9 $!; wait")
	b.expect(b.agentrun("undo", "--yes"), 0)
	b.wantSameFiles(before)
}

func TestASnapshotThatFailsIsSaid(t *testing.T) {
	b := plainBed(t)
	b.expect(b.sh("rm -rf .git; truncate -s 200M a b c"), 0)
	b.expect(b.agentrun("--snapshot", "run", "--", "true"), 0, "warning: no snapshot could be taken", "512 MiB")
	b.expect(b.agentrun("undo", "--yes"), 125, "512 MiB")
}

func TestTheStoreIsClosedWhateverIsOpened(t *testing.T) {
	needSandbox(t)
	b := plainBed(t)
	b.Write("~/open.txt", "readable\n")
	r := b.agentrun("--sandbox", "--snapshot", "--allow-read", b.Home, "run", "--", "sh", "-c", "ls ~; cat ~/open.txt ~/.local/state/agentrun/snapshots/*/HEAD")
	lacks(t, b.expect(r, 1, "open.txt\n", "readable").Stdout, "ref:")
	b.expect(b.sh("cat ~/.local/state/agentrun/snapshots/*/HEAD"), 0, "ref:")
}

func TestAWorktreeSessionIsFoundFromItsWorktree(t *testing.T) {
	eachScene(t, justClaude, func(t *testing.T, s *scene) {
		s.Write(".git/info/exclude", ".claude\n")
		s.dirty()
		s.cue(model.Shell("rm notes.txt"))
		s.expect(s.agentrun(append([]string{"--snapshot"}, s.Headless("go", "--worktree", "side")...)...), 0)
		s.expect(s.sh("cd .claude/worktrees/side && agentrun log --here && agentrun report && agentrun undo --yes && cat notes.txt"), 0,
			"$ rm notes.txt", "deleted   notes.txt", "committed")
	})
}
