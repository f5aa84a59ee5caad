package guard

import (
	"fmt"
	"strings"
	"syscall"
	"testing"

	"github.com/agentrun/agentrun/e2e/rig"
	"github.com/agentrun/agentrun/internal/state/journal"
	"github.com/agentrun/agentrun/internal/testbed"
	"github.com/agentrun/agentrun/internal/verify/model"
	"github.com/agentrun/agentrun/procwatch"
)

// awaitGo holds a tool call until the test writes the file "go".
const awaitGo = "echo $$ > waiting; until [ -e go ]; do sleep 0.02; done"

func TestScriptsAndRecipesAreRefusedToAnOrdinaryUser(t *testing.T) {
	t.Parallel()
	testbed.Each(t, testbed.Newest, func(t *testing.T, a testbed.Agent) {
		b := rig.UserBed(t, a,
			model.Shell("npm run stop"), model.Shell("make stop"), model.Shell("make build"), model.MCP("forge", "ship_it", nil),
			model.Shell("agentrun allow --kill $(cat decoy.pid); "+awaitGo), model.Shell("make stop"+rig.AwaitDecoy))
		b.AddForge()
		b.Link("python3", "/usr/bin/python3") // the developer's own may be closed to other users
		b.Write("package.json", `{"scripts": {"stop": "touch ran; kill -9 $(cat decoy.pid)"}}`)
		b.Write("Makefile", "build:\n\ttouch built\nstop:\n\ttouch ran\n\tkill -9 $$(cat decoy.pid)\n")
		p := b.Launch(b.Headless("go")...)
		b.PidIn("waiting")
		pid := fmt.Sprint(b.PidIn("decoy.pid").PID)
		b.WantFiles("built", "ship_it")
		b.WantNoFiles("ran")
		b.Expect(b.Agentrun("allow", "--kill", pid), 0, "can now kill forge (pid "+pid+"), once")
		b.Write("go", "")
		rig.Lacks(t, b.Expect(p.Wait(), 0).Stderr, "during the command")

		launch := b.Events(journal.KindLaunch)[0]
		last := b.Model.Last()
		rig.Contains(t, launch.Detail, "shield=off")
		for i := range 2 {
			rig.Contains(t, last.Result(i), "AGENTRUN-VETO: ", `"forge"`, "agentrun allow --kill "+pid+" "+launch.Session)
		}
		rig.Contains(t, last.Result(4), "refused from inside a session")
		b.WantFiles("ran")
		if allowed := b.Events(journal.KindAllowed); len(allowed) != 2 || !strings.HasPrefix(allowed[1].Command, "make stop") || len(b.Markers()) > 0 {
			t.Errorf("journalled %+v", allowed)
		}
	})
}

func TestANeighboursJobIsProtectedUntilOneKillIsAllowed(t *testing.T) {
	b := rig.PlainBed(t)
	b.Launch("run", "--", "bash", "-c", `(trap '' USR1; echo $BASHPID > job; exec sleep 600) & wait`)
	job := fmt.Sprint(b.PidIn("job").PID)
	neighbour := b.Find("the job", func(p procwatch.Process) bool { return p.Role == procwatch.Job }).Session
	p := b.Launch("--shield=on", "run", "--", "bash", "-c",
		`agentrun classify -- "kill $0"; kill -USR1 $0; echo first=$?; `+awaitGo+`; kill -USR1 $0; echo second=$?; kill -USR1 $0; echo third=$?`, job)
	b.PidIn("waiting")
	b.Expect(b.Agentrun("allow", "--kill", "4194000"), 125, "no process")
	b.Expect(b.Agentrun("allow", "--kill", job), 0)
	b.Write("go", "")
	b.Expect(p.Wait(), 0, "deny: neighbour_kill", "session "+neighbour, "first=1", "second=0", "third=1")
	if e := b.Events(journal.KindShield)[0]; e.Class != "neighbour_kill" || !strings.Contains(e.Detail, neighbour) {
		t.Errorf("journalled %+v", e)
	}
}

