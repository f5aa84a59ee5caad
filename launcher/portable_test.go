package launcher

import (
	"strings"
	"syscall"
	"testing"

	"github.com/agentrun/agentrun/internal/detail"
	"github.com/agentrun/agentrun/preflight"
)

func TestOurOwnStopIsNotPassedOn(t *testing.T) {
	c := make(signals, 4)
	c <- syscall.SIGTSTP
	c <- syscall.SIGTERM
	c <- syscall.SIGCONT
	c.dropStops()
	if len(c) != 2 || <-c != syscall.SIGTERM || <-c != syscall.SIGCONT {
		t.Error("want the other signals, in order")
	}
}

func TestMaxMemorySaysWhereItDoesNothing(t *testing.T) {
	for system, want := range map[string]int{"darwin": 1, "linux": 0} {
		l := &Launch{spec: Spec{MaxMemory: 1 << 30}, Plan: &preflight.Plan{Detail: &detail.Plan{}}}
		l.checkSystem(system)
		if got := l.Plan.Detail.Problems; len(got) != want || want > 0 && !strings.Contains(got[0].Message, "--max-memory does nothing") {
			t.Errorf("on %s: %+v", system, got)
		}
	}
}
