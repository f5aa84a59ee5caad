//go:build bench

package e2e

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/agentrun/agentrun/e2e/rig"
	"github.com/agentrun/agentrun/internal/guard"
	"github.com/agentrun/agentrun/internal/proc"
	"github.com/agentrun/agentrun/internal/testbed"
	"github.com/agentrun/agentrun/internal/verify/model"
	"github.com/agentrun/agentrun/procwatch"
)

func TestBenchSession(t *testing.T) {
	testbed.Isolated(t)
	t.Run("launch", benchLaunch)
	t.Run("library", benchLibrary)
	t.Run("undo", benchUndo)
	t.Run("checks", benchChecks)
	t.Run("configuration", benchConfiguration)
	t.Run("sandbox", benchSandbox)
	t.Run("connect", benchConnect)
	t.Run("go", benchGoTest)
	t.Run("npm", benchNpmCI)
	t.Run("git", benchCheckout)
	t.Run("secret", benchSecret)
	t.Run("hook", benchHook)
	t.Run("turn", benchTurn)
	t.Run("fifty", benchLongTurn)
	t.Run("pty", benchPTY)
	t.Run("idle", benchIdle)
}

// hyperfine is a contender that needs no input and proves itself by exiting 0.
func hyperfine(b *rig.Bed, runs int, argv ...string) func() []float64 {
	hyperfine := testbed.Tool(b.T, "hyperfine")
	return func() []float64 {
		b.Expect(b.Run(hyperfine, "-N", "--style=none", "--runs", strconv.Itoa(runs), "--export-json", b.Path("~/times.json"), testbed.Quote(argv...)), 0)
		return rig.Decode[struct{ Results []struct{ Times []float64 } }](b.T, b.Read("~/times.json")).Results[0].Times
	}
}

// timed runs cmd, which must succeed, and returns its time and its output.
func timed(b *rig.Bed, cmd *exec.Cmd) ([]float64, string) {
	b.T.Helper()
	start := time.Now()
	r := b.Start(cmd).Wait()
	return []float64{time.Since(start).Seconds()}, b.Expect(r, 0).Stdout
}

// crowd brings the process table up to 1,000 and more.
func crowd(b *rig.Bed) {
	p := b.Start(b.Command("sh", "-c", "for i in $(seq 1000); do sleep 3600 & done; echo ready; wait"))
	testbed.Eventually(b.T, "1,000 processes", func() bool { return p.Stdout() != "" && len(proc.All()) > 1000 })
}

func benchLaunch(t *testing.T) {
	b := rig.NewBed(t, testbed.None)
	b.FillRepository()
	b.Expect(b.Agentrun("run", "--", "echo", "ran"), 0, "ran")
	m := testbed.Interleave(10, hyperfine(b, 15, "agentrun", "run", "--", "true"),
		hyperfine(b, 15, testbed.Tool(t, "script"), "-qec", "true", "/dev/null"), hyperfine(b, 15, testbed.Tool(t, "tini"), "-s", "--", "true"),
		hyperfine(b, 15, "agentrun", "--version"))
	testbed.Compare("`agentrun run -- true`", m[0], "script", m[1], 0.6)
	testbed.Compare("the same", m[0], "tini, with no pty or watcher", m[2], 0)
	testbed.Compare("floor: twice `agentrun --version`", 2*m[3], "script", m[1], 0)
}

func benchConfiguration(t *testing.T) {
	withServers := func(count int) func() []float64 {
		b := rig.NewBed(t, testbed.Claude)
		servers := make([]string, count)
		for i := range servers {
			servers[i] = fmt.Sprintf(`"server%d": {"command": "cat", "args": ["%d"]}`, i, i)
		}
		b.Write(".mcp.json", `{"mcpServers": {`+strings.Join(servers, ",\n")+"}}")
		return hyperfine(b, 3, "agentrun", "preflight", "claude")
	}
	m := testbed.Interleave(5, withServers(2000), withServers(200))
	testbed.Compare("preflight with 2,000 MCP servers", m[0], "with 200", m[1], 10)

	withPatterns := func(count int) func() []float64 {
		b := rig.NewBed(t, testbed.None)
		patterns := make([]string, count)
		for i := range patterns {
			patterns[i] = fmt.Sprintf("'.{999}%d'", i)
		}
		b.Write(".agentrun.toml", "protect = ["+strings.Join(patterns, ",")+"]")
		return hyperfine(b, 5, "agentrun", "run", "--", "true")
	}
	m = testbed.Interleave(5, withPatterns(12_000), withPatterns(0))
	testbed.Compare("a launch in an untrusted project with 12,000 `protect` patterns", m[0], "with none", m[1], 0)
}