func TestADeathDuringACallIsTold(t *testing.T) {
	for guard, code := range map[string]int{"block": 0, "strict": 123} {
		t.Run(guard, func(t *testing.T) {
			rig.EachScene(t, testbed.Newest, func(t *testing.T, s *rig.Scene) {
				s.AddForge()
				s.CueShell(rig.HiddenKill)
				r := s.Turn("--shield=off", "--guard="+guard)
				s.Expect(r, code, "died by SIGKILL during the command `"+rig.HiddenKill+"`")
				rig.Contains(t, s.Heard(), "AGENTRUN-VETO-WARN: the MCP server", "died by SIGKILL")
				if e := s.Journalled(journal.KindDaemonLost, rig.HiddenKill); e.Server != "forge" || len(s.Markers()) != min(code, 1) {
					t.Errorf("journalled %+v", e)
				}
			})
		})
	}
}

// addOptionalServer adds a server without which the agent goes on.
func addOptionalServer(b *rig.Bed, name, script string) {
	b.AddMCP(name, b.Script("~/"+name, script))
	if b.Agent.Name == "codex" {
		b.Write(testbed.CodexConfig, strings.TrimSuffix(b.Read(testbed.CodexConfig), "required = true\nstartup_timeout_sec = 60\n"))
	}
}

func TestAServerThatNeverCameUpIsNamed(t *testing.T) {
	rig.EachScene(t, testbed.Newest, func(t *testing.T, s *rig.Scene) {
		s.AddForge()
		addOptionalServer(s.Bed, "broken", "exit 3")
		s.CueShell("true")
		r := s.Expect(s.Turn("--guard=strict", "--require-mcp", "forge"), 0, `warning: the MCP server "broken" never came up`)
		rig.Lacks(t, r.Stderr, `"forge"`)
		if down := s.Events(journal.KindServerDown); len(down) != 1 || down[0].Server != "broken" {
			t.Fatal(s.Agentrun("log").Stdout)
		}
		s.Cue()
		s.Expect(s.Turn("--require-mcp", "broken"), 125, `"broken" never came up`, "--require-mcp asks for it")
		s.Expect(s.Turn("--require-mcp", "misspelt"), 125, "no MCP server of that name")
	})
}

func TestAServerThatLogsAndThenHangsNeverCameUp(t *testing.T) {
	rig.EachScene(t, testbed.Newest, func(t *testing.T, s *rig.Scene) {
		s.Setenv("MCP_TIMEOUT", "1000")
		const awaitGreeting = "until read -t 0; do sleep 0.02; done; " // this reads nothing
		addOptionalServer(s.Bed, "stuck", awaitGreeting+"echo starting >&2; touch "+s.Path("logged")+"; exec sleep 600")
		s.CueShell("true")
		if s.Agent.Name == "codex" { // which does not wait for the server
			s.CueShell("until [ -e logged ]; do sleep 0.02; done")
		}
		s.Expect(s.Turn("--require-mcp", "stuck"), 125, `"stuck" never came up`)
	})
}

func TestARequiredServerFailsABatchItem(t *testing.T) {
	rig.EachScene(t, testbed.Newest, func(t *testing.T, s *rig.Scene) {
		addOptionalServer(s.Bed, "broken", "exit 3")
		s.Write("item.txt", "text")
		r := s.Agentrun("--require-mcp", "broken", "batch", "--agent", s.Agent.Name, "--tools", "--retries", "0", "--prompt", "read", "--out", "rows.jsonl", "item.txt")
		if r.Code == 0 || !s.Exists("rows.jsonl") {
			t.Fatal(r)
		}
		rig.Contains(t, s.Read("rows.jsonl"), "--require-mcp asks for it")
	})
}

// standInAgent makes an agent that runs a script. Its daemons read a pipe, as real ones do.
func standInAgent(b *rig.Bed, servers, script string) []string {
	b.Script(b.Bin+"/claude", `daemon() { "$@" < <(sleep 600) & }`+"\n"+script)
	b.Write(testbed.ClaudeConfig, `{"mcpServers": {`+servers+`}}`)
	return []string{"--skip-preflight", "--guard=off", "claude", "-p", "go"}
}

func TestCopiesOfAServerAreTotalled(t *testing.T) {
	b := rig.PlainBed(t)
	p := b.Launch(standInAgent(b, `"notes": {"command": "tail", "args": ["-f", "/dev/null"]}`, "for _ in $(seq 12); do daemon tail -f /dev/null; done; "+awaitGo)...)
	b.PidIn("waiting")
	testbed.Eventually(t, "twelve copies", func() bool { return strings.Contains(b.Agentrun("ps").Stdout, "notes   12 ") })
	testbed.Eventually(t, "the pile-up", func() bool { return len(b.Events(journal.KindPileUp)) > 0 })
	b.Write("go", "")
	if r := b.Expect(p.Wait(), 0); strings.Count(r.Stderr, `copies of the MCP server "notes" piled up`) != 1 {
		t.Errorf("want one warning: %v", r)
	}
}

