//go:build bench

package snapshot

import (
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"
)

// TestBenchSnapshot has a snapshot and `git status` take turns on 15,000 files, of which three have changed each time.
func TestBenchSnapshot(t *testing.T) {
	const folders, filesInEach, rounds = 1000, 15, 21
	w := newWorld(t, "")
	for i := range folders * filesInEach {
		dir := fmt.Sprintf("%s/%d/%d", w.Workspace, i%folders/30, i%folders)
		must(t, os.MkdirAll(dir, 0o755))
		must(t, os.WriteFile(fmt.Sprintf("%s/file%d.go", dir, i), []byte(strings.Repeat(fmt.Sprintln("line", i), 200)), 0o644))
	}
	w.sh("git add -A; git -c gc.auto=0 commit -qm start")
	timed := func(work func()) time.Duration {
		began := time.Now()
		work()
		return time.Since(began)
	}
	first := timed(func() { w.snap() })
	var ours, theirs []time.Duration
	for round := range rounds {
		w.sh(fmt.Sprintf("echo %d | tee -a 0/0/file0.go 0/1/file1.go new.txt", round))
		ours = append(ours, timed(func() { w.snap() }))
		status := exec.Command("git", "status", "--porcelain")
		status.Dir = w.Workspace
		status.Env = w.env()
		theirs = append(theirs, timed(func() { must(t, status.Run()) }))
	}
	slices.Sort(ours)
	slices.Sort(theirs)
	fmt.Printf("\n| Work | agentrun | Peer | Ratio | Target |\n|---|---|---|---|---|\n")
	fmt.Printf("| a snapshot of 15,000 files, 3 changed (the first took %v) | %v | git status, %v | %.2f× | ≤ 2× |\n\n",
		first.Round(time.Millisecond), ours[rounds/2].Round(time.Millisecond), theirs[rounds/2].Round(time.Millisecond), float64(ours[rounds/2])/float64(theirs[rounds/2]))
}
