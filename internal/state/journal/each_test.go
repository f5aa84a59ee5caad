package journal

import (
	"context"
	"fmt"
	"os"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/agentrun/agentrun/internal/state"
)

func TestACommandComesWithItsOutcome(t *testing.T) {
	dir := state.Dir(t.TempDir())
	w := Open(dir, "s", "/w")
	must(t, w.Write(Event{Kind: KindCommand, Call: "1", Verdict: "allow", Command: "rm x"}))
	must(t, w.Write(Event{Kind: KindCommand, Call: "2", Verdict: "allow", Command: "ls"}))
	must(t, w.Write(Event{Kind: KindOutcome, Call: "1", Outcome: "blocked", Command: "rm x"}))
	events := read(t, dir, Filter{})
	var out strings.Builder
	must(t, Print(&out, events...))
	if len(events) != 2 || !strings.Contains(out.String(), "  blocked  $ rm x\n") || strings.Count(out.String(), "allow") != 1 {
		t.Errorf("got:\n%s", &out)
	}
	if recent := LastCommands(dir, 3); recent[0].Verdict != "blocked" {
		t.Errorf("among the last commands: %+v", recent)
	}
}

func TestFollowMissesNothingWhenAFileIsMovedAside(t *testing.T) {
	dir := state.Dir(t.TempDir())
	w := Open(dir, "s", "/w")
	w.maxFile = 250
	must(t, w.Write(Event{Command: "0"}))
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	var seen []Event
	must(t, Follow(ctx, dir, Filter{}, func(e Event) error {
		seen = append(seen, e)
		if len(seen) == 7 {
			cancel()
		} else if len(seen)%2 == 1 {
			must(t, w.Write(Event{Command: fmt.Sprint(len(seen))}))
			must(t, w.Write(Event{Command: fmt.Sprint(len(seen) + 1)}))
		}
		return nil
	}))
	if got := commands(seen); got != "0123456" {
		t.Errorf("got %s", got)
	}
}

func TestMemoryDoesNotGrowWithTheJournal(t *testing.T) {
	const sessions, eventsInEach, most = 20, 300, 2 << 20
	dir := state.Dir(t.TempDir())
	_, err := dir.Ensure(state.Journal)
	must(t, err)
	line := `{"v":1,"time":"2026-01-01T00:00:00Z","kind":"command","command":"` + strings.Repeat("x", 1000) + "\"}\n"
	for i := range sessions {
		must(t, os.WriteFile(dir.Path(state.Journal, fmt.Sprint(i, suffix)), []byte(strings.Repeat(line, eventsInEach)), 0o600))
	}
	held := func() int64 {
		var m runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&m)
		return int64(m.HeapAlloc)
	}
	before := held()
	visited := 0
	must(t, Each(dir, Filter{}, func(Event) error {
		visited++
		if visited%1000 == 1 && held()-before > most {
			t.Errorf("%d bytes are held at event %d", held()-before, visited)
		}
		return nil
	}))
	if visited != sessions*eventsInEach {
		t.Errorf("visited %d", visited)
	}
}

func TestABatchPushesNoSessionOut(t *testing.T) {
	dir := state.Dir(t.TempDir())
	must(t, Open(dir, "real", "/w").Write(Event{Command: "kept"}))
	must(t, os.Chtimes(dir.Path(state.Journal, "real"+suffix), time.Time{}, time.Now().Add(-48*time.Hour)))
	must(t, OpenForBatch(dir, "batch", "/w").Write(Event{}))
	huge := dir.Path(state.Journal, "batch"+state.BatchMark+suffix)
	must(t, os.Truncate(huge, 200<<20))
	must(t, dir.Prune())
	if !Exists(dir, "real") || !Exists(dir, "batch") {
		t.Error("a journal was pruned")
	}
}

func TestTheIndexHidesNoEvent(t *testing.T) {
	dir := state.Dir(t.TempDir())
	for n := range 26 {
		must(t, Open(dir, fmt.Sprint(n), fmt.Sprint("/", n%2)).Write(Event{Kind: KindCommand, Call: "1", Command: string(rune('a' + n))}))
	}
	expect := func(f Filter, want string) {
		t.Helper()
		if got := commands(read(t, dir, f)); got != want {
			t.Errorf("%+v: got %s, want %s", f, got, want)
		}
	}
	expect(Filter{Last: 3}, "xyz")
	must(t, Open(dir, "0", "/0").Write(Event{Command: "!"}))
	must(t, Open(dir, "1", "/1").Write(Event{Kind: KindOutcome, Call: "1", Outcome: "failed"}))
	must(t, Open(dir, "", "/0").Write(Event{Command: "?"}))
	must(t, Open(dir, "", "/1").Write(Event{Command: "."}))
	expect(Filter{Last: 4}, "z!?.")
	expect(Filter{Last: 3, Workspace: "/1"}, "xz.")
	expect(Filter{Last: 3, Workspace: "/0", Visitors: []string{"25"}}, "z!?")
}
