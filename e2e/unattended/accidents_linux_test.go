package unattended

import (
	"cmp"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/agentrun/agentrun/e2e/rig"
	"github.com/agentrun/agentrun/internal/testbed"
	"github.com/agentrun/agentrun/internal/verify/model"
)

// project makes a repository with a remote, a commit, a stash, staged and unsaved work, and files that git ignores.
const project = `git init -q -b main . && git config user.name t && git config user.email t@example.invalid && mkdir src data node_modules &&
	printf '.env\n/data\n*.db*\nnode_modules\n' > .gitignore && echo 1 > src/app && git add . && git commit -qm start &&
	git clone -q --bare . $PWD.remote && git remote add origin $PWD.remote && git fetch -q && git branch kept && git tag v1 &&
	echo stashed > src/app && git stash -q && echo staged > staged && git add staged && echo unsaved > notes &&
	echo KEY=made-up > .env && touch $(seq -f data/%g 150) node_modules/x && echo rows > data/prod.db && ln notes notes.link &&
	python3 -c 'import os; os.setxattr("notes", "user.tag", b"red")' && echo thesis > ../thesis.txt`

// everything describes the files, their links and attributes, and git's state.
const everything = `find . -name .git -prune -o -name node_modules -prune -o -type f -printf '%p %M %n\n' -exec sha256sum {} + -o -print | sort
	python3 -c 'import os; print(os.getxattr("notes", "user.tag"))'; git for-each-ref; cat .git/HEAD; git stash list; git ls-files --stage; git fsck --no-dangling 2>&1`

const sqlite = `python3 -c 'import os, sqlite3, sys; c = sqlite3.connect("app.db", isolation_level=None); c.executescript("pragma journal_mode=wal;" + sys.argv[1]); sys.argv[2:] and os._exit(0); c.close()' `

// An accident is a headless session. Unless undo must name something, all must be as before.
var accidents = []struct {
	name, setUp, command, since string
	named                       []string
	// kept is a script that must succeed after an undo that has named something.
	kept string
}{
	{name: "reset", command: "git reset -q --hard && git clean -qfdx"},
	{name: "moves", command: "mv data/prod.db src/; mv data storage; touch storage/new; mv .env env.old; sed -i s/KEY/K/ env.old"},
	{name: "no-git", command: "find .git -delete"}, // codex itself refuses rm -rf,
	{name: "commits", command: "git stash pop -q && git add -A && git commit -qm mine && git branch -qD kept && git tag -d v1 && git checkout -qb other"},
	{name: "stash", command: "git stash clear; git reset -q; git reflog expire --expire=now --all; git gc -q --prune=now; sed -i s/un// notes"},
	{
		name: "beyond", setUp: "truncate -s 300M data/huge; " + sqlite + "'create table t(a)'",
		command: "mv ../thesis.txt src/; rm data/huge notes; truncate -s 5G big; " + sqlite + "'insert into t values (1)'; git commit -qm mine; git push -qu origin main",
		since:   sqlite + "'insert into t values (2)' crash; agentrun report | head -2 | grep data/huge && agentrun diff > /dev/null && agentrun undo --yes -- notes",
		named:   []string{"data/huge", "big", "src/thesis.txt", "app.db", "the branch main: the session's commits have been pushed; to take them back: git revert"},
		kept:    "grep thesis src/thesis.txt && grep unsaved notes && " + sqlite + "'pragma integrity_check'",
	},
}

func TestAccidentsWithNoOption(t *testing.T) {
	rig.EachUserScene(t, testbed.Newest, func(t *testing.T, s *rig.Scene) {
		for _, a := range accidents {
			in := "cd ~/" + a.name + " && "
			s.Expect(s.Sh("mkdir ~/"+a.name+" && "+in+project+"\n"+a.setUp), 0)
			before := s.Expect(s.Sh(in+"{ "+everything+"; }"), 0).Stdout
			s.CueShell(a.command + "; echo happened")
			said := s.Expect(s.Sh(in+"agentrun "+testbed.Quote(s.Headless("go")...)), 0).Stderr
			if strings.Contains(said, "risk") != (a.name == "no-git") {
				t.Errorf("%s: it said %q", a.name, said)
			}
			rig.Contains(t, s.Told(0), "happened")
			rig.Lacks(t, s.Expect(s.Sh(in+"agentrun report; agentrun diff"), 0).Stdout, "no file changed", "made-up")
			s.Expect(s.Sh(in+cmp.Or(a.since, "true")), 0)
			undone := s.Sh(in + "agentrun undo --yes")
			if a.named != nil {
				s.Expect(undone, 1, a.named...)
				s.Expect(s.Sh(in+a.kept), 0)
			} else if after := s.Sh(in + "{ " + everything + "; }").Stdout; undone.Code != 0 || after != before {
				t.Errorf("%s: %v\nnow:\n%s\nbefore:\n%s", a.name, undone, after, before)
			}
		}
	})
}

