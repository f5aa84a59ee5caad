package state

import (
	"errors"
	"io/fs"
	"math"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

func TestLocate(t *testing.T) {
	cases := map[[2]string]Dir{
		{"/s", "/h"}:       "/s/agentrun",
		{"", "/h"}:         "/h/.local/state/agentrun",
		{"relative", "/h"}: "/h/.local/state/agentrun",
	}
	if u, err := user.Current(); err == nil {
		if u, err = user.LookupId(u.Uid); err == nil {
			cases[[2]string{"", "~"}] = Dir(filepath.Join(u.HomeDir, ".local/state/agentrun"))
		}
	}
	for in, want := range cases {
		got, err := Locate(func(k string) string { return map[string]string{"XDG_STATE_HOME": in[0], "HOME": in[1]}[k] })
		if got != want || err != nil {
			t.Errorf("%q: got %q, %v; want %q", in, got, err, want)
		}
	}
}

func TestEnsure(t *testing.T) {
	d := Dir(filepath.Join(t.TempDir(), "a", "agentrun"))
	for range 2 {
		path, err := d.Ensure("x", "y")
		must(t, err)
		for _, p := range []string{d.Path(), d.Path("x"), path} {
			info, err := os.Stat(p)
			must(t, err)
			if info.Mode().Perm() != 0o700 {
				t.Errorf("%s has mode %v", p, info.Mode())
			}
			must(t, os.Chmod(p, 0o777))
		}
	}
	must(t, WriteFile(d.Path("file"), nil))
	if _, err := d.Ensure("file"); err == nil || !strings.Contains(err.Error(), "not a folder") {
		t.Errorf("a file: %v", err)
	}
	if err := ensurePrivate(d.Path(), os.Geteuid()+1); err == nil || !strings.Contains(err.Error(), "belongs to uid") {
		t.Errorf("another user's folder: %v", err)
	}
	if _, err := Dir("").Ensure("x"); err == nil {
		t.Error("the empty Dir was taken for the working directory")
	}
}

func TestWriteFileIsAtomic(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "f")
	var wg sync.WaitGroup
	for letter, write := range map[string]func(string, []byte) error{"a": WriteFile, "b": WriteFile, "c": WriteFileDurable} {
		wg.Go(func() {
			for range 10 {
				err := write(path, []byte(strings.Repeat(letter, 1<<16)))
				data, _ := os.ReadFile(path)
				if err != nil || len(data) != 1<<16 || strings.Count(string(data), string(data[:1])) != 1<<16 {
					t.Errorf("read %d mixed or missing bytes; %v", len(data), err)
				}
			}
		})
	}
	wg.Wait()
	if info, _ := os.Stat(path); info.Mode() != 0o600 {
		t.Errorf("mode %v", info.Mode())
	}
	must(t, os.MkdirAll(filepath.Join(dir, "d", "x"), 0o700))
	if WriteFile(filepath.Join(dir, "d"), nil) == nil {
		t.Error("a folder was replaced")
	}
	if entries, _ := os.ReadDir(dir); len(entries) != 2 {
		t.Errorf("left behind: %v", entries)
	}
}

func TestReadLimited(t *testing.T) {
	d := Dir(t.TempDir())
	must(t, WriteFile(d.Path("five"), []byte("12345")))
	must(t, syscall.Mkfifo(d.Path("fifo"), 0o600))
	must(t, os.Symlink("fifo", d.Path("link")))
	for _, limit := range []int64{5, math.MaxInt64} {
		if data, err := ReadLimited(d.Path("five"), limit); string(data) != "12345" || err != nil {
			t.Errorf("limit %d: got %q, %v", limit, data, err)
		}
	}
	cases := map[string]error{
		d.Path("five"): ErrTooLarge, d.Path("fifo"): ErrNotRegular, d.Path("link"): ErrNotRegular,
		d.Path(): ErrNotRegular, "/dev/zero": ErrNotRegular, d.Path("none"): fs.ErrNotExist,
	}
	if exists("/proc/self/status") {
		cases["/proc/self/status"] = ErrTooLarge
	}
	for path, want := range cases {
		if _, err := ReadLimited(path, 4); !errors.Is(err, want) {
			t.Errorf("%s: got %v, want %v", path, err, want)
		}
	}
}

func aged(t *testing.T, path string, size int64, age time.Duration) string {
	t.Helper()
	must(t, os.MkdirAll(filepath.Dir(path), 0o700))
	must(t, WriteFile(path, nil))
	must(t, os.Truncate(path, size))
	must(t, os.Chtimes(path, time.Time{}, time.Now().Add(-age)))
	return path
}

