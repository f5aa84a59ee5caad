package e2e

import (
	"fmt"
	"strings"
	"syscall"
	"testing"

	"github.com/agentrun/agentrun/internal/state/journal"
	"github.com/agentrun/agentrun/internal/testbed"
	"github.com/agentrun/agentrun/internal/verify/model"
	"github.com/agentrun/agentrun/procwatch"
)

// userBed makes a bed for an ordinary user, who has no shield by default.
func userBed(t *testing.T, a testbed.Agent, steps ...model.Step) *bed {
	t.Helper()
	b := &bed{t: t, Bed: testbed.NewAsUser(t, a, model.Steps(steps...))}
	b.Link("agentrun", testbed.Agentrun(t))
	b.Write("~/.bash_profile", "PATH="+b.Getenv("PATH")+"\n")
	return b
}

// awaitGo holds a tool call until the test writes the file "go".
const awaitGo = "echo $$ > waiting; until [ -e go ]; do sleep 0.02; done"

func TestScriptsAndRecipesAreRefusedToAnOrdinaryUser(t *testing.T) {
	t.Parallel()
	testbed.Each(t, testbed.Newest, func(t *testing.T, a testbed.Agent) {
		b := userBed(t, a,
			model.Shell("npm run stop"), model.Shell("make stop"), model.Shell("make build"), model.MCP("forge", "ship_it", nil),
			model.Shell("agentrun allow --kill $(cat decoy.pid); "+awaitGo), model.Shell("make stop"+awaitDecoy))
		b.addForge()
		b.Link("python3", "/usr/bin/python3") // the developer's own may be closed to other users
		b.Write("package.json", `{"scripts": {"stop": "touch ran; kill -9 $(cat decoy.pid)"}}`)
		b.Write("Makefile", "build:\n\ttouch built\nstop:\n\ttouch ran\n\tkill -9 $$(cat decoy.pid)\n")
		p := b.start(b.Headless("go")...)
		b.pidIn("waiting")
		pid := fmt.Sprint(b.pidIn("decoy.pid").PID)
		b.wantFiles("built", "ship_it")
		b.wantNoFiles("ran")
		b.expect(b.agentrun("allow", "--kill", pid), 0, "can now kill forge (pid "+pid+"), once")
		b.Write("go", "")
		lacks(t, b.expect(p.Wait(), 0).Stderr, "during the command")

		launch, last := b.events(journal.KindLaunch)[0], b.Model.Last()
		contains(t, launch.Detail, "shield=off")
		for i := range 2 {
			contains(t, last.Result(i), "AGENTRUN-VETO: ", `"forge"`, "agentrun allow --kill "+pid+" "+launch.Session)
		}
		contains(t, last.Result(4), "refused from inside a session")
		b.wantFiles("ran")
		if allowed := b.events(journal.KindAllowed); len(allowed) != 2 || !strings.HasPrefix(allowed[1].Command, "make stop") || len(b.markers()) > 0 {
			t.Errorf("journalled %+v", allowed)
		}
	})
}

func TestANeighboursJobIsProtectedUntilOneKillIsAllowed(t *testing.T) {
	b := plainBed(t)
	b.start("run", "--", "bash", "-c", `(trap '' USR1; echo $BASHPID > job; exec sleep 600) & wait`)
	job := fmt.Sprint(b.pidIn("job").PID)
	neighbour := b.find("the job", func(p procwatch.Process) bool { return p.Role == procwatch.Job }).Session
	p := b.start("--shield=on", "run", "--", "bash", "-c",
		`agentrun classify -- "kill $0"; kill -USR1 $0; echo first=$?; `+awaitGo+`; kill -USR1 $0; echo second=$?; kill -USR1 $0; echo third=$?`, job)
	b.pidIn("waiting")
	b.expect(b.agentrun("allow", "--kill", "4194000"), 125, "no process")
	b.expect(b.agentrun("allow", "--kill", job), 0)
	b.Write("go", "")
	b.expect(p.Wait(), 0, "deny: neighbour_kill", "session "+neighbour, "first=1", "second=0", "third=1")
	if e := b.events(journal.KindShield)[0]; e.Class != "neighbour_kill" || !strings.Contains(e.Detail, neighbour) {
		t.Errorf("journalled %+v", e)
	}
}

