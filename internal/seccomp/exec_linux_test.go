package seccomp

import (
	"os"
	"os/exec"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
)

func TestOnlyOurOwnForksExecUnjudged(t *testing.T) {
	if why := unsupported(); why != "" {
		t.Skip(why)
	}
	var mu sync.Mutex
	var judged []string
	judge := &FileJudge{Actions: []FileAction{Execute}, Root: new(atomic.Pointer[os.File])}
	judge.Minds = func(c FileCall) bool {
		mu.Lock()
		defer mu.Unlock()
		judged = append(judged, c.To.Path)
		return false
	}
	var ran error
	if err := Run(Policy{Files: judge}, func() { ran = exec.Command("/bin/sh", "-c", "/bin/true").Run() }); err != nil || ran != nil {
		t.Fatal(err, ran)
	}
	mu.Lock()
	defer mu.Unlock()
	if !slices.Equal(judged, []string{"/bin/true"}) {
		t.Errorf("judged %q", judged)
	}
}
