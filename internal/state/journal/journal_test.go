package journal

import (
	"encoding/json"
	"fmt"
	"os"
	"reflect"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/agentrun/agentrun/internal/state"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func read(t *testing.T, dir state.Dir, f Filter) []Event {
	t.Helper()
	var events []Event
	must(t, Each(dir, f, func(e Event) error {
		events = append(events, e)
		return nil
	}))
	return events
}

func commands(events []Event) (s string) {
	for _, e := range events {
		s += e.Command
	}
	return s
}

func TestStoredFormat(t *testing.T) {
	dir := state.Dir(t.TempDir())
	must(t, Open(dir, "s1", "/w").Write(Event{
		Time: time.Unix(1, 0), Kind: KindExit, Agent: "claude", Command: "a && b", PID: 7, Targets: []int{8}, Code: new(0),
	}))
	data, err := os.ReadFile(dir.Path("journal", "s1.jsonl"))
	must(t, err)
	want := `{"v":1,"time":"1970-01-01T00:00:01Z","session":"s1","workspace":"/w","kind":"exit","agent":"claude","command":"a && b","pid":7,"targets":[8],"code":0}` + "\n"
	if string(data) != want {
		t.Errorf("got %s", data)
	}
	if info, _ := os.Stat(dir.Path("journal", "s1.jsonl")); info.Mode() != 0o600 {
		t.Errorf("mode %v", info.Mode())
	}
}

func fill(v any, text string) {
	for _, field := range reflect.ValueOf(v).Elem().Fields() {
		if field.Kind() == reflect.String {
			field.SetString(text)
		}
	}
}

func TestEveryTextIsRedactedThenCapped(t *testing.T) {
	for _, text := range []string{"TOKEN=hunter2", "TOKEN=" + strings.Repeat("hunter2", 999), strings.Repeat("\x01\xff", 2999)} {
		dir := state.Dir(t.TempDir())
		e := Event{Recent: make([]Recent, 200), Targets: make([]int, 9999)}
		fill(&e, text)
		for i := range e.Recent {
			fill(&e.Recent[i], text)
		}
		must(t, Open(dir, "s", "").Write(e))
		data, err := os.ReadFile(dir.Path("journal", "s.jsonl"))
		must(t, err)
		if strings.Contains(string(data), "hunter2") || len(read(t, dir, Filter{})) != 1 {
			t.Errorf("%d bytes, which hold the secret or cannot be read back", len(data))
		}
		if e.Recent[199].Command != text {
			t.Error("the caller's event was changed")
		}
	}
}

func TestReadMergesAndFilters(t *testing.T) {
	dir := state.Dir(t.TempDir())
	start := time.Now().Add(-time.Minute)
	writers := []*Writer{Open(dir, "aa", "/1"), Open(dir, "bb", "/2"), Open(dir, "../odd", "/1\xff")}
	for i := range 9 {
		must(t, writers[i%3].Write(Event{Time: start.Add(time.Duration(i) * time.Second), Command: fmt.Sprint(i)}))
	}
	for want, f := range map[string]Filter{
		"012345678": {}, "5678": {Last: 4}, "036": {Workspace: "/1"}, "58": {Workspace: "/1\xff", Last: 2}, "013467": {Workspace: "/1", Visitors: []string{"bb"}},
		"147": {Session: "b"}, "258": {Session: "../odd"}, "": {Session: "zz"},
	} {
		if got := commands(read(t, dir, f)); got != want {
			t.Errorf("%+v: got %s, want %s", f, got, want)
		}
	}
	if got := read(t, state.Dir(dir.Path("absent")), Filter{}); got != nil {
		t.Errorf("no journal: got %v", got)
	}
}

func TestDamage(t *testing.T) {
	dir := state.Dir(t.TempDir())
	w := Open(dir, "s", "/w")
	must(t, w.Write(Event{Command: "lost"}))
	must(t, os.RemoveAll(dir.Path()))
	must(t, w.Write(Event{Command: "a"}))
	f, err := os.OpenFile(dir.Path("journal", "s.jsonl"), os.O_WRONLY|os.O_APPEND, 0)
	must(t, err)
	_, err = f.WriteString(strings.Repeat("x", 3*maxLine) + "\n{\"v\":2,\"command\":\"future\"}\nnull\n{\"v\":1,\"comm")
	must(t, err)
	must(t, f.Close())
	must(t, w.Write(Event{Command: "b"}))
	must(t, syscall.Mkfifo(dir.Path("journal", "fifo.jsonl"), 0o600))
	if Open(dir, "fifo", "").Write(Event{}) == nil {
		t.Error("wrote into a FIFO")
	}
	if got := commands(read(t, dir, Filter{})); got != "ab" {
		t.Errorf("got %q", got)
	}
}