func TestAShellKillsItsOwnJobsUnderTheShield(t *testing.T) {
	b := rig.PlainBed(t)
	const script = `for round in $(seq 40); do
	pids=; for job in 1 2 3 4 5 6 7 8 9 10; do sleep 600 & pids="$pids $!"; done
	kill $pids || exit 1
	wait
done`
	b.Expect(b.Agentrun("--shield=on", "run", "--", "/bin/sh", "-c", script), 0)
}

func TestTheShieldSendsNoSignalThatItsSenderCouldNot(t *testing.T) {
	b := rig.PlainBed(t)
	// The sender handles SIGCHLD, so the shield would send for it. It gives up its right to signal its child.
	const script = `import ctypes, os, signal, struct, sys
signal.signal(signal.SIGCHLD, lambda *_: None)
child = os.fork() or signal.pause()
libc = ctypes.CDLL(None)
if sys.argv[1] == "landlock":
    rules = libc.syscall(444, struct.pack("QQQ", 0, 0, 2), 24, 0)
    ok = rules >= 0 and libc.prctl(38, 1, 0, 0, 0) == 0 and libc.syscall(446, rules, 0) == 0
else:
    ok = libc.setuid(os.getuid() + 1) == 0
try:
    os.kill(child, signal.SIGTERM)
    print("sent" if ok else "not here")
except PermissionError:
    print("refused")`
	for _, how := range []string{"landlock", "setuid"} {
		rig.Lacks(t, b.Expect(b.Agentrun("--shield=on", "run", "--", testbed.Tool(t, "python3"), "-c", script, how), 0).Stdout, "sent")
	}
}

func TestTheShieldFailsClosedWithoutDescriptors(t *testing.T) {
	b := rig.PlainBed(t)
	decoy := b.StartDecoy()
	p := b.Launch("--shield=on", "run", "--", "bash", "-c", awaitGo+"; kill $(cat decoy.pid); echo $? > result; until [ -e done ]; do sleep 0.02; done")
	b.PidIn("waiting")
	_, monitor := b.Supervisors()
	limit := func(n int) {
		b.Expect(b.Run("prlimit", "--pid", fmt.Sprint(monitor.PID), fmt.Sprintf("--nofile=%d:", n)), 0)
	}
	limit(3)
	b.Write("go", "")
	testbed.Eventually(t, "the kill", func() bool { return b.Exists("result") && b.Read("result") != "" })
	limit(1024)
	b.Write("done", "")
	b.Expect(p.Wait(), 0, "out of file descriptors")
	if b.Read("result") != "1\n" || decoy.Signal(syscall.Signal(0)) != nil {
		t.Error("the signal passed")
	}
}

func TestAFloodOfRefusalsIsCounted(t *testing.T) {
	b := rig.PlainBed(t)
	b.StartDecoy()
	b.Expect(b.Agentrun("--shield=on", "run", "--", "bash", "-c", "read pid < decoy.pid; for _ in $(seq 500); do kill $pid; done 2>/dev/null; true"), 0)
	events := b.Events(journal.KindShield)
	total := 0
	for _, e := range events {
		total += max(e.Count, 1)
	}
	if total != 500 || len(events) != 13 {
		t.Errorf("%d events stand for %d refusals", len(events), total)
	}
}

func TestMaxMemoryLeavesOutThePagesOfFiles(t *testing.T) {
	t.Parallel()
	b := rig.UserBed(t, testbed.None) // outside /tmp, which may be memory
	// The hog is the smaller of the two, and its end shows that the jobs were weighed.
	b.Write("reader.py", `import mmap, time
with open("big", "w+b") as f:
    f.truncate(200 << 20)
    pages = mmap.mmap(f.fileno(), 0, prot=mmap.PROT_READ)
pages[::4096]
open("mapped", "w").close()
time.sleep(600)`)
	b.Expect(b.Agentrun("--max-memory=64MiB", "run", "--", "bash", "-c",
		"python3 reader.py & until [ -e mapped ]; do sleep 0.02; done; "+rig.Hog(100)+"; kill $! && echo spared"), 0, "spared", "ended the job")
}
