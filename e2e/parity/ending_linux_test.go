package parity

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"

	"github.com/agentrun/agentrun/internal/proc"
	"github.com/agentrun/agentrun/internal/testbed"
	"github.com/agentrun/agentrun/internal/verify/model"
)

// unreadPipe returns the end of a pipe to write to, whose other end is never read.
func (w *world) unreadPipe() (end *os.File, isFull func() bool) {
	reader, end, err := os.Pipe()
	if err != nil {
		w.t.Fatal(err)
	}
	w.t.Cleanup(func() {
		_ = reader.Close()
		_ = end.Close()
	})
	return end, func() bool {
		fds := []unix.PollFd{{Fd: int32(end.Fd()), Events: unix.POLLOUT}}
		n, err := unix.Poll(fds, 0)
		return n == 0 && err == nil
	}
}

func TestTermWhileNobodyReadsThePipe(t *testing.T) {
	compare(t, scenario{places: onTheHost, agents: testbed.Newest, intended: []difference{{told: "bytes were left unread"}}, play: func(w *world) {
		w.options = []string{"--grace", "200ms"}
		w.cue(model.Text(strings.Repeat("a long answer ", 20_000)))
		cmd := w.Command(w.command(w.Headless("go")...)...)
		var isFull func() bool
		cmd.Stdout, isFull = w.unreadPipe()
		session := w.Start(cmd)
		testbed.Eventually(w.t, "the pipe to fill", isFull)
		_ = session.Signal(syscall.SIGTERM)
		result := session.Wait()
		w.listen(result.Stderr)
		if w.supervised && result.Code != 143 {
			w.t.Errorf("exit %d", result.Code)
		}
	}})
}

func TestTimeoutWhileNobodyReadsEitherStream(t *testing.T) {
	t.Parallel()
	w := newWorld(t, testbed.None, true)
	w.options = []string{"--timeout", "300ms", "--grace", "200ms"}
	cmd := w.Command(w.program("yes")...)
	cmd.Stdout, _ = w.unreadPipe()
	cmd.Stderr = cmd.Stdout
	if result := w.Start(cmd).Wait(); result.Code != 124 {
		t.Error(result)
	}
}

func TestEndingWhileNobodyReadsTheTerminal(t *testing.T) {
	for name, timeout := range map[string]string{"TERM": "0", "timeout": "1s"} {
		t.Run(name, func(t *testing.T) {
			compare(t, scenario{agents: noAgent, intended: []difference{{told: "before the terminal had taken all of the output"}}, play: func(w *world) {
				master, slave, err := pty.Open()
				if err != nil {
					w.t.Fatal(err)
				}
				w.t.Cleanup(func() {
					_ = master.Close()
					_ = slave.Close()
				})
				w.options = []string{"--timeout", timeout, "--grace", "200ms"}
				argv := w.program("yes")
				if !w.supervised {
					argv = append([]string{"timeout", timeout}, argv...)
				}
				cmd := w.Command(argv...)
				cmd.Stdin = slave
				cmd.Stdout = slave
				session := w.Start(cmd)
				testbed.Eventually(w.t, "the terminal to fill", func() bool {
					n, err := unix.Poll([]unix.PollFd{{Fd: int32(slave.Fd()), Events: unix.POLLOUT}}, 0)
					return n == 0 && err == nil
				})
				if name == "TERM" {
					_ = session.Signal(syscall.SIGTERM)
				}
				w.observeResult(session.Wait())
				mode, err := unix.IoctlGetTermios(int(slave.Fd()), unix.TCGETS)
				w.observe("terminal", fmt.Sprint(mode, err))
			}})
		})
	}
}

