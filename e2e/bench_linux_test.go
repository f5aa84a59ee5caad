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

// scoreboard is the Markdown table of docs/performance.md. A missed target is a
// figure like any other, and fails nothing.
type scoreboard []string

func (s *scoreboard) add(work, ours, peer, ratio, target string, met bool) {
	if target != "" && !met {
		target += " (missed)"
	}
	*s = append(*s, "| "+strings.Join([]string{work, ours, peer, ratio, target}, " | ")+" |")
}

// compare adds two times in seconds. A target of 0 is none.
func (s *scoreboard) compare(work string, ours float64, peer string, theirs, target float64) {
	limit := ""
	if target > 0 {
		limit = fmt.Sprintf("≤ %.2f×", target)
	}
	s.add(work, fmt.Sprintf("%.1f ms", ours*1e3), fmt.Sprintf("%s, %.1f ms", peer, theirs*1e3), fmt.Sprintf("%.3f×", ours/theirs), limit, ours <= target*theirs)
}

func TestBenchSession(t *testing.T) {
	testbed.Isolated(t)
	var board scoreboard
	t.Run("launch", board.launch)
	t.Run("sandbox", board.sandbox)
	t.Run("connect", board.connect)
	t.Run("go", board.goTest)
	t.Run("npm", board.npmCI)
	t.Run("secret", board.secret)
	t.Run("hook", board.hook)
	t.Run("turn", board.turn)
	t.Run("fifty", board.longTurn)
	t.Run("pty", board.pty)
	t.Run("idle", board.idle)
	fmt.Printf("\n| Work | agentrun | Peer | Ratio | Target |\n|---|---|---|---|---|\n%s\n\n", strings.Join(board, "\n"))
}

