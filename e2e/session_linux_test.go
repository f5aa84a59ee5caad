package e2e

import (
	"fmt"
	"net"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/agentrun/agentrun/e2e/rig"
	"github.com/agentrun/agentrun/internal/proc"
	"github.com/agentrun/agentrun/internal/testbed"
	"github.com/agentrun/agentrun/procwatch"
)

func TestStreamsKeepTheirBytes(t *testing.T) {
	b := rig.PlainBed(t)
	r := b.Sh(`printf 'in\r\n\0\377' | agentrun run -- sh -c 'cat; printf "%s\n" "$0" >&2; cat <&3; : </dev/tty; exit 7' $'\xfe' 3<<<three`)
	if want := (testbed.Result{Code: 7, Stdout: "in\r\n\x00\xffthree\n", Stderr: "\xfe\n"}); r != want {
		t.Errorf("got %#v, want %#v", r, want)
	}
	b.Expect(b.Agentrun("run", "--", "sh", "-c", "kill -SEGV $$"), 139)
	b.Expect(b.Sh(`agentrun run -- yes | head -1; exit ${PIPESTATUS[0]}`), 141)
	b.Expect(b.Sh(`nohup agentrun run -- sh -c 'kill -HUP $$; echo survived' </dev/null`), 0, "survived")
	// With no shell to continue it, a program that stops itself is continued.
	b.Expect(b.Agentrun("run", "--", "sh", "-c", "kill -STOP $$; echo continued"), 0, "continued")
	b.ExpectNothingLeft()
}

func TestSpooledOutput(t *testing.T) {
	b := rig.PlainBed(t)
	const late = ` | { until agentrun log | grep -q ' exit '; do sleep 0.05; done; cksum; }; exit ${PIPESTATUS[0]}`
	run := func(agent, options string) testbed.Result {
		b.Script(b.Bin+"/claude", agent)
		return b.Sh("rm -rf ~/.local/state; agentrun " + options + late)
	}
	const both = `for i in $(seq 200); do echo out $i; echo err $i >/dev/stderr; done; seq 1000000`
	b.Expect(run(both, "claude -p hi 2>&1"), 0, b.Sh("{ "+both+"; } 2>&1 | cksum").Stdout)

	// One write that does not wait, and a survivor that holds the pipe open.
	b.Expect(run(`setsid sleep 600 & head -c 1000000 /dev/zero | dd bs=1000000 iflag=fullblock oflag=nonblock status=none`, "--keep sleep claude -p hi"),
		0, b.Sh("head -c 1000000 /dev/zero | cksum").Stdout)

	b.Expect(run(`head -c 2000000 /dev/zero; exec sleep 600`, "--max-output 1MB claude -p hi"), 125, "output is cut", "--max-output")
}

func TestSignalsAreForwarded(t *testing.T) {
	b := rig.PlainBed(t)
	session := b.Launch("run", "--", "bash", "-c", `trap 'echo got USR1' USR1; trap 'exit 0' TERM; echo $$ >pid; while :; do read -t 0.05 <> <(:); done`)
	b.PidIn("pid")
	_ = session.Signal(syscall.SIGUSR1)
	testbed.Eventually(t, "the signal to arrive", func() bool { return strings.Contains(session.Stdout(), "got USR1") })
	_ = session.Signal(syscall.SIGTERM)
	b.Expect(session.Wait(), 143)
}

// stubborn starts what is hardest to end, and then waits for the file "exit".
const stubborn = `
sh -c 'echo $$ >plain.pid; exec sleep 600' &
setsid sh -c 'echo $$ >setsid.pid; exec sleep 600' &
(setsid env -i sh -c 'trap "" TERM HUP; echo $$ >daemon.pid; exec /bin/sleep 600' &)
setsid sh -c 'trap "echo polite >term.txt; exit" TERM; echo $$ >polite.pid; kill -STOP $$; sleep 600 & wait' &
trap '' HUP INT TERM
echo $$ >agent.pid
until [ -e exit ]; do read -t 0.05 <> <(:); done
exit 0`

