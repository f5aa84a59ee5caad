package report

import (
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/agentrun/agentrun/internal/history"
	"github.com/agentrun/agentrun/internal/history/snapshot"
)

// testPath matches the paths that tests and their data usually have.
var testPath = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?i:(^|/)(tests?|specs?|__tests__|__snapshots__|testdata|e2e)/)` + // in a folder of tests
		`|(^|[/_.-])(test|tests|spec|unittest)\.[^/]+$` + // sum_test.go, sum.spec.ts, test.sh
		`|(^|/)(test[_-][^/]+|conftest\.py)$` +
		`|[a-z0-9](Tests?|Spec)\.\w+$|\.(bats|feature)$`)
})

// addTests picks from the Files those that could make a check pass without the work being done: the
// tests that were there before, and whatever a required check's command names.
func (r *Report) addTests() {
	var named []string
	if r.Checks != nil {
		for _, check := range r.Checks.Checks {
			for word := range strings.FieldsFuncSeq(check.Command, func(c rune) bool { return strings.ContainsRune(" \t\n;&|()<>='\"", c) }) {
				named = append(named, path.Clean(word))
			}
		}
	}
	r.Tests = []File{}
	var tests, others []string
	for _, f := range r.Files {
		described := fmt.Sprintf("%s (%s)", f.Path, f.Change)
		switch {
		case f.Change == snapshot.Added:
		case testPath().MatchString(f.Path):
			r.Tests = append(r.Tests, f)
			tests = append(tests, described)
		case slices.Contains(named, f.Path):
			others = append(others, described)
		}
	}
	if len(others) > 0 {
		r.Notes = slices.Insert(r.Notes, 0, "the session changed what a check's command names: "+firstFew(others))
	}
	if len(tests) > 0 {
		r.Notes = slices.Insert(r.Notes, 0, "the session changed or deleted tests: "+firstFew(tests))
	}
}

// printChecks shows the verdict of the required checks, with the failures first.
func (r Report) printChecks(p page) {
	if r.Checks == nil {
		return
	}
	heading := "checks: " + string(r.Checks.Result)
	if r.Checks.Result == history.NotRun {
		heading = "checks: not run on the session's latest work"
	}
	if r.Checks.MoreTurns > 0 {
		heading += fmt.Sprintf(", after %d more turn(s)", r.Checks.MoreTurns)
	}
	p.line("%s", heading)
	shown := 0
	for _, passed := range []bool{false, true} {
		for _, check := range r.Checks.Checks {
			if check.Passed == passed && shown < mostRows {
				printCheck(p, check)
				shown++
			}
		}
	}
	if left := len(r.Checks.Checks) - shown; left > 0 {
		p.line("  and %d more: agentrun report --json %s", left, r.Session)
	}
}

func printCheck(p page, check history.Check) {
	p.line("  %s", check.Summary)
	for _, line := range check.LastLines {
		p.line("    | %s", line)
	}
	if !check.Passed && check.Log != "" {
		p.line("    log: %s", check.Log)
	}
}
