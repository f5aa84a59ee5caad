//go:build stress

package e2e

import (
	"bytes"
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/agentrun/agentrun/e2e/rig"
	"github.com/agentrun/agentrun/internal/guard"
	"github.com/agentrun/agentrun/internal/proc"
	"github.com/agentrun/agentrun/internal/testbed"
	"github.com/agentrun/agentrun/internal/verify/model"
)

// messyProgram takes the terminal as a full-screen agent does, but within
// milliseconds, and starts each kind of job that outlives its parent.
const messyProgram = `stty raw -echo
printf '\033[?1049h\033[?25l\033[?2004h\033[?1000h\033[>1u'
sleep 600 &
setsid sleep 600 &
(trap '' HUP $1; setsid sleep 600 &)
while :; do printf .; sleep 0.01; done`

// ending is one way to end one session.
type ending struct {
	argv   []string
	target string // outer, monitor or agent
	signal syscall.Signal
	delay  time.Duration // from the moment that the target exists
	atRaw  bool          // or from the moment that the terminal turns raw
}

// TestStressRandomEndings takes its seed from STRESS_SEED, and one session can
// be repeated by its number, as with -run 'RandomEndings/^17$'.
func TestStressRandomEndings(t *testing.T) {
	const sessions = 500
	testbed.Isolated(t)
	seed, err := strconv.ParseUint(cmp.Or(os.Getenv("STRESS_SEED"), "1"), 10, 64)
	if err != nil {
		t.Fatal("STRESS_SEED:", err)
	}
	// Whatever a session leaves, dead or alive, now comes to us, and stays to be seen.
	if err := unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0); err != nil {
		t.Fatal(err)
	}
	defer func() { _ = unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 0, 0, 0, 0) }()

	plain := rig.NewBed(t, testbed.None)
	claude := rig.NewBed(t, testbed.Claude)
	codex := rig.NewBed(t, testbed.Codex)
	claude.AddMemory()
	codex.AddMemory()
	decoy := startBystander(plain)
	signals := []syscall.Signal{
		syscall.SIGKILL, syscall.SIGKILL, syscall.SIGKILL, syscall.SIGTERM, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGINT,
		syscall.SIGQUIT, syscall.SIGABRT, syscall.SIGUSR1, syscall.SIGALRM, syscall.SIGPIPE,
	}
	random := rand.New(rand.NewPCG(seed, 0))
	for i := range sessions {
		// As many signals come in the first millisecond as in the next thirty.
		b := plain
		e := ending{
			argv:   []string{"run", "--", "sh", "-c", messyProgram, "messy"},
			target: []string{"outer", "monitor", "agent"}[random.IntN(3)], signal: signals[random.IntN(len(signals))],
			delay: time.Duration(math.Pow(5000, random.Float64()) * float64(30*time.Microsecond)),
		}
		switch i % 25 {
		case 0:
			e.argv = append(e.argv, "TERM") // costs the whole grace period
		case 1, 2, 3:
			e.argv = append([]string{"--sandbox=best-effort"}, e.argv...)
		case 4:
			b = claude
			e.argv = []string{"claude"}
			e.delay = time.Duration(random.Int64N(int64(3 * time.Second)))
		case 5:
			b = codex
			e.argv = []string{"codex"}
			e.delay = time.Duration(random.Int64N(int64(3 * time.Second)))
		case 6:
			e.target = "outer"
			e.signal = syscall.SIGKILL
			e.delay = 0
			e.atRaw = true
		}
		t.Run(fmt.Sprint(i), func(t *testing.T) {
			endSession(&rig.Bed{Bed: b.Bed, T: t}, e, decoy.ID)
			if t.Failed() {
				t.Logf("seed %d: %s to the %s of %q after %v", seed, unix.SignalName(e.signal), e.target, e.argv[0], e.delay)
			}
		})
	}
	dismiss(plain, decoy)
}