func TestEveryEndingLeavesNothing(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		name, victim string
		signal       syscall.Signal
		code         int
	}{
		{"exit", "", 0, 0},
		{"crash", "agent", syscall.SIGKILL, 137},
		{"ignored TERM", "outer", syscall.SIGTERM, 143},
		{"killed outer", "outer", syscall.SIGKILL, 137},
		{"killed monitor", "monitor", syscall.SIGKILL, 125},
	} {
		t.Run(c.name, func(t *testing.T) {
			b := rig.PlainBed(t)
			b.Script("stubborn", stubborn)
			// The decoy is agentrun's child too, but none of the session's.
			session := b.Start(b.Command("sh", "-c", `env -i sleep 600 >/dev/null 2>&1 & echo $! >decoy.pid; exec agentrun run -- ./stubborn`))
			var started []proc.ID
			for _, name := range []string{"plain", "setsid", "daemon", "polite", "agent"} {
				started = append(started, b.PidIn(name+".pid"))
			}
			decoy := b.PidIn("decoy.pid")
			outer, monitor := b.Supervisors()
			if c.victim == "" {
				b.Write("exit", "")
			}
			_ = map[string]proc.ID{"agent": started[4], "outer": outer, "monitor": monitor}[c.victim].Signal(c.signal)
			r := b.Expect(session.Wait(), c.code)
			if c.name == "killed outer" {
				testbed.Eventually(t, "the monitor to finish", func() bool { return !monitor.Alive() })
			} else if strings.Count(r.Stderr, "left running: ") != 1 {
				t.Errorf("want one line about the leftovers: %v", r)
			}
			for _, p := range started {
				if p.Alive() {
					t.Errorf("%q survived", proc.Argv(p.PID))
				}
			}
			if !b.Exists("term.txt") {
				t.Error("SIGTERM did not come before SIGKILL")
			}
			if !decoy.Alive() {
				t.Error("the decoy was ended")
			}
			_ = decoy.Signal(syscall.SIGKILL)
			b.ExpectNothingLeft()
		})
	}
}

func TestTimeout(t *testing.T) {
	b := rig.PlainBed(t)
	b.Expect(b.Agentrun("--timeout", "50ms", "run", "--", "sleep", "600"), 124, "--timeout")
	b.Expect(b.Agentrun("run", "--timeout", "10m", "--", "true"), 0)
	b.ExpectNothingLeft()
}

func TestSharedDaemonsAreSpared(t *testing.T) {
	b := rig.PlainBed(t)
	b.Link("tmux", testbed.Tool(t, "tmux"))
	r := b.Agentrun("--keep", "sleep 601", "run", "--", "bash", "-c", `
		tmux -S ./socket new-session -d 'echo $$ >pane.pid; exec sleep 600'
		sleep 601 & echo $! >kept.pid
		(exec -a ssh-agent sleep 602) & echo $! >ssh.pid
		(exec -a 'chromium --headless' sleep 603) & echo $! >headless.pid
		until [ -s pane.pid ] && [ $(pgrep -c -x -P $$ sleep) = 3 ]; do sleep 0.01; done`)
	b.Expect(r, 0, "ended 1 process left running: sleep (pid "+strings.TrimSpace(b.Read("headless.pid"))+")")
	for _, name := range []string{"pane.pid", "kept.pid", "ssh.pid"} {
		if !b.PidIn(name).Alive() {
			t.Errorf("%s was ended", name)
		}
	}
}

func TestOwnDaemonsAreProtected(t *testing.T) {
	b := rig.PlainBed(t)
	testbed.Isolated(t)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	socket, _ := listener.(*net.TCPListener).File()
	server := b.Command("sleep", "601")
	server.ExtraFiles = []*os.File{socket}
	b.Write(".mcp.json", fmt.Sprintf(`{"mcpServers":{"docs":{"type":"http","url":"http://%s/mcp"}}}`, listener.Addr()))
	http := b.Start(server)
	outside := b.Start(b.Command("sleep", "602"))
	_ = listener.Close()
	_ = socket.Close()

	b.Script(b.Bin+"/claude", `setsid sleep 603 & setsid sleep 604 & wait`)
	b.Launch("--protect", "^sleep 60[23]$", "claude", "-p", "hi")
	role := func(argument string) procwatch.Process {
		return b.Find("sleep "+argument, func(p procwatch.Process) bool { return strings.Join(p.Argv, " ") == "sleep "+argument })
	}
	if p := role("601"); p.PID != http.PID || p.Server != "docs" || p.Role != procwatch.MCP || len(p.Listens) != 1 {
		t.Errorf("the HTTP server: %+v", p)
	}
	if p := role("602"); p.PID != outside.PID || p.Role != procwatch.MCP {
		t.Errorf("the daemon outside: %+v", p)
	}
	if inside, job := role("603"), role("604"); inside.Role != procwatch.MCP || job.Role != procwatch.Job {
		t.Errorf("inside the session: %+v and %+v", inside, job)
	}
	b.Find("the host", func(p procwatch.Process) bool { return p.PID == os.Getpid() && p.Role == procwatch.Host })
	b.Expect(b.Agentrun("ps"), 0, "session ", "docs", "└ sleep 604")
}