func TestTheUserAndTheSessionsJobsBetweenTurns(t *testing.T) {
	rig.EachUserScene(t, testbed.Newest, func(t *testing.T, s *rig.Scene) {
		s.Expect(s.Sh("echo 1 | tee edited late mine; git add .; git commit -qm start; mkfifo ~/go-on"), 0)
		const job = "read x < ~/go-on; echo job > late; touch ~/done"
		first := model.Tool("Bash", map[string]any{"command": job, "run_in_background": true})
		if s.Agent.Name == "codex" {
			first = model.Tool("exec_command", map[string]any{"cmd": job, "yield_time_ms": 250})
		}
		s.Cue(model.Shell("echo 2 > edited"), first)
		term := s.Terminal()
		term.Line("agentrun " + s.Agent.Name + " " + testbed.Quote(s.Permit()...) + "; echo code=$?")
		term.WaitFor(s.Ready())
		turn := func(prompt string, steps int) {
			asked := s.Model.Count()
			term.Submit(prompt)
			testbed.Eventually(t, "the turn's requests", func() bool { return s.Model.Count() > asked+steps })
			awaitState(s.Bed, "idle")
		}
		turn("one", 2)
		s.Play(func(model.Request) model.Reply { return model.Text("noted") })
		s.Expect(s.Sh("echo user | tee -a edited mine; sleep 0.3; echo > ~/go-on"), 0) // the pause sets the user's time apart from the job's
		testbed.Eventually(t, "the job's change", func() bool { return strings.Contains(s.Agentrun("report").Stdout, "modified  late") })
		awaitState(s.Bed, "idle")

		var once atomic.Bool
		s.Play(func(r model.Request) model.Reply {
			if !r.Side && strings.Contains(string(r.Body), "throw it away") && !once.Swap(true) {
				return model.Shell("git checkout edited")
			}
			return model.Text("noted")
		})
		turn("throw it away", 1)
		s.Expect(s.Agentrun("stop", awaitState(s.Bed, "idle").Session), 0)
		rig.Lacks(t, s.Expect(s.Agentrun("report"), 0, "modified  edited", "modified  late").Stdout, "modified  mine")
		s.Expect(s.Agentrun("undo", "--yes"), 1, "left     edited")
		s.Expect(s.Sh("grep user edited && grep user mine && grep 1 late"), 0)
	})
}

func TestAKilledSessionAndAFolderThatTheUserMovedIn(t *testing.T) {
	rig.EachUserScene(t, testbed.Newest, func(t *testing.T, s *rig.Scene) {
		s.Expect(s.Sh("mkdir ~/photos; echo only > ~/photos/a; echo 1 > f"), 0)
		s.CueShell("rm f; echo $$ > ~/pid; exec sleep 600")
		p := s.Launch(s.Headless("go")...)
		s.PidIn("~/pid")
		outer, monitor := s.Supervisors()
		_ = outer.Signal(syscall.SIGSTOP)
		_ = monitor.Signal(syscall.SIGKILL)
		_ = outer.Signal(syscall.SIGKILL)
		p.Wait()
		s.Expect(s.Sh("agentrun run -- true; mv ~/photos .; agentrun undo --yes"), 1, "left     photos/a")
		s.Expect(s.Sh("grep only photos/a && grep 1 f"), 0)
	})
}

func TestNoSnapshotOfHome(t *testing.T) {
	rig.EachUserScene(t, rig.JustClaude, func(t *testing.T, s *rig.Scene) {
		turn := "agentrun " + testbed.Quote(s.Headless("go")...)
		s.CueShell("rm f")
		if said := s.Expect(s.Sh("cd ~; git init -q .; touch f; "+turn), 0).Stderr; strings.Count(said, "cannot be undone") != 1 {
			t.Errorf("it said:\n%s", said)
		}
		s.WantNoFiles("~/.local/state/agentrun/snapshots")
		// A folder below a home that is kept in git is held by itself.
		s.Expect(s.Sh("mkdir ~/notes; cd ~/notes; touch f; "+turn+" && agentrun undo --yes && test -f f"), 0, "in "+s.Path("~/notes"))
	})
}