func TestAProgramThatDrainsSlowly(t *testing.T) {
	t.Parallel()
	// The shell in front dies at once, and the drain takes longer than teardown's own two seconds.
	const drains = `bash -c 'trap "sleep 2.5; echo drained; exit" TERM; echo ready; while :; do sleep 0.05; done' 2>/dev/null; true`
	for grace, want := range map[string]bool{"0": true, "30s": true, "200ms": false} {
		t.Run(grace, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t, testbed.None, true)
			w.options = []string{"--grace", grace}
			session := w.Start(w.Command(w.program("sh", "-c", drains)...))
			testbed.Eventually(t, "the program", func() bool { return session.Stdout() != "" })
			_ = session.Signal(syscall.SIGTERM)
			if result := session.Wait(); result.Code != 143 || strings.Contains(result.Stdout, "drained") != want {
				t.Error(result)
			}
		})
	}
}

// Here the bare side's init is tini.
func TestSignalsToAnInit(t *testing.T) {
	compare(t, scenario{agents: noAgent, play: func(w *world) {
		program := w.Write("report.py", `import signal
every = signal.valid_signals()
signal.pthread_sigmask(signal.SIG_BLOCK, every)
print("ready", flush=True)
while True:
    number = signal.sigwaitinfo(every).si_signo
    print("got", int(number), flush=True)
    if number == signal.SIGTERM:
        break
`)
		argv := w.program("python3", program)
		if !w.supervised {
			argv = append([]string{testbed.Tool(w.t, "tini"), "--"}, argv...)
		}
		session := w.Start(w.Command(append([]string{"unshare", "--user", "--map-current-user", "--pid", "--fork", "--mount-proc"}, argv...)...))
		await := func(line string) {
			testbed.Eventually(w.t, line+", "+w.side(), func() bool { return strings.Contains(session.Stdout(), line+"\n") })
		}
		await("ready")
		first := proc.Descendants(session.PID, nil)[0]
		// These cannot be caught, belong to the C library, or are not passed on by tini.
		skipped := []syscall.Signal{
			syscall.SIGKILL, syscall.SIGSTOP, 32, 33, syscall.SIGCHLD, syscall.SIGTTIN, syscall.SIGTTOU,
			syscall.SIGILL, syscall.SIGTRAP, syscall.SIGABRT, syscall.SIGBUS, syscall.SIGFPE, syscall.SIGSEGV, syscall.SIGSYS,
		}
		for sig := syscall.Signal(1); sig <= 64; sig++ {
			if sig != syscall.SIGTERM && !slices.Contains(skipped, sig) {
				_ = first.Signal(sig)
				await(fmt.Sprint("got ", int(sig)))
			}
		}
		w.observe("signals", session.Stdout())
		// tini outlives these.
		for _, sig := range skipped[7:] {
			_ = first.Signal(sig)
		}
		_ = first.Signal(syscall.SIGTERM)
		await("got 15")
		w.observe("exit", fmt.Sprint(session.Wait().Code))
	}})
}

// shim is an MCP server that relays to a shared daemon, which it starts if there is none.
const shim = `const net = require("net"), socket = process.env.HOME + "/shared.sock";
if (!require("fs").existsSync(socket)) {
  const daemon = require("child_process").spawn("node", [process.env.HOME + "/scripts/notes-server.js", socket], { detached: true, stdio: "ignore" });
  require("fs").writeFileSync(process.env.HOME + "/daemon.pid", daemon.pid + "\n");
  daemon.unref();
}
(function connect() {
  const link = net.connect(socket, () => process.stdin.on("end", () => process.exit()).pipe(link).pipe(process.stdout));
  link.on("error", () => setTimeout(connect, 20));
})();
`

func TestADaemonThatAnotherSessionUses(t *testing.T) {
	compare(t, scenario{agents: testbed.Agents, play: func(w *world) {
		w.AddMCP("shared", "node", w.Write("~/scripts/shim.js", shim))
		ask := model.MCP("shared", "variable", map[string]string{"name": "HOME"})
		stepA, awaitA, resumeA := w.pause(model.Text("a is done"))
		w.cue(stepA)
		a := w.startTurn()
		awaitA()
		daemon := w.pidIn("~/daemon.pid")

		stepB, awaitB, resumeB := w.pause(ask)
		w.cue(stepB)
		b := w.startTurn()
		awaitB()
		resumeA()
		w.observeResult(a.Wait())
		resumeB()
		w.finish(b)
		w.want(w.toolResult(0), "HOME is")
		if w.supervised {
			testbed.Eventually(w.t, "the unused daemon, and all else, to end", func() bool { return !daemon.Alive() && len(w.Processes()) == 0 })
		}
	}})
}