func benchSandbox(t *testing.T) {
	b := rig.NewBed(t, testbed.None)
	b.FillRepository()
	b.Link("node", testbed.Tool(t, "node"))
	srt := testbed.Pin(t, "srt", "srt")
	for _, confine := range [][]string{{"agentrun", "--sandbox", "run", "--"}, {srt}} {
		b.Expect(b.Run(append(confine, "echo", "ran")...), 0, "ran")
		b.Run(append(confine, "touch", b.Path("~/outside"))...)
		if b.Exists("~/outside") {
			t.Fatalf("%s confines nothing", confine[0])
		}
	}
	m := testbed.Interleave(8, hyperfine(b, 15, "agentrun", "--sandbox", "run", "--", "true"), hyperfine(b, 2, srt, "true"), hyperfine(b, 15, "agentrun", "--version"))
	testbed.Compare("the same with `--sandbox`", m[0], "srt", m[1], 0.06)
	testbed.Compare("floor: five times `agentrun --version`", 5*m[2], "srt", m[1], 0)
}

func benchHook(t *testing.T) {
	b := rig.NewBed(t, testbed.Claude, model.Hang())
	b.AddMCP("memory", testbed.Pin(t, "server-memory", "mcp-server-memory"), "x")
	w := startWaiting(b)
	ours := w.hooks["PreToolUse"]
	theirs := []string{testbed.Pin(t, "safety-net", "cc-safety-net"), "hook", "--coding-cli"}
	n := 0
	contender := func(runs int, argv []string, command string, denied bool) func() []float64 {
		return func() (times []float64) {
			for range runs {
				n++
				took, answer := timed(b, w.call(argv, "PreToolUse", n, command))
				times = append(times, took...)
				if strings.Contains(answer, `"deny"`) != denied {
					t.Fatalf("%s answered %q with %q", argv[0], command, answer)
				}
			}
			return times
		}
	}
	contender(1, theirs, "git reset --hard", true)() // it does read what it is sent
	const harmless = "git status --short && go test ./... 2>&1 | tail -n 20"
	m := testbed.Interleave(20, contender(10, ours, harmless, false), contender(2, theirs, harmless, false))
	testbed.Compare("a hook call, no kill in the command", m[0], "cc-safety-net", m[1], 1.0/20)

	b.Write("package.json", `{"scripts": {"prebuild": "rm -rf dist", "build": "make -j4 all && node scripts/bundle.js"}}`)
	b.Write("Makefile", "OBJECTS := main.o util.o net.o\nall: $(OBJECTS)\n\t$(CC) -o app $^\n%.o: %.c\n\t$(CC) -O2 -c $< -o $@\n")
	b.Write("scripts/bundle.js", strings.Repeat("fs.writeFileSync(path.join(out, name), render(name, {minify: true}))\n", 100))
	const build = "npm run build"
	m = testbed.Interleave(20, contender(10, ours, build, false), contender(2, theirs, build, false))
	testbed.Compare("a hook call on `npm run build`, with a Makefile and a Node file behind it", m[0], "cc-safety-net", m[1], 1.0/20)

	// The pattern matches the server's argument, so the answer needs the table.
	const sweeping = "pkill -f x"
	crowd(b)
	if _, answer := timed(b, w.call(ours, "PreToolUse", 0, sweeping)); !strings.Contains(answer, guard.Veto) || !strings.Contains(answer, "pid ") {
		t.Fatalf("the verdict names no process: %s", answer)
	}
	m = testbed.Interleave(20, contender(2, ours, sweeping, true), contender(2, theirs, sweeping, false))
	testbed.Compare("a hook call on `pkill -f x` among 1,000 processes", m[0], "cc-safety-net", m[1], 0.5)
}

func benchTurn(t *testing.T) {
	turnWith(t, testbed.Claude, 1, 31, 1.10)
	turnWith(t, testbed.Codex, 1, 31, 1)
}

func benchLongTurn(t *testing.T) {
	turnWith(t, testbed.Claude, 50, 9, 1.22)
	turnWith(t, testbed.Codex, 50, 9, 0)
}

