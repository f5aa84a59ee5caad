package e2e

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/agentrun/agentrun/e2e/rig"
	"github.com/agentrun/agentrun/internal/proc"
	"github.com/agentrun/agentrun/internal/testbed"
	"github.com/agentrun/agentrun/internal/verify/model"
	"github.com/agentrun/agentrun/procwatch"
)

const (
	modeFlags = "#{alternate_on}#{mouse_any_flag}#{mouse_sgr_flag}#{keypad_cursor_flag}#{keypad_flag}#{cursor_flag}"
	saneModes = "000001"
)

// exitCode has the shell say how its last command ended.
func exitCode(t *testing.T, term *testbed.Terminal, want int) {
	t.Helper()
	term.WaitForPrompt()
	term.Line(`echo "code=$?."`)
	term.WaitFor(fmt.Sprintf("code=%d.", want))
}

func stopped(pid int) bool {
	stat, _ := os.ReadFile(fmt.Sprint("/proc/", pid, "/stat"))
	return strings.Contains(string(stat), ") T ")
}

func termiosOf(t *testing.T, term *testbed.Terminal) unix.Termios {
	t.Helper()
	tty, err := os.OpenFile(term.Format("#{pane_tty}"), os.O_RDONLY|syscall.O_NOCTTY, 0)
	if err != nil {
		t.Fatal(err)
	}
	defer tty.Close()
	settings, err := unix.IoctlGetTermios(int(tty.Fd()), unix.TCGETS)
	if err != nil {
		t.Fatal(err)
	}
	return *settings
}

func TestInteractiveSession(t *testing.T) {
	t.Parallel()
	testbed.Each(t, testbed.Newest, func(t *testing.T, a testbed.Agent) {
		g := newGate(t)
		b := rig.NewBed(t, a, g.step(), model.Text("first answer"))
		b.AddMemory()
		b.Setenv("DEPLOY_TOKEN", "canary")
		term := b.Terminal()
		command := "agentrun " + a.Name + " " + testbed.Quote(b.Permit()...)
		term.Line(command)
		term.WaitFor(b.Ready())
		agent := b.Find("the agent", func(p procwatch.Process) bool { return p.Role == procwatch.Agent })
		daemon := b.Daemon("memory") // so the session is in no shared daemon

		term.Paste("pasted one\npasted two")
		term.WaitFor("pasted two")
		term.Keys("C-z")
		term.WaitFor("Stopped")
		term.WaitForPrompt()
		if !stopped(agent.PID) || term.Format(modeFlags) != saneModes {
			t.Errorf("after Ctrl-Z: stopped %v, modes %s", stopped(agent.PID), term.Format(modeFlags))
		}
		term.Resize(100, 30)
		term.Line("clear; fg")
		term.Wait("the draft", func(screen string) bool { return !stopped(agent.PID) && strings.Contains(screen, "pasted two") })
		term.Submit(" and typed")
		g.wait(t)
		rig.Contains(t, b.Model.Last().User, "pasted one\npasted two and typed")
		g.reply <- model.Shell(fmt.Sprint("kill ", daemon.PID))
		term.WaitFor("first answer")
		rig.Contains(t, b.Model.Last().Result(0), "AGENTRUN-VETO: ")
		if !rig.ID(daemon).Alive() {
			t.Error("the daemon died")
		}
		term.Submit(map[string]string{"claude": "/exit", "codex": "/quit"}[a.Name])
		exitCode(t, term, 0)

		term.Line("clear; " + command)
		agent = b.Find("the second agent", func(p procwatch.Process) bool { return p.Role == procwatch.Agent })
		term.Wait("the agent to take the screen", func(screen string) bool {
			return term.Format(modeFlags) != saneModes && strings.Contains(screen, b.Ready())
		})
		_ = rig.ID(agent).Signal(syscall.SIGKILL)
		testbed.Eventually(t, "the session to end", func() bool { return len(b.PS()) == 0 })
		term.Keys("C-l")
		exitCode(t, term, 137)
		if modes := term.Format(modeFlags); modes != saneModes {
			t.Errorf("modes after a crash: %s", modes)
		}
	})
}

func TestWithheldVariablesAreListedOnce(t *testing.T) {
	b := rig.PlainBed(t)
	b.Setenv("DEPLOY_TOKEN", "canary")
	b.Script(b.Bin+"/claude", "true")
	term := b.Terminal()
	term.Line("agentrun claude -p hi; echo headless=$?; agentrun claude; agentrun claude; echo done=$?")
	before, after, _ := strings.Cut(term.WaitFor("done=0"), "headless=0")
	rig.Lacks(t, before+after, "canary")
	if strings.Count(before, "DEPLOY_TOKEN") != 1 || strings.Contains(after, "DEPLOY_TOKEN") {
		t.Errorf("before:\n%s\nafter:\n%s", before, after)
	}
}

func TestSizeAndKeys(t *testing.T) {
	b := rig.PlainBed(t)
	b.Script("program", `trap 'stty size' WINCH; trap 'echo interrupted; exit 3' INT; stty size; while :; do read -t 0.05 && echo "read $REPLY."; done`)
	term := b.Terminal()
	// The shell in between must stop too, or the job never would.
	term.Line(`bash -c 'trap : INT; agentrun run -- ./program; exit'`)
	term.WaitFor("40 120")
	term.Resize(90, 33)
	term.WaitFor("33 90")
	term.Keys("C-z")
	term.WaitFor("Stopped")
	term.Resize(80, 25)
	term.Line("fg")
	term.WaitFor("25 80")
	term.Line("a line")
	term.WaitFor("read a line.")
	term.Keys("C-c")
	term.WaitFor("interrupted")
	exitCode(t, term, 3)
}

