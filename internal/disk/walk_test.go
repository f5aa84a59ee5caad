package disk

import (
	"errors"
	"os"
	"slices"
	"syscall"
	"testing"
)

func TestWalkFollowsEveryLinkOnce(t *testing.T) {
	t.Chdir(t.TempDir())
	must(t, errors.Join(
		os.MkdirAll("real/skipped/inner", 0o700), os.Mkdir("other", 0o700), os.WriteFile("other/file", nil, 0o600), syscall.Mkfifo("real/fifo", 0o600),
		os.Symlink("real", "top"), os.Symlink("../other", "real/sub"), os.Symlink("../real", "other/loop"), os.Symlink("self", "real/self"),
	))
	var got []string
	visit := func(e Entry) bool {
		got = append(got, e.Path)
		return e.Name() != "skipped"
	}
	complete := Walker{}.Walk("top", visit)
	want := []string{"top/fifo", "top/self", "top/skipped", "top/sub", "top/sub/file", "top/sub/loop"}
	if !complete || !slices.Equal(got, want) {
		t.Errorf("got %q, %v", got, complete)
	}
	if (Walker{Limit: len(want) - 1}).Walk("top", visit) {
		t.Error("a walk that was cut short counts as complete")
	}
}