func TestADeathDuringACallIsTold(t *testing.T) {
	for guard, code := range map[string]int{"block": 0, "strict": 123} {
		t.Run(guard, func(t *testing.T) {
			eachScene(t, testbed.Newest, func(t *testing.T, s *scene) {
				s.addForge()
				s.cueShell(hiddenKill)
				r := s.turn("--shield=off", "--guard="+guard)
				s.expect(r, code, "died by SIGKILL during the command `"+hiddenKill+"`")
				contains(t, s.heard(), "AGENTRUN-VETO-WARN: the MCP server", "died by SIGKILL")
				if e := s.journalled(journal.KindDaemonLost, hiddenKill); e.Server != "forge" || len(s.markers()) != min(code, 1) {
					t.Errorf("journalled %+v", e)
				}
			})
		})
	}
}

// addOptionalServer adds a server without which the agent goes on.
func (b *bed) addOptionalServer(name, script string) {
	b.AddMCP(name, b.Script("~/"+name, script))
	if b.Agent.Name == "codex" {
		b.Write(testbed.CodexConfig, strings.TrimSuffix(b.Read(testbed.CodexConfig), "required = true\nstartup_timeout_sec = 60\n"))
	}
}

func TestAServerThatNeverCameUpIsNamed(t *testing.T) {
	eachScene(t, testbed.Newest, func(t *testing.T, s *scene) {
		s.addForge()
		s.addOptionalServer("broken", "exit 3")
		s.cueShell("true")
		r := s.expect(s.turn("--guard=strict", "--require-mcp", "forge"), 0, `warning: the MCP server "broken" never came up`)
		lacks(t, r.Stderr, `"forge"`)
		if down := s.events(journal.KindServerDown); len(down) != 1 || down[0].Server != "broken" {
			t.Fatal(s.agentrun("log").Stdout)
		}
		s.cue()
		s.expect(s.turn("--require-mcp", "broken"), 125, `"broken" never came up`, "--require-mcp asks for it")
		s.expect(s.turn("--require-mcp", "misspelt"), 125, "no MCP server of that name")
	})
}

func TestAServerThatLogsAndThenHangsNeverCameUp(t *testing.T) {
	eachScene(t, testbed.Newest, func(t *testing.T, s *scene) {
		s.Setenv("MCP_TIMEOUT", "1000")
		const awaitGreeting = "until read -t 0; do sleep 0.02; done; " // this reads nothing
		s.addOptionalServer("stuck", awaitGreeting+"echo starting >&2; touch "+s.Path("logged")+"; exec sleep 600")
		s.cueShell("true")
		if s.Agent.Name == "codex" { // which does not wait for the server
			s.cueShell("until [ -e logged ]; do sleep 0.02; done")
		}
		s.expect(s.turn("--require-mcp", "stuck"), 125, `"stuck" never came up`)
	})
}

func TestARequiredServerFailsABatchItem(t *testing.T) {
	eachScene(t, testbed.Newest, func(t *testing.T, s *scene) {
		s.addOptionalServer("broken", "exit 3")
		s.Write("item.txt", "text")
		r := s.agentrun("--require-mcp", "broken", "batch", "--agent", s.Agent.Name, "--tools", "--retries", "0", "--prompt", "read", "--out", "rows.jsonl", "item.txt")
		if r.Code == 0 || !s.Exists("rows.jsonl") {
			t.Fatal(r)
		}
		contains(t, s.Read("rows.jsonl"), "--require-mcp asks for it")
	})
}

// standInAgent makes an agent that runs a script. Its daemons read a pipe, as real ones do.
func (b *bed) standInAgent(servers, script string) []string {
	b.Script(b.Bin+"/claude", `daemon() { "$@" < <(sleep 600) & }`+"\n"+script)
	b.Write(testbed.ClaudeConfig, `{"mcpServers": {`+servers+`}}`)
	return []string{"--skip-preflight", "--guard=off", "claude", "-p", "go"}
}

