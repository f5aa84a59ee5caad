package disk

import (
	"errors"
	"io/fs"
	"math"
	"os"
	"syscall"
	"testing"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestReadLimited(t *testing.T) {
	t.Chdir(t.TempDir())
	must(t, os.WriteFile("five", []byte("12345"), 0o600))
	must(t, syscall.Mkfifo("fifo", 0o600))
	must(t, os.Symlink("fifo", "link"))
	for _, limit := range []int64{5, math.MaxInt64} {
		if data, err := ReadLimited("five", limit); string(data) != "12345" || err != nil {
			t.Errorf("limit %d: got %q, %v", limit, data, err)
		}
	}
	cases := map[string]error{
		"five": ErrTooLarge, "fifo": ErrNotRegular, "link": ErrNotRegular,
		".": ErrNotRegular, "/dev/zero": ErrNotRegular, "none": fs.ErrNotExist,
	}
	if Exists("/proc/self/status") {
		cases["/proc/self/status"] = ErrTooLarge
	}
	for path, want := range cases {
		if _, err := ReadLimited(path, 4); !errors.Is(err, want) {
			t.Errorf("%s: got %v, want %v", path, err, want)
		}
	}
}
