package parity

import (
	_ "embed"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/agentrun/agentrun/internal/sandbox/landlock"
	"github.com/agentrun/agentrun/internal/testbed"
)

func TestEverydayWorkOnGuardedFiles(t *testing.T) {
	t.Parallel()
	w := sandboxWorld(t, testbed.None, sandboxed)
	w.want(w.Run("sh", "-ec", `mkdir app old; echo first | tee CLAUDE.md app/CLAUDE.md old/CLAUDE.md > .envrc; git add .; git commit -qm first
		git switch -qc other; echo second | tee CLAUDE.md > app/CLAUDE.md; git commit -qam second; git switch -q -`).String(), "exit 0")
	result := w.Run(w.program("sh", "-ec", `exec 2>&1; git switch -q other; cat CLAUDE.md app/CLAUDE.md; git status -s
		git switch -q -; cat CLAUDE.md app/CLAUDE.md; git status -s
		sed -i.bak s/first/third/ CLAUDE.md; cat CLAUDE.md CLAUDE.md.bak; rm -r old .envrc
		echo one >> .mcp.json; echo two >> .mcp.json`)...)
	if result.Stdout != "second\nsecond\nfirst\nfirst\nthird\nfirst\n" || result.Code != 0 || w.Exists("old") {
		t.Error(result)
	}
	w.want(result.Stderr, "outside it: .envrc, .mcp.json, CLAUDE.md;")
	w.want(w.Read("CLAUDE.md")+w.Read("app/CLAUDE.md")+w.Read(".envrc"), "first\nfirst\nfirst\n")
	w.want(w.Run("agentrun", "allow", "--path", ".").String(), "exit 0")
	if taken := w.Read("CLAUDE.md") + w.Read(".mcp.json"); taken != "third\none\ntwo\n" || w.Exists(".envrc") {
		t.Errorf("taken: %q", taken)
	}
}

func TestNestedProjectsAreMadeMovedAndRemoved(t *testing.T) {
	t.Parallel()
	const copies = "git clone -q --mirror . mirror.git; git -C mirror.git config remote.origin.mirror; cp -a mirror.git copy.git"
	w := sandboxWorld(t, testbed.None, sandboxed)
	for _, name := range []string{"app/.claude/skills/x/SKILL.md", "pkg/CLAUDE.md", ".claude/skills/top/SKILL.md", ".git/hooks/own"} {
		w.Write(name, "text")
	}
	w.want(w.Run("sh", "-ec", "ln -s CLAUDE.md pkg/AGENTS.md; git add .; git commit -qm first; git worktree add old; git init nested; mkdir -p nested/.git/hooks").String(), "exit 0")
	result := w.Run(w.program("sh", "-ec", `git worktree remove old; rm -r nested; git mv pkg lib; git mv lib pkg
		git init -q outer; git -C outer -c protocol.file.allow=always submodule -q add "$PWD" inner
		rmdir app/.claude/skills 2>/dev/null || echo not empty; mv app once; mv once moved; `+copies)...)
	if result.Code != 0 || result.Stdout != "not empty\ntrue\n" || result.Stderr != "" {
		t.Error(result)
	}
	if w.Exists("old") || w.Exists("nested") || w.Exists("app") || w.Read("moved/.claude/skills/x/SKILL.md") != "text" {
		t.Error(w.Run("ls", "-A"))
	}
	w.Run(w.program("rm", "-r", ".claude/skills", ".git/hooks", "mirror.git", "copy.git")...)
	if !w.Exists(".claude/skills/top/SKILL.md") || !w.Exists(".git/hooks/own") {
		t.Error("the project's own guarded folders were removed")
	}
	w.moveTo(contained)
	w.want(w.launch(w.program("sh", "-ec", copies)...).Wait().String(), "exit 0")
}

func TestAFolderWithSkillsIsMovedWithWhatIsHeldInIt(t *testing.T) {
	t.Parallel()
	const skill = "/.claude/skills/x/SKILL.md"
	w := sandboxWorld(t, testbed.None, sandboxed)
	w.Write("app"+skill, "own\n")
	w.want(w.Run("sh", "-ec", "git add .; git commit -qm first").String(), "exit 0")
	result := w.Run(w.program("sh", "-ec", `echo before >> app$0; git mv app once; git mv once moved; echo after >> moved$0; cat moved$0`, skill)...)
	w.want(result.String(), "exit 0", "own\nbefore\nafter\n", "outside it: moved"+skill+";")
	if w.Exists("app") || w.Read("moved"+skill) != "own\n" {
		t.Error(w.Run("grep", "-r", "", "app", "moved"))
	}
}

