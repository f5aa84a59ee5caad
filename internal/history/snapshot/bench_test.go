//go:build bench

package snapshot

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/agentrun/agentrun/internal/testbed"
)

// TestBenchSnapshot has snapshots and `git status` take turns on a clean tree, whose objects are
// packed as after a clone, with a node_modules of 50,000 files beside it.
func TestBenchSnapshot(t *testing.T) {
	for _, files := range []int{15_000, 150_000} {
		w := newWorld(t, "echo node_modules > .gitignore")
		writeFiles(t, w.Workspace, files)
		writeFiles(t, w.Workspace+"/node_modules", 50_000)
		w.sh("git -c core.bigFileThreshold=1 -c core.compression=1 add -A; git -c gc.auto=0 commit -qm start; git repack -qd --window=0")
		rounds := 3 + 150_000/files
		compareWithStatus(w, fmt.Sprintf("a first snapshot of %d files", files), rounds, func(int) {
			must(t, os.RemoveAll(w.folder))
			w.Store = Open(w.stateDir, w.Workspace, w.env())
		})
		edit := func(round int) { w.sh(fmt.Sprintf("echo %d | tee -a 0/0/file0.go 0/1/file1.go new.txt", round)) }
		compareWithStatus(w, "a later one, 3 files changed", rounds, edit)
		compareWithStatus(w, "the same, as the first of a new session", rounds, func(round int) {
			edit(round)
			w.Store = Open(w.stateDir, w.Workspace, w.env())
		})
	}
}

func writeFiles(t *testing.T, root string, count int) {
	folders := count / 15
	inParallel(count, func(i int) {
		dir := fmt.Sprintf("%s/%d/%d", root, i%folders/30, i%folders)
		err := errors.Join(os.MkdirAll(dir, 0o755), os.WriteFile(fmt.Sprintf("%s/file%d.go", dir, i), []byte(strings.Repeat(fmt.Sprintln("line", i), 200)), 0o644))
		if err != nil {
			t.Error(err)
		}
	})
}

func compareWithStatus(w *world, what string, rounds int, prepare func(round int)) {
	timed := func(work func()) time.Duration {
		runtime.GC()
		began := time.Now()
		work()
		return time.Since(began)
	}
	var ours, theirs []time.Duration
	for round := range rounds {
		prepare(round)
		w.awaitTick()
		ours = append(ours, timed(func() { w.snap() }))
		theirs = append(theirs, timed(func() { w.sh("exec git --no-optional-locks status --porcelain") }))
	}
	slices.Sort(ours)
	slices.Sort(theirs)
	testbed.Compare(what, ours[rounds/2].Seconds(), "git status", theirs[rounds/2].Seconds(), 0)
}