func TestAnHTTPServerThatAnotherSessionUses(t *testing.T) {
	t.Parallel()
	w := newWorld(t, testbed.Claude, true)
	server := w.Write("~/server.js", `const s = require("http").createServer((_, r) => r.writeHead(404, { connection: "close" }).end()).listen(0, () => {
  require("fs").writeFileSync("port", "" + s.address().port); require("fs").writeFileSync("server.pid", process.pid + "\n") })`)
	a := w.Start(w.Command(w.program("sh", "-c", "setsid -f node "+server+" >/dev/null 2>&1; until [ -e go ]; do sleep 0.02; done")...))
	daemon := w.pidIn("server.pid")
	step, await, resume := w.pause(model.Text("done"))
	w.cue(step)
	b := w.startTurn("--mcp-config", `{"mcpServers":{"web":{"type":"http","url":"http://127.0.0.1:`+w.Read("port")+`/"}}}`)
	await()
	w.Write("go", "")
	if result := a.Wait(); result.Stderr != "" || !daemon.Alive() {
		t.Fatalf("the server was ended: %v", result)
	}
	resume()
	b.Wait()
	testbed.Eventually(t, "the unused server to end", func() bool { return !daemon.Alive() })
}

// detach is a command that leaves a process behind, which writes its pid to NAME.pid,
// and makes NAME.done once the file go exists. All three are in the home.
func detach(name string) string {
	return fmt.Sprintf(`setsid -f sh -c 'echo $$ > ~/%[1]s.pid; until [ -e ~/go ]; do sleep 0.02; done; touch ~/%[1]s.done' >/dev/null 2>&1; `+
		`until [ -s ~/%[1]s.pid ]; do sleep 0.02; done`, name)
}

func TestWhatIsLeftAtTheEnd(t *testing.T) {
	compare(t, scenario{agents: testbed.Agents, intended: []difference{
		{facet: "left", lines: "^(job|SessionStart) (true|false)$", told: "; to keep one: agentrun --keep PATTERN c"},
	}, play: func(w *world) {
		w.Script("~/scripts/note-event", `cat >/dev/null; ~/scripts/detach-"$1"`)
		names := []string{"job", "SessionStart", "Stop"}
		if w.Agent.Name == "claude" {
			names = append(names, "SessionEnd")
			w.Write(".claude/settings.local.json", `{"hooks":{"SessionEnd":[{"hooks":[{"type":"command","command":"~/scripts/detach-SessionEnd"}]}]}}`)
		}
		for _, name := range names {
			w.Script("~/scripts/detach-"+name, detach(name))
		}
		// This server outlives its input, and is no leftover.
		w.AddMCP("stubborn", w.Script("~/scripts/stubborn", "trap '' TERM INT; node ~/scripts/notes-server.js; exec tail -f /dev/null"))
		w.turn(model.Shell("~/scripts/detach-job"))
		if strings.Contains(w.voice, "tail") || strings.Contains(w.voice, "stubborn") {
			w.t.Errorf("the agent's own server is called a leftover: %s", w.voice)
		}
		for _, name := range names {
			pid, _ := strconv.Atoi(strings.TrimSpace(w.Read("~/" + name + ".pid")))
			st, found := proc.Read(pid)
			w.observe("left", fmt.Sprint(name, " ", found && !st.Zombie))
		}
		w.Write("~/go", "")
		for _, name := range names[2:] {
			testbed.Eventually(w.t, "the work of the "+name+" hook", func() bool { return w.Exists("~/" + name + ".done") })
		}
	}})
}
