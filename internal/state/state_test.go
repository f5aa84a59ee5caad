package state

import (
	"os"
	"os/user"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/agentrun/agentrun/internal/disk"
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
	must(t, disk.WriteFile(d.Path("file"), nil))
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

func aged(t *testing.T, path string, size int64, age time.Duration) string {
	t.Helper()
	must(t, os.MkdirAll(filepath.Dir(path), 0o700))
	must(t, disk.WriteFile(path, nil))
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
	must(t, d.Prune())
	if !exists(old) {
		t.Error("pruned twice in an hour")
	}
	aged(t, d.Path("pruned"), 0, 2*time.Hour)
	must(t, d.Prune())
	if exists(old) {
		t.Error("not pruned after an hour")
	}
	must(t, Dir(d.Path("absent")).Prune())
	if exists(d.Path("absent")) {
		t.Error("pruning made the folder")
	}
}