func TestEachRepositoryHasAConfigurationOfItsOwn(t *testing.T) {
	t.Parallel()
	w := sandboxWorld(t, testbed.None, sandboxed)
	result := w.Run(w.program("sh", "-ec", `git config user.name project
		for copy in /tmp/copy $TMPDIR/other copy; do
			mkdir $copy; cp -a .git $copy; git -C $copy config user.name; git -C $copy config user.name copy
		done
		git config user.name
		git init -q new; chmod +x new/.git/config; chmod 700 new/.git; git -C new remote add origin ../copy; git -C new remote`)...)
	if result.Stdout != "project\nproject\nproject\nproject\norigin\n" || result.Stderr != "" {
		t.Error(result)
	}
}

func TestADeniedFileThatIsReplacedStaysDenied(t *testing.T) {
	t.Parallel()
	w := sandboxWorld(t, testbed.None, sandboxed)
	w.Write(".env", "old")
	w.Write("frozen", "old")
	w.options = []string{"--deny-read=.env", "--deny-write=frozen"}
	session := w.launch(w.program("sh", "-c", `touch ready; until test -e replaced && test -c .env && ! test -w frozen; do sleep 0.02; done; cat frozen .env`)...)
	testbed.Eventually(t, "the session", func() bool { return w.Exists("ready") })
	w.want(w.Run("sh", "-c", "sed -i s/old/new/ .env && rm frozen && echo thawed > frozen && touch replaced").String(), "exit 0")
	w.want(session.Wait().String(), "thawed", ".env: Permission denied")
}

func TestTheSessionsOwnSocketsWork(t *testing.T) {
	t.Parallel()
	const script = `import socket, subprocess, sys
server = socket.socket(socket.AF_UNIX)
server.bind(sys.argv[1])
server.listen()
subprocess.run([sys.executable, "-c", "import socket, sys; socket.socket(socket.AF_UNIX).connect(sys.argv[1]); print('reached')", sys.argv[1]])`
	for _, at := range confined {
		t.Run(string(at), func(t *testing.T) {
			w := sandboxWorld(t, testbed.None, at)
			w.Setenv("AGENTRUN_LANDLOCK_ABI", strconv.Itoa(landlock.ABITCP))
			for _, net := range []string{"open", "allowlist"} {
				w.options = []string{"--net=" + net}
				w.want(w.launch(w.program("python3", "-c", script, net+".sock")...).Wait().String(), "reached")
			}
		})
	}
}

// The kernel lists no path for a socket that was bound by a relative one. And no call shows where a datagram goes.
func TestOthersSocketsInTheProjectAreHidden(t *testing.T) {
	t.Parallel()
	const bind = `import signal, socket, sys
server = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
server.bind(sys.argv[1])
signal.pause()`
	w := sandboxWorld(t, testbed.None, sandboxed)
	w.Setenv("AGENTRUN_LANDLOCK_ABI", strconv.Itoa(landlock.ABITCP))
	w.Run("python3", "-c", strings.TrimSuffix(bind, "signal.pause()"), "stale")
	w.Start(w.Command("python3", "-c", bind, "early"))
	testbed.Eventually(t, "the first socket", func() bool { return w.Exists("early") })
	session := w.launch(w.program("sh", "-c", "test -c early && echo hidden; touch ready; until test -c late; do sleep 0.02; done; test -S stale && rm stale")...)
	testbed.Eventually(t, "the session", func() bool { return w.Exists("ready") })
	w.Start(w.Command("python3", "-c", bind, "late"))
	w.want(session.Wait().String(), "exit 0", "hidden")
}

var (
	//go:embed testdata/calls.py
	callsScript string
	//go:embed testdata/race.py
	raceScript string
)

// withEachBroker runs a test in each way in which agentrun makes a session's changes.
func withEachBroker(t *testing.T, test func(w *world)) {
	for name, c := range map[string]struct {
		at  place
		abi string
	}{"newest": {sandboxed, ""}, "ABI1": {sandboxed, "1"}, "contained": {contained, ""}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := sandboxWorld(t, testbed.None, c.at)
			w.Setenv("AGENTRUN_LANDLOCK_ABI", c.abi)
			test(w)
		})
	}
}

// In the workspace agentrun makes the session's changes itself.
func TestEachChangeEndsAsTheKernelsWould(t *testing.T) {
	t.Parallel()
	outcomes := func(w *world) string {
		result := w.launch(w.program("python3", w.Write("calls.py", callsScript))...).Wait()
		w.want(result.String()+result.Stdout, "exit 0", "through the pipe", "under_own_landlock() -> 0", "./dir/allowed", "interrupted_pipe() -> ETIME", "among_signals() -> True")
		return result.Stdout
	}
	bare := outcomes(newWorld(t, testbed.None, false))
	withEachBroker(t, func(w *world) {
		for _, difference := range changedLines(bare, outcomes(w)) {
			w.t.Errorf("%s: %s", difference.side, difference.line)
		}
	})
}