func TestTerminalIsRestored(t *testing.T) {
	t.Parallel()
	for _, victim := range []string{"agent", "outer", "monitor"} {
		t.Run(victim, func(t *testing.T) {
			b := rig.PlainBed(t)
			b.Script("program", `stty raw -echo; printf '\e[?1049h\e[?1003;1006h\e[?25l\e[?1h\e=\e[?2004h\e[>1uready'; echo $$ >agent.pid; exec sleep 600`)
			term := b.Terminal()
			// A shell with job control would restore the terminal itself.
			term.Line(`sh -c 'echo $$ >sh.pid; until [ -e go ]; do sleep 0.02; done; agentrun run -- ./program; sleep 600'`)
			b.PidIn("sh.pid")
			before := termiosOf(t, term)
			b.Write("go", "")
			agent := b.PidIn("agent.pid")
			outer, monitor := b.Supervisors()
			testbed.Eventually(t, "the modes to be set", func() bool { return term.Format(modeFlags) == "111110" && termiosOf(t, term) != before })
			_ = map[string]proc.ID{"agent": agent, "outer": outer, "monitor": monitor}[victim].Signal(syscall.SIGKILL)
			testbed.Eventually(t, "the terminal to be restored", func() bool {
				return term.Format(modeFlags) == saneModes && termiosOf(t, term) == before && !agent.Alive()
			})
		})
	}
}

func TestHangupEndsTheSession(t *testing.T) {
	b := rig.PlainBed(t)
	b.Script("stubborn", stubborn)
	term := b.Terminal()
	term.Line("agentrun run -- ./stubborn")
	started := []proc.ID{b.PidIn("agent.pid"), b.PidIn("daemon.pid")}
	_ = term.Server.Signal(syscall.SIGKILL)
	testbed.Eventually(t, "everything to end", func() bool { return len(b.Debris()) == 0 && !slices.ContainsFunc(started, proc.ID.Alive) })
}

func TestStartedInTheBackground(t *testing.T) {
	b := rig.PlainBed(t)
	term := b.Terminal()
	term.Line(`agentrun run -- sh -c 'echo "from the $0"' background & wait $!`)
	term.WaitFor("from the background")
	exitCode(t, term, 0)

	// One that wants input leaves the shell's alone, and gets its own after fg.
	term.Line(`agentrun run -- sh -c 'echo $$ >pid; read line; echo "read $line."' &`)
	b.PidIn("pid")
	term.Line(`echo "the $0 has it"; fg`)
	term.WaitFor("bash has it")
	term.Line("mine")
	term.WaitFor("read mine.")

	// A full-screen program is stopped, as it would be bare.
	term.WaitForPrompt()
	term.Line(`set -b; agentrun run -- sh -c 'stty raw; echo "full $0"; head -c1' screen &`)
	rig.Lacks(t, term.WaitFor("Stopped"), "full screen")
	term.Line("fg")
	term.WaitFor("full screen")
}

func TestPipedIntoAPager(t *testing.T) {
	b := rig.PlainBed(t)
	b.Script("pager", `stty -icanon -echo </dev/tty; read first; echo "paging $first"; read -rn3 keys </dev/tty; stty sane </dev/tty; echo "keys $keys."; touch quit`)
	term := b.Terminal()
	term.Line(`agentrun run -- sh -c 'echo text; until [ -e quit ]; do sleep 0.02; done' | ./pager`)
	term.WaitFor("paging text")
	term.Type("jkq")
	term.WaitFor("keys jkq.")
	exitCode(t, term, 0)
}

func TestPipedSessionGetsInputWhenItAsks(t *testing.T) {
	b := rig.PlainBed(t)
	term := b.Terminal()
	term.Line(`agentrun run -- sh -c 'echo "ask $0"; read line; echo "read $line."' one | cat`)
	term.WaitFor("ask one")
	term.Line("first")
	term.WaitFor("read first.")
	term.WaitForPrompt()

	// read -t waits with select, which shows no sign of wanting input.
	term.Line(`agentrun run -- bash -c 'echo "ask $0"; read -t 600 line; echo "read $line."' two | cat`)
	term.WaitFor("ask two")
	term.Line("second")
	term.WaitFor("read second.")
	term.WaitForPrompt()

	term.Line(`echo data | agentrun run -- bash -c 'read -sp "ask $0" word </dev/tty; echo "${#word} letters, $(cat)."' three`)
	term.WaitFor("ask three")
	term.Line("secret")
	rig.Lacks(t, term.WaitFor("6 letters, data."), "secret")
}

func TestHeadlessRunLeavesTheTerminalAlone(t *testing.T) {
	b := rig.PlainBed(t)
	b.Script(b.Bin+"/claude", `trap 'exit 0' INT; echo $$ >pid; until [ -e exit ]; do read -t 0.02 <> <(:); done; echo answer`)
	term := b.Terminal()
	term.Line("agentrun claude -p hi")
	agent := b.PidIn("pid")
	term.Keys("C-z")
	term.WaitFor("Stopped")
	if !stopped(agent.PID) {
		t.Error("the agent runs on")
	}
	term.Line("fg")
	testbed.Eventually(t, "the agent to go on", func() bool { return !stopped(agent.PID) })
	term.Keys("C-c")
	exitCode(t, term, 130)

	term.Line("rm pid; agentrun claude -p hi")
	testbed.Eventually(t, "the second agent", func() bool { return len(b.PS()) > 0 })
	term.Line(`echo "typed $((1+1)) ahead"`)
	b.Write("exit", "")
	term.WaitFor("answer\n")
	term.WaitFor("typed 2 ahead")
}
