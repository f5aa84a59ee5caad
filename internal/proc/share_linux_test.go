package proc

import (
	"os/exec"
	"path/filepath"
	"testing"
	"time"
)

func TestAJobsMemoryCountsOnceDuringVfork(t *testing.T) {
	// The child waits, before its exec, to open a pipe that nobody writes.
	const script = `import os, sys
held = b"x" * (50 << 20)
os.mkfifo(sys.argv[1])
os.posix_spawn("/bin/true", ["true"], {}, file_actions=[(os.POSIX_SPAWN_OPEN, 0, sys.argv[1], os.O_RDONLY, 0)])`
	tree, err := Start(exec.Command("python3", "-c", script, filepath.Join(t.TempDir(), "pipe")))
	if err != nil {
		t.Fatal(err)
	}
	defer tree.End(0)
	parent := tree.root.PID
	look := time.Tick(time.Millisecond)
	giveUp := time.After(time.Minute)
	for {
		if below := Descendants(parent, nil); len(below) == 1 && below[0].RSS >= 50<<20 && blocked(parent) {
			if own, child := Share(parent, false), Share(below[0].PID, false); own < 50<<20 || child != 0 {
				t.Errorf("the parent has %d bytes and the child %d", own, child)
			}
			return
		}
		select {
		case <-look:
		case <-giveUp:
			t.Fatal("the parent never waited for a child")
		}
	}
}