// interleave returns each contender's median. They take turns, and a different
// one goes first in each round, so that a change of load falls on all alike.
// Round 0 only warms the caches.
func interleave(rounds int, contenders ...func() []float64) []float64 {
	times := make([][]float64, len(contenders))
	for round := range rounds + 1 {
		for i := range contenders {
			i = (i + round) % len(contenders)
			took := contenders[i]()
			if round > 0 {
				times[i] = append(times[i], took...)
			}
		}
	}
	var medians []float64
	for _, all := range times {
		slices.Sort(all)
		medians = append(medians, all[len(all)/2])
	}
	return medians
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

func (s *scoreboard) launch(t *testing.T) {
	b := rig.NewBed(t, testbed.None)
	b.Expect(b.Agentrun("run", "--", "echo", "ran"), 0, "ran")
	m := interleave(10, hyperfine(b, 15, "agentrun", "run", "--", "true"),
		hyperfine(b, 15, testbed.Tool(t, "script"), "-qec", "true", "/dev/null"), hyperfine(b, 15, testbed.Tool(t, "tini"), "-s", "--", "true"),
		hyperfine(b, 15, "agentrun", "--version"))
	s.compare("`agentrun run -- true`", m[0], "script", m[1], 0.5)
	s.compare("the same", m[0], "tini, with no pty or watcher", m[2], 0)
	s.compare("floor: twice `agentrun --version`", 2*m[3], "script", m[1], 0)
}

func (s *scoreboard) sandbox(t *testing.T) {
	b := rig.NewBed(t, testbed.None)
	b.Link("node", testbed.Tool(t, "node"))
	srt := testbed.Pin(t, "srt", "srt")
	for _, confine := range [][]string{{"agentrun", "--sandbox", "run", "--"}, {srt}} {
		b.Expect(b.Run(append(confine, "echo", "ran")...), 0, "ran")
		b.Run(append(confine, "touch", b.Path("~/outside"))...)
		if b.Exists("~/outside") {
			t.Fatalf("%s confines nothing", confine[0])
		}
	}
	m := interleave(8, hyperfine(b, 15, "agentrun", "--sandbox", "run", "--", "true"), hyperfine(b, 2, srt, "true"), hyperfine(b, 15, "agentrun", "--version"))
	s.compare("the same with `--sandbox`", m[0], "srt", m[1], 1.0/25)
	s.compare("floor: three times `agentrun --version`", 3*m[2], "srt", m[1], 0)
}

func (s *scoreboard) hook(t *testing.T) {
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
	m := interleave(20, contender(10, ours, harmless, false), contender(2, theirs, harmless, false))
	s.compare("a hook call, no kill in the command", m[0], "cc-safety-net", m[1], 1.0/20)

	b.Write("package.json", `{"scripts": {"prebuild": "rm -rf dist", "build": "make -j4 all && node scripts/bundle.js"}}`)
	b.Write("Makefile", "OBJECTS := main.o util.o net.o\nall: $(OBJECTS)\n\t$(CC) -o app $^\n%.o: %.c\n\t$(CC) -O2 -c $< -o $@\n")
	b.Write("scripts/bundle.js", strings.Repeat("fs.writeFileSync(path.join(out, name), render(name, {minify: true}))\n", 100))
	const build = "npm run build"
	m = interleave(20, contender(10, ours, build, false), contender(2, theirs, build, false))
	s.compare("a hook call on `npm run build`, with a Makefile and a Node file behind it", m[0], "cc-safety-net", m[1], 1.0/20)

	// The pattern matches the server's argument, so the answer needs the table.
	const sweeping = "pkill -f x"
	crowd(b)
	if _, answer := timed(b, w.call(ours, "PreToolUse", 0, sweeping)); !strings.Contains(answer, guard.Veto) || !strings.Contains(answer, "pid ") {
		t.Fatalf("the verdict names no process: %s", answer)
	}
	m = interleave(20, contender(2, ours, sweeping, true), contender(2, theirs, sweeping, false))
	s.compare("a hook call on `pkill -f x` among 1,000 processes", m[0], "cc-safety-net", m[1], 0.5)
}

func (s *scoreboard) turn(t *testing.T) {
	s.turnWith(t, testbed.Claude, 1, 41, 1.08)
	s.turnWith(t, testbed.Codex, 1, 41, 1)
}

func (s *scoreboard) longTurn(t *testing.T) {
	for _, a := range testbed.Newest {
		s.turnWith(t, a, 50, 9, 1.15)
	}
}

// turnWith compares headless turns with this many tool calls.
func (s *scoreboard) turnWith(t *testing.T, a testbed.Agent, calls, rounds int, target float64) {
	var steps []model.Step
	for i := range calls {
		steps = append(steps, model.Shell(fmt.Sprintf("echo %d >>calls", i)))
	}
	b := rig.NewBed(t, a, steps...)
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
	m := interleave(rounds, contender(append([]string{"agentrun"}, turn...)...), contender(turn...), contender(turnWithIdleHooks(b, "go")...))
	work := "one tool call"
	if calls > 1 {
		work = fmt.Sprint(calls, " tool calls")
	}
	s.compare("a headless "+a.Name+" turn with "+work, m[0], "bare "+a.Name, m[1], target)
	s.compare("floor: "+a.Name+" with three hooks that do nothing", m[2], "bare "+a.Name, m[1], 0)
}

func (s *scoreboard) pty(t *testing.T) {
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
	m := interleave(9, contender("agentrun", "run", "--", "cat", "text"), contender(testbed.Tool(t, "script"), "-qec", "cat text", "/dev/null"))
	s.compare("32 MB through the pty", m[0], "script", m[1], 1)
}

func (s *scoreboard) idle(t *testing.T) {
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
	s.add("an idle session among 1,000 processes: CPU", fmt.Sprintf("%.3f%% of a core", share), "", "", "≤ 0.3%", share <= 0.3)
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
		s.add(fmt.Sprintf("the same: %s of its %d processes", m.name, len(ours)), fmt.Sprintf("%.1f MB", megabytes), "", "", "≤ 25 MB", megabytes <= 25)
	}
}