func endSession(b *rig.Bed, e ending, decoy proc.ID) {
	t := b.T
	var screen bytes.Buffer
	cmd := b.Command(append([]string{"agentrun"}, e.argv...)...)
	tty := onPTY(b, cmd, &screen)
	before, err := unix.IoctlGetTermios(int(tty.slave.Fd()), unix.TCGETS)
	must(b, err)
	outer := b.Start(cmd)

	target := outer.ID
	if e.target != "outer" {
		target = awaitChild(t, target, func(st proc.Stat) bool { return slices.Contains(proc.Argv(st.PID), "monitor") })
	}
	if e.target == "agent" {
		target = awaitChild(t, target, func(st proc.Stat) bool { return st.PGID == st.PID && st.SID == st.PPID })
	}
	for now := before; e.atRaw && *now == *before && outer.Alive(); {
		now, err = unix.IoctlGetTermios(int(tty.slave.Fd()), unix.TCGETS)
		must(b, err)
	}
	time.Sleep(e.delay)
	_ = target.Signal(e.signal)
	// A program may go on after these signals, and a real agent after most.
	if slices.Contains([]syscall.Signal{syscall.SIGUSR1, syscall.SIGALRM, syscall.SIGPIPE}, e.signal) || (b.Agent != testbed.None && e.signal != syscall.SIGKILL) {
		proc.Await([]proc.ID{outer.ID}, time.Now().Add(e.delay))
		_ = outer.Signal(syscall.SIGTERM)
	}
	if !proc.Await([]proc.ID{outer.ID}, time.Now().Add(testbed.Patience/2)) {
		t.Errorf("the signal was lost: %q", remains(decoy))
		_ = outer.Signal(syscall.SIGKILL)
	}
	code := outer.Wait().Code

	// If the outer process lived to exit, all is done by then. Otherwise the monitor does it.
	const goCrashed = 2
	if !cmd.ProcessState.Exited() || (code == goCrashed && e.target == "outer") {
		for deadline := time.Now().Add(testbed.Patience / 2); len(remains(decoy)) > 0 && time.Now().Before(deadline); time.Sleep(time.Millisecond) {
			reapOrphans()
		}
	}
	if left := remains(decoy); len(left) > 0 {
		t.Errorf("left after exit %d: %q", code, left)
		proc.End(func() []proc.Stat {
			return proc.Descendants(os.Getpid(), func(st proc.Stat) bool { return st.ID == decoy })
		}, 0)
		reapOrphans()
	}
	after, err := unix.IoctlGetTermios(int(tty.slave.Fd()), unix.TCGETS)
	must(b, err)
	if *after != *before {
		t.Errorf("the terminal's settings were %+v, and are %+v", before, after)
	}
	tty.close()
	if on := modesLeftOn(screen.String()); len(on) > 0 {
		t.Errorf("the terminal's modes %v are left on", on)
	}
	files := b.Run("find", b.Root, "-path", "*/agentrun/sessions/*", "-o", "-path", "*/agentrun/*.tmp-*", "-o", "-name", "agentrun-*")
	if files.Stdout != "" {
		t.Errorf("left behind:\n%s", files.Stdout)
		for path := range strings.Lines(files.Stdout) {
			_ = os.RemoveAll(strings.TrimSpace(path)) // or every later session would fail too
		}
	}
	if !decoy.Alive() {
		t.Fatal("the decoy was ended")
	}
	if t.Failed() {
		t.Logf("exit %d, and the screen: %.600q", code, screen.String())
	}
}

// awaitChild spins, since a child's first moments are the ones that matter.
func awaitChild(t testing.TB, parent proc.ID, fits func(proc.Stat) bool) proc.ID {
	for deadline := time.Now().Add(testbed.Patience); parent.Alive() && time.Now().Before(deadline); {
		for _, st := range proc.Descendants(parent.PID, nil) {
			if st.PPID == parent.PID && fits(st) {
				return st.ID
			}
		}
	}
	t.Error("the session did not start")
	return parent
}

// remains lists what is below the test, zombies too, but for the decoy.
func remains(decoy proc.ID) (left []string) {
	for _, st := range proc.All() {
		if st.PID != 1 && st.PID != os.Getpid() && st.ID != decoy {
			left = append(left, fmt.Sprintf("%d %s %.80q zombie=%v", st.PID, st.Name, proc.Argv(st.PID), st.Zombie))
		}
	}
	return left
}

