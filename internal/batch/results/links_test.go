package results

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"syscall"
	"testing"
)

// inProject makes the current folder a project, beside which are files of the user's.
// At the end of the test they must be as they were, and no other must have joined them.
func inProject(t *testing.T) {
	t.Helper()
	top := t.TempDir()
	home := filepath.Join(top, "home")
	check(t, errors.Join(os.Mkdir(home, 0o700), os.Mkdir(top+"/project", 0o700)))
	files := map[string]string{"text": "precious\n", "empty": "", "rows": `{"v":1,"id":"x","key":"k","status":"ok"}` + "\n"}
	for name, text := range files {
		check(t, os.WriteFile(filepath.Join(home, name), []byte(text), 0o600))
	}
	t.Chdir(top + "/project")
	t.Cleanup(func() {
		entries, err := os.ReadDir(home)
		check(t, err)
		if len(entries) != len(files) {
			t.Errorf("the user's folder now has %v", entries)
		}
		for name, text := range files {
			if got, _ := os.ReadFile(filepath.Join(home, name)); string(got) != text {
				t.Errorf("the user's file %q now holds %q", name, got)
			}
		}
	})
}

// traps are what a stranger can leave at a name.
var traps = map[string]func(name string) error{
	"link to text":    func(name string) error { return os.Symlink("../home/text", name) },
	"link to empty":   func(name string) error { return os.Symlink("../home/empty", name) },
	"link to rows":    func(name string) error { return os.Symlink("../home/rows", name) },
	"link to nothing": func(name string) error { return os.Symlink("../home/new", name) },
	"link by a link": func(name string) error {
		return errors.Join(os.Symlink("../home", "way"), os.Symlink("way/empty", name))
	},
	"hard link to text": func(name string) error { return os.Link("../home/text", name) },
	"hard link to rows": func(name string) error { return os.Link("../home/rows", name) },
	"pipe":              func(name string) error { return syscall.Mkfifo(name, 0o600) },
	"folder":            func(name string) error { return os.Mkdir(name, 0o700) },
}

// runUntidily leaves rows that Finish must rewrite, and an answer that it must keep.
func runUntidily(path string) error {
	for _, key := range []string{"old", "new"} {
		f, err := Open(path)
		if err != nil {
			return err
		}
		f.Place("a", key)
		row := answer("a", "1")
		row.Key = key
		if err := errors.Join(f.Append(row), f.Finish(), f.Close()); err != nil {
			return err
		}
	}
	return nil
}

func TestATrapAtATemporaryNameStopsNothing(t *testing.T) {
	for kind, plant := range traps {
		for _, name := range []string{".out.agentrun-tmp", ".out.kept.agentrun-tmp"} {
			t.Run(kind+" at "+name, func(t *testing.T) {
				inProject(t)
				check(t, plant(name))
				check(t, runUntidily("out"))
				if got := append(listing(t, "out"), listing(t, "out.kept")...); !slices.Equal(got, []string{"a=1", "a=1"}) {
					t.Errorf("got %q", got)
				}
			})
		}
	}
}

func TestATrapAtAnOutputChangesNothingElsewhere(t *testing.T) {
	for kind, plant := range traps {
		for _, name := range []string{"out", "out.kept"} {
			t.Run(kind+" at "+name, func(t *testing.T) {
				inProject(t)
				check(t, plant(name))
				if err := runUntidily("out"); (err == nil) != (kind == "hard link to rows") {
					t.Errorf("got the error %v", err)
				}
			})
		}
	}
}

func TestALinkToAHiddenFileIsNotFollowed(t *testing.T) {
	inProject(t)
	check(t, errors.Join(os.WriteFile(".envrc", nil, 0o600), os.Symlink(".envrc", "out")))
	if runUntidily("out") == nil {
		t.Error("the rows were written")
	}
}

func TestRowsOutliveASwapDuringTheRun(t *testing.T) {
	swaps := map[string]func() error{
		"the file": func() error {
			return errors.Join(os.Remove("dir/text"), os.Symlink("../../home/text", "dir/text"), os.Rename("dir", "moved"))
		},
		"its folder": func() error { return errors.Join(os.Rename("dir", "moved"), os.Symlink("../home", "dir")) },
	}
	for what, swap := range swaps {
		for _, rows := range [][]Row{{answer("a", "1")}, {failure("a"), answer("a", "1")}} {
			t.Run(what, func(t *testing.T) {
				inProject(t)
				check(t, os.Mkdir("dir", 0o700))
				f := open(t, "dir/text", rows...)
				check(t, swap())
				check(t, f.Finish())
				if got := listing(t, "moved/text"); !slices.Equal(got, []string{"a=1"}) {
					t.Errorf("got %q", got)
				}
			})
		}
	}
}

func TestTheUsersOwnLinksAreFollowed(t *testing.T) {
	inProject(t)
	elsewhere := t.TempDir()
	check(t, errors.Join(os.Symlink(elsewhere, "results"), os.Mkdir("runs", 0o700), os.WriteFile("runs/7", nil, 0o600), os.Symlink("runs/7", "latest")))
	redirected, err := os.Create(elsewhere + "/stdout")
	check(t, err)
	defer redirected.Close()
	paths := map[string]string{"results/out": elsewhere + "/out", "latest": "runs/7"}
	if _, err := os.Stat("/proc/self/fd"); err == nil {
		paths["/dev/fd/"+strconv.Itoa(int(redirected.Fd()))] = redirected.Name()
	}
	for path, target := range paths {
		check(t, open(t, path, failure("a"), answer("a", "1")).Finish())
		if got := listing(t, target); !slices.Equal(got, []string{"a=1"}) {
			t.Errorf("%s: got %q", path, got)
		}
	}
}

func TestATrapAtTheChunksChangesNothingElsewhere(t *testing.T) {
	for kind, plant := range traps {
		t.Run(kind, func(t *testing.T) {
			inProject(t)
			check(t, plant("out.chunks"))
			chunks, err := OpenChunks("out")
			if (err == nil) != (kind == "hard link to rows") {
				t.Fatalf("got the error %v", err)
			}
			if err == nil {
				check(t, errors.Join(chunks.Append(answer("a", "1")), chunks.Close()))
			}
		})
	}
}

func TestATrapAtATableChangesNothingElsewhere(t *testing.T) {
	for kind, plant := range traps {
		t.Run(kind, func(t *testing.T) {
			inProject(t)
			table, err := open(t, "out", answer("a", "1")).Table("")
			check(t, err)
			to, err := OpenCSV("table")
			check(t, err)
			defer to.Close()
			check(t, plant("table"))
			if table.WriteCSV(to) == nil {
				t.Error("a trap that was set during the run went unnoticed")
			}
			if _, err := OpenCSV("table"); err == nil {
				t.Error("a trap that was set before the run went unnoticed")
			}
		})
	}
}
