package ci

import (
	"slices"
	"strings"
	"testing"

	"github.com/agentrun/agentrun/internal/testbed"
)

func TestTouches(t *testing.T) {
	for _, c := range []struct {
		glob, file string
		want       bool
	}{
		{"*.go", "a/b/c.go", true},
		{"*.go", "a.go/readme", false},
		{"*.md, go.mod ,", "sub/go.mod", true},
		{"*.{ts,tsx},x", "ui/é b.tsx", true},
		{"src/*.go", "src/a/b.go", false},
		{"src/*.go", "x/src/b.go", false},
		{"src/**/*.go", "src/b.go", true},
		{"src/**", "src/a/b/.hidden", true},
		{"docs/", "docs/a/b.md", true},
		{"./go.mod", "go.mod", true},
		{"/go.mod", "sub/go.mod", false},
		{`a\,b`, "a,b", true},
		{"[oops", "anything", true},
	} {
		if got := touches(c.glob, []string{c.file}); got != c.want {
			t.Errorf("%q on %q: got %v", c.glob, c.file, got)
		}
	}
}

func FuzzGlob(f *testing.F) {
	f.Add(`*.{a,b},\,`, "x/y.a")
	f.Fuzz(func(t *testing.T, glob, file string) {
		if touches(glob, []string{file}) && len(patterns(glob)) == 0 {
			t.Error("no pattern, yet a match")
		}
	})
}

func commit(b *testbed.Bed, files ...string) {
	for _, file := range files {
		b.Append(file, file+"\n")
	}
	b.Git("add", "-A")
	b.Git("commit", "-m", "change")
}

func TestChangedFiles(t *testing.T) {
	b, r := setUp(t)
	b.Write(".gitignore", "*.tmp\n")
	commit(b, "same", "old name.go", "edited", "deleted")
	b.Git("branch", "topic")
	commit(b, "only on trunk")
	b.Git("checkout", "topic")
	b.Git("mv", "old name.go", "new näme.txt")
	commit(b, "committed")
	b.Git("rm", "deleted")
	b.Append("edited", "more")
	b.Write("dir/日本\n語", "")
	b.Write("ignored.tmp", "")
	got, err := r.changedFiles(t.Context())
	slices.Sort(got)
	if want := []string{"committed", "deleted", "dir/日本\n語", "edited", "new näme.txt", "old name.go"}; err != nil || !slices.Equal(got, want) {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestTrunk(t *testing.T) {
	b, r := setUp(t)
	b.Git("checkout", "-b", "topic")
	commit(b, "0")
	b.Git("update-ref", "refs/remotes/origin/dev", "HEAD")
	b.Git("symbolic-ref", "refs/remotes/origin/HEAD", "refs/remotes/origin/dev")
	commit(b, "1")
	b.Git("branch", "main")
	commit(b, "2")
	b.Git("branch", "master")
	commit(b, "3")
	for _, c := range [][2]string{{"refs/remotes/origin/dev", "123"}, {"refs/heads/main", "23"}, {"refs/heads/master", "3"}} {
		if got, err := r.changedFiles(t.Context()); err != nil || strings.Join(got, "") != c[1] {
			t.Errorf("with %s: got %q, %v", c[0], got, err)
		}
		b.Git("update-ref", "-d", c[0])
	}
	if got, err := r.changedFiles(t.Context()); err == nil {
		t.Errorf("with no trunk: got %q", got)
	}
}

func TestSkipping(t *testing.T) {
	b, r := setUp(t, Check{Name: "always", Command: "true"}, Check{Name: "go", Command: "true", Glob: "*.go"}, Check{Name: "md", Command: "true", Glob: "*.md"})
	expect := func(when, want string, names ...string) {
		t.Helper()
		if got := r.Run(t.Context(), names, nil); digest(got) != want || !got.Passed {
			t.Errorf("%s: got %s", when, got.JSON())
		}
	}
	const all = "always:0 go:0 md:0"
	expect("no commit", all)
	commit(b, "a.go", "a.md")
	expect("no change", "always:0 go:skipped md:skipped")
	expect("named", "md:0", "md")
	b.Write("sub/b.go", "")
	expect("a new file", "always:0 go:0 md:skipped")
	b.Git("init", "nested")
	expect("a nested repository", all)
	b.Run("rm", "-rf", "nested")
	b.Write(".git/index", "garbage")
	expect("a broken index", all)
	b.Run("rm", "-rf", ".git")
	expect("no repository", all)
}

func TestGitIsAskedOnceAndOnlyForAGlob(t *testing.T) {
	b, r := setUp(t, Check{Name: "a", Command: "true"}, Check{Name: "b", Command: "true", Glob: "*.go"}, Check{Name: "c", Command: "true", Glob: "*.md"})
	commit(b, "a")
	trace := b.Write("~/trace", "")
	r.Env = append(r.Env, "GIT_TRACE="+trace)
	r.Run(t.Context(), []string{"b"}, nil)
	plain := r
	plain.Checks = r.Checks[:1]
	plain.Run(t.Context(), nil, nil)
	if got := b.Read(trace); got != "" {
		t.Errorf("git ran:\n%s", got)
	}
	r.Run(t.Context(), nil, nil)
	if got := b.Read(trace); strings.Count(got, "git merge-base") != 1 {
		t.Errorf("git ran:\n%s", got)
	}
}
