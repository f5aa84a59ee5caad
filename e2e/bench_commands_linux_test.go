//go:build bench

package e2e

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/agentrun/agentrun/e2e/rig"
	"github.com/agentrun/agentrun/internal/testbed"
	"github.com/agentrun/agentrun/launcher"
)

func benchLibrary(t *testing.T) {
	b := rig.NewBed(t, testbed.None)
	b.FillRepository()
	request := launcher.Spec{Agent: "true", Plain: true, Env: b.Env, Dir: b.Work, Helper: testbed.Agentrun(t)}
	library := func() (times []float64) {
		for range 15 {
			began := time.Now()
			result := launcher.Run(t.Context(), request, launcher.Stdio{})
			times = append(times, time.Since(began).Seconds())
			if result.Code != 0 || result.Err != nil {
				t.Fatalf("%+v", result)
			}
		}
		return times
	}
	m := testbed.Interleave(10, library, hyperfine(b, 15, "agentrun", "run", "--", "true"))
	testbed.Compare("`launcher.Run` of `true`, from Go", m[0], "`agentrun run -- true`", m[1], 0)
}

// benchUndo has a session change some of the files, and git show and put back the same changes.
func benchUndo(t *testing.T) {
	b := rig.NewBed(t, testbed.None)
	b.FillRepository()
	for _, files := range []int{20, 2000} {
		edit := fmt.Sprintf(`git ls-files | head -%d | while read -r file; do echo more >>"$file"; done`, files)
		const diff, undo = 0, 1
		contender := func(prepare []string, commands [2][]string) func() []float64 {
			return func() []float64 {
				b.Expect(b.Run(prepare...), 0)
				showing, shown := timed(b, b.Command(commands[diff]...))
				undoing, _ := timed(b, b.Command(commands[undo]...))
				if strings.Count(shown, "\n+more") != files || b.Run("git", "status", "--porcelain").Stdout != "" {
					t.Fatalf("%s did not show and put back %d files", commands[diff][0], files)
				}
				return []float64{showing[0] + undoing[0]}
			}
		}
		m := testbed.Interleave(5,
			contender([]string{"agentrun", "--snapshot", "run", "--", "sh", "-c", edit}, [2][]string{{"agentrun", "diff"}, {"agentrun", "undo", "--yes"}}),
			contender([]string{"sh", "-c", edit}, [2][]string{{"git", "diff"}, {"git", "stash", "--quiet"}}))
		testbed.Compare(fmt.Sprintf("`diff` and `undo` of %d files", files), m[0], "`git diff` and `git stash`", m[1], 0)
	}
}

func benchChecks(t *testing.T) {
	const checks = 20
	b := rig.NewBed(t, testbed.None)
	b.FillRepository()
	var declared strings.Builder
	for i := range checks {
		fmt.Fprintf(&declared, "[[ci]]\nname = 'check%d'\ncommand = 'true'\n", i)
	}
	b.Write("~/.config/agentrun/config.toml", declared.String())
	loop := fmt.Sprintf("for i in $(seq %d); do bash -lc true; done", checks)
	m := testbed.Interleave(5, hyperfine(b, 3, "agentrun", "ci"), hyperfine(b, 3, "sh", "-c", loop))
	testbed.Compare(fmt.Sprintf("`agentrun ci` with %d checks", checks), m[0], "a loop in sh", m[1], 0)
}
