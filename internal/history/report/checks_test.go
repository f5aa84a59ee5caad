package report

import (
	"slices"
	"strings"
	"testing"

	"github.com/agentrun/agentrun/internal/history"
	"github.com/agentrun/agentrun/internal/history/snapshot"
)

func TestWhichFilesAreTests(t *testing.T) {
	for paths, want := range map[string]bool{
		"sum_test.go a/test_sum.py conftest.py src/sum.spec.ts src/sum.test.jsx spec/sum_spec.rb Tests/a.swift src/SumTest.java a/testdata/in.txt test.sh run-tests.sh": true,
		"latest.go contest/main.py src/attest.ts docs/specification.md src/Testament.java README.md":                                                                    false,
	} {
		for path := range strings.FieldsSeq(paths) {
			if testPath().MatchString(path) != want {
				t.Errorf("%s: want %t", path, want)
			}
		}
	}
}

func TestANewTestIsNoChangedOne(t *testing.T) {
	gone := File{Path: "old_test.go", Change: snapshot.Deleted}
	r := Report{
		Files: []File{
			{Path: "new_test.go", Change: snapshot.Added}, gone, {Path: "web/check.sh", Change: snapshot.Modified},
			{Path: "main.go", Change: snapshot.Modified}, {Path: "GNUmakefile", Change: snapshot.Added}, {Path: "package.json", Change: snapshot.Modified},
		},
		Checks: &history.Verdict{Checks: []history.Check{{Command: "make && cd web && ./check.sh"}}},
	}
	r.addTests()
	notes := []string{"the session changed or deleted tests: old_test.go (deleted)", "the session changed what a check's command uses: web/check.sh (modified), GNUmakefile (added)"}
	if !slices.Equal(r.Tests, []File{gone}) || !slices.Equal(r.Notes, notes) {
		t.Errorf("the tests are %v, and the notes %q", r.Tests, r.Notes)
	}
}