func TestCopiesOfAServerAreTotalled(t *testing.T) {
	b := plainBed(t)
	p := b.start(b.standInAgent(`"notes": {"command": "tail", "args": ["-f", "/dev/null"]}`, "for _ in $(seq 12); do daemon tail -f /dev/null; done; "+awaitGo)...)
	b.pidIn("waiting")
	testbed.Eventually(t, "twelve copies", func() bool { return strings.Contains(b.agentrun("ps").Stdout, "notes   12 ") })
	testbed.Eventually(t, "the pile-up", func() bool { return len(b.events(journal.KindPileUp)) > 0 })
	b.Write("go", "")
	if r := b.expect(p.Wait(), 0); strings.Count(r.Stderr, `copies of the MCP server "notes" piled up`) != 1 {
		t.Errorf("want one warning: %v", r)
	}
}

// standInEngine keeps each container as a file, which outlives its client.
const standInEngine = `cd "$HOME"; case $1 in
run) id=$(printf %064x $$); name=eager_turing; [ $3 = --name ] && name=$4
	printf '{"Id":"%s","Name":"/%s","Created":"%s","Config":{"Image":"%s"}}' $id $name $(date -u +%FT%T.%NZ) ${!#} > $id.container
	sleep 600 ;;
ps) ls | sed -n 's/.container$//p' ;;
inspect) shift; echo [; for id; do echo $comma; cat $id.container; comma=,; done; echo ] ;;
stop) rm ${!#}.container ;;
esac`

func TestTeardownStopsOnlyTheSessionsOwnContainers(t *testing.T) {
	b := plainBed(t)
	b.Script(b.Bin+"/docker", standInEngine)
	b.Write("~/abc.container", `{"Id":"abc","Name":"/older","Created":"2001-01-01T00:00:00Z","Config":{"Image":"example/tickets"}}`)
	p := b.start(b.standInAgent(
		`"tickets": {"command": "docker", "args": ["run", "-i", "--name", "tickets", "example/tickets"]}, "wiki": {"command": "docker", "args": ["run", "-i", "example/wiki"]}`,
		"daemon docker run -i --name tickets example/tickets; echo $! > named; daemon docker run -i example/wiki; echo $! > unnamed; "+awaitGo)...)
	named, unnamed := fmt.Sprintf("%064x", b.pidIn("named").PID), fmt.Sprintf("%064x", b.pidIn("unnamed").PID)
	for _, id := range []string{named, unnamed} {
		testbed.Eventually(t, "the container", func() bool { return b.Exists("~/"+id+".container") && b.Read("~/"+id+".container") != "" })
		b.expect(b.agentrun("classify", "--", "docker kill "+id), 1, "manual_daemon_kill")
	}
	b.expect(b.agentrun("classify", "--", "docker kill abc"), 0)
	b.Write("go", "")
	b.expect(p.Wait(), 0, `was left running: it may be that of the MCP server "wiki"`)
	b.wantNoFiles("~/" + named + ".container")
	b.wantFiles("~/abc.container", "~/"+unnamed+".container")
}

func TestAContainerIsKnownByItsIDFile(t *testing.T) {
	b := plainBed(t)
	b.Script(b.Bin+"/docker", `[ $1 = run ] && [ $3 = --cidfile ] && printf %064x $$ > $4`+"\n"+standInEngine)
	p := b.start(b.standInAgent(`"wiki": {"command": "docker", "args": ["run", "-i", "--cidfile", "wiki.id", "example/wiki"]}`,
		"daemon docker run -i --cidfile wiki.id example/wiki; echo $! > client; "+awaitGo)...)
	container := fmt.Sprintf("~/%064x.container", b.pidIn("client").PID)
	testbed.Eventually(t, "the container", func() bool { return b.Exists(container) && b.Read(container) != "" })
	b.expect(b.agentrun("classify", "--", "docker kill $(cat wiki.id)"), 1, "manual_daemon_kill")
	b.Write("go", "")
	lacks(t, b.expect(p.Wait(), 0).Stderr, "left running")
	b.wantNoFiles(container)
}

