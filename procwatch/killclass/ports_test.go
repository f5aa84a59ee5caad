package killclass

import (
	"testing"

	"github.com/agentrun/agentrun/procwatch"
)

func TestAKillByPortIsAmbiguousWherePortsAreUnknown(t *testing.T) {
	table := func(bool) []procwatch.Process {
		return []procwatch.Process{{PID: 40, Name: "node", Argv: []string{"node"}, Role: procwatch.MCP}}
	}
	for _, command := range []string{"kill $(lsof -ti :3000)", "npx kill-port 3000", "fuser -k 3000/tcp", "ss -ltnp | grep -o 'pid=[0-9]*' | cut -d= -f2 | xargs kill"} {
		for system, want := range map[string]Verdict{"darwin": Ambiguous, "linux": Allow} {
			if got := classify(Input{Command: command, Table: table}, system); got.Verdict != want {
				t.Errorf("%s on %s: got %+v, want %s", command, system, got, want)
			}
		}
	}
}
