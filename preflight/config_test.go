package preflight

import (
	"strings"
	"testing"

	"github.com/agentrun/agentrun/internal/config"
	"github.com/agentrun/agentrun/internal/plan"
)

func TestMaxMemorySaysWhereItDoesNothing(t *testing.T) {
	request := &plan.Request{Settings: config.Settings{MaxMemory: 1 << 30}}
	for system, want := range map[string]int{"darwin": 1, "linux": 0} {
		if got := uselessOptions(request, system); len(got) != want || (want > 0 && !strings.Contains(got[0].Message, "--max-memory does nothing")) {
			t.Errorf("on %s: %+v", system, got)
		}
	}
}