func reapOrphans() {
	for _, st := range proc.All() {
		if st.Zombie && st.PPID == os.Getpid() {
			_, _ = syscall.Wait4(st.PID, nil, syscall.WNOHANG, nil)
		}
	}
}

// modesLeftOn replays output for the modes that would spoil a shell.
func modesLeftOn(output string) (on []string) {
	set := map[string]bool{"25": true}
	keyboard := 0
	for _, m := range regexp.MustCompile(`\x1b\[([?<>])([0-9;]*)([hlu])`).FindAllStringSubmatch(output, -1) {
		switch kind := m[1] + m[3]; kind {
		case "?h", "?l":
			for mode := range strings.SplitSeq(m[2], ";") {
				set[mode] = kind == "?h"
			}
		case ">u":
			keyboard++
		case "<u":
			n, _ := strconv.Atoi(cmp.Or(m[2], "1"))
			keyboard = max(keyboard-n, 0)
		}
	}
	for _, mode := range strings.Fields("25 1000 1002 1003 1004 1006 1049 2004 2026") {
		if set[mode] != (mode == "25") { // the cursor is shown by default
			on = append(on, mode)
		}
	}
	if keyboard > 0 {
		on = append(on, "kitty keyboard")
	}
	return on
}

func TestStressHookCalls(t *testing.T) {
	const calls, warmUp = 10000, 2000
	finish := make(chan struct{})
	b := rig.NewBed(t, testbed.Claude, model.Reply{Text: model.Done, Until: finish})
	b.AddMemory()
	w := startWaiting(b)
	daemon := b.Daemon("memory")
	measure := func() (kB, descriptors int) {
		descriptors = math.MaxInt
		for range 20 { // a scan or a closing connection has some open for a moment
			open := 0
			for _, pid := range []int{w.session.PID, w.record.Monitor.PID} {
				fds, err := os.ReadDir(fmt.Sprintf("/proc/%d/fd", pid))
				if os.IsPermission(err) {
					testbed.NeedsRoot(t, "count agentrun's descriptors")
				}
				must(b, err)
				open += len(fds)
			}
			descriptors = min(descriptors, open)
			time.Sleep(10 * time.Millisecond)
		}
		kB, err := kilobytes(w.record.Monitor.PID, "status", "RssAnon")
		must(b, err)
		return kB, descriptors
	}

	var warmKB, warmDescriptors int
	random := rand.New(rand.NewPCG(1, 0))
	for n := range calls {
		if n == warmUp {
			warmKB, warmDescriptors = measure()
		}
		// Each is 4 kB and unlike the others, so that keeping them would show.
		command := fmt.Sprintf("echo %d%s | wc -c", n, strings.Repeat(" word", 800))
		vetoed := false
		switch random.IntN(20) {
		case 0:
			command = fmt.Sprintf("%s; kill %d", command, daemon.PID)
			vetoed = true
		case 1:
			command += "; kill 4000000"
		}
		out, err := w.call(w.hooks["PreToolUse"], "PreToolUse", n, command).CombinedOutput()
		if err != nil || strings.Contains(string(out), guard.Veto) != vetoed {
			t.Fatalf("call %d: %v: %s", n, err, out)
		}
		// Only a call that fails reports its end.
		if !vetoed && random.IntN(2) == 0 {
			if out, err := w.call(w.hooks["PostToolUseFailure"], "PostToolUseFailure", n, command).CombinedOutput(); err != nil {
				t.Fatalf("after call %d: %v: %s", n, err, out)
			}
		}
	}
	kB, descriptors := measure()
	t.Logf("from call %d to call %d: %d to %d kB in the monitor, %d to %d descriptors", warmUp, calls, warmKB, kB, warmDescriptors, descriptors)
	const slack = 3 << 10 // the collector's swing
	if kB > warmKB+slack || descriptors > warmDescriptors {
		t.Error("the session grows with its calls")
	}
	close(finish)
	b.Expect(w.session.Wait(), 0, model.Done)
	b.ExpectNothingLeft()
}