func TestPrune(t *testing.T) {
	d := Dir(t.TempDir())
	outside := aged(t, filepath.Join(t.TempDir(), "f"), 1, 999*day)
	want := map[string]bool{
		outside: true,
		aged(t, d.Path(Journal, "old"), 1, 31*day):        false,
		aged(t, d.Path(Journal, "young"), 1, 29*day):      true,
		aged(t, d.Path(CILogs, "run", "old"), 1, 8*day):   false,
		aged(t, d.Path(Cache, "old"), 1, 91*day):          false,
		aged(t, d.Path(Cache, "large-1"), 200<<20, day):   true,
		aged(t, d.Path(Cache, "large-2"), 200<<20, 2*day): false,
		aged(t, d.Path(CILogs, "in-use"), 2<<30, 0):       true,
		aged(t, d.Path("markers", "w", "m"), 1, 999*day):  true,
		aged(t, d.Path("trust", "t"), 1, 999*day):         true,
		d.Path(CILogs, "run"):                             false,
	}
	must(t, os.Chtimes(d.Path(CILogs, "run"), time.Time{}, time.Now().Add(-day)))
	must(t, os.Symlink(filepath.Dir(outside), d.Path(Cache, "link")))
	must(t, d.Prune())
	for path, kept := range want {
		if exists(path) != kept {
			t.Errorf("%s: kept is %v", path, !kept)
		}
	}

	old := aged(t, d.Path(Journal, "old"), 1, 31*day)
	if must(t, d.Prune()); !exists(old) {
		t.Error("pruned twice in an hour")
	}
	aged(t, d.Path("pruned"), 0, 2*time.Hour)
	if must(t, d.Prune()); exists(old) {
		t.Error("not pruned after an hour")
	}
	if must(t, Dir(d.Path("absent")).Prune()); exists(d.Path("absent")) {
		t.Error("pruning made the folder")
	}
}

func TestWorkspaceAgreesWithGit(t *testing.T) {
	if _, err := exec.LookPath("git"); err != nil && os.Getenv("CI") == "" {
		t.Skip("git is not installed")
	}
	d := Dir(Physical(t.TempDir()))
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
	if got := GitRemote(repo); got != "" {
		t.Errorf("no remote: got %q", got)
	}
	git(repo, "remote", "add", "fork", "https://bob:pw@example.test/a@b")
	if got := GitRemote(repo); got != "https://example.test/a@b" {
		t.Errorf("first remote: got %q", got)
	}
	git(repo, "remote", "add", "origin", `git@example.test:a#b;"c".git`)
	for _, dir := range []string{repo, deep, d.Path("link"), d.Path("tree")} {
		root := Workspace(dir)
		if want := git(dir, "rev-parse", "--show-toplevel"); root != want {
			t.Errorf("Workspace(%s) = %s, want %s", dir, root, want)
		}
		if got, want := GitRemote(root), git(dir, "remote", "get-url", "origin"); got != want {
			t.Errorf("GitRemote(%s) = %s, want %s", root, got, want)
		}
	}
	if got := Workspace(d.Path("link", "deleted")); got != repo {
		t.Errorf("a deleted folder: got %s", got)
	}
	t.Chdir(d.Path("link"))
	if got := Physical(".."); got != filepath.Dir(deep) {
		t.Errorf("the parent of a link: got %s", got)
	}
	if got := Workspace("/dev"); got != "/dev" {
		t.Errorf("no repository: got %s", got)
	}
}

func FuzzRemoteURL(f *testing.F) {
	f.Add("[remote \"origin\"]\r\n\turl = \"a\\\"b\" # c\n[remote.x] url=y")
	f.Fuzz(func(t *testing.T, config string) {
		if got := remoteURL(config); len(got) > len(config) || strings.Contains(got, "\n") {
			t.Errorf("got %q", got)
		}
	})
}

func TestRemoveAbandoned(t *testing.T) {
	dir := t.TempDir()
	for _, name := range []string{"dead", tempPrefix("dead") + "1", "live", tempPrefix("live") + "1"} {
		if err := os.WriteFile(filepath.Join(dir, name), nil, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	RemoveAbandoned(filepath.Join(dir, "dead"))
	if left, _ := os.ReadDir(dir); len(left) != 2 || left[0].Name() != tempPrefix("live")+"1" || left[1].Name() != "live" {
		t.Errorf("left %v", left)
	}
}