// Each Writer opens its own descriptors, so two of them race as two processes do.
func TestTwoWritersLoseNothingAcrossARotation(t *testing.T) {
	dir := state.Dir(t.TempDir())
	var wg sync.WaitGroup
	for range 2 {
		w := Open(dir, "s", "/w")
		w.maxFile = 30_000
		for range 4 {
			wg.Go(func() {
				for range 50 {
					if err := w.Write(Event{Kind: KindCommand, Command: "x"}); err != nil {
						t.Error(err)
					}
				}
			})
		}
	}
	wg.Wait()
	if n := len(read(t, dir, Filter{})); n != 400 {
		t.Errorf("%d of 400 events", n)
	}
}

func TestSizeIsBounded(t *testing.T) {
	dir := state.Dir(t.TempDir())
	w := Open(dir, "s", "/w")
	w.maxFile = 1000
	for i := range 100 {
		must(t, w.Write(Event{Kind: KindCommand, Command: fmt.Sprint(i)}))
		if r := LastCommands(dir, 3); len(r) != min(i+1, 3) || r[len(r)-1].Command != fmt.Sprint(i) {
			t.Fatalf("after %d: %v", i, r)
		}
	}
	var listed, counted int
	for _, e := range read(t, dir, Filter{}) {
		counted += e.Count
		if e.Kind == KindCommand {
			listed++
		}
	}
	if listed < 9 || listed > 24 || listed+counted != 100 {
		t.Errorf("%d commands are listed, and %d counted", listed, counted)
	}
}

func TestWhoKilledIt(t *testing.T) {
	dir := state.Dir(t.TempDir())
	victim := Open(dir, "victim", "/v")
	killer := Open(dir, "killer", "/k")
	must(t, Open(dir, "stale", "/s").Write(Event{Kind: KindCommand, Command: "ancient"}))
	must(t, os.Chtimes(dir.Path("journal", "stale.jsonl"), time.Time{}, time.Now().Add(-2*time.Hour)))
	for _, c := range []string{"first", "a", "b", "pkill node\x1b[2J\nforged"} {
		must(t, killer.Write(Event{Kind: KindCommand, Command: c, Verdict: "ambiguous"}))
	}
	must(t, victim.Write(Event{Kind: KindDaemonExit, Server: "memory", PID: 42, Signal: "SIGTERM"}))
	must(t, victim.Write(Event{Kind: KindDaemonExit, Signal: "SIGTERM", Recent: []Recent{}}))
	must(t, victim.Write(Event{Kind: KindExit, Code: new(0)}))
	var out strings.Builder
	must(t, Print(&out, read(t, dir, Filter{Workspace: "/v"})...))
	got := out.String()
	for _, want := range []string{"victim        daemon_exit   memory  pid 42  signal SIGTERM\n", `before  killer  /k  [ambiguous] $ pkill node\x1b[2J\nforged`, "code 0\n"} {
		if !strings.Contains(got, want) {
			t.Errorf("no %q in\n%s", want, got)
		}
	}
	if strings.Count(got, "\n") != 7 || strings.Contains(got, "first") || strings.Contains(got, "ancient") {
		t.Errorf("got\n%s", got)
	}
}

func FuzzScan(f *testing.F) {
	seed, _ := json.Marshal(Event{V: 1, Command: "\x1b", Recent: []Recent{{Command: "\r"}}})
	f.Add(string(seed) + "\n{")
	f.Fuzz(func(t *testing.T, data string) {
		var out strings.Builder
		scan(strings.NewReader(data), func(e Event) { must(t, Print(&out, e)) })
		if strings.ContainsAny(out.String(), "\x1b\r\a\u009b") {
			t.Errorf("printed %q", out.String())
		}
	})
}

func BenchmarkWrite(b *testing.B) {
	w := Open(state.Dir(b.TempDir()), "s", "/w")
	for b.Loop() {
		must(b, w.Write(Event{Kind: KindCommand, Tool: "Bash", Command: "go test ./... 2>&1 | tail", Verdict: "allow"}))
	}
}
