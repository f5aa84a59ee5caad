package gitrepo

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/agentrun/agentrun/internal/disk"
	"github.com/agentrun/agentrun/internal/state"
	"github.com/agentrun/agentrun/internal/testbed"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestRootAgreesWithGit(t *testing.T) {
	if _, err := exec.LookPath("git"); err != nil && os.Getenv("CI") == "" {
		t.Skip("git is not installed")
	}
	d := state.Dir(disk.Physical(t.TempDir()))
	git := func(dir string, args ...string) string {
		t.Helper()
		cmd := exec.Command("git", append([]string{"-C", dir, "-c", "user.name=t", "-c", "user.email=t@example.test"}, args...)...)
		cmd.Env = []string{"HOME=" + d.Path(), "PATH=" + os.Getenv("PATH"), "GIT_CONFIG_NOSYSTEM=1"}
		out, err := cmd.CombinedOutput()
		if err != nil {
			t.Fatalf("git %v: %v: %s", args, err, out)
		}
		return strings.TrimSpace(string(out))
	}
	repo := d.Path("ré po")
	deep := filepath.Join(repo, "a", "b")
	must(t, os.MkdirAll(filepath.Join(deep, ".git"), 0o700))
	must(t, os.Symlink(deep, d.Path("link")))
	git(repo, "init")
	git(repo, "commit", "--allow-empty", "-m", "x")
	git(repo, "worktree", "add", d.Path("tree"))
	if got := Remote(repo); got != "" {
		t.Errorf("no remote: got %q", got)
	}
	git(repo, "remote", "add", "fork", "https://bob:pw@example.test/a@b")
	if got := Remote(repo); got != "https://example.test/a@b" {
		t.Errorf("first remote: got %q", got)
	}
	git(repo, "remote", "add", "origin", `git@example.test:a#b;"c".git`)
	for _, dir := range []string{repo, deep, d.Path("link"), d.Path("tree")} {
		root := Root(dir)
		if want := git(dir, "rev-parse", "--show-toplevel"); root != want {
			t.Errorf("Root(%s) = %s, want %s", dir, root, want)
		}
		if got, want := Remote(root), git(dir, "remote", "get-url", "origin"); got != want {
			t.Errorf("Remote(%s) = %s, want %s", root, got, want)
		}
	}
	if got := Root(d.Path("link", "deleted")); got != repo {
		t.Errorf("a deleted folder: got %s", got)
	}
	t.Chdir(d.Path("link"))
	if got := disk.Physical(".."); got != filepath.Dir(deep) {
		t.Errorf("the parent of a link: got %s", got)
	}
	if got := Root("/dev"); got != "/dev" {
		t.Errorf("no repository: got %s", got)
	}
}

func TestGitReadsTheConfiguration(t *testing.T) {
	home := disk.Physical(t.TempDir())
	env := []string{"HOME=" + home, "PATH=" + os.Getenv("PATH"), "GIT_CONFIG_NOSYSTEM=1"}
	cmd := exec.Command("sh", "-ec", `git init -q -b trunk --object-format=sha256 main; cd main
		git -c user.name=t -c user.email=t@example.test commit -q --allow-empty -m x; git worktree add -q ../side
		git config --global "includeIf.gitdir:$HOME/main/.path" '~/work'; git config --file ~/work core.hooksPath included
		git config extensions.worktreeConfig true; git -C ../side config --worktree core.hooksPath own`)
	cmd.Dir = home
	cmd.Env = env
	must(t, cmd.Run())
	for tree, want := range map[string]string{"main": "trunk included", "side": "side own"} {
		root := filepath.Join(home, tree)
		g := Find(env, root)
		if got := Branch(env, root) + " " + g.Config(Open(root)).Get("core.hookspath"); got != want {
			t.Errorf("%s: got %q, want %q", tree, got, want)
		}
		if refs, err := g.References(t.Context(), Open(root)); len(refs.Values[BranchPrefix+"trunk"]) != 64 {
			t.Errorf("%s has the references %v, %v", tree, refs, err)
		}
	}
	got := Parse(env, home, "\ufeff[remote \"a.b\"]\r\n\tURL = \"x\\\ny\" # c\n[include]\npath = ~/work\n", []string{"remote.url", "core.hookspath"})
	if len(got) != 1 || got[0].Subsection != "a.b" || got[0].Value != "xy" {
		t.Errorf("parsed %+v", got)
	}
}

func TestAGitThatCameLaterIsNotRun(t *testing.T) {
	folder := t.TempDir()
	testbed.Eventually(t, "the file system's clock to pass the start", func() bool {
		must(t, os.WriteFile(folder+"/git", []byte("#!/bin/sh\n"), 0o700))
		return !isOlderThanProcess(folder + "/git")
	})
	if g := Find([]string{"PATH=" + folder}, "/nowhere"); strings.HasPrefix(g.program, folder) {
		t.Errorf("found %s", g.program)
	}
}
