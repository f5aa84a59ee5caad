package disk

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
)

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

func TestRemoveAbandoned(t *testing.T) {
	dir := t.TempDir()
	for _, name := range []string{"dead", tempName("dead", 0), "live", tempName("live", 0)} {
		if err := os.WriteFile(filepath.Join(dir, name), nil, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	RemoveAbandoned(filepath.Join(dir, "dead"))
	if left, _ := os.ReadDir(dir); len(left) != 2 || left[0].Name() != tempName("live", 0) || left[1].Name() != "live" {
		t.Errorf("left %v", left)
	}
}

func TestReplaceClearsWhatKilledWritersLeft(t *testing.T) {
	t.Chdir(t.TempDir())
	must(t, os.WriteFile(tempName("f", 0), []byte("of a writer that is alive"), 0o600))
	alive, err := os.Open(tempName("f", 0))
	must(t, err)
	defer alive.Close()
	must(t, TryLock(alive))
	must(t, os.WriteFile(tempName("f", 1), []byte("of one that was killed"), 0o600))
	must(t, WriteFile("f", []byte("new")))
	left, _ := filepath.Glob("*")
	if data, _ := os.ReadFile("f"); string(data) != "new" || !slices.Equal(left, []string{tempName("f", 0), "f"}) {
		t.Errorf("got %q, among %q", data, left)
	}
}

func TestReplaceGivesTheNameOnlyToItsOwnFile(t *testing.T) {
	t.Chdir(t.TempDir())
	must(t, WriteFile("f", []byte("old")))
	dir, err := OpenFolder(".")
	must(t, err)
	defer dir.Close()
	_, err = dir.Replace("f", 0o600, func(*os.File) error {
		return errors.Join(os.Remove(tempName("f", 0)), os.Symlink("elsewhere", tempName("f", 0)))
	})
	if data, _ := os.ReadFile("f"); err == nil || string(data) != "old" {
		t.Errorf("got %q, %v", data, err)
	}
}
