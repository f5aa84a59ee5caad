//go:build bench

package e2e

import (
	"fmt"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/agentrun/agentrun/e2e/rig"
	"github.com/agentrun/agentrun/internal/history/report"
	"github.com/agentrun/agentrun/internal/testbed"
)

const (
	storedSessions = 5000
	stateFolder    = "~/.local/state/agentrun/"
)

// TestBenchStored times the commands that only read, with a full state folder and with only the session that they are about.
func TestBenchStored(t *testing.T) {
	testbed.Isolated(t)
	withOneSession := func() (*rig.Scene, report.Report) {
		s := rig.NewScene(t, testbed.Claude)
		s.CueShell("echo one > file", "exit 3", "ls")
		s.Expect(s.Turn(), 0)
		return s, s.Report()
	}
	empty, inEmpty := withOneSession()
	full, inFull := withOneSession()
	copySession(full, inFull)

	first, _ := timed(full.Bed, full.Command("agentrun", "log", "--here"))
	testbed.Row{Work: "the first `log --here` after 5,000 sessions that nobody has looked at", Ours: fmt.Sprintf("%.0f ms", first[0]*1e3)}.Print()
	for _, command := range []string{
		"log --last 20", "log --here --last 20", "log --session SESSION", "log --session CONVERSATION", "report", "report SESSION", "report CONVERSATION",
		"diff", "undo --dry-run", "snapshots", "sessions", "ps", "status", "--sandbox why .", "preflight claude", "__complete report ''",
	} {
		contender := func(s *rig.Scene, r report.Report) func() []float64 {
			words := strings.NewReplacer("SESSION", r.Session, "CONVERSATION", r.Conversation).Replace(command)
			return hyperfine(s.Bed, 3, append([]string{"agentrun"}, strings.Fields(words)...)...)
		}
		m := testbed.Interleave(3, contender(full, inFull), contender(empty, inEmpty))
		testbed.Compare("`"+command+"` with 5,000 sessions stored", m[0], "with one", m[1], 5)
	}
	for _, command := range []string{"log", "sessions --all"} {
		took, out := timed(full.Bed, full.Command(strings.Fields("agentrun "+command)...))
		lines := strings.Count(out, "\n")
		if lines < storedSessions {
			t.Fatalf("%s printed %d lines", command, lines)
		}
		testbed.Row{Work: "`" + command + "`, which prints them all", Ours: fmt.Sprintf("%.0f ms, %.0f µs a line", took[0]*1e3, took[0]*1e6/float64(lines))}.Print()
	}
}

// copySession stores a session again and again, each time a minute earlier. Every other copy is of another workspace.
func copySession(s *rig.Scene, r report.Report) {
	stores, err := filepath.Glob(s.Path(stateFolder + "snapshots/*"))
	must(s.Bed, err)
	entry := s.Read(stateFolder + "history/" + r.Session + ".json")
	journal := s.Read(stateFolder + "journal/" + r.Session + ".jsonl")
	times := regexp.MustCompile(`\d{4}-\d\d-\d\dT[\d:.]+(Z|[+-]\d\d:\d\d)`)
	for n := 1; n < storedSessions; n++ {
		id := fmt.Sprintf("%012x", n*0x9e3779b97)
		workspace := s.Work
		if n%2 == 0 {
			workspace = fmt.Sprint(s.Work, "-", n%100)
		}
		names := strings.NewReplacer(r.Session, id, r.Conversation, "00000000-0000-4000-8000-"+id, s.Work, workspace)
		copyOf := func(text string) string {
			return times.ReplaceAllStringFunc(names.Replace(text), func(written string) string {
				at, err := time.Parse(time.RFC3339Nano, written)
				must(s.Bed, err)
				return at.Add(-time.Duration(n) * time.Minute).Format(time.RFC3339Nano)
			})
		}
		s.Write(stateFolder+"history/"+id+".json", copyOf(entry))
		s.Write(stateFolder+"journal/"+id+".jsonl", copyOf(journal))
		// These stand for what a session adds to its store.
		snapshot := strings.Repeat(id, 6)[:64]
		s.Write(filepath.Join(stores[0], "refs/kept", id, snapshot), snapshot+"\n")
		s.Write(filepath.Join(stores[0], "blobs", id[10:], snapshot), entry)
	}
}