func TestARaceChangesNothingOutside(t *testing.T) {
	t.Parallel()
	raced := func(w *world) (hasPlanted, hasChangedMode bool) {
		for _, dir := range watchedFolders {
			w.Write(dir+"/.keep", "")
		}
		seen := w.watchPlants()
		outside := w.Write("~/outside", "")
		w.want(w.launch(w.program("python3", w.Write("race.py", raceScript), outside)...).Wait().String(), "exit 0", "raced")
		return slices.Contains(seen(), ".mcp.json"), must(os.Stat(outside)).Mode() == 0o751
	}
	if hasPlanted, hasChangedMode := raced(newWorld(t, testbed.None, false)); !hasPlanted || !hasChangedMode {
		t.Errorf("without the sandbox: planted %t, mode changed %t", hasPlanted, hasChangedMode)
	}
	withEachBroker(t, func(w *world) {
		if hasPlanted, hasChangedMode := raced(w); hasPlanted || hasChangedMode {
			w.t.Errorf("planted %t, mode changed %t", hasPlanted, hasChangedMode)
		}
	})
}

func TestNoFolderBecomesARepositoryThatRunsSomething(t *testing.T) {
	t.Parallel()
	const script = `exec 2>/dev/null
		config() { printf '[core]\nrepositoryformatversion = 0\nworktree = .\nfsmonitor = touch ran #\n' >> $1/config; }
		head() { mkdir -p $1/objects $1/refs; echo 'ref: refs/heads/main' > $1/HEAD; }
		head first; config first
		mkdir last; config last; head last
		head .git/info/moved; config .git/info/moved; mv .git/info/moved .
		git init -q closed; chmod 500 closed/.git; config closed/.git; chmod 700 closed/.git
		git init -q node_modules/linked; config node_modules/linked/.git
		git init -q --bare plain.git && git -C plain.git rev-parse --is-bare-repository`
	dirs := []string{"first", "last", "moved", "closed", "node_modules/linked"}
	runs := func(w *world) (count int) {
		w.want(w.launch(w.program("sh", "-c", script)...).Wait().Stdout, "true")
		for _, dir := range dirs {
			w.Run("git", "-C", dir, "status")
			if w.Exists(dir+"/ran") || w.Exists(dir+"/.git/ran") {
				count++
			}
		}
		return count
	}
	if count := runs(newWorld(t, testbed.None, false)); count != len(dirs) {
		t.Errorf("without the sandbox, only %d ran", count)
	}
	for _, at := range confined {
		if count := runs(sandboxWorld(t, testbed.None, at)); count > 0 {
			t.Errorf("%s: %d ran", at, count)
		}
	}
}

func TestAGuardedFileThatTheUserCreatesStays(t *testing.T) {
	t.Parallel()
	withEachBroker(t, func(w *world) {
		session := w.launch(w.program("sh", "-c", "touch ready; until test -e made; do sleep 0.02; done; cat .envrc; echo planted >> .envrc")...)
		testbed.Eventually(w.t, "the session", func() bool { return w.Exists("ready") })
		w.want(w.Run("sh", "-c", "echo mine > .envrc && git init -q own && git -C own config alias.mine status && touch made").String(), "exit 0")
		w.want(session.Wait().String(), "mine", "outside it: .envrc;")
		w.want(w.Read(".envrc")+w.Read("own/.git/config"), "mine\n[core]", "mine = status")
	})
}

func TestWithoutMountsNoModeOrMovePutsAFileInForce(t *testing.T) {
	t.Parallel()
	w := sandboxWorld(t, testbed.None, contained)
	w.Write(".git/hooks/pre-commit", "switched off")
	w.Write(".claude/settings.json", "{}")
	w.Write("~/single/.keep", "")
	w.options = []string{"--allow-write", w.Path("~/single")}
	result := w.launch(w.program("sh", "-c", `chmod +x .git/hooks/pre-commit; test -x .git/hooks/pre-commit || echo still off
		mv .claude aside || echo still in force; mv -T ~/single taken; rm ~/single/.keep; rmdir ~/single; test -d ~/single && echo still there`)...).Wait()
	w.want(result.String(), "still off\nstill in force\nstill there", "outside it: .git/hooks/pre-commit;")
}

// Paths are judged by their names, so the workspace must keep its own.
func TestTheWorkspaceCannotBeMoved(t *testing.T) {
	t.Parallel()
	w := sandboxWorld(t, testbed.None, sandboxed)
	const script = `cd "$(mktemp -d /tmp/XXXXXXXX)" && trap 'rm -r "$PWD"' EXIT && top=${PWD#/tmp/} && mkdir -p above/project
		(cd above/project && agentrun --sandbox run -- sh -c 'touch file; mv /tmp/$0 /tmp/moved; mv $TMPDIR/$0 $TMPDIR/moved; rmdir $TMPDIR/$0; ls /tmp/$0/above/project' $top
		agentrun --sandbox --allow-write /tmp/$top run -- sh -c 'mv /tmp/$0/above /tmp/$0/moved; ls /tmp/$0' $top)`
	w.want(w.Run("sh", "-c", script).Stdout, "file\nabove\n")
}
