package preflight

import (
	"strings"
	"testing"

	"github.com/agentrun/agentrun/launcher/spec"
)

func TestMaxMemorySaysWhereItDoesNothing(t *testing.T) {
	request := &spec.Spec{MaxMemory: 1 << 30}
	for system, want := range map[string]int{"darwin": 1, "linux": 0} {
		if got := uselessOptions(request, system); len(got) != want || (want > 0 && !strings.Contains(got[0].Message, "--max-memory does nothing")) {
			t.Errorf("on %s: %+v", system, got)
		}
	}
}
