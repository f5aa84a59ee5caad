package launcher_test

import (
	"os"
	"testing"

	"github.com/agentrun/agentrun/internal/cli/voice"
	"github.com/agentrun/agentrun/internal/session/monitor"
	"github.com/agentrun/agentrun/internal/testbed"
)

// The test binary is also the monitor of the sessions that need no built agentrun.
func TestMain(m *testing.M) {
	if len(os.Args) > 1 && os.Args[1] == "monitor" {
		os.Exit(voice.Fail(monitor.Main(os.Args[2:])))
	}
	testbed.Main(m)
}