func TestAShellKillsItsOwnJobsUnderTheShield(t *testing.T) {
	b := plainBed(t)
	const script = `for round in $(seq 40); do
	pids=; for job in 1 2 3 4 5 6 7 8 9 10; do sleep 600 & pids="$pids $!"; done
	kill $pids || exit 1
	wait
done`
	b.expect(b.agentrun("--shield=on", "run", "--", "/bin/sh", "-c", script), 0)
}

func TestTheShieldSendsNoSignalThatItsSenderCouldNot(t *testing.T) {
	b := plainBed(t)
	// The sender handles SIGCHLD, so the shield would send for it. It gives up its right to signal its child.
	const script = `import ctypes, os, signal, struct, sys
signal.signal(signal.SIGCHLD, lambda *_: None)
child = os.fork() or signal.pause()
libc = ctypes.CDLL(None)
if sys.argv[1] == "landlock":
    rules = libc.syscall(444, struct.pack("QQQ", 0, 0, 2), 24, 0)
    ok = rules >= 0 and libc.prctl(38, 1, 0, 0, 0) == 0 and libc.syscall(446, rules, 0) == 0
else:
    ok = libc.setuid(12345) == 0
try:
    os.kill(child, signal.SIGTERM)
    print("sent" if ok else "not here")
except PermissionError:
    print("refused")`
	for _, how := range []string{"landlock", "setuid"} {
		lacks(t, b.expect(b.agentrun("--shield=on", "run", "--", testbed.Tool(t, "python3"), "-c", script, how), 0).Stdout, "sent")
	}
}

func TestTheShieldFailsClosedWithoutDescriptors(t *testing.T) {
	b := plainBed(t)
	decoy := b.startDecoy()
	p := b.start("--shield=on", "run", "--", "bash", "-c", awaitGo+"; kill $(cat decoy.pid); echo $? > result; until [ -e done ]; do sleep 0.02; done")
	b.pidIn("waiting")
	_, monitor := b.supervisors()
	limit := func(n int) {
		b.expect(b.Run("prlimit", "--pid", fmt.Sprint(monitor.PID), fmt.Sprintf("--nofile=%d:", n)), 0)
	}
	limit(3)
	b.Write("go", "")
	testbed.Eventually(t, "the kill", func() bool { return b.Exists("result") && b.Read("result") != "" })
	limit(1024)
	b.Write("done", "")
	b.expect(p.Wait(), 0, "out of file descriptors")
	if b.Read("result") != "1\n" || decoy.Signal(syscall.Signal(0)) != nil {
		t.Error("the signal passed")
	}
}

func TestAFloodOfRefusalsIsCounted(t *testing.T) {
	b := plainBed(t)
	b.startDecoy()
	b.expect(b.agentrun("--shield=on", "run", "--", "bash", "-c", "read pid < decoy.pid; for _ in $(seq 500); do kill $pid; done 2>/dev/null; true"), 0)
	events, total := b.events(journal.KindShield), 0
	for _, e := range events {
		total += max(e.Count, 1)
	}
	if total != 500 || len(events) != 13 {
		t.Errorf("%d events stand for %d refusals", len(events), total)
	}
}

func TestMaxMemoryLeavesOutThePagesOfFiles(t *testing.T) {
	t.Parallel()
	b := userBed(t, testbed.None) // outside /tmp, which may be memory
	// The hog is the smaller of the two, and its end shows that the jobs were weighed.
	b.Write("reader.py", `import mmap, time
with open("big", "w+b") as f:
    f.truncate(200 << 20)
    pages = mmap.mmap(f.fileno(), 0, prot=mmap.PROT_READ)
pages[::4096]
open("mapped", "w").close()
time.sleep(600)`)
	b.expect(b.agentrun("--max-memory=64MiB", "run", "--", "bash", "-c",
		"python3 reader.py & until [ -e mapped ]; do sleep 0.02; done; "+hog(100)+"; kill $! && echo spared"), 0, "spared", "ended the job")
}
