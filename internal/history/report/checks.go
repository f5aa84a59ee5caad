package report

import (
	"context"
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

// recipes has the files in which a program looks up what to run, or how.
var recipes = map[string]string{
	"make": "Makefile makefile GNUmakefile", "just": "justfile Justfile", "task": "Taskfile.yml Taskfile.yaml", "rake": "Rakefile",
	"npm": "package.json", "pnpm": "package.json", "yarn": "package.json", "bun": "package.json",
	"pytest": "pytest.ini conftest.py pyproject.toml setup.cfg tox.ini", "tox": "tox.ini", "nox": "noxfile.py",
	"mvn": "pom.xml", "mvnw": "pom.xml", "gradle": "build.gradle build.gradle.kts", "gradlew": "build.gradle build.gradle.kts",
}

// ChangesToChecks returns the report's notes on what a session changed that could make a check pass without the work being done.
func ChangesToChecks(ctx context.Context, s history.Chosen) []string {
	works, err := s.Work(ctx, history.Turns{})
	if err != nil || s.NoSnapshot != "" {
		return []string{"whether the session changed or deleted tests is not known"}
	}
	r := Report{Checks: s.Checks}
	r.addWorks(s, works)
	r.Notes = nil
	r.addTests()
	return r.Notes
}

// addTests picks from the Files those that could make a check pass without the work being done: the
// tests that were there before, and what a required check's command names or looks up.
func (r *Report) addTests() {
	named, lookedUp := filesOfChecks(r.Checks)
	r.Tests = []File{}
	var tests, others []string
	for _, f := range r.Files {
		described := fmt.Sprintf("%s (%s)", f.Path, f.Change)
		isFile := func(name string) bool { return strings.HasSuffix("/"+f.Path, "/"+name) } // a command may change its folder
		wasThere := f.Change != snapshot.Added
		switch {
		case wasThere && testPath().MatchString(f.Path):
			r.Tests = append(r.Tests, f)
			tests = append(tests, described)
		case wasThere && slices.ContainsFunc(named, isFile), slices.ContainsFunc(lookedUp, isFile):
			others = append(others, described)
		}
	}
	if len(others) > 0 {
		r.Notes = slices.Insert(r.Notes, 0, "the session changed what a check's command uses: "+firstFew(others))
	}
	if len(tests) > 0 {
		r.Notes = slices.Insert(r.Notes, 0, "the session changed or deleted tests: "+firstFew(tests))
	}
}

// filesOfChecks returns the words of the checks' commands, as paths, and the recipes of the programs among them. verdict may be nil.
func filesOfChecks(verdict *history.Verdict) (named, lookedUp []string) {
	if verdict == nil {
		return nil, nil
	}
	isSeparator := func(c rune) bool { return strings.ContainsRune(" \t\n;&|()<>='\"", c) }
	for _, check := range verdict.Checks {
		for word := range strings.FieldsFuncSeq(check.Command, isSeparator) {
			named = append(named, path.Clean(word))
			lookedUp = append(lookedUp, strings.Fields(recipes[path.Base(word)])...)
		}
	}
	return named, lookedUp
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