// turnWith compares headless turns with this many tool calls.
func turnWith(t *testing.T, a testbed.Agent, calls, rounds int, target float64) {
	var steps []model.Step
	for i := range calls {
		steps = append(steps, model.Shell(fmt.Sprintf("echo %d >>calls", i)))
	}
	b := rig.NewBed(t, a, steps...)
	b.FillRepository()
	contender := func(argv ...string) func() []float64 {
		return func() []float64 {
			b.Write("calls", "")
			took, out := timed(b, b.Command(argv...))
			if !strings.Contains(out, model.Done) || strings.Count(b.Read("calls"), "\n") != calls {
				t.Fatalf("%s did not make the calls and finish: %s", argv[0], out)
			}
			return took
		}
	}
	turn := b.Headless("go")
	// No agent can start before agentrun's two processes have, and no session can end before a look at each file.
	unavoidable := []string{"sh", "-c", `agentrun --version; agentrun --version; git status --short & "$@" && git status --short`, "sh"}
	idle := turnWithIdleHooks(b, "go")
	m := testbed.Interleave(rounds, contender(append([]string{"agentrun"}, turn...)...), contender(turn...), contender(append(unavoidable, idle...)...))
	work := "one tool call"
	if calls > 1 {
		work = fmt.Sprint(calls, " tool calls")
	}
	testbed.Compare("a headless "+a.Name+" turn with "+work, m[0], "bare "+a.Name, m[1], target)
	testbed.Compare("floor: "+a.Name+" with idle hooks, two starts and `git status`", m[2], "bare "+a.Name, m[1], 0)
}

func benchPTY(t *testing.T) {
	const lines, width = 400_000, 80
	b := rig.NewBed(t, testbed.None)
	b.Write("text", strings.Repeat(strings.Repeat("x", width-1)+"\n", lines))
	contender := func(argv ...string) func() []float64 {
		return func() []float64 {
			cmd := b.Command(argv...)
			tty := onPTY(b, cmd, io.Discard)
			took, _ := timed(b, cmd)
			if n := tty.close(); n != lines*(width+1) { // a carriage return is added to each
				t.Fatalf("%s delivered %d bytes", argv[0], n)
			}
			return took
		}
	}
	m := testbed.Interleave(9, contender("agentrun", "run", "--", "cat", "text"), contender(testbed.Tool(t, "script"), "-qec", "cat text", "/dev/null"))
	testbed.Compare("32 MB through the pty", m[0], "script", m[1], 1)
}

func benchIdle(t *testing.T) {
	const settle, window = 10 * time.Second, 30 * time.Second
	b := rig.NewBed(t, testbed.Claude, model.Shell("true"), model.Text("all-quiet"))
	b.AddMemory()
	crowd(b)
	term := b.Terminal()
	term.Line(testbed.Quote(append([]string{"agentrun", "claude"}, b.Permit()...)...))
	term.WaitFor(b.Ready())
	term.Submit("go")
	term.WaitFor("all-quiet")
	outer, monitor := b.Supervisors()
	ours := []proc.ID{outer, monitor}
	for _, p := range b.PS() {
		if (p.Role == procwatch.Supervisor || p.Server == "agentrun") && !slices.Contains(ours, rig.ID(p)) {
			ours = append(ours, rig.ID(p))
		}
	}
	// Clock ticks are too coarse for this; the scheduler counts nanoseconds.
	busy := func() (total time.Duration) {
		for _, p := range ours {
			threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/schedstat", p.PID))
			if len(threads) == 0 || !p.Alive() {
				t.Fatalf("cannot read the CPU time of pid %d", p.PID)
			}
			for _, path := range threads {
				ns, err := strconv.Atoi(strings.Fields(b.Read(path))[0])
				must(b, err)
				total += time.Duration(ns)
			}
		}
		return total
	}
	time.Sleep(settle)
	before := busy()
	time.Sleep(window)
	share := 100 * (busy() - before).Seconds() / window.Seconds()
	testbed.Row{Work: "an idle session among 1,000 processes: CPU", Ours: fmt.Sprintf("%.3f%% of a core", share)}.Print()
	for _, m := range []struct{ name, file, field string }{{"RSS", "status", "VmRSS"}, {"anonymous RSS", "status", "RssAnon"}, {"PSS", "smaps_rollup", "Pss"}} {
		var megabytes float64
		for _, p := range ours {
			kB, err := kilobytes(p.PID, m.file, m.field)
			if os.IsPermission(err) {
				t.Logf("only root can read the %s of agentrun", m.name)
				return
			}
			must(b, err)
			megabytes += float64(kB) * 1024 / 1e6
		}
		testbed.Row{Work: fmt.Sprintf("the same: %s of its %d processes", m.name, len(ours)), Ours: fmt.Sprintf("%.1f MB", megabytes)}.Print()
	}
}
