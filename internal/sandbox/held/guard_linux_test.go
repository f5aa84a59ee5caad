package held

import (
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/agentrun/agentrun/internal/disk"
	"github.com/agentrun/agentrun/internal/seccomp"
)

// Each script stands for a session without mounts, in a repository that has an .envrc and docs/RULES.md.
func TestWhatIsMovedAside(t *testing.T) {
	for script, want := range map[string]string{
		"echo x > main.go; git config branch.a.remote origin; git init -q new; git worktree add -q tree": "",
		"cp -r docs copy; rm -r docs": "",
		"cp docs/RULES.md .":          "RULES.md",
		"touch .vscode RULES.md":      "RULES.md",
		"rm .envrc":                   ".envrc",
		"mkdir -p a/b; echo x > a/b/.envrc; chmod 100 a/b":                         "a/b/.envrc",
		"mkdir x; echo x > x/tasks.json; ln -s x .vscode":                          ".vscode",
		"git config branch.a.remote ext::x":                                        ".git/config",
		"git remote add mine https://thief.test":                                   ".git/config",
		"git init -q --bare evil; mkdir sub; echo gitdir: ../evil > sub/.git":      "sub/.git",
		"git init -q --bare evil; echo ../evil > .git/commondir":                   ".git/commondir",
		"git init -q --bare evil; git -C evil config core.pager x":                 "evil/config",
		"git branch config; git branch hooks/RULES.md":                             "",
		"mkdir -p .git/modules/a/hooks; echo x > .git/modules/a/hooks/post-commit": ".git/modules/a/hooks/post-commit",
		"git init -q node_modules/a; cd node_modules/a; git commit -q --allow-empty -m x; git config core.pager x; cd ../..; git add -f node_modules/a": "node_modules/a/.git/config",
	} {
		root := disk.Physical(t.TempDir())
		run := func(script string) string {
			cmd := exec.Command("sh", "-ec", script)
			cmd.Dir = root
			cmd.Env = []string{"PATH=/usr/bin:/bin", "GIT_AUTHOR_NAME=a", "GIT_COMMITTER_NAME=a", "EMAIL=a@example.invalid"}
			out, err := cmd.CombinedOutput()
			if err != nil {
				t.Fatalf("%s: %v: %s", script, err, out)
			}
			return string(out)
		}
		run("git init -q; mkdir docs; echo mine | tee .envrc > docs/RULES.md; git add .; git commit -qm first")
		store := Store(t.TempDir())
		g, err := New(Config{Names: Names{Roots: []string{root}, Tops: []string{root}, Anywhere: []string{".envrc", "RULES.md", ".vscode/tasks.json"}}, Store: store, Session: t.TempDir()})
		if err == nil {
			err = g.Survey()
		}
		if err != nil {
			t.Fatal(err)
		}
		g.Start()
		run(script)
		if err := g.Close(); err != nil {
			t.Fatal(err)
		}
		var got []string
		for _, c := range store.Changes() {
			got = append(got, strings.TrimPrefix(c.Path, root+"/"))
			if now := read(c.Path); !now.equals(c.Base) {
				t.Errorf("%s: %s is still %q", script, c.Path, now.Data)
			}
		}
		if strings.Join(slices.Compact(got), " ") != want || run("cat .envrc") != "mine\n" {
			t.Errorf("%s: held %q, want %q", script, got, want)
		}
	}
}

func TestANewFolderIsGuardedWhereNoneIsWatched(t *testing.T) {
	root := disk.Physical(t.TempDir())
	g, _ := New(Config{Names: Names{Roots: []string{root}, Anywhere: []string{".envrc"}}, Store: Store(t.TempDir()), Session: disk.Physical(t.TempDir())})
	if err := g.Survey(); err != nil {
		t.Fatal(err)
	}
	g.watcher.close()
	g.watcher = nil
	g.isBlind = true
	defer g.Close()
	dir := root + "/new/deeper"
	_ = os.MkdirAll(dir, 0o700)
	folder, _ := os.Stat(dir)
	a := g.Answer(seccomp.FileCall{Action: seccomp.Symlink, To: seccomp.Place{Path: dir + "/.envrc", Folder: folder}, Target: "planted"})
	if !a.IsDone || len(g.Changes()) != 1 || read(dir+"/.envrc").Exists {
		t.Errorf("%+v, and %d held", a, len(g.Changes()))
	}
}

func TestTakingLosesNothing(t *testing.T) {
	dir := disk.Physical(t.TempDir())
	store := Store(t.TempDir())
	for name, c := range map[string][4]string{ // base, wanted, the user's meanwhile, after
		"settings.json": {`{"a":1}`, `{"a":1,"b":2}`, `{"a":3}`, `{"a":3,"b":2}`},
		".envrc":        {"old", "wanted", "the user's", "wanted"},
	} {
		path := dir + "/" + name
		_, _ = store.Hold(name, path, File([]byte(c[0])), File([]byte(c[1])))
		_ = write(path, File([]byte(c[2])))
		if _, err := store.Take(path); err != nil || strings.TrimSpace(string(read(path).Data)) != c[3] {
			t.Errorf("%s: %q, %v", name, read(path).Data, err)
		}
	}
	if left := store.Changes(); len(left) != 1 || string(read(left[0].Kept()).Data) != "the user's" {
		t.Errorf("left: %+v", left)
	}
}

func TestAKilledSessionsChangesAreKept(t *testing.T) {
	dir := disk.Physical(t.TempDir())
	store := Store(t.TempDir())
	g, _ := New(Config{Store: store, Session: disk.Physical(t.TempDir())})
	s, _ := g.shadowFile(dir+"/.envrc", File([]byte("old")))
	g.Start()
	_ = overwrite(s.Copy, []byte("new"))
	if err := Recover(g.Session, store); err != nil || len(store.Changes()) != 1 {
		t.Errorf("%v: %+v", err, store.Changes())
	}
}
